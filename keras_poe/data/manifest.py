"""The list of examples that label files, folders, DataFrames and builders all become."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from keras_poe.errors import UserError
from keras_poe.runtime.preprocessing import Preprocessing
from keras_poe.scale import Scale
from keras_poe.text import counted

SPLITS = ("train", "validation", "test")
Shapes = dict[str, tuple[int, ...]]
Problem = tuple[int, str]  # An example's index, and the cause.
_SHOWN_OF_A_KIND, _SHOWN_KINDS = 5, 8


class Schema(NamedTuple):
    """What a trained model expects of new data."""

    scales: Mapping[str, Scale]
    shapes: Mapping[str, tuple[int, ...]]
    preprocessing: Preprocessing


class Picture(NamedTuple):
    """An image that is not decoded yet: a path, bytes, a PIL image or an array; and its box."""

    name: str
    content: Any
    box: Sequence[float] | None = None


Inputs = dict[str, Picture | np.ndarray]


@dataclass
class Manifest:
    """One entry an example, in each of the arrays.

    Attributes:
        origin: The file, folder or builder, for messages.
        names: Each image's name, as its source gives it.
        places: What messages call each example: a row's number, or else `None`.
        subjects: Empty text where there is none.
        labels: By target, numbers or the ranks of named grades. A missing label is NaN.
        grades: The names of the targets that have named grades, lowest first.
        splits: The source's own splits, with a column for each fold: one of `SPLITS`, or empty
            text for an example that the fold does not use.
        split_by: What gave `splits`, for messages; empty if nothing did, and all is "train".
        shapes: Each input's shape. An image's is empty.
        inputs: By input, its paths, its pictures or its vectors. A builder gives only `image`,
            as the row numbers for `stream`.
        stream: A builder's way to read the inputs of increasing row numbers.
        boxes: Shape `(n, 4)`, if the images are cropped.
        preprocessing: The fields of `Preprocessing` that the source decides.
        others: The user's other columns.
        hashes: A hash of each file's bytes, once it has been read.
        thumbnails: A small copy of each image, once it has been decoded; see `copies`.
        rendered: Whether a program drew the images.
        reading: One line on which column was taken for what.
        problems: All that must be fixed before the examples are used.
    """

    origin: str
    names: np.ndarray
    places: np.ndarray
    subjects: np.ndarray
    splits: np.ndarray
    shapes: Shapes
    inputs: dict[str, np.ndarray]
    labels: dict[str, np.ndarray] = field(default_factory=dict)
    grades: dict[str, tuple[str, ...]] = field(default_factory=dict)
    split_by: str = ""
    stream: Callable[[np.ndarray], Iterable[Inputs]] | None = None
    boxes: np.ndarray | None = None
    preprocessing: dict[str, Any] = field(default_factory=dict)
    others: dict[str, Any] = field(default_factory=dict)
    hashes: Any = None
    thumbnails: Any = None
    rendered: bool = False
    reading: str = ""
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    conventions: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.names)

    def subset(self, indices: Any) -> Manifest:
        """The examples at `indices`, or where a mask is true."""
        rows = np.arange(len(self))[indices]
        moved = dict(zip(rows.tolist(), range(len(rows)), strict=True)) if self.problems else {}
        problems = [(moved[i], cause) for i, cause in self.problems if i in moved]
        return self._combined([self], lambda arrays: arrays[0][rows], problems=problems)

    def followed_by(self, other: Manifest) -> Manifest:
        """Both manifests' examples, which must have the same targets and inputs."""
        blank = {name: objects([""] * len(other)) for name in self.others}
        other = dataclasses.replace(
            other, others=blank | other.others, hashes=None, thumbnails=None
        )
        return self._combined([self, other], np.concatenate, hashes=None, thumbnails=None)

    def read(self, indices: np.ndarray) -> Iterator[Inputs]:
        """The undecoded inputs of the examples at increasing indices."""
        if self.stream:
            yield from self.stream(self.inputs["image"][indices].astype(int))
            return
        for i in indices.tolist():
            row: Inputs = {}
            for key, values in self.inputs.items():
                if key == "image":
                    box = None if self.boxes is None else self.boxes[i]
                    row[key] = Picture(self.names[i], values[i], box)
                elif self.shapes[key]:
                    row[key] = values[i]
                else:
                    row[key] = Picture(values[i] if isinstance(values[i], str) else key, values[i])
            yield row

    def place(self, index: int) -> str:
        return self.names[index] if self.places[index] is None else f"row {self.places[index]}"

    def describe(self, problems: Iterable[Problem]) -> str:
        """A line for each of the first problems of each kind, and a count of the others."""
        kinds: Counter[str] = Counter()
        lines, hidden = [], 0
        for index, cause in sorted(problems, key=lambda problem: problem[0]):
            kind = re.sub(r'".*"|(?<=\s)-?\d[\d.e+]*|\(.*\)', "…", cause).partition(". ")[0]
            if kind not in kinds and len(kinds) == _SHOWN_KINDS:
                hidden += 1
                continue
            kinds[kind] += 1
            if kinds[kind] <= _SHOWN_OF_A_KIND:
                shown = cause if len(cause) < 500 else f"{cause[:250]} … {cause[-200:]}"
                lines.append(f"{self.origin}, {self.place(index)}: {shown}.")
        for kind, count in kinds.items():
            if count > _SHOWN_OF_A_KIND:
                lines.append(f"And {count - _SHOWN_OF_A_KIND:,} more like: {kind[:200]}.")
        return "\n".join(lines + [f"And {hidden:,} of other kinds."] * bool(hidden))

    def refuse(self, problems: Sequence[Problem], remedy: str) -> None:
        if problems:
            count = counted(len(problems), "problem")
            raise UserError(f"{count} in the data:\n{self.describe(problems)}\n{remedy}")

    def _combined(
        self, parts: Sequence[Manifest], combine: Callable[[list[Any]], Any], **changes: Any
    ) -> Manifest:
        for name in ("names", "places", "subjects", "splits", "boxes", "hashes", "thumbnails"):
            if name not in changes and getattr(self, name) is not None:
                changes[name] = combine([getattr(part, name) for part in parts])
        for name in ("inputs", "labels", "others"):
            changes[name] = {
                key: combine([getattr(part, name)[key] for part in parts])
                for key in getattr(self, name)
            }
        return dataclasses.replace(self, **changes)


def objects(items: Any) -> np.ndarray:
    """A vector of Python objects, even if they are arrays themselves."""
    return np.fromiter(items, object, len(items))
