"""Whether `model.start_from` is continued with more labels, or only hands over its backbone."""

import dataclasses
import os
from typing import Any

import numpy as np

from keras_poe.config import overrides
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.data import prepared
from keras_poe.data.manifest import Manifest
from keras_poe.data.run_folder import schema_of
from keras_poe.data.source import with_hashes
from keras_poe.data.stored import StoredData
from keras_poe.errors import UserError

# What belongs to one run, or to one table, and is not handed down.
_NOT_INHERITED = (
    *(
        "name",
        "preset",
        "runtime.",
        "data.path",
        "data.image_dir",
        "data.fold",
        "data.max_examples",
    ),
    *(
        "data.scales",
        "data.columns",
        "data.unlabelled",
        "model.start_from",
        "trainer.distillation.",
    ),
    *("trainer.learning_rate", "trainer.head_rate_factor"),
)
# A continued model's rate, as a share of its first. A full one would undo what it has learnt.
RATE_SHARE = 0.3


def continued(
    config: ExperimentConfig, table: Any
) -> tuple[ExperimentConfig, Manifest, prepared.Parent] | None:
    """The settings, examples and parent of a continued run; or `None` if this is not one.

    It is one if the targets are the parent's, and so are some images or an image's folder.
    Settings that are not given are the parent's. A table that holds under half of the parent's
    examples is taken for additions to them.
    """
    if not config.model.start_from or config.data.is_built:
        return None
    run = StoredData.of(config.model.start_from)
    if run.config.is_built:
        return None
    model, earlier = run.folder.load_model(), run.folder.load_config()
    schema, state = schema_of(model), run.folder.state
    if set(config.data.targets or schema.scales) != set(schema.scales):
        return None
    inherited = dict(overrides.settings(earlier)) | {"data.targets": list(schema.scales)}
    inherited |= {f"evaluation.{key}": value for key, value in state.get("promises", {}).items()}
    changes = {
        key: value
        for key, value in inherited.items()
        if key not in config.given and not key.startswith(_NOT_INHERITED)
    }
    merged = overrides.override(config, changes)
    named = {t: {"levels": list(s.names)} for t, s in schema.scales.items() if s.names}
    merged.data.scales = ({} if "data.grades" in config.given else named) | merged.data.scales
    same_inputs = set(merged.data.inputs) == set(earlier.data.inputs)
    for columns in (earlier.data.columns | config.data.columns, config.data.columns):
        merged.data.columns = columns
        try:
            manifest = prepared.read_source(
                merged.data, table, None, schema if same_inputs else None
            )
            break
        except UserError:
            continue
    else:
        return None
    manifest = with_hashes(manifest)
    seen = run.seen(manifest)
    own = _own_manifest(run)
    shared = np.isin(seen.hashes.astype("S"), manifest.hashes.astype("S"))
    if not (shared.any() or (own and _folders(own) & _folders(manifest))):
        return None
    if own:
        listed = np.isin(own.hashes.astype("S"), manifest.hashes.astype("S"))
        if 2 * listed.sum() < len(own):
            manifest = _with_earlier(manifest, own.subset(~listed))
    if "trainer.learning_rate" not in config.given and earlier.trainer.learning_rate is not None:
        first_rate = earlier.trainer.learning_rate / (RATE_SHARE if "parent" in state else 1)
        merged.trainer.learning_rate = RATE_SHARE * first_rate
        merged.trainer.head_rate_factor = (
            config.trainer.head_rate_factor or earlier.trainer.head_rate_factor
        )
    return merged, manifest, prepared.Parent(schema, state.get("statistics", {}), run.seen)


def _own_manifest(run: StoredData) -> Manifest | None:
    try:
        return run.manifest
    except UserError:
        if run.folder.has_format_1_data:
            return None
        raise


def _folders(manifest: Manifest) -> set[str]:
    paths = (path for path in manifest.inputs["image"] if isinstance(path, str))
    return set(map(os.path.realpath, set(map(os.path.dirname, paths))))


def _with_earlier(manifest: Manifest, earlier: Manifest) -> Manifest:
    if earlier.shapes != manifest.shapes or (earlier.boxes is None) != (manifest.boxes is None):
        raise UserError(
            f"{manifest.origin} has other inputs than {earlier.origin}, which it adds to."
        )
    labels = dict(earlier.labels)
    for target, grades in earlier.grades.items():
        if not set(grades) <= set(now := manifest.grades.get(target, ())):
            raise UserError(f"The grades of `{target}` must include {', '.join(grades)}.")
        ranks = np.array([*map(now.index, grades), np.nan])
        labels[target] = ranks[np.nan_to_num(labels[target], nan=-1).astype(int)]
    joined = manifest.followed_by(dataclasses.replace(earlier, labels=labels))
    joined.notes = [*manifest.notes, f"Added the {len(earlier):,} examples of {earlier.origin}."]
    return joined
