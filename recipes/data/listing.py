"""What every source of data is reduced to before any image is decoded."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from recipes.data.columns import Shapes
from recipes.data.images import Picture

SPLITS = ("train", "validation", "test")


@dataclass
class Listing:
    """One entry an example, in each of the lists and arrays.

    Attributes:
        origin: The file, folder or builder, for messages.
        row_numbers: Spreadsheet row numbers, if the origin has rows.
        subjects: Empty text where there is none.
        labels: By target, values or the ranks of named grades.
        grades: The names of the targets that have named grades, lowest first.
        splits: For each fold, the source's own split of each example: one of `SPLITS`, or empty
            text for an example that the fold does not use.
        split_by: What gave `splits`, for messages; empty if nothing did, and all is "train".
        inputs: Yields the undecoded inputs of the examples at increasing indices.
        problems: `(index, cause)` for all that must be fixed before training.
    """

    origin: str
    names: list[str]
    subjects: np.ndarray
    labels: dict[str, np.ndarray]
    grades: dict[str, tuple[str, ...]]
    splits: list[np.ndarray]
    split_by: str
    shapes: Shapes
    inputs: Callable[[np.ndarray], Iterable[dict[str, Picture | np.ndarray]]]
    row_numbers: list[int] | None = None
    problems: list[tuple[int, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    conventions: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.names)

    def place(self, index: int) -> str:
        return f"row {self.row_numbers[index]}" if self.row_numbers else self.names[index]

    def describe(self, problems: Iterable[tuple[int, str]]) -> str:
        """A line for each problem, in the order of the rows."""
        ordered = sorted(problems, key=lambda problem: problem[0])
        return "\n".join(f"{self.origin}, {self.place(i)}: {cause}." for i, cause in ordered)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
