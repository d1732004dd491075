"""Fitting a target's temperature, intervals, abstention rule and decisions to held-out examples."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops
from scipy import optimize

from keras_poe import links, risk
from keras_poe.decisions import Decision, TooFew
from keras_poe.intervals import Rule
from keras_poe.scale import Scale
from keras_poe.tensors import Tensor

SCALARS = 6  # The fields of a `Calibration` that are single numbers.


@dataclasses.dataclass(frozen=True)
class Calibration:
    """What `calibrate` found for one target.

    Attributes:
        coverage: The promised chance that an interval holds its label.
        temperature: What the logits are divided by.
        price: Without `bands`, the probability that a unit of width must add to be part of an
            interval. With them, 0.
        tolerable_error: The mean absolute error wanted of accepted predictions, or `None`.
        max_std: Predictions with at most this deviation are accepted; negative if none can be.
        accepted_share: The share of the calibration examples that this accepts.
        bands: Each band's first rank, and its tail: a level in it is part of an interval if the
            probabilities from it outwards, on each side, add up to that much.
        decisions: Each `Decision` about this target.
    """

    coverage: float
    temperature: float
    price: float
    tolerable_error: float | None = None
    max_std: float | None = None
    accepted_share: float | None = None
    bands: tuple[tuple[int, float], ...] = ()
    decisions: tuple[Decision, ...] = ()

    @property
    def rule(self) -> Rule:
        return Rule(self.coverage, self.price, self.bands)

    def to_vectors(self, scale: Scale) -> tuple[np.ndarray, np.ndarray]:
        """The single numbers, and each level's tail."""
        scalars = [value or 0.0 for value in dataclasses.astuple(self)[:SCALARS]]
        return np.array(scalars, "float32"), self.rule.tails(scale)

    @classmethod
    def from_vectors(
        cls, scalars: np.ndarray, tails: np.ndarray, decisions: Sequence[Decision] = ()
    ) -> "Calibration | None":
        """The inverse of `to_vectors`. Zeros stand for no calibration."""
        values: list[Any] = [float(str(value)) for value in scalars.astype("float32")]
        if not values[0]:
            return None
        firsts = [] if values[2] else np.flatnonzero(np.diff(tails, prepend=-1)).tolist()
        bands = tuple((first, float(tails[first])) for first in firsts)
        return dataclasses.replace(
            cls(*values[: SCALARS if values[3] else 3]), bands=bands, decisions=tuple(decisions)
        )


def fit_temperature(logits: Tensor, values: Tensor, scale: Scale, link: str) -> float:
    """The temperature with the least cross-entropy over thresholds, from 1/8 to 8."""
    exceeds = scale.exceeds(values) > 0

    def crossentropy(log_temperature: float) -> float:
        probabilities = links.get(link).probabilities(logits, scale, math.exp(log_temperature))
        loss = -ops.sum(ops.log(ops.where(exceeds, *links.sides(probabilities)) + 1e-6))
        # A weak prior: a few examples, all predicted right, must not sharpen it without end.
        return float(loss) + log_temperature**2

    bounds = (-math.log(8), math.log(8))
    best = optimize.minimize_scalar(crossentropy, bounds=bounds, options={"xatol": 1e-3})
    return math.exp(best.x)


def fit_decision(
    decision: Decision,
    probabilities: Tensor,
    values: np.ndarray,
    scale: Scale,
    subjects: np.ndarray,
) -> Decision:
    """`decision` with its limit."""
    doubt, met = (
        np.asarray(probabilities) @ decision.failing_shares(scale),
        decision.met(values, scale),
    )
    if (limit := risk.passing_limit(doubt[~met], decision.risk, subjects[~met])) is None:
        raise TooFew(decision, int((~met).sum()))
    passed = float(np.mean(doubt[met] < limit)) if met.any() else 0.0
    return dataclasses.replace(decision, limit=limit, passed_share=passed)
