"""The names of an `OrdinalRegressor`'s outputs."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

# What `predict` can give for each target, in order.
FIELDS = ("prediction", "std", "lower", "upper", "accepted", "probabilities")
# Those that are names on a scale of names.
LEVEL_FIELDS = ("prediction", "lower", "upper")


def key(target: str, field: str) -> str:
    return target if field == "prediction" else f"{target}_{field}"


def as_labels(values: np.ndarray, levels: Sequence[Any], origin: float | None) -> np.ndarray:
    """A model's values as users see them: ranks as names, or else numbers from their origin."""
    if isinstance(levels[0], str):
        return np.array([*levels, ""])[np.nan_to_num(values, nan=-1).astype(int)]
    return values.astype("float64") + origin if origin else values


def unused(name: str, taken: Collection[str]) -> str:
    """`name`, with underscores added until no target's output has it."""
    return unused(f"{name}_", taken) if name in taken else name


def reserved(targets: Collection[str]) -> set[str]:
    """The names that a model's own outputs, and the columns beside them, can have."""
    others = (unused(name, targets) for name in ("familiar", "poe_score", "embedding"))
    fields = (key(target, field) for target in targets for field in (*FIELDS, "logits", "label"))
    return {*fields, *others, "image", "error"}


def check_targets(targets: Collection[str]) -> None:
    if not targets or not all(isinstance(target, str) and target for target in targets):
        raise ValueError(f"`targets` must map names to scales. Received: names {list(targets)}")
    keys = Counter(key(target, field) for target in targets for field in (*FIELDS, "logits"))
    if shared := [name for name, count in keys.items() if count > 1]:
        raise ValueError(
            f"Two targets would both give an output named {shared[0]!r}: rename one. "
            f"Received: targets {list(targets)}"
        )
