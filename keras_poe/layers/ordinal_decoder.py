"""The layer that turns logits into predictions, and holds their calibration."""

import dataclasses
import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_poe import calibration, decoding
from keras_poe.calibration import Calibration
from keras_poe.decoding import check_decoding
from keras_poe.scale import Scale, as_scale
from keras_poe.tensors import Tensor


@keras.saving.register_keras_serializable(package="keras_poe")
class OrdinalDecoder(keras.layers.Layer):
    """Decodes a head's logits into the user's units.

    The calibration is a weight, so it is saved, restored and exported with the others. A call
    with `training=True` erases it, because training makes it stale.

    Args:
        scale: The target's `Scale`.
        link: What the logits mean; see `keras_poe.links`.
        decoding: `"median"`, which has the least absolute error; `"mean"`; `"mode"`; or
            `"count"`, the papers' count of passed thresholds.

    Returns:
        A dict of `prediction`, `std`, `lower`, `upper` and `accepted`, each `(batch,)`, and
        `probabilities`, `(batch, num_levels)`. The bounds are NaN until `calibrate`, and nothing
        is accepted until it is given a tolerable error. Names are given as their ranks.

    Example:

    >>> decoder = OrdinalDecoder(Scale([10, 20, 50]))
    >>> decoder(np.array([[3.0, -2.0]]))["prediction"].numpy()
    array([20.], dtype=float32)
    """

    def __init__(
        self,
        scale: Scale | dict[str, Any],
        link: str = "logit",
        decoding: str = "median",
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        check_decoding(decoding, link)
        self.scale = as_scale(scale)
        self.link = link
        self.decoding = decoding
        self.state = self.add_weight(
            shape=(len(dataclasses.fields(Calibration)),),
            initializer="zeros",
            trainable=False,
            name="calibration",
        )
        self.built = True

    @property
    def calibration(self) -> Calibration | None:
        """The current calibration, or `None`."""
        return Calibration.from_vector(self.state.numpy())

    def call(self, logits: Tensor, training: bool | None = None) -> dict[str, Tensor]:
        if training:
            self.state.assign(ops.zeros(self.state.shape))
        coverage, temperature, price, tolerable_error, max_std, _ = ops.unstack(self.state)
        calibrated = coverage > 0
        prediction, probabilities = self._decode(logits, ops.where(calibrated, temperature, 1.0))
        lower, upper = calibration.intervals(probabilities, prediction, self.scale, price, coverage)
        blank = ops.where(calibrated, 0.0, math.nan)
        std = decoding.std(probabilities, self.scale)
        return {
            "prediction": prediction,
            "std": std,
            "lower": lower + blank,
            "upper": upper + blank,
            "accepted": std <= ops.where(tolerable_error > 0, max_std, -1.0),
            "probabilities": probabilities,
        }

    def fit_calibration(
        self,
        logits: Tensor,
        values: Tensor,
        coverage: float = 0.9,
        tolerable_error: float | None = None,
    ) -> Calibration:
        """What `calibrate` would store. `values` are numbers, and may lie beyond the scale."""
        logits, values = ops.cast(logits, "float32"), np.asarray(values, "float32")
        coverage = calibration.reachable_coverage(values, self.scale, coverage)
        if not ops.all(ops.isfinite(logits)):
            raise ValueError("Cannot calibrate: the model's outputs are not all finite.")
        temperature = calibration.fit_temperature(logits, values, self.scale, self.link)
        prediction, probabilities = self._decode(logits, temperature)
        price = calibration.fit_price(probabilities, prediction, values, self.scale, coverage)
        if tolerable_error is None:
            return Calibration(coverage, temperature, price)
        std = np.asarray(decoding.std(probabilities, self.scale))
        errors = np.asarray(prediction) - values
        rule = calibration.abstention_threshold(std, errors, tolerable_error)
        return Calibration(coverage, temperature, price, tolerable_error, *rule)

    def set_calibration(self, found: Calibration | None) -> None:
        self.state.assign(np.zeros(self.state.shape) if found is None else found.to_vector())

    def calibrate(
        self,
        logits: Tensor,
        labels: Any,
        coverage: float = 0.9,
        tolerable_error: float | None = None,
    ) -> Calibration:
        """Calibrates on held-out logits and their labels; see `OrdinalRegressor.calibrate`."""
        found = self.fit_calibration(logits, self.scale.encode(labels), coverage, tolerable_error)
        self.set_calibration(found)
        return found

    def _decode(self, logits: Tensor, temperature: Tensor) -> tuple[Tensor, Tensor]:
        return decoding.decode(logits, self.scale, self.link, self.decoding, temperature)

    def compute_output_spec(self, logits: Tensor, training: bool | None = None) -> dict[str, Any]:
        batch = logits.shape[0]
        return {
            **{key: keras.KerasTensor((batch,)) for key in ("prediction", "std", "lower", "upper")},
            "accepted": keras.KerasTensor((batch,), dtype="bool"),
            "probabilities": keras.KerasTensor((batch, len(self.scale))),
        }

    def get_config(self) -> dict[str, Any]:
        own = {"scale": self.scale.get_config(), "link": self.link, "decoding": self.decoding}
        return {**super().get_config(), **own}
