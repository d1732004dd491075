"""From logits to a prediction, its deviation and its interval, all in the user's units."""

from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

from keras_poe import links
from keras_poe.scale import Scale
from keras_poe.tensors import Tensor, check_choice

DECODINGS = ("median", "mean", "mode", "count")


def check_decoding(decoding: str, link: str) -> None:
    check_choice("decoding", decoding, DECODINGS)
    if decoding == "count" and not isinstance(links.get(link), links.Thresholds):
        raise ValueError(f'`decoding="count"` needs threshold logits. Received: link={link!r}')


def decode(
    logits: Tensor, scale: Scale, link: str, decoding: str = "median", temperature: Tensor = 1.0
) -> tuple[Tensor, Tensor]:
    """The prediction `(batch,)` and the probabilities `(batch, num_levels)`."""
    links.check_logits(logits, link, scale)
    logits = ops.cast(logits, "float32")
    if len(logits.shape) == 3:
        logits = ops.mean(logits, axis=1)
    probabilities = links.get(link).probabilities(logits, scale, temperature)
    if link == "normal":  # Its median, mean and mode are one number.
        prediction = ops.clip(links.NORMAL.location(logits, scale), scale.low, scale.high)
    elif decoding == "count":  # Guo et al. (2021), Eq. 4; Li et al. (2021), Eq. 6.
        even = float(links.get(link).prior_logits(np.array([0.5, 0.5]), scale)[0])
        prediction = scale.value(_count(logits >= even))
    elif decoding == "mode":
        prediction = scale.value(_argmax(probabilities))
    elif decoding == "mean":
        prediction = mean(probabilities, scale)
    else:
        prediction = median(probabilities, scale)
    if scale.names is not None:  # There is nothing between two names.
        prediction = scale.value(scale.rank(prediction))
    # Counting would turn NaN logits into the lowest level. TFLite has no `isnan`.
    return ops.where(ops.sum(ops.abs(logits), axis=-1) >= 0, prediction, np.nan), probabilities


def mean(probabilities: Tensor, scale: Scale) -> Tensor:
    return scale.low + ops.sum(probabilities * _from_low(scale.values, scale), axis=-1)


def median(probabilities: Tensor, scale: Scale) -> Tensor:
    """The median level; on a binned range, the median of a density that is flat in each bin."""
    cumulative = ops.cumsum(probabilities, axis=-1)
    if scale.edges is None:
        return scale.value(_count(cumulative[:, :-1] <= 0.5))
    passed = ops.clip((0.5 - cumulative + probabilities) / (probabilities + 1e-12), 0.0, 1.0)
    return scale.low + ops.sum(passed * _widths(scale), axis=-1)


def std(probabilities: Tensor, scale: Scale) -> Tensor:
    """The predicted distribution's standard deviation, with the spread within a bin."""
    values = _from_low(scale.values, scale)
    offsets = values - ops.sum(probabilities * values, axis=-1, keepdims=True)
    squares = ops.square(offsets) + _widths(scale) ** 2 / 12
    return ops.sqrt(ops.sum(probabilities * squares, axis=-1))


def interval(
    probabilities: Tensor, prediction: Tensor, scale: Scale, price: Tensor, core: Tensor
) -> tuple[Tensor, Tensor]:
    """The run of levels that holds the most probability, less `price` for its width.

    Intervals only grow as the price falls, and a negative price gives the whole scale. Each
    holds its prediction and the central `core` of the probability, so that a flat distribution,
    which is worth no width at all, does not look sure.
    """
    even = scale.even  # Else the wide bins of a long tail would never be worth their width.
    span = even.high - even.low
    positions = _from_low(even.values, even) / span
    spread = std(probabilities, even) / span + 0.5 / scale.num_thresholds
    # One price for all would give the least mean width, by giving up on hard examples.
    cost = (price * ops.rsqrt(spread))[:, None] * positions
    cumulative = ops.cumsum(probabilities, axis=-1)
    center = scale.rank(prediction)
    first = ops.minimum(center, _count(cumulative[:, :-1] <= 0.5 - core / 2))
    last = ops.maximum(center, _count(cumulative[:, :-1] < 0.5 + core / 2))
    ranks = np.arange(scale.num_levels, dtype="int32")
    lower, upper = scale.bounds(
        _argmax(ops.where(first[:, None] >= ranks, cost - cumulative + probabilities, -1e30)),
        _argmax(ops.where(last[:, None] <= ranks, cumulative - cost, -1e30)),
    )
    return ops.minimum(lower, prediction), ops.maximum(upper, prediction)


def plausibility(probabilities: Tensor) -> Tensor:
    """For each level, the lesser of the probabilities of lying at or below it, and at or above."""
    above = tf.cumsum(probabilities, axis=-1, reverse=True)
    return ops.minimum(ops.cumsum(probabilities, axis=-1), above)


def plausible(
    probabilities: Tensor, prediction: Tensor, scale: Scale, tails: Tensor
) -> tuple[Tensor, Tensor]:
    """The span of the prediction, and of each level whose `plausibility` reaches its tail."""
    kept = plausibility(probabilities) >= tails
    lows, highs = (x.astype("float32") for x in (scale.lower_bounds, scale.upper_bounds))
    lower = ops.min(ops.where(kept, lows, highs[-1]), axis=-1)
    upper = ops.max(ops.where(kept, highs, lows[0]), axis=-1)
    return ops.minimum(lower, prediction), ops.maximum(upper, prediction)


def _from_low(values: np.ndarray, scale: Scale) -> Tensor:
    return tf.constant(values - scale.low, "float32")


def _widths(scale: Scale) -> np.ndarray:
    return (scale.upper_bounds - scale.lower_bounds).astype("float32")


def _count(flags: Tensor) -> Tensor:
    return ops.sum(ops.cast(flags, "int32"), axis=-1)


def _argmax(scores: Tensor) -> Tensor:
    return tf.argmax(scores, axis=-1, output_type="int32")


def opened(
    lower: Tensor, upper: Tensor, scale: Scale, label_range: Any, familiar: Tensor = None
) -> tuple[Tensor, Tensor]:
    """Intervals that run to the scale's ends: from a last training label, and if unfamiliar."""
    if label_range:
        lowest, highest = scale.measure(label_range)
        lower = ops.where(lower <= lowest, scale.low, lower)
        upper = ops.where(upper >= highest, scale.high, upper)
    if familiar is None:
        return lower, upper
    return ops.where(familiar, lower, scale.low), ops.where(familiar, upper, scale.high)
