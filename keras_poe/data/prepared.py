"""From a manifest to the three splits, their scales and their preprocessing."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_poe.config import checks
from keras_poe.config.experiment import DataConfig, as_size
from keras_poe.data import depth, splits
from keras_poe.data.copies import find_copies, unlike_all
from keras_poe.data.labels import read_labels
from keras_poe.data.manifest import SPLITS, Manifest, Schema
from keras_poe.data.scales import choose_scale
from keras_poe.data.seen import Seen
from keras_poe.data.source import decode
from keras_poe.data.store import Examples
from keras_poe.errors import UserError
from keras_poe.runtime.faces import model_files
from keras_poe.runtime.preprocessing import Preprocessing
from keras_poe.scale import Scale
from keras_poe.text import counted, exact, listed

# Lists the builder that a config names. The command line has one, for TFDS.
ReadBuilder = Callable[[DataConfig], Manifest]
Statistics = dict[str, list[list[float]]]  # By further input, its means and its deviations.


class Parent(NamedTuple):
    """A finished run that is continued."""

    schema: Schema
    statistics: Statistics
    seen: Callable[[Manifest], Seen]


@dataclasses.dataclass(eq=False)
class Prepared:
    """Everything that training needs to know about the data.

    Attributes:
        examples: Those of all three splits, in the source's order.
        scales: By target, in the targets' order.
        statistics: Of the further inputs in training. A deviation of 0 marks a constant.
        metadata: What the model carries: units, conventions and preprocessing.
        notes: Sentences for the user: how the split was made, and what was left out.
        fingerprint: A hash of the inputs, the labels and the split.
        continues: Whether the examples keep the splits of a `Parent`.
    """

    examples: Examples
    scales: dict[str, Scale]
    statistics: Statistics
    metadata: dict[str, Any]
    notes: list[str]
    fingerprint: str
    continues: bool = False

    def __post_init__(self) -> None:
        given = self.examples.manifest.splits[:, 0]
        self.train, self.validation, self.test = (self.examples.subset(given == s) for s in SPLITS)

    def describe(self) -> list[str]:
        sizes = len(self.train), len(self.validation), len(self.test)
        scales = [f"Target {target}: {scale!r}" for target, scale in self.scales.items()]
        counts = "Examples: {:,} train, {:,} validation, {:,} test.".format(*sizes)
        return list(filter(None, [self.examples.manifest.reading, counts, *scales, *self.notes]))

    def close(self) -> None:
        """Frees the decoded images, which all folds of one source share."""
        self.examples.close()


def read_source(
    config: DataConfig,
    table: Any = None,
    read_builder: ReadBuilder | None = None,
    schema: Schema | None = None,
) -> Manifest:
    """Lists `table`, or else the data that the config names."""
    checks.check_data(config)
    if table is not None or config.path:
        manifest = read_labels(config.path if table is None else table, config, schema)
    elif not config.builder:
        raise UserError("Nothing to train on: pass --data=labels.csv, or --experiment=NAME.")
    elif read_builder is None:
        raise UserError(f"Only the `keras-poe` command can read the builder `{config.builder}`.")
    else:
        manifest = read_builder(config)
    for key in ("scales", "mirror_negates", "flip_negates", "allow_outliers"):
        for target in getattr(config, key):
            if target not in manifest.labels and (not config.is_built or key == "scales"):
                raise UserError(
                    f"`data.{key}` names `{target}`, which is not a target. "
                    f"The targets are: {', '.join(manifest.labels)}."
                )
    return manifest


def preprocessing_of(config: DataConfig, **fields: Any) -> Preprocessing:
    resize = as_size(config.resize, "data.resize") if config.resize else None
    model_files.name_folder(config.face_models)
    fields |= {"equalize": config.equalize, "face": config.crop == "face"}
    return Preprocessing(as_size(config.image_size), resize, **fields)


def load(manifest: Manifest, config: DataConfig, scratch: Path, **fields: Any) -> Examples:
    """Decodes the examples of all folds. `fields` are the preprocessing's."""
    folds = splits.count_folds(manifest, config)
    splits.check_fold(config.fold, folds)
    used = (manifest.splits != "").any(axis=1)
    # Pictures without a face are left out, which changes the subset.
    if config.max_examples and not (manifest.problems or config.crop or "depth" in fields):
        unknown = np.arange(len(manifest))
        used = np.any(
            [splits.plan(manifest, config, k, unknown).used for k in range(folds)], axis=0
        )
    preprocessing = preprocessing_of(config, **manifest.preprocessing | fields)
    survey = not (preprocessing.depth or preprocessing.legacy)
    return decode(manifest, preprocessing, scratch, np.flatnonzero(used), survey, True)


def prepare(
    manifest: Manifest, config: DataConfig, scratch: Path, parent: Parent | None = None
) -> Prepared:
    """`load`, then `split`."""
    fields = {"depth": parent.schema.preprocessing.depth} if parent else {}
    source = load(manifest, config, scratch, **fields)
    try:
        return split(source, config, parent)
    except BaseException:
        source.close()
        raise


def split(source: Examples, config: DataConfig, parent: Parent | None = None) -> Prepared:
    """Divides what `load` gave, for `config.fold`."""
    manifest = source.manifest
    if not config.find_copies:
        manifest.thumbnails = unlike_all(manifest.hashes)
    earlier = parent.seen(manifest).overlap(manifest) if parent else None
    planned = divide(manifest, config, find_copies(manifest.hashes, manifest.thumbnails), earlier)
    scales = choose_scales(manifest, config, planned, parent.schema.scales if parent else {})
    examples, repeats = without_repeats(in_splits(source, planned))
    trained = examples.manifest.splits[:, 0] == "train"
    if not examples.preprocessing.depth and not np.isnan(examples.ranges).all():
        ends = depth.black_and_white(examples.ranges[trained])
        final = dataclasses.replace(examples.preprocessing, depth=ends)
        thumbnails = examples.manifest.thumbnails
        examples = decode(examples.manifest, final, examples.store.scratch)
        if not config.find_copies:
            examples.manifest.thumbnails = thumbnails
        planned.notes += (
            ["Deep images go from black at {:g} to white at {:g}.".format(*ends)] if ends else []
        )
    statistics = _statistics(examples.subset(trained), parent.statistics if parent else None)
    notes = [*manifest.notes, *planned.notes, *repeats]
    return assemble(examples, config, scales, notes, examples.digest(), statistics, bool(parent))


def divide(
    manifest: Manifest, config: DataConfig, images: np.ndarray, earlier: Any = None
) -> splits.Plan:
    """The split, with copies of held-out images taken out of the splits that come before theirs."""
    # With `max_examples`, `load` chose what to decode before it could know the copies.
    known = np.arange(len(manifest)) if config.max_examples and earlier is None else images
    planned = splits.plan(manifest, config, config.fold, known, earlier)
    for name, later in (("validation", ["test"]), ("train", ["validation", "test"])):
        held_out = images[planned.used & np.isin(planned.splits, later)]
        members = planned.used & (planned.splits == name)
        copies = members & np.isin(images, held_out)
        where, other = name.replace("train", "training"), " or ".join(later)
        if copies.sum() == members.sum():
            raise UserError(
                f"{manifest.origin}: every {where} image is a copy of a {other} image. "
                "Give each split its own images; if they only look alike, set "
                "`data.find_copies=false`."
            )
        if copies.any():
            planned.splits[copies], planned.used[copies] = "", False
            count, names = counted(int(copies.sum()), "image"), listed(manifest.names[copies], 3)
            planned.notes.append(
                f"Left {count} out of {where}, as copies of {other} images: {names}."
            )
    return planned


def choose_scales(
    manifest: Manifest,
    config: DataConfig,
    planned: splits.Plan,
    earlier: Mapping[str, Scale],
    even: bool = False,
) -> dict[str, Scale]:
    for target, labels in manifest.labels.items():
        for name in SPLITS:
            if np.isnan(labels[planned.used & (planned.splits == name)]).all():
                raise UserError(f"{manifest.origin}: `{target}` has no label in the {name} split.")
    # All training labels, so that a quick run on a subset has the full run's scales.
    train = np.flatnonzero(planned.splits == "train")
    return {
        t: choose_scale(manifest, config, t, train, earlier.get(t), even) for t in manifest.labels
    }


def in_splits(source: Examples, planned: splits.Plan) -> Examples:
    """The examples that a plan uses, each with its split."""
    examples = source.subset(planned.used)
    examples.manifest.splits = planned.splits[planned.used, None]
    return examples


def without_repeats(examples: Examples) -> tuple[Examples, list[str]]:
    """Makes one held-out example of an image's repeated rows, with their median label."""
    manifest, keep = examples.manifest, np.ones(len(examples), bool)
    rows: dict[tuple[str, str], list[int]] = {}
    for index, key in enumerate(zip(examples.identities, manifest.splits[:, 0], strict=True)):
        rows.setdefault(key, []).append(index)
    repeated = {key: indices for key, indices in rows.items() if len(indices) > 1}
    if not repeated:
        return examples, []
    labels, disputed = {target: values.copy() for target, values in manifest.labels.items()}, {}
    for (_, split), indices in repeated.items():
        keep[indices[1:]] = split == "train"
        for target, values in labels.items():
            given = np.sort(values[indices][~np.isnan(values[indices])])
            if len(given) and given[0] != given[-1]:
                grades = manifest.grades.get(target)
                shown = [grades[int(x)] if grades else exact(x) for x in np.unique(given)]
                disputed[indices[0]] = f"{manifest.names[indices[0]]} ({listed(shown, 4)})"
            if len(given) and split != "train":
                values[indices[0]] = given[(len(given) - 1) // 2]
    notes = [
        f"Found repeated rows of {counted(len(repeated), 'image')}. Held out, each is one "
        "example, with its median label."
    ]
    if disputed:
        count = counted(len(disputed), "image")
        notes.append(f"The labels of {count} disagree: {listed(list(disputed.values()), 5)}.")
    merged = dataclasses.replace(examples, manifest=dataclasses.replace(manifest, labels=labels))
    return merged.subset(keep), notes


def assemble(
    examples: Examples,
    config: DataConfig,
    scales: dict[str, Scale],
    notes: list[str],
    fingerprint: str,
    statistics: Statistics,
    continues: bool = False,
) -> Prepared:
    manifest = examples.manifest
    units, conventions = manifest.units | config.units, manifest.conventions | config.conventions
    metadata = {
        "units": {target: units[target] for target in scales if units.get(target)},
        "conventions": {
            target: conventions[target] for target in scales if conventions.get(target)
        },
        "preprocessing": examples.preprocessing.get_config(),
    }
    data = Prepared(examples, scales, statistics, metadata, notes, fingerprint, continues)
    # A given scale can be far wider than what the model learns.
    given = {
        target: np.append(labels, -labels) if target in config.negated else labels
        for target, labels in data.train.manifest.labels.items()
        if target in config.scales and not scales[target].names
    }
    if ranges := {t: [float(np.nanmin(x)), float(np.nanmax(x))] for t, x in given.items()}:
        metadata["label_ranges"] = ranges
    if shared := set(data.test.manifest.subjects) & set(data.train.manifest.subjects) - {""}:
        notes.append(
            f"The protocol puts {counted(len(shared), 'subject')} in both training and test."
        )
    for name in ("validation", "test"):
        notes += off_scale_notes(getattr(data, name), scales, name)
    if len(data.validation) < splits.MIN_VALIDATION:
        notes.append(
            f"Validation has {counted(len(data.validation), 'example')}; "
            f"90% intervals need at least {splits.MIN_VALIDATION}."
        )
    for key, (_, deviations) in statistics.items():
        if constant := deviations.count(0):
            notes.append(
                f"`{key}` has {counted(constant, 'constant')} in training, with no effect."
            )
    return data


def off_scale_notes(examples: Examples, scales: Mapping[str, Scale], name: str) -> list[str]:
    notes = []
    for target, values in examples.values(scales).items():
        if count := int((~scales[target].contains(values) & ~np.isnan(values)).sum()):
            notes.append(
                f"`{target}` has {counted(count, f'{name} label')} off its scale, "
                f"{scales[target]!r}. Errors are measured from the true values."
            )
    return notes


def _statistics(train: Examples, earlier: Statistics | None) -> Statistics:
    """Numbers that are only ever 0 or 1 stay so. Those of an `earlier` run are kept."""
    found = {}
    for key in (key for key, shape in train.shapes.items() if len(shape) == 1):
        first = train.read([0], [key])[key][0].astype("float64")
        sums, squares, binary = (
            np.zeros_like(first),
            np.zeros_like(first),
            np.ones(len(first), bool),
        )
        for rows in np.array_split(np.arange(len(train)), 1 + len(train) // 4096):
            values = train.read(rows, [key])[key]
            sums += (values - first).sum(axis=0)
            squares += np.square(values - first).sum(axis=0)
            binary &= np.isin(values, (0, 1)).all(axis=0)
        mean = sums / len(train)
        std = np.sqrt(np.maximum(squares / len(train) - mean**2, 0))
        both = np.where(binary, [np.zeros_like(std), np.sign(std)], [first + mean, std])
        if earlier is not None:
            old = np.array(earlier.get(key) or [np.zeros_like(std), np.sign(std)])
            both = np.where(old[1] > 0, old, both)
        found[key] = both.tolist()
    return found
