"""Columns of text, which every kind of input is turned into first."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from keras_poe.data.cells import plain
from keras_poe.data.locate import Locator
from keras_poe.errors import UserError
from keras_poe.text import listed


@dataclass
class Table:
    """A label file, a folder, a DataFrame or a list of images. Cells are stripped text.

    Attributes:
        origin: What it is, for messages.
        locate: Finds the files that its cells name.
        places: How the user knows each row: a spreadsheet's number, or a DataFrame's index.
            It is `None` for bare images, which have no columns of the user's.
        problems: What is wrong with a row, by its index.
        originals: A DataFrame's or a list's own values, by the column's index.
        unnamed: The names that were made up for columns without one.
    """

    origin: str
    locate: Locator
    header: list[str]
    columns: list[Sequence[str]]
    places: Sequence[Any] | None = None
    delimiter: str = ","
    problems: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    originals: dict[int, Any] = field(default_factory=dict)
    unnamed: set[str] = field(default_factory=set)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def has(self, column: str) -> bool:
        return plain(column) in map(plain, self.header)

    def index(self, column: str) -> int:
        found = [i for i, name in enumerate(self.header) if plain(name) == plain(column)]
        if not found:
            columns = listed(self.header, 40)
            raise UserError(f"{self.origin} has no column `{column}`. Its columns are: {columns}.")
        if len(found) > 1:
            raise UserError(f"{self.origin} has {len(found)} columns named `{column}`. Keep one.")
        return found[0]

    def cells(self, column: str) -> Sequence[str]:
        return self.columns[self.index(column)]

    def in_memory(self, index: int) -> bool:
        """Whether a column holds pictures themselves."""
        return any(map(is_picture, list(self.originals.get(index, ()))[:100]))


def is_picture(value: Any) -> bool:
    return isinstance(value, Image.Image | bytes) or getattr(value, "ndim", 0) > 1


def from_frame(frame: Any, locate: Locator) -> Table:
    """A pandas DataFrame. A picture's text is its row's index."""
    named_index = frame.index.name is not None and frame.index.name not in frame.columns
    places, frame = frame.index, frame.reset_index() if named_index else frame
    table = Table(
        "The DataFrame", locate, [str(name).strip() for name in frame.columns], [], places
    )
    for index in range(frame.shape[1]):
        column = frame.iloc[:, index]
        rows = zip(places, column.array, column.isna(), strict=True)
        table.columns.append(["" if gap else as_text(value, place) for place, value, gap in rows])
        table.originals[index] = column.array
    return table


def from_images(images: Any, locate: Locator) -> Table:
    """A list of paths, PIL images and arrays; one of those; or an array of several images."""
    shape: Any = getattr(images, "shape", ())
    several = len(shape) == 4 or (len(shape) == 3 and shape[-1] > 4)
    try:
        items = [images] if is_picture(images) and not several else list(images)
    except TypeError:
        raise UserError(
            "`images` must be a DataFrame, a label file, a folder, or a list of paths, PIL images "
            f"or arrays. Received: {type(images).__name__}"
        ) from None
    names = [as_text(item, place, strip=False) for place, item in enumerate(items)]
    return Table("`images`", locate, ["image"], [names], originals={0: items})


def as_text(value: Any, place: Any = "", strip: bool = True) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value).strip() if strip else os.fspath(value)
    if is_picture(value):
        return str(place)
    if isinstance(value, list | tuple | np.ndarray):
        return " ".join(map(as_text, np.ravel(value)))
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(value).removesuffix(".0")
