"""Smoothing over time, by as much as the uncertainty calls for."""

import numpy as np

from keras_poe.runtime.personal import Estimate

_DRIFT = 30.0  # Of a steady gaze, in square degrees a second.
_JITTER_SHARE = 0.25  # Of a frame's variance. The rest is the same in the next frame.
_SACCADE = 3.0  # In deviations.


class Smoother:
    """A Kalman filter for (pitch, yaw), which starts afresh when the eyes jump."""

    def __init__(self) -> None:
        self._time = -np.inf
        self._value, self._variance = np.zeros(2), np.zeros(2)

    def __call__(self, seen: Estimate, time: float) -> Estimate:
        """The smoothed angles. Most of the error persists, so the interval never narrows."""
        jitter = _JITTER_SHARE * seen.std**2 + 1e-12
        expected = self._variance + _DRIFT * (time - self._time)
        change = seen.value - self._value
        steady = time >= self._time and (change**2 < _SACCADE**2 * (expected + jitter)).all()
        kept = jitter / (expected + jitter) if steady else 0.0
        lag = kept * change
        self._time, self._value, self._variance = time, seen.value - lag, (1 - kept) * jitter
        lower, upper = seen.lower - np.maximum(lag, 0), seen.upper - np.minimum(lag, 0)
        return Estimate(self._value, seen.std, lower, upper)
