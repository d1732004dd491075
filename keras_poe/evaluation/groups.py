"""Error and coverage within groups of examples, each with its sampling error."""

import math
from typing import Any

import numpy as np

from keras_poe import risk
from keras_poe.data.groups import Grouping


def table(
    grouping: Grouping, errors: np.ndarray, held: np.ndarray | None = None, subjects: Any = None
) -> dict[str, Any]:
    """A row for each group. `held` says whether each interval holds its label."""
    (groups, names), subjects = grouping, risk.numbered(subjects, len(errors))
    members = [np.flatnonzero(groups == group) for group in range(len(names))]
    result: dict[str, Any] = {"label": names, "examples": [len(rows) for rows in members]}
    for name, values in (("mae", errors), ("coverage", held)):
        if values is not None:
            parts = [(values[rows].astype("float64"), subjects[rows]) for rows in members]
            result[name] = [part.mean() if len(part) else math.nan for part, _ in parts]
            result[f"{name}_standard_error"] = [risk.standard_error(*part) for part in parts]
    return result
