"""Each target's `Scale`: given by the config, or inferred from the training labels."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_poe import Scale
from recipes.config.data import DataConfig
from recipes.data.listing import Listing, counted
from recipes.errors import UserError

MAX_GRID = 128
BINS = 64
FEW = 20
_FORMS = ({"levels"}, {"low", "high"}, {"low", "high", "step"}, {"low", "high", "count"}, {"count"})


def infer_scale(labels: np.ndarray, symmetric: bool = False) -> Scale:
    """An even grid if the labels lie on one, else their few uneven values, else bins."""
    values = _distinct(labels, symmetric)
    few = len(values) <= FEW and len(labels) >= 2 * len(np.unique(labels))
    if step := _grid_step(values):
        levels = round((values[-1] - values[0]) / step) + 1
        filled = len(values) / levels
        # Gaps among a few values that recur are part of the design; elsewhere they are chance.
        needed = (0.5 if step == 1 else 0.75) if few else (0 if step.is_integer() else 0.5)
        if levels <= MAX_GRID and filled >= needed:
            return Scale.range(values[0], values[-1], step)
    return Scale(values.tolist()) if few else _bins(values, BINS)


def choose_scale(
    listing: Listing, config: DataConfig, target: str, train: np.ndarray, given: Scale | None
) -> Scale:
    """The scale of a target, checked against its labels at the indices `train`."""
    labels, grades = listing.labels[target][train], listing.grades.get(target)
    symmetric = config.mirror and target in config.mirror_negates
    try:
        if given is not None:
            scale = given
        elif target in config.scales:
            scale = _from_config(config.scales[target], labels, symmetric)
        else:
            scale = Scale(grades) if grades else infer_scale(labels, symmetric)
    except (TypeError, ValueError) as error:
        raise UserError(
            f"{listing.origin}: cannot make a scale for `{target}` (see `data.scales`). {error}"
        ) from error
    if scale.names != grades:
        found = f"the grades {', '.join(grades)}" if grades else "numbers"
        raise UserError(f"{listing.origin}: `{target}` has {found}, but its scale is {scale!r}.")
    if symmetric and not np.allclose(scale.values, -scale.values[::-1]):
        raise UserError(
            f"Mirroring negates `{target}`, so its scale must be symmetric about 0. "
            f"Received: {scale!r}. Change `data.scales`, or `data.mirror_negates`."
        )
    if wrong := train[~scale.contains(labels)].tolist():
        values = listing.labels[target]
        lines = listing.describe((i, f"`{target}` is {values[i]:.7g}") for i in wrong)
        raise UserError(
            f"{counted(len(wrong), 'training label')} off {scale!r}:\n{lines}\n"
            f"Fix the labels, or change `data.scales.{target}`."
        )
    return scale


def _from_config(given: Any, labels: np.ndarray, symmetric: bool) -> Scale:
    if not isinstance(given, Mapping) or set(given) not in _FORMS:
        raise ValueError(
            "Expected {levels}, {low, high, step}, {low, high, count} or {count}. "
            f"Received: {given!r}"
        )
    if set(given) == {"count"}:
        return _bins(_distinct(labels, symmetric), given["count"])
    return Scale.from_config(dict(given))


def _distinct(labels: np.ndarray, symmetric: bool) -> np.ndarray:
    """The sorted labels as the shortest decimals that float32 tells apart."""
    values = np.unique(labels.astype("float32")).astype(str).astype("float64")
    if len(values) < 2:
        raise ValueError(f"Every training label is {values[0]:g}: add examples of other values.")
    return (np.union1d(values, -values) if symmetric else values) + 0.0  # No negative zero.


def _grid_step(values: np.ndarray) -> float | None:
    """The widest step of a decimal grid through all values, if there is one."""
    for decimals in range(7):
        if np.abs(values).max() < 1e12 and (values.round(decimals) == values).all():
            whole = np.rint(values * 10**decimals).astype("int64")
            return float(np.gcd.reduce(np.diff(whole)) / 10**decimals)
    return None


def _bins(values: np.ndarray, count: int) -> Scale:
    """Bins over the values, with the ends moved out to round numbers."""
    decimals = 1 - math.floor(math.log10(values[-1] - values[0]))
    low = math.floor(round(values[0] * 10.0**decimals, 9)) / 10.0**decimals
    high = math.ceil(round(values[-1] * 10.0**decimals, 9)) / 10.0**decimals
    return Scale.bins(round(low, decimals), round(high, decimals), count)
