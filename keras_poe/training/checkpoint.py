"""Checkpoints: plain arrays and JSON in one file, replaced atomically."""

import dataclasses
import json
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_poe.errors import UserError
from keras_poe.files import replacing
from keras_poe.layers.fitted import is_fitted_later

_CHEAP, _TIME_SHARE = 1.0, 0.01  # Seconds for a checkpoint; or its share of the time.


@dataclasses.dataclass
class Progress:
    """How far a run has come. Epochs count from 1."""

    step: int = 0
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    best_epoch: int = 0
    best_error: float | None = None
    seconds: float = 0.0
    epochs: int | None = None  # As many as fit `trainer.minutes`, once that is known.
    # For each example, the weighted sum of each target's predicted ranks, then of the weights.
    rank_sums: np.ndarray | None = dataclasses.field(default=None, compare=False)


class Checkpoints:
    """The latest state of a run, and its best epoch's weights.

    The best weights are named by their epoch and written first, so whatever `latest.npz` refers
    to exists, at whichever moment the run is killed.
    """

    def __init__(self, folder: Path, writes: bool = True) -> None:
        self.folder = folder
        self.writes = writes
        self.latest = folder / "latest.npz"
        self._unwritten: tuple[int, list[np.ndarray]] | None = None
        self._saved_at, self._cost = time.monotonic(), 0.0

    def is_due(self, seconds: float, epoch_ended: bool) -> bool:
        """Every `seconds`; and after an epoch, unless that would take much of the run's time."""
        since = time.monotonic() - self._saved_at
        return since > seconds or (epoch_ended and self._cost < max(_CHEAP, _TIME_SHARE * since))

    def save(self, variables: Sequence[Any], progress: Progress) -> None:
        if not self.writes:
            return
        started, fields = time.monotonic(), dict(vars(progress))
        if self._unwritten:
            (epoch, weights), self._unwritten = self._unwritten, None
            _write(self._best(epoch), weights, note="")
        sums = {} if (x := fields.pop("rank_sums")) is None else {"rank_sums": x}
        _write(self.latest, _values(variables), note=json.dumps(fields), **sums)
        for path in self.folder.glob("epoch-*.npz"):
            if path != self._best(progress.best_epoch):
                path.unlink()
        self._saved_at = time.monotonic()
        self._cost = self._saved_at - started

    def keep_best(self, variables: Sequence[Any], epoch: int) -> None:
        """They are written with the next checkpoint."""
        if self.writes:
            self._unwritten = epoch, _values(variables)

    def restore(self, variables: Sequence[Any]) -> Progress:
        if not self.latest.exists():
            return Progress()
        others = _read(self.latest, variables)
        return Progress(**json.loads(str(others.pop("note"))), **others)

    def restore_best(self, variables: Sequence[Any], progress: Progress) -> None:
        if self._unwritten is None:
            _read(self._best(progress.best_epoch), variables)
            return
        for variable, value in zip(_trained(variables), self._unwritten[1], strict=True):
            variable.assign(value)

    def _best(self, epoch: int) -> Path:
        return self.folder / f"epoch-{epoch}.npz"


def _trained(variables: Sequence[Any]) -> list[Any]:
    return [variable for variable in variables if not is_fitted_later(variable)]


def _values(variables: Sequence[Any]) -> list[np.ndarray]:
    return [variable.numpy() for variable in _trained(variables)]


def _write(path: Path, arrays: Sequence[np.ndarray], **others: Any) -> None:
    with replacing(path) as partial:
        np.savez(partial, *arrays, **others)


def _read(path: Path, variables: Sequence[Any]) -> dict[str, Any]:
    """Sets the variables, and returns what else the file holds."""
    variables = _trained(variables)
    try:
        with np.load(path, allow_pickle=False) as stored:
            others = {key: stored[key] for key in stored if not key.startswith("arr_")}
            if len(stored) != len(variables) + len(others):
                raise ValueError("it holds other variables; was `runtime.precision` changed?")
            for index, variable in enumerate(variables):
                variable.assign(stored[f"arr_{index}"])
            return others
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(
            f"{path}: cannot resume from it ({error}). Restore it, or use another --model_dir."
        ) from error
