"""The flags that make a config, and the order in which they apply."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from absl import flags

from recipes import experiments
from recipes.config import checks, overrides
from recipes.config.experiment import ExperimentConfig

# What an experiment says of its own data, which a user's data replaces.
_OWN_DATA = ("data.", "evaluation.joint_metric", "evaluation.tolerable_error")
_KEPT = ("data.image_size", "data.resize")


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("experiment", None, "A name from `keras-poe list`.", values)
    flags.DEFINE_string(
        "data", None, "Your label file, or a folder with one folder a grade.", values
    )
    flags.DEFINE_list("targets", None, "The label columns to predict.", values)
    flags.DEFINE_list("grades", None, "The names of grades, lowest first.", values)
    flags.DEFINE_multi_string("config_file", [], "YAML settings over the experiment's.", values)
    flags.DEFINE_multi_string("params_override", [], "Settings over those: a.b=1,c=2.", values)


def resolve(
    values: flags.FlagValues,
    experiment: str | None = None,
    variant: Mapping[str, Any] | None = None,
) -> ExperimentConfig:
    """Defaults; the experiment and `variant`; config files; data flags; `--params_override`."""
    config = ExperimentConfig()
    if name := experiment or values.experiment:
        changes = {
            key: value
            for key, value in experiments.get(name).changes.items()
            if not values.data or key in _KEPT or not key.startswith(_OWN_DATA)
        }
        config = overrides.override(config, {"name": name, **changes})
    config = overrides.override(config, variant or {})
    for path in values.config_file:
        config = overrides.override(config, overrides.read_file(Path(path).expanduser()), path)
    given = {"path": values.data, "targets": values.targets, "grades": values.grades}
    config = overrides.override(config, {"data": {k: v for k, v in given.items() if v}})
    for text in values.params_override:
        config = overrides.override(config, overrides.parse_params(text), "--params_override")
    if config.data.path:  # So that other commands find it from any folder.
        config.data.path = str(Path(config.data.path).expanduser().absolute())
    checks.check(config)
    return config
