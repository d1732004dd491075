"""The flags that make a config, and the order in which they apply."""

import copy
from pathlib import Path
from typing import Any

from absl import flags

from keras_poe.config import checks, overrides
from keras_poe.config.experiment import ExperimentConfig, as_size
from keras_poe.errors import UserError
from recipes import experiments
from recipes.data_flags import define_image_dir
from recipes.experiments.experiment import Changes

# What an experiment says of its own data, which a user's data replaces.
_OWN_DATA = ("data.", "evaluation.joint_metric", "evaluation.tolerable_error")
_KEPT = ("data.image_size", "data.resize")
# Stands for the experiment's `data.resize` until the image size is final.
_IN_PROPORTION = "in proportion"


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("experiment", None, "A name from `keras-poe list`.", values)
    flags.DEFINE_string(
        "data", None, "Your label file, or a folder with one folder a grade.", values
    )
    define_image_dir(values)
    flags.DEFINE_string("preset", None, "accurate (the default), fast or phone.", values)
    flags.DEFINE_list("targets", None, "The label columns to predict.", values)
    flags.DEFINE_list("grades", None, "The names of grades, lowest first.", values)
    flags.DEFINE_multi_string("config_file", [], "YAML settings over the experiment's.", values)
    flags.DEFINE_multi_string("params_override", [], "Settings over those: a.b=1,c=2.", values)
    flags.DEFINE_bool("pretrain", True, "--nopretrain skips a MORPH recipe's IMDB-WIKI.", values)


def resolve(values: flags.FlagValues) -> ExperimentConfig:
    """The config of one run."""
    name = values.experiment or ""
    config = finish(layered(values, name), name)
    if needed := missing_pretraining(values, name, config):
        raise UserError(
            f"{name} starts from a finished run of {needed}. Make one with `keras-poe train "
            f"--experiment={needed} --model_dir=DIR`, and add "
            "--params_override=model.start_from=DIR here; `keras-poe sweep` does both. "
            "Or pass --nopretrain to start from ImageNet weights."
        )
    return config


def layered(values: flags.FlagValues, name: str, first: Changes | None = None) -> ExperimentConfig:
    """Defaults; experiment `name`; `first`; config files; data flags; `--params_override`.

    The result is for `finish`.
    """
    changes = {"name": name, **experiments.get(name).changes} if name else {}
    if "data.resize" in changes:
        changes["data.resize"] = _IN_PROPORTION
    config = overrides.override(ExperimentConfig(), for_data(values, changes) | dict(first or {}))
    for path in values.config_file:
        config = overrides.override(config, overrides.read_file(Path(path).expanduser()), path)
    given = {"path": values.data, "targets": values.targets, "grades": values.grades}
    given["image_dir"] = values.image_dir
    config = overrides.override(config, {"data": {k: v for k, v in given.items() if v}})
    if values.preset:
        config = overrides.override(config, {"preset": values.preset})
    for text in values.params_override:
        config = overrides.override(config, overrides.parse_params(text), "--params_override")
    # An experiment may say more of targets that are now left out.
    data, own = config.data, for_data(values, changes)
    dropped = set(own.get("data.targets", ())) - set(data.targets)
    data.mirror_negates = [target for target in data.mirror_negates if target not in dropped]
    data.flip_negates = [target for target in data.flip_negates if target not in dropped]
    data.scales = {target: x for target, x in data.scales.items() if target not in dropped}
    if dropped and config.evaluation.joint_metric == own.get("evaluation.joint_metric"):
        config.evaluation.joint_metric = ""
    return config


def finish(config: ExperimentConfig, name: str, last: Changes | None = None) -> ExperimentConfig:
    """A checked copy of a `layered` config, with the changes that win over all others."""
    config = overrides.override(config, last, "--vary") if last else copy.deepcopy(config)
    data = config.data
    if data.resize == _IN_PROPORTION:  # Else a smaller image would be a crop of a small part.
        own = experiments.get(name).changes
        ratio = own["data.resize"] / own["data.image_size"]
        height, width = (round(side * ratio) for side in as_size(data.image_size))
        data.resize = height if height == width else [height, width]
    if not (data.path or data.builder):
        raise UserError("Nothing to train on: pass --data=labels.csv, or --experiment=NAME.")
    return checks.settle(config)


def for_data(values: flags.FlagValues, changes: Changes) -> dict[str, Any]:
    """An experiment's `changes`, less those that `--data` replaces."""
    return {
        key: value
        for key, value in changes.items()
        if not values.data or key in _KEPT or not key.startswith(_OWN_DATA)
    }


def missing_pretraining(values: flags.FlagValues, name: str, config: ExperimentConfig) -> str:
    """The experiment that has to run before this one, if any."""
    wanted = values.pretrain and config.model.pretrained and not config.data.path
    return (
        experiments.get(name).pretraining if name and wanted and not config.model.start_from else ""
    )
