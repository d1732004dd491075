"""Personal calibration from a few labelled samples, for any numeric target."""

import dataclasses
import math
import statistics
from typing import Any, NamedTuple

import numpy as np

from keras_poe.errors import UserError

# The prior. A model's squared error is taken to be part noise and part the person's own offset.
_NOISE_SHARE = 0.6
_SLOPE_STD = 0.15
_PRIOR_SAMPLES = 6  # How many samples the model's own interval counts as.
_OUTLIER = 2.5  # In deviations of the noise. A sample further off loses weight.
MIN_SCREEN_SAMPLES = 5
Ends = tuple[float, float]


class Estimate(NamedTuple):
    """Predictions with their deviations and intervals. An uncalibrated model's bounds are NaN."""

    value: np.ndarray
    std: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def of(cls, result: Any, target: str) -> "Estimate":
        """From a model's outputs, or a table of predictions."""
        value = np.asarray(result[target], "float64")
        fields = (result.get(f"{target}_{field}", value * np.nan) for field in cls._fields[1:])
        return cls(value, *(np.asarray(x, "float64") for x in fields))

    def at(self, index: Any) -> "Estimate":
        return Estimate(*(x[index] for x in self))


@dataclasses.dataclass(frozen=True)
class Correction:
    """One person's offset and slope for one target. Call it on an `Estimate` to correct that.

    It is a Bayesian line through the samples' errors, with a prior that says the model is right.
    So `k` samples move a prediction by about `k / (k + 1.5)` of their mean error. An interval holds
    what remains unknown of the line, and narrows only as far as the samples agree. One that ran
    to an end of the scale still does: a line cannot mend a model that may be saturated.

    Example:

    >>> seen = Estimate(*np.array([[30.0] * 6, [3] * 6, [25] * 6, [35] * 6]))
    >>> Correction.fit(seen, [35] * 6, coverage=0.9)(seen).value[0].round(1)
    np.float64(34.0)
    """

    centre: float
    line: np.ndarray
    covariance: np.ndarray  # Of the line, for an `excess` of 1.
    excess: float  # The noise's variance, as a multiple of what the model claims.
    coverage: float
    quantile: float
    ends: Ends

    @classmethod
    def fit(
        cls, samples: Estimate, labels: Any, coverage: float = 0.9, ends: Ends = (-np.inf, np.inf)
    ) -> "Correction":
        """From a model's predictions of `labels`, its intervals' coverage, and its scale's ends."""
        labels = np.asarray(labels, "float64")
        if labels.shape != samples.value.shape or labels.ndim != 1 or not len(labels):
            raise UserError(
                "`labels` must hold one number for each of at least one sample. Received: "
                f"shape={labels.shape}, for samples of shape {samples.value.shape}"
            )
        errors, variances = labels - samples.value, _claimed(samples, coverage, ends) ** 2
        if not np.isfinite(errors + variances).all():
            raise UserError("Every sample needs a finite label and a finite prediction.")
        centre = float(np.average(samples.value, weights=1 / variances))
        noise = _NOISE_SHARE * variances
        rows = np.stack([np.ones_like(errors), samples.value - centre], axis=1)
        prior = np.diag([1 / ((1 - _NOISE_SHARE) * np.median(variances)), _SLOPE_STD**-2])
        weights = 1 / noise
        for _ in range(10):  # So that a wrong label, or a glance aside, does not pull the line.
            covariance = np.linalg.inv(prior + rows.T * weights @ rows)
            line = covariance @ (weights * errors @ rows)
            misfits = (errors - rows @ line) ** 2 / noise
            weights = _OUTLIER**2 / np.maximum(misfits, _OUTLIER**2) / noise
        freedom = _PRIOR_SAMPLES + len(errors)
        excess = float(_PRIOR_SAMPLES + misfits.sum() + line @ prior @ line) / freedom
        return cls(
            centre, line, covariance, excess, coverage, student_quantile(coverage, freedom), ends
        )

    def __call__(self, given: Estimate) -> Estimate:
        away, ((a, b), (_, c)) = given.value - self.centre, self.covariance.tolist()
        value = given.value + self.line[0] + self.line[1] * away
        noise = _NOISE_SHARE * _claimed(given, self.coverage, self.ends) ** 2
        std = np.sqrt(self.excess * (noise + a + away * (2 * b + c * away)))
        reach = np.where(np.isnan(given.lower), np.nan, self.quantile * std)
        low, high = _open_sides(given, self.ends)
        lower = np.minimum(value - reach, np.where(low, given.lower, np.inf))
        upper = np.maximum(value + reach, np.where(high, given.upper, -np.inf))
        return Estimate(value, std, lower, upper)


@dataclasses.dataclass(frozen=True)
class Screen:
    """A least-squares map from two numbers that say where a person looks, to a screen's point.

    Call it on shape `(..., 2)`. Its intervals are the regression's, for each axis by itself.
    """

    centre: np.ndarray
    plane: np.ndarray
    covariance: np.ndarray
    noise: np.ndarray
    quantile: float

    @classmethod
    def fit(cls, looks: np.ndarray, points: Any, coverage: float = 0.9) -> "Screen":
        """`points`, in any unit, are where the person looked in each sample: shape `(k, 2)`."""
        points = np.asarray(points, "float64")
        if points.shape != looks.shape or not np.isfinite(points + looks).all():
            raise UserError(
                "Each sample needs one finite point (x, y) on the screen. "
                f"Received: shape={points.shape}, for {len(looks)} samples"
            )
        if len(points) < MIN_SCREEN_SAMPLES:
            raise UserError(
                f"A screen takes at least {MIN_SCREEN_SAMPLES} usable samples, and nine are "
                f"better. Received: {len(points)}"
            )
        for values, cause in (
            (points, "The samples' points lie on one line"),
            (looks, "The gaze hardly differs between the samples"),
        ):
            if not values.std(axis=0).all() or abs(np.corrcoef(values.T)[0, 1]) > 0.99:
                raise UserError(f"{cause}. Spread them over the screen.")
        centre, freedom = looks.mean(axis=0), len(points) - 3
        rows = np.insert(looks - centre, 0, 1, axis=1)
        covariance = np.linalg.inv(rows.T @ rows)
        plane = covariance @ rows.T @ points
        noise = np.sqrt(((points - rows @ plane) ** 2).sum(axis=0) / freedom)
        return cls(centre, plane, covariance, noise, student_quantile(coverage, freedom))

    def __call__(self, looks: np.ndarray) -> Estimate:
        rows = np.insert(looks - self.centre, 0, 1, axis=-1)
        leverage = (rows @ self.covariance * rows).sum(axis=-1, keepdims=True)
        value, std = rows @ self.plane, self.noise * np.sqrt(1 + leverage)
        return Estimate(value, std, value - self.quantile * std, value + self.quantile * std)


def student_quantile(coverage: float, freedom: int) -> float:
    """The `t` for which Student's distribution has this share between `-t` and `t`."""
    # In the angle whose tangent is t / sqrt(freedom), the density is a power of the cosine.
    edges = np.linspace(0, math.pi / 2, 4097)
    mass = np.append(0, np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1)))
    return math.sqrt(freedom) * math.tan(np.interp(coverage * mass[-1], mass, edges))


def _open_sides(given: Estimate, ends: Ends) -> tuple[np.ndarray, np.ndarray]:
    """Whether each interval runs to the scale's lower end, and whether to its upper one."""
    rounding = 1e-3 * given.std
    return given.lower - rounding <= ends[0], given.upper + rounding >= ends[1]


def _claimed(given: Estimate, coverage: float, ends: Ends) -> np.ndarray:
    """The deviation that an interval stands for. An interval of one level has no width.

    A side that runs to the scale's end says nothing of it, unless both do.
    """
    low, high = _open_sides(given, ends)
    down, up = given.value - given.lower, given.upper - given.value
    reach = np.where(low == high, (down + up) / 2, np.where(low, up, down))
    normal = statistics.NormalDist().inv_cdf((1 + coverage) / 2)
    claimed = np.where(np.isnan(given.lower), given.std, reach / normal)
    return np.maximum(claimed, np.maximum(given.std / 2, 1e-9))
