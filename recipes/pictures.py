"""The still pictures of `keras-poe gaze`, with any landmarks and labels that their list gives."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_poe.config.experiment import DataConfig
from keras_poe.data import roles
from keras_poe.data.opening import numbers_of, open_table
from keras_poe.errors import UserError
from keras_poe.runtime.faces.sampling import Frame, as_frame
from keras_poe.runtime.gaze import Gaze, GazeTracker, Reason
from keras_poe.runtime.gaze.head import CORNERS
from keras_poe.runtime.images import BadImage


class Pictures:
    """An image, a folder or a list. A folder's images below `skipped` are left out."""

    def __init__(self, source: Path, skipped: Path | None = None) -> None:
        table = self.table = open_table(source, DataConfig(), labelled=False)
        self.names = list(table.cells(roles.image_column(table, DataConfig(), [], False)))
        for index, cause in table.problems.items():
            raise UserError(f"{self.place(index)}: {cause}.")
        if skipped and source.is_dir():
            if skipped.resolve() == source.resolve():
                raise UserError(f"--annotated must not be the folder of the pictures, {source}.")
            below = skipped.resolve()
            self.names = [x for x in self.names if not (source / x).resolve().is_relative_to(below)]
            if not self.names:
                raise UserError(f"{source} has no images outside {skipped}.")
        count = next(i for i in itertools.count() if not table.has(f"x_{i}"))
        self._landmarks = None
        if count:
            if count not in CORNERS:
                raise UserError(
                    f"{table.origin} has landmarks x_0 to x_{count - 1}. There must be 6, 68, 468 "
                    "or 478."
                )
            axes = "xyz" if table.has("z_0") else "xy"
            columns = [f"{axis}_{i}" for i in range(count) for axis in axes]
            self._landmarks = self.numbers(columns).reshape(len(table), count, -1)

    def __len__(self) -> int:
        return len(self.names)

    def place(self, index: int) -> str:
        places = self.table.places
        row = "" if places is None else f"{self.table.origin}, row {places[index]}: "
        return f'{row}"{self.names[index]}"'

    def numbers(self, columns: Sequence[str], required: bool = False) -> np.ndarray:
        """Shape `(pictures, columns)`. Unless they are `required`, a row may lack them all."""
        values = np.stack([numbers_of(self.table, column) for column in columns], axis=1)
        gaps = np.isnan(values)
        for index, column in np.argwhere(gaps & (required | ~gaps.all(axis=1, keepdims=True))):
            raise UserError(f"{self.place(index)} has no `{columns[column]}`.")
        return values

    def gaze(self, index: int, tracker: GazeTracker) -> tuple[Frame, Gaze]:
        """A picture and its gaze, or else `BadImage`."""
        locate, name = self.table.locate, self.names[index]
        found = locate(name, search=self.table.places is not None)
        if len({os.path.realpath(file) for file in found}) > 1:
            raise BadImage(f'could be "{min(found)}" or "{max(found)}"')
        frame = as_frame(found[0] if found else os.path.join(locate.root, name))
        landmarks = None if self._landmarks is None else self._landmarks[index]
        if landmarks is not None and np.isnan(landmarks).all():
            return frame, Gaze(Reason.NO_FACE)
        return frame, tracker.estimate(frame, landmarks)

    def copy_names(self) -> list[str]:
        """A different file name for each picture's annotated copy."""
        stems = [Path(name.replace("\\", "/")).stem for name in self.names]
        distinct = len({stem.casefold() for stem in stems}) == len(stems)
        return [f"{x}.png" if distinct else f"{i + 1}_{x}.png" for i, x in enumerate(stems)]
