"""Links: what a head's logits say about the levels of a scale.

Any link works with any loss and with the one decoder. Logits are on the last axis, and what
`probabilities` and `marginalize` compute uses TFLite's built-in operations only.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from keras import ops
from scipy import special

from keras_poe.logit_draws import logit_variance
from keras_poe.scale import Scale
from keras_poe.tensors import Tensor, check_choice

_TINY = 1e-20


class Link:
    """Subclasses give `num_logits`, `probabilities`, `marginalize` and `prior_logits`."""

    # How to draw logits so that this link's usual loss has the right expectation.
    draws = "stratified"

    def num_logits(self, scale: Scale) -> int:
        raise NotImplementedError

    def probabilities(self, logits: Tensor, scale: Scale, temperature: Tensor = 1.0) -> Tensor:
        """The probability of each level: never negative, and summing to 1."""
        raise NotImplementedError

    def marginalize(self, mean: Tensor, variance: Tensor, kernel: Tensor) -> Tensor:
        """Logits whose probabilities stand for the average over a Gaussian embedding.

        Li et al. (2021), Eq. 7, without sampling, from the mean logits, the embedding's variance
        and the head's kernel.
        """
        return _shrink(mean, logit_variance(variance, kernel), math.pi / 8)

    def prior_logits(self, shares: np.ndarray, scale: Scale) -> np.ndarray:
        """Logits that predict levels in these positive shares, as nearly as the link can."""
        raise NotImplementedError

    def log_probabilities(self, logits: Tensor, scale: Scale) -> Tensor:
        return ops.log(self.probabilities(logits, scale) + _TINY)

    def log_sides(self, logits: Tensor, scale: Scale) -> tuple[Tensor, Tensor]:
        """The log probabilities of lying above and below each threshold."""
        above, below = sides(self.probabilities(logits, scale))
        return ops.log(above + _TINY), ops.log(below + _TINY)


class Softmax(Link):
    """One logit a level. Li et al. (2021), Eq. 3."""

    draws = "joint"

    def num_logits(self, scale: Scale) -> int:
        return scale.num_levels

    def probabilities(self, logits: Tensor, scale: Scale, temperature: Tensor = 1.0) -> Tensor:
        return ops.softmax(logits / temperature)

    def log_probabilities(self, logits: Tensor, scale: Scale) -> Tensor:
        return ops.log_softmax(logits)

    def marginalize(self, mean: Tensor, variance: Tensor, kernel: Tensor) -> Tensor:
        # One factor for all logits, from the variance of the difference between two likely
        # levels. With two levels this is the threshold formula.
        weights = 0.98 * ops.softmax(mean) + 0.02 / mean.shape[-1]
        average_plane = ops.matmul(weights, ops.transpose(kernel))
        spread = _row_sum(weights * logit_variance(variance, kernel))
        spread = ops.relu(spread - _row_sum(variance * ops.square(average_plane)))
        pair_variance = 2 * spread / (1 - _row_sum(ops.square(weights)))
        return _shrink(mean, pair_variance, math.pi / 8)

    def prior_logits(self, shares: np.ndarray, scale: Scale) -> np.ndarray:
        return np.log(shares) - np.log(shares).mean()


@dataclass(frozen=True)
class Thresholds(Link):
    """One logit a threshold, rising with the probability of lying above it.

    Li et al. (2021), Eq. 5, and Guo et al. (2021), Eq. 3.
    """

    above: Callable[[Tensor], Tensor]
    log_above: Callable[[Tensor], Tensor]
    log_below: Callable[[Tensor], Tensor]
    inverse: Callable[[np.ndarray], np.ndarray]
    precision: float  # Of the Gaussian that is closest to the link's own noise.

    def num_logits(self, scale: Scale) -> int:
        return scale.num_thresholds

    def probabilities(self, logits: Tensor, scale: Scale, temperature: Tensor = 1.0) -> Tensor:
        # Thresholds may cross. Sorting mends that and keeps the count of positive logits,
        # so the median is the papers' prediction.
        ordered = tf.math.top_k(logits, k=scale.num_thresholds).values
        return differences(self.above(ordered / temperature))

    def log_sides(self, logits: Tensor, scale: Scale) -> tuple[Tensor, Tensor]:
        return self.log_above(logits), self.log_below(logits)

    def log_probabilities(self, logits: Tensor, scale: Scale) -> Tensor:
        above, below = self.log_sides(ops.flip(ops.sort(logits), axis=-1), scale)
        # Subtract on the side where both probabilities are small, and so still distinct.
        inner = ops.where(
            above[..., 1:] < below[..., :-1],
            _log_difference(above[..., :-1], above[..., 1:]),
            _log_difference(below[..., 1:], below[..., :-1]),
        )
        return ops.concatenate([below[..., :1], inner, above[..., -1:]], axis=-1)

    def marginalize(self, mean: Tensor, variance: Tensor, kernel: Tensor) -> Tensor:
        return _shrink(mean, logit_variance(variance, kernel), self.precision)

    def prior_logits(self, shares: np.ndarray, scale: Scale) -> np.ndarray:
        return self.inverse(_shares_from(shares)[1:])


@dataclass(frozen=True)
class Sequential(Link):
    """One logit a threshold, for passing it once it is reached (`sign=1`) or stopping (-1)."""

    sign: float

    def num_logits(self, scale: Scale) -> int:
        return scale.num_thresholds

    def probabilities(self, logits: Tensor, scale: Scale, temperature: Tensor = 1.0) -> Tensor:
        return ops.exp(self.log_probabilities(logits / temperature, scale))

    def log_probabilities(self, logits: Tensor, scale: Scale) -> Tensor:
        passes, stops = _log_sigmoid(self.sign * logits), _log_sigmoid(-self.sign * logits)
        zero = ops.zeros_like(logits[..., :1])
        reaches = ops.concatenate([zero, ops.cumsum(passes, axis=-1)], axis=-1)
        return reaches + ops.concatenate([stops, zero], axis=-1)

    def prior_logits(self, shares: np.ndarray, scale: Scale) -> np.ndarray:
        return self.sign * np.log(_shares_from(shares)[1:] / shares[:-1])


@dataclass(frozen=True)
class Unimodal(Link):
    """One logit, the parameter of a binomial or truncated Poisson distribution over ranks.

    A second entry on the last axis, which `marginalize` adds, is that logit's variance.
    """

    family: str

    def num_logits(self, scale: Scale) -> int:
        return 1

    def probabilities(self, logits: Tensor, scale: Scale, temperature: Tensor = 1.0) -> Tensor:
        return ops.softmax(self.log_probabilities(logits, scale) / temperature)

    def log_probabilities(self, logits: Tensor, scale: Scale) -> Tensor:
        if logits.shape[-1] == 1:
            return self._log_pmf(logits, scale)
        nodes, weights = np.polynomial.hermite_e.hermegauss(15)
        draws = logits[..., :1] + ops.sqrt(logits[..., 1:] + _TINY) * nodes.astype("float32")
        log_weights = np.log(weights / weights.sum()).astype("float32")[:, None]
        terms = self._log_pmf(ops.expand_dims(draws, -1), scale) + log_weights
        peak = ops.stop_gradient(ops.max(terms, axis=-2))
        return peak + ops.log(ops.sum(ops.exp(terms - ops.expand_dims(peak, -2)), axis=-2))

    def _log_pmf(self, logit: Tensor, scale: Scale) -> Tensor:
        ranks = np.arange(scale.num_levels, dtype="float32")
        constant = -special.gammaln(ranks + 1)
        if self.family == "binomial":
            constant = constant + constant[::-1]
        else:  # The rate is the logit's softplus.
            logit = ops.log(_TINY - _log_sigmoid(-logit))
        return ops.log_softmax(logit * ranks + constant)

    def marginalize(self, mean: Tensor, variance: Tensor, kernel: Tensor) -> Tensor:
        return ops.concatenate([mean, logit_variance(variance, kernel)], axis=-1)

    def prior_logits(self, shares: np.ndarray, scale: Scale) -> np.ndarray:
        rank = shares @ np.arange(scale.num_levels)
        if self.family == "binomial":
            return np.array([special.logit(rank / scale.num_thresholds)])
        return np.array([rank + np.log(-np.expm1(-rank))])


class Normal(Link):
    """Direct regression: a location and a log spread, in quarters of the scale's range."""

    draws = "two_point"

    def num_logits(self, scale: Scale) -> int:
        return 2

    def unit(self, scale: Scale) -> float:
        return (scale.high - scale.low) / 4

    def location(self, logits: Tensor, scale: Scale) -> Tensor:
        """The prediction in the user's units. Li et al. (2021), Eq. 1."""
        return (scale.low + scale.high) / 2 + self.unit(scale) * logits[..., 0]

    def log_spread(self, logits: Tensor) -> Tensor:
        return ops.clip(logits[..., 1], -10.0, 10.0)

    def probabilities(self, logits: Tensor, scale: Scale, temperature: Tensor = 1.0) -> Tensor:
        spread = self.unit(scale) * ops.exp(self.log_spread(logits)) * temperature
        distance = self.location(logits, scale)[..., None] - scale.thresholds.astype("float32")
        return differences(normal_cdf(distance / spread[..., None]))

    def marginalize(self, mean: Tensor, variance: Tensor, kernel: Tensor) -> Tensor:
        total = ops.exp(2 * self.log_spread(mean)) + logit_variance(variance, kernel)[..., 0]
        return ops.stack([mean[..., 0], ops.log(total) / 2], axis=-1)

    def prior_logits(self, shares: np.ndarray, scale: Scale) -> np.ndarray:
        values = (scale.values - (scale.low + scale.high) / 2) / self.unit(scale)
        mean = shares @ values
        return np.array([mean, np.log(shares @ np.square(values - mean)) / 2])


def sides(probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """The probabilities of lying above and below each threshold, each exact in its own tail."""
    above = tf.cumsum(probabilities[..., 1:], axis=-1, reverse=True)
    return above, ops.cumsum(probabilities[..., :-1], axis=-1)


def normal_cdf(x: Tensor) -> Tensor:
    return ops.exp(_log_normal_cdf(x))


def _log_normal_cdf(x: Tensor) -> Tensor:
    # Abramowitz and Stegun 26.2.17, exact to 1e-7: TFLite has no error function.
    size = ops.where(x < 0, -x, x)
    t = 1 / (1 + 0.2316419 * size)
    series = 0.0
    for coefficient in (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530):
        series = (series + coefficient) * t
    log_tail = ops.log(series) - ops.square(size) / 2 - math.log(2 * math.pi) / 2
    return ops.where(x < 0, log_tail, ops.log(1 - ops.exp(log_tail)))


def _log_sigmoid(x: Tensor) -> Tensor:
    # TFLite's softplus overflows. `where`, unlike `abs`, keeps the right gradient at 0.
    negative = x < 0
    return ops.where(negative, x, 0.0) - ops.log(1 + ops.exp(ops.where(negative, x, -x)))


def _gumbel_log_above(x: Tensor) -> Tensor:
    # Linear beyond the cap, so that a far-off logit keeps a finite gradient.
    capped = ops.maximum(x, -5.0)
    return -ops.exp(-capped) * (1 + capped - x)


def _gumbel_log_below(x: Tensor) -> Tensor:
    capped = ops.clip(x, -5.0, 15.0)
    return ops.log(-ops.expm1(-ops.exp(-capped))) - ops.relu(x - 15.0)


def _log_difference(larger: Tensor, smaller: Tensor) -> Tensor:
    return larger + ops.log(-ops.expm1(ops.minimum(smaller - larger, -1e-7)))


def differences(above: Tensor) -> Tensor:
    """The probability of each level, from the falling ones of lying above each threshold."""
    one = ops.ones_like(above[..., :1])
    reached = ops.concatenate([one, above], axis=-1)
    return ops.relu(reached - ops.concatenate([above, ops.zeros_like(one)], axis=-1))


def _shrink(mean: Tensor, variance: Tensor, precision: float) -> Tensor:
    return mean * ops.rsqrt(1 + precision * variance)


def _row_sum(x: Tensor) -> Tensor:
    return ops.sum(x, axis=-1, keepdims=True)


def _shares_from(shares: np.ndarray) -> np.ndarray:
    return np.cumsum(shares[::-1])[::-1]


NORMAL = Normal()
LINKS: dict[str, Link] = {
    "softmax": Softmax(),
    "logit": Thresholds(
        ops.sigmoid, ops.log_sigmoid, lambda x: ops.log_sigmoid(-x), special.logit, math.pi / 8
    ),
    "probit": Thresholds(
        normal_cdf, _log_normal_cdf, lambda x: _log_normal_cdf(-x), special.ndtri, 1.0
    ),
    "cloglog": Thresholds(
        lambda x: ops.exp(_gumbel_log_above(x)),
        _gumbel_log_above,
        _gumbel_log_below,
        lambda p: -np.log(-np.log(p)),
        6 / math.pi**2,
    ),
    "conditional": Sequential(1.0),
    "stick_breaking": Sequential(-1.0),
    "binomial": Unimodal("binomial"),
    "poisson": Unimodal("poisson"),
    "normal": NORMAL,
}


def get(name: str) -> Link:
    check_choice("link", name, LINKS)
    return LINKS[name]


def check_logits(logits: Tensor, link: str, scale: Scale) -> None:
    """Refuses logits that are not `(batch, n)` or `(batch, draws, n)` for the link's n."""
    expected = get(link).num_logits(scale)
    allowed = (1, 2) if isinstance(get(link), Unimodal) else (expected,)
    if len(logits.shape) not in (2, 3) or logits.shape[-1] not in allowed:
        raise ValueError(
            f"The {link} link on {scale!r} needs logits of shape (batch, {expected}). "
            f"Received: shape={tuple(logits.shape)}"
        )
