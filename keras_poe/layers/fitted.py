"""A layer with weights that are fitted after training, and that older files lack."""

from typing import Any

import keras
import numpy as np


class FittedLayer(keras.layers.Layer):
    def fitted_weight(self, name: str, *shape: int) -> keras.Variable:
        """A weight of zeros, which must come after the layer's others."""
        weight = self.add_weight(
            shape=shape,
            initializer="zeros",
            dtype="float32",
            trainable=False,
            autocast=False,
            name=name,
        )
        weight.fitted_later = True  # Checkpoints leave these out.
        return weight

    def load_own_variables(self, store: Any) -> None:
        own = self._trainable_variables + self._non_trainable_variables
        blank = {str(i): np.zeros(x.shape) for i, x in enumerate(own) if is_fitted_later(x)}
        stored = {key: store[key] for key in store.keys() if key.isdecimal()}  # noqa: SIM118
        super().load_own_variables(blank | stored)


def is_fitted_later(weight: Any) -> bool:
    return getattr(weight, "fitted_later", False)
