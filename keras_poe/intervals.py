"""Split-conformal intervals: in each band of the label, in each group, or on average."""

import dataclasses
import itertools
import math
import warnings
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
from keras import ops
from scipy import stats

from keras_poe import decoding, risk
from keras_poe.errors import UserError
from keras_poe.scale import Scale, covered
from keras_poe.tensors import Tensor
from keras_poe.text import listed

_WHOLE_SCALE_PRICE = -1.0
_MAX_BANDS = 14
_MISSES_IN_A_BAND = 3  # A band or group has enough examples if this many misses are allowed.
_STEP_OFF = 1 - 5e-4  # From the deciding example's edge, where rounding in an export could drop it.
# With this confidence, the misses are at most this many times those allowed.
_CONFIDENCE, _EXCESS = 0.95, 1.2
_LEAST_MISSES = 0.2  # Of those allowed. Aiming higher would let a few outliers set every interval.


@dataclasses.dataclass(frozen=True)
class Rule:
    """How to make intervals: by `bands` if it has any, or else by `price`. See `Calibration`."""

    coverage: float
    price: float = 0.0
    bands: tuple[tuple[int, float], ...] = ()

    @classmethod
    def of(cls, stored: Any) -> "Rule":
        """From its fields as JSON holds them: in order, or by name among others."""
        if isinstance(stored, Mapping):
            stored = stored["coverage"], stored["price"], stored.get("bands", ())
        bands = stored[2] if len(stored) > 2 else ()
        return cls(stored[0], stored[1], tuple((first, tail) for first, tail in bands))

    def is_like(self, other: "Rule") -> bool:
        """Whether they are equal, apart from rounding."""
        own, its = ([x.coverage, x.price, *itertools.chain(*x.bands)] for x in (self, other))
        return len(own) == len(its) and np.allclose(own, its, rtol=1e-5, atol=0)

    def tails(self, scale: Scale) -> np.ndarray:
        """Each level's tail; zeros without bands."""
        tails = np.zeros(len(scale), "float32")
        for first, tail in self.bands:
            tails[first:] = tail
        return tails

    def intervals(self, probabilities: Tensor, prediction: Tensor, scale: Scale) -> Any:
        if self.bands:
            return decoding.plausible(probabilities, prediction, scale, self.tails(scale))
        return decoding.interval(probabilities, prediction, scale, self.price, self.coverage / 2)


def examples_needed(coverage: float) -> int:
    """The fewest calibration examples that can promise `coverage`."""
    if not 0 < coverage < 1:
        raise ValueError(f"`coverage` must lie between 0 and 1. Received: coverage={coverage}")
    return math.ceil(_exact(coverage) / (1 - _exact(coverage)))


def examples_to_cover(count: int, coverage: float, target: str = "") -> int:
    """The finite-sample conformal quantile, ⌈(count + 1) coverage⌉."""
    if count < examples_needed(coverage):
        raise UserError(
            f"A coverage of {coverage:g} needs at least {examples_needed(coverage)} calibration "
            f"examples. Received: {count}{target and f' with a label for `{target}`'}"
        )
    return math.ceil((count + 1) * _exact(coverage))


def reachable_coverage(values: np.ndarray, scale: Scale, coverage: float) -> float:
    """`coverage`; or less, with a warning, if too many labels lie beyond any interval."""
    inside = int(covered(values, scale.low, scale.high, scale.slack).sum())
    if inside >= examples_to_cover(len(values), coverage):
        return coverage
    most = math.floor(100 * inside / (len(values) + 1)) / 100
    cause = f"{len(values) - inside} of {len(values)} calibration labels lie beyond {scale!r}"
    if most < coverage / 2:
        raise UserError(f"Cannot calibrate: {cause}. Train on a scale that holds them.")
    warnings.warn(f"{cause}, so intervals promise {most:.0%}, not {coverage:.0%}.", stacklevel=2)
    return most


def fit(
    probabilities: Tensor,
    prediction: Tensor,
    values: np.ndarray,
    scale: Scale,
    coverage: float,
    coverage_by: Any = "label",
    subjects: Any = None,
) -> Rule:
    """The narrowest rule that keeps the promise. Labels beyond the scale count as misses.

    Few examples, or few subjects, could fall well short by luck. Then it aims higher.
    """
    subjects = risk.numbered(subjects, len(values))
    inside = covered(values, scale.low, scale.high, scale.slack)
    by_label = isinstance(coverage_by, str) and coverage_by == "label"
    rule_for = (_by_bands if by_label else _by_price)(
        probabilities, prediction, values, scale, coverage, coverage_by
    )
    deviations = stats.t.ppf(_CONFIDENCE, subjects.max() or len(values))
    # A new subject may be the worst of them all (Lee, Barber and Willett 2023).
    people = subjects.max() + 1
    wanted = min(coverage * (people + 1) / people, 1 - _LEAST_MISSES * (1 - coverage))
    for aim in np.linspace(coverage, 1, 21).round(9).tolist():
        rule = rule_for(aim)
        lower, upper = rule.intervals(probabilities, prediction, scale)
        held = covered(values, lower, upper, scale.slack)
        least = held.mean() - deviations * risk.standard_error(held.astype("float64"), subjects)
        enough = held.mean() >= wanted and not least < 1 - _EXCESS * (1 - coverage)
        if enough or held[inside].all():
            break
    return rule


def bands(ranks: np.ndarray, coverage: float) -> list[int]:
    """The first rank of each band: runs of levels that hold about equally many, and enough."""
    least = max(_enough(coverage), len(ranks) / _MAX_BANDS)
    firsts, held, left = [0], 0, len(ranks)
    for rank, count in enumerate(np.bincount(ranks).tolist()):
        if held >= least and left >= _enough(coverage) and count:
            firsts, held = [*firsts, rank], 0
        held, left = held + count, left - count
    return firsts


def _by_bands(
    probabilities: Tensor, _: Tensor, values: np.ndarray, scale: Scale, coverage: float, __: Any
) -> Any:
    inside = covered(values, scale.low, scale.high, scale.slack)
    ranks = scale.rank(values[inside])
    scores = np.asarray(decoding.plausibility(probabilities))[inside][np.arange(len(ranks)), ranks]
    firsts = bands(ranks, coverage)
    band = np.searchsorted(firsts, ranks, side="right") - 1
    # The central part always stays, so that a flat distribution does not look sure.
    most = 0.5 - coverage / 4

    def rule_for(aim: float) -> Rule:
        share = aim if inside.all() else aim * (len(values) + 1) / (len(ranks) + 1)
        tails = (_quantile(scores[band == index], share) for index in range(len(firsts)))
        kept = (float(np.float32(min(tail * _STEP_OFF, most))) for tail in tails)
        runs = itertools.groupby(zip(firsts, kept, strict=True), key=lambda pair: pair[1])
        return Rule(coverage, bands=tuple(next(run) for _, run in runs))

    return rule_for


def _by_price(
    probabilities: Tensor,
    prediction: Tensor,
    values: np.ndarray,
    scale: Scale,
    coverage: float,
    by: Any,
) -> Any:
    def held(log_prices: np.ndarray) -> np.ndarray:
        prices = ops.exp(log_prices.astype("float32"))
        bounds = decoding.interval(probabilities, prediction, scale, prices, coverage / 2)
        return covered(values, *bounds, scale.slack)

    # Intervals are nested in the price, so each example has a highest one that covers it.
    low, high = np.full(len(values), math.log(1e-5)), np.full(len(values), math.log(1e4))
    ever = held(low)
    while (high - low).max() > 1e-4:
        middle = (low + high) / 2
        low, high = np.where(held(middle), [middle, high], [low, middle])
    scores = np.where(ever, np.exp(low) * _STEP_OFF, _WHOLE_SCALE_PRICE)
    groups = [scores, *(scores[members] for members in _groups(by, len(values), coverage))]
    return lambda aim: Rule(coverage, min(_quantile(group, aim) for group in groups))


def _groups(by: Any, count: int, coverage: float) -> list[np.ndarray]:
    """The members of each group that is large enough to be promised anything."""
    if isinstance(by, str) and by == "average":
        return []
    if np.shape(by) != (count,):
        shown = repr(by) if isinstance(by, str) else f"shape {np.shape(by)}"
        raise ValueError(
            f'`coverage_by` must be "label", "average", or a group for each of {count} examples. '
            f"Received: {shown}"
        )
    names, groups, sizes = np.unique(
        np.asarray(by).astype(str), return_inverse=True, return_counts=True
    )
    if (small := sizes < examples_needed(coverage)).any():
        warnings.warn(
            f"A group needs {examples_needed(coverage)} calibration examples for a coverage of "
            f"{coverage:g}. These have fewer, and no promise: {listed(names[small].tolist())}.",
            stacklevel=2,
        )
    return [groups == index for index in np.flatnonzero(~small)]


def _enough(coverage: float) -> int:
    return _MISSES_IN_A_BAND * (examples_needed(coverage) + 1) - 1


def _quantile(scores: np.ndarray, share: float) -> float:
    """The highest score that a new one reaches with a chance of `share`, or else the lowest."""
    return float(
        np.sort(scores)[max(0, len(scores) - math.ceil((len(scores) + 1) * _exact(share)))]
    )


def _exact(coverage: float) -> Fraction:
    # In floats, 0.9 / (1 - 0.9) is above 9.
    return Fraction(str(coverage))
