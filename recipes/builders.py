"""A TFDS builder of `tfds_builders` as a `Manifest`."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
import tensorflow_datasets as tfds

import tfds_builders
from keras_poe.config.experiment import DataConfig
from keras_poe.console import log
from keras_poe.data.manifest import Inputs, Manifest, Picture, Shapes, objects
from keras_poe.errors import UserError
from keras_poe.runtime.faces import model_files
from keras_poe.text import counted


def read_builders(config: DataConfig) -> Manifest:
    """Lists `config.builder`, then `config.test_builder`, building them if need be."""
    model_files.name_folder(config.face_models)  # For a builder that finds faces.
    main = _Built(config.builder, config.builder_options, config, config.targets)
    protocol = config.protocol or next(iter(main.builder.PROTOCOLS))
    splits = main.assign(protocol)
    split_by = f"the protocol `{protocol}` of {main.name}"
    parts = [main]
    if config.test_builder:
        other = _Built(config.test_builder, config.test_builder_options, config, main.targets)
        if (other.shapes, other.grades) != (main.shapes, main.grades):
            raise UserError(f"{other.name} and {main.name} differ in their inputs or their grades.")
        theirs = list(other.builder.PROTOCOLS)
        test_protocol = config.test_protocol or (protocol if protocol in theirs else theirs[0])
        test = np.where(other.assign(test_protocol)[0] == "test", "test", "")
        splits = [np.concatenate([np.where(own == "test", "", own), test]) for own in splits]
        split_by += f", with the test set of `{test_protocol}` in {other.name}"
        parts.append(other)

    def inputs(indices: np.ndarray) -> Iterator[Inputs]:
        start = 0
        for part in parts:
            yield from part.inputs(np.isin(np.arange(len(part.table)) + start, indices))
            start += len(part.table)

    table = pd.concat([part.table for part in parts], ignore_index=True)
    labels = {target: table[target].to_numpy("float64") for target in main.targets}
    notes = [note for part in parts for note in part.notes()]
    for target, values in labels.items():  # TFDS marks an unknown class with -1.
        missing = ~np.isfinite(values) | ((values < 0) & (target in main.grades))
        labels[target] = np.where(missing, np.nan, values)
    unlabelled = np.isnan(list(labels.values())).all(axis=0)
    if unlabelled.any():
        notes.append(f"Skipped {counted(int(unlabelled.sum()), 'example')} without a label.")
    return Manifest(
        origin=" and ".join(part.name for part in parts),
        names=objects(table["name"]),
        places=np.full(len(table), None),
        subjects=objects(
            [s and f"{part.builder.name}/{s}" for part in parts for s in part.table["subject"]]
        ),
        labels=labels,
        grades=main.grades,
        splits=np.where(unlabelled, "", splits).astype(object).T,
        split_by=split_by,
        shapes=main.shapes,
        inputs={"image": np.arange(len(table))},
        stream=inputs,
        preprocessing={"box": tuple(f"{config.box}_{i}" for i in range(4) if config.box)},
        rendered=main.builder.RENDERED,
        notes=notes,
        units={name: label.unit for name, label in main.builder.LABELS.items()},
        conventions={name: label.convention for name, label in main.builder.LABELS.items()},
    )


class _Built:
    """One built data set, and a table of its scalar features in the order they are read."""

    def __init__(
        self, name: str, options: dict[str, Any], config: DataConfig, targets: list[str]
    ) -> None:
        self.name, self._box = name, config.box
        self.builder = _find(name, options, config.tfds_dir)
        features = self.builder.info.features
        self.targets = targets or list(self.builder.LABELS)
        arrays = [key for key in features if features[key].shape]
        self._check("targets", self.targets, list(self.builder.LABELS))
        numeric = [key for key in features if key not in ("name", "subject")]
        self._check("inputs", config.inputs, numeric)
        boxes = [key for key in arrays if tuple(features[key].shape) == (4,)]
        self._check("box", [config.box] if config.box else [], boxes)
        self.grades = {
            target: tuple(features[target].names)
            for target in self.targets
            if isinstance(features[target], tfds.features.ClassLabel)
        }
        inputs = ["image", *config.inputs]
        self._images = [key for key in features if isinstance(features[key], tfds.features.Image)]
        self.shapes: Shapes = {
            key: () if key in self._images else (*features[key].shape,) or (1,) for key in inputs
        }
        download = tfds.download.DownloadConfig(manual_dir=config.manual_dir or None)
        try:
            if not self.builder.is_prepared():
                log.info("Building %s in %s", name, self.builder.data_dir)
            (tfds.enable_progress_bar if sys.stderr.isatty() else tfds.disable_progress_bar)()
            with contextlib.redirect_stdout(io.StringIO()):  # TFDS prints sizes it does not know.
                self.builder.download_and_prepare(download_config=download)
        except tfds_builders.MissingData as error:
            raise UserError(str(error)) from error
        except (OSError, tf.errors.OpError) as error:
            raise UserError(f"Cannot build {name} in {self.builder.data_dir}: {error}") from error
        self._splits = [
            split for split, part in self.builder.info.splits.items() if part.num_examples
        ]
        scalars = [key for key in features if key not in arrays]
        self.table = pd.concat(
            [
                pd.DataFrame({key: _column(values) for key, values in batch.items()}).assign(
                    split=split
                )
                for split in self._splits
                for batch in self._read(split, scalars).batch(4096).as_numpy_iterator()
            ],
            ignore_index=True,
        )

    def assign(self, protocol: str) -> list[np.ndarray]:
        """Each example's split, for each fold of a protocol."""
        self._check("protocol", [protocol], list(self.builder.PROTOCOLS))
        folds = range(self.builder.PROTOCOLS[protocol])
        try:
            return [self.builder.assign(self.table, protocol, fold) for fold in folds]
        except tfds_builders.MissingData as error:
            raise UserError(str(error)) from error

    def notes(self) -> list[str]:
        report = self.builder.info.metadata
        skipped = [f"skipped {n:,}: {cause}." for cause, n in report.get("skipped", {}).items()]
        return [f"{self.name}: {note}" for note in [*report.get("notes", ()), *skipped]]

    def inputs(self, wanted: np.ndarray) -> Iterator[Inputs]:
        """The inputs of the table's rows where `wanted` is true, with images still encoded."""
        keys = ["name", *self.shapes, *([self._box] if self._box else [])]
        for split in self._splits:
            mask = wanted[self.table["split"] == split]
            if not mask.any():
                continue
            mask = mask[: np.flatnonzero(mask)[-1] + 1]
            batches = self._read(split, keys).take(len(mask)).batch(16).as_numpy_iterator()
            rows = ((batch, i) for batch in batches for i in range(len(batch["name"])))
            for (batch, i), keep in zip(rows, mask, strict=True):
                if keep:
                    yield {key: self._input(batch, key, i) for key in self.shapes}

    def _input(self, batch: dict[str, np.ndarray], key: str, index: int) -> Picture | np.ndarray:
        if key not in self._images:
            return np.asarray(batch[key][index], "float32")
        box = batch[self._box][index] if self._box and key == "image" else None
        return Picture(batch["name"][index].decode() or key, batch[key][index], box)

    def _read(self, split: str, keys: list[str]) -> tf.data.Dataset:
        dataset = self.builder.as_dataset(
            split,
            decoders={key: tfds.decode.SkipDecoding() for key in self._images},
            # One file at a time and no cache: the order is fixed, and memory stays flat.
            read_config=tfds.ReadConfig(
                try_autocache=False, skip_prefetch=True, interleave_cycle_length=1
            ),
        )
        return dataset.map(lambda example: {key: example[key] for key in keys})

    def _check(self, setting: str, given: list[str], valid: list[str]) -> None:
        for name in given:
            if name not in valid:
                raise UserError(
                    f"`data.{setting}` names `{name}`, which {self.name} does not have. "
                    f"It has: {', '.join(valid) or 'none'}."
                )


def _find(name: str, options: dict[str, Any], folder: str) -> tfds_builders.OrdinalBuilder:
    """Looks among the loaded builders only: `tfds.builder` would also search the network."""
    classes, known = [tfds_builders.OrdinalBuilder], {}
    for cls in classes:
        classes += cls.__subclasses__()
        if getattr(cls, "LABELS", None):
            known[cls.name] = cls
    base, _, variant = name.partition("/")
    if base not in known:
        raise UserError(f"There is no builder `{base}`. There are: {', '.join(sorted(known))}.")
    arguments = {"config": variant or None, "data_dir": os.path.expanduser(folder) or None}
    try:
        return known[base](**arguments | options)
    except (TypeError, ValueError, tfds_builders.MissingData) as error:
        raise UserError(f"Cannot set up the builder `{name}`: {error}") from error


def _column(values: np.ndarray) -> np.ndarray | list[str]:
    return [value.decode() for value in values] if values.dtype == object else values
