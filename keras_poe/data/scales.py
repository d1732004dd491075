"""Each target's `Scale`: given by the config, or inferred from the training labels."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_poe.config.experiment import DataConfig
from keras_poe.data.manifest import Manifest
from keras_poe.errors import UserError
from keras_poe.scale import Scale
from keras_poe.text import counted

MAX_GRID = 128
BINS = 64
FEW = 20
_FORMS = (
    {"edges"},
    {"levels"},
    {"low", "high"},
    {"low", "high", "step"},
    {"low", "high", "count"},
    {"count"},
)


def infer_scale(labels: np.ndarray, symmetric: bool = False, even: bool = False) -> Scale:
    """An even grid if the labels lie on one, else their few uneven values, else bins.

    Unless they must be `even`, the bins follow labels that would crowd into a few equal ones.
    """
    values = _distinct(labels, symmetric)
    few = len(values) <= FEW and len(labels) >= 2 * len(np.unique(labels))
    if step := _grid_step(values):
        levels = round((values[-1] - values[0]) / step) + 1
        filled = len(values) / levels
        # Gaps among a few values that recur are part of the design; elsewhere they are chance.
        needed = (0.5 if step == 1 else 0.75) if few else (0 if step.is_integer() else 0.5)
        if levels <= MAX_GRID and filled >= needed:
            return Scale.range(values[0], values[-1], step)
    if few:
        return Scale(values.tolist())
    scale = _bins(values, BINS)
    labels = np.append(labels, -labels) if symmetric else labels
    crowded = np.bincount(scale.rank(scale.measure(labels))).max() > 0.15 * len(labels) + 3
    return _following(labels, scale, symmetric) if crowded and not even else scale


def widened(scale: Scale, labels: np.ndarray, symmetric: bool = False) -> Scale:
    """`scale` if it holds the labels, and otherwise the like of it that does."""
    labels = labels[~np.isnan(labels)]
    if scale.names is not None or scale.contains(scale.measure(labels)).all():
        return scale
    ends = np.array([scale.low, scale.high]) + scale.origin
    values = _distinct(
        np.concatenate([labels, ends if scale.edges is not None else scale.levels]), symmetric
    )
    config = scale.get_config()
    if "edges" in config:
        return Scale.between(np.union1d(config["edges"], values[[0, -1]]))
    if "levels" in config and len(values) <= max(FEW, 2 * len(scale)):
        return Scale(values.tolist())
    step = float(np.diff(scale.values).mean())
    below, above = np.ceil(np.abs(values[[0, -1]] - ends) / step - 1e-6).astype(int).tolist()
    low, high, count = ends[0] - below * step, ends[1] + above * step, len(scale) + below + above
    if count <= 2 * max(MAX_GRID, len(scale)):
        wider = Scale.bins(low, high, count) if "count" in config else Scale.range(low, high, step)
        if wider.contains(wider.measure(values)).all():
            return wider
    return infer_scale(np.concatenate([labels, values]), symmetric)


def choose_scale(
    manifest: Manifest,
    config: DataConfig,
    target: str,
    train: np.ndarray,
    earlier: Scale | None = None,
    even: bool = False,
) -> Scale:
    """The scale of a target, checked against its labels at the indices `train`."""
    train = train[~np.isnan(manifest.labels[target][train])]
    labels, grades = manifest.labels[target][train], manifest.grades.get(target)
    symmetric = target in config.negated
    try:
        if target in config.scales:
            scale = _from_config(config.scales[target], labels, symmetric)
        elif grades:
            scale = Scale(grades)
        elif earlier is not None:
            scale = widened(earlier, np.append(labels, -labels) if symmetric else labels, symmetric)
        else:
            scale = infer_scale(labels, symmetric, even)
    except (TypeError, ValueError) as error:
        raise UserError(
            f"{manifest.origin}: cannot make a scale for `{target}` (see `data.scales`). {error}"
        ) from error
    if scale.names != grades:
        found = f"the grades {', '.join(grades)}" if grades else "numbers"
        raise UserError(f"{manifest.origin}: `{target}` has {found}, but its scale is {scale!r}.")
    if symmetric and not np.allclose(scale.values, -scale.values[::-1]):
        raise UserError(
            f"Mirroring negates `{target}`, so its scale must be symmetric about 0. "
            f"Received: {scale!r}. Change `data.scales`, or what mirroring negates."
        )
    if wrong := train[~scale.contains(scale.measure(labels))].tolist():
        values = manifest.labels[target]
        lines = manifest.describe((i, f"`{target}` is {values[i]:.12g}") for i in wrong)
        raise UserError(
            f"{counted(len(wrong), 'training label')} off {scale!r}:\n{lines}\n"
            f"Fix the labels, or change `data.scales.{target}`."
        )
    return scale


def _from_config(given: Any, labels: np.ndarray, symmetric: bool) -> Scale:
    if not isinstance(given, Mapping) or set(given) not in _FORMS:
        raise ValueError(
            "Expected {levels}, {edges}, {low, high, step}, {low, high, count} or {count}. "
            f"Received: {given!r}"
        )
    if set(given) == {"count"}:
        return _bins(_distinct(labels, symmetric), given["count"])
    return Scale.from_config(dict(given))


def _distinct(labels: np.ndarray, symmetric: bool) -> np.ndarray:
    """The sorted labels as the shortest decimals that float32 tells apart."""
    values = np.unique(labels)
    if np.abs(values).max() < 2**24:  # Larger ones count from an origin.
        values = np.unique(values.astype("float32")).astype(str).astype("float64")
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


def _following(labels: np.ndarray, equal: Scale, symmetric: bool) -> Scale:
    """Bins of equal shares of the labels, none of them wider than four of `equal`'s."""
    low, high = equal.low + equal.origin, equal.high + equal.origin
    shares = np.quantile(labels, np.linspace(0, 1, 3 * BINS // 4 + 1))
    # An edge on a repeated label would leave it to rounding whether an interval holds that label.
    distinct = np.unique(labels)
    above = np.searchsorted(distinct, shares, "right").clip(1, len(distinct) - 1)
    shares = (distinct[above - 1] + distinct[above]) / 2
    inner = np.linspace(low, high, BINS // 4 + 1)[1:-1]
    edges = np.array([float(f"{edge:.5g}") for edge in np.union1d(shares[1:-1], inner)])
    ends = labels.min(), labels.max()
    edges = np.union1d(edges[(edges > ends[0]) & (edges < ends[1])], ends)
    if symmetric:
        edges = np.union1d(edges[edges >= 0], -edges[edges >= 0])
    try:
        return Scale.between(edges)
    except ValueError:  # They are too close together for float32.
        return equal


def _bins(values: np.ndarray, count: int) -> Scale:
    """Bins over the values, with the ends moved out to round numbers."""
    decimals = 1 - math.floor(math.log10(values[-1] - values[0]))
    low = math.floor(round(values[0] * 10.0**decimals, 9)) / 10.0**decimals
    high = math.ceil(round(values[-1] * 10.0**decimals, 9)) / 10.0**decimals
    return Scale.bins(round(low, decimals), round(high, decimals), count)
