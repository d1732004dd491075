"""Checkpoints: plain arrays and JSON in one file, replaced atomically."""

import dataclasses
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_poe.errors import UserError
from keras_poe.files import replacing
from keras_poe.layers.fitted import is_fitted_later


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

    def save(self, variables: Sequence[Any], progress: Progress) -> None:
        if not self.writes:
            return
        fields = dict(vars(progress))
        sums = {} if (x := fields.pop("rank_sums")) is None else {"rank_sums": x}
        _write(self.latest, variables, note=json.dumps(fields), **sums)
        for path in self.folder.glob("epoch-*.npz"):
            if path != self._best(progress.best_epoch):
                path.unlink()

    def save_best(self, variables: Sequence[Any], epoch: int) -> None:
        if self.writes:
            _write(self._best(epoch), variables, note="")

    def restore(self, variables: Sequence[Any]) -> Progress:
        if not self.latest.exists():
            return Progress()
        others = _read(self.latest, variables)
        return Progress(**json.loads(str(others.pop("note"))), **others)

    def restore_best(self, variables: Sequence[Any], progress: Progress) -> None:
        _read(self._best(progress.best_epoch), variables)

    def _best(self, epoch: int) -> Path:
        return self.folder / f"epoch-{epoch}.npz"


def _write(path: Path, variables: Sequence[Any], **others: Any) -> None:
    with replacing(path) as partial:
        np.savez(partial, *(x.numpy() for x in variables if not is_fitted_later(x)), **others)


def _read(path: Path, variables: Sequence[Any]) -> dict[str, Any]:
    """Sets the variables, and returns what else the file holds."""
    variables = [variable for variable in variables if not is_fitted_later(variable)]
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
