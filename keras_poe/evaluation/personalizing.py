"""A table of predictions, corrected by a few labelled samples of the same person."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from keras_poe.config.experiment import DataConfig
from keras_poe.console import log
from keras_poe.data.cells import plain, same
from keras_poe.data.labels import read_images
from keras_poe.data.manifest import Manifest
from keras_poe.data.opening import numbers_of, open_table
from keras_poe.data.table import Table, as_text
from keras_poe.errors import UserError
from keras_poe.evaluation.predictions import Columns, predict
from keras_poe.evaluation.predictor import Predictor
from keras_poe.runtime import outputs
from keras_poe.runtime.gaze.results import SCREEN, TARGETS
from keras_poe.runtime.personal import Correction, Estimate, Screen
from keras_poe.text import counted, listed

# Rows that differ in one of these columns are calibrated apart: each eye errs in its own way.
_GROUPS = ("subject", "side")


class Samples:
    """Labelled samples, with the model's predictions of them."""

    def __init__(self, source: Any, config: DataConfig, predictor: Predictor) -> None:
        self._predictor, scales = predictor, predictor.schema.scales
        table = self._table = open_table(source, config, labelled=False)
        self._on_screen = all(map(table.has, SCREEN)) and set(TARGETS) <= set(scales)
        self._targets = [t for t, scale in scales.items() if table.has(t) and not scale.names]
        if not (self._targets or self._on_screen):
            numeric = [f"`{t}`" for t, scale in scales.items() if not scale.names]
            raise UserError(
                f"{table.origin} needs its samples' labels, in a column {listed(numeric)}."
                if numeric
                else "Only numeric targets can be personalised, and this model's are named grades."
            )
        names = [*self._targets, *SCREEN * self._on_screen]
        self._labels = {name: numbers_of(table, name, config.missing_values) for name in names}
        manifest = read_images(source, config, predictor.schema)
        self._seen = predict(predictor, manifest)
        *_, errors = self._seen.values()
        problems = [(index, cause) for index, cause in enumerate(errors) if cause]
        manifest.refuse(problems, "Fix or remove these samples.")
        self._usable = _familiar(self._seen)
        if left := int((~self._usable).sum()):
            log.warning("Left out %s that the model finds unfamiliar.", counted(left, "sample"))

    def applied(self, columns: Columns, manifest: Manifest) -> Columns:
        """`columns` with each row corrected by its own group's samples. Unfamiliar rows stay."""
        columns, familiar = dict(columns), _familiar(columns)
        points = np.full((4, len(manifest), 2), np.nan)
        corrected = np.zeros(len(manifest), bool)
        for samples, rows in _groups(self._table, manifest):
            samples, rows = samples & self._usable, rows & familiar
            if self._on_screen and samples.any():  # From the angles as the model gave them.
                points[:, rows] = self._screen(samples)(_angles(columns)[rows])
                corrected |= rows
            for target in self._targets:
                if (labelled := samples & ~np.isnan(self._labels[target])).any():
                    columns |= self._corrected(columns, target, labelled, rows)
                    corrected |= rows
        if familiar.any() and not corrected.any():
            raise UserError(
                f"{self._table.origin} has no usable sample for any row of {manifest.origin}. A "
                f"sample needs a label, a familiar picture, and the row's {' and '.join(_GROUPS)}."
            )
        if left := int((familiar & ~corrected).sum()):
            log.warning("No sample matches %s, which stay as they were.", counted(left, "row"))
        return _with_points(columns, points) if self._on_screen else columns

    def _corrected(
        self, columns: Columns, target: str, samples: np.ndarray, rows: np.ndarray
    ) -> Columns:
        seen, labels = Estimate.of(self._seen, target).at(samples), self._labels[target][samples]
        before, scale = Estimate.of(columns, target), self._predictor.schema.scales[target]
        ends = scale.low + scale.origin, scale.high + scale.origin
        correction = Correction.fit(seen, labels, self._coverage(target), ends)
        # The labels may show that this person lies beyond the scale.
        low, high = min(ends[0], labels.min()), max(ends[1], labels.max())
        changed = {}
        for field, old, new in zip(Estimate._fields, before, correction(before), strict=True):
            key = outputs.key(target, field.replace("value", "prediction"))
            changed[key] = np.where(rows, new if field == "std" else new.clip(low, high), old)
            changed[key] = changed[key].astype("float64" if scale.origin else "float32")
        if (key := outputs.key(target, "accepted")) in columns:
            # The model's rule still holds, unless the samples show it to be too sure.
            worse = rows & (correction.excess > 2)
            changed[key] = np.where(worse, False, columns[key])
        return changed

    def _screen(self, samples: np.ndarray) -> Screen:
        points = np.stack([self._labels[name] for name in SCREEN], axis=1)
        samples = samples & ~np.isnan(points).any(axis=1)
        try:
            looks = _angles(self._seen)[samples]
            return Screen.fit(looks, points[samples], self._coverage(TARGETS[0]))
        except UserError as error:
            raise UserError(f"{self._table.origin}: {error}") from error

    def _coverage(self, target: str) -> float:
        return self._predictor.calibration.get(target, {}).get("coverage", 0.9)


def _groups(samples: Table, manifest: Manifest) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each person and eye, a mask of its samples and one of its rows."""
    others = {plain(name): cells for name, cells in manifest.others.items()}
    theirs, ours = [[""] * len(samples)], [[""] * len(manifest)]
    for name in filter(samples.has, _GROUPS):
        cells = [same(cell) for cell in samples.cells(name)]
        if name in others:
            theirs.append(cells)
            ours.append([same(as_text(cell)) for cell in others[name]])
        elif len(set(cells)) > 1:
            raise UserError(
                f"{samples.origin} has several values of `{name}`, so {manifest.origin} needs "
                "that column too."
            )
    keys, wanted = np.array(theirs).T, np.array(ours).T
    for key in np.unique(keys, axis=0):
        yield (keys == key).all(axis=1), (wanted == key).all(axis=1)


def _familiar(columns: Mapping[str, Any]) -> np.ndarray:
    """The rows that have a prediction, on a picture like those that the model knows."""
    *_, errors = columns.values()
    flags = columns.get("familiar", [True] * len(errors))
    pairs = zip(flags, errors, strict=True)
    return np.array([not error and flag not in (False, "False") for flag, error in pairs])


def _angles(columns: Columns) -> np.ndarray:
    return np.stack([columns[target] for target in TARGETS], axis=1).astype("float64")


def _with_points(columns: Columns, points: np.ndarray) -> Columns:
    """The point of regard goes before `error`. The user's own points are labels."""
    *kept, error = ((f"{k}_label" if k in SCREEN else k, x) for k, x in columns.items())
    added = {
        outputs.key(name, field): points[index, :, axis].astype("float32")
        for axis, name in enumerate(SCREEN)
        for index, field in enumerate(("prediction", "std", "lower", "upper"))
    }
    return dict(kept) | added | dict([error])
