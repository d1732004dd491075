"""Groups of examples: by subject, or by one of the user's columns."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_poe.data.cells import is_missing, same
from keras_poe.data.manifest import Manifest
from keras_poe.data.seen import group_subjects
from keras_poe.text import exact

_MAX_VALUES, _MAX_COLUMNS, _PARTS = 30, 20, 5
Grouping = tuple[np.ndarray, list[str]]  # Each example's group, and each group's name.


def subjects_of(manifest: Manifest) -> np.ndarray:
    return group_subjects(manifest.subjects, np.arange(len(manifest)))


def columns_of(manifest: Manifest) -> dict[str, Any]:
    """The user's other columns, and the subjects if none of those holds them."""
    subjects = manifest.subjects.tolist()
    listed_already = any(list(cells) == subjects for cells in manifest.others.values())
    return manifest.others | ({} if listed_already or not any(subjects) else {"subject": subjects})


def by_columns(columns: Mapping[str, Any]) -> dict[str, Grouping]:
    """The groups of each column that has a few values, or else holds numbers."""
    found = ((name, by_column(cells)) for name, cells in columns.items())
    usable = [(name, x) for name, x in found if 1 < len(x[1]) <= min(_MAX_VALUES, len(x[0]) // 2)]
    return dict(usable[:_MAX_COLUMNS])


def by_column(cells: Sequence[Any]) -> Grouping:
    """A group for each value, however it is spelt; or for many numbers, each fifth of them."""
    texts, inverse = np.unique([str(cell) for cell in cells], return_inverse=True)
    names: dict[str, str] = {}
    for text in texts.tolist():
        names.setdefault(_key(text), "(empty)" if is_missing(text) else text.strip())
    try:
        numbers = np.array([math.nan if is_missing(x) else float(x) for x in texts.tolist()])
    except ValueError:
        numbers = None
    if numbers is not None and np.isfinite(numbers).sum() > _MAX_VALUES:
        return _fifths(numbers[inverse])
    places = {key: place for place, key in enumerate(names)}
    return np.array([places[_key(x)] for x in texts.tolist()])[inverse], list(names.values())


def _key(text: str) -> str:
    return "" if is_missing(text) else same(text)


def _fifths(numbers: np.ndarray) -> Grouping:
    known = np.isfinite(numbers)
    cuts = np.quantile(numbers[known], np.arange(1, _PARTS) / _PARTS)
    parts, groups = np.unique(
        np.where(known, np.searchsorted(cuts, numbers), _PARTS), return_inverse=True
    )
    members = (numbers[groups == group] for group in range(len(parts)))
    names = [
        "(empty)" if part == _PARTS else f"{exact(x.min())} to {exact(x.max())}"
        for part, x in zip(parts, members, strict=True)
    ]
    return groups, names
