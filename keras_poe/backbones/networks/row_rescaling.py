"""Rescaling by channel, a row of pixels at a time."""

import keras
import numpy as np
import tensorflow as tf

from keras_poe.tensors import Tensor


@keras.saving.register_keras_serializable(package="keras_poe")
class RowRescaling(keras.layers.Rescaling):
    """`Rescaling` of channels-last images of known size, with the same results but faster to train.

    The CPU's kernels broadcast slowly over an axis as short as three channels.
    """

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        if not training:
            return super().call(inputs)
        row = tuple(inputs.shape[2:])
        scale, offset = (
            tf.constant(np.broadcast_to(values, row).ravel(), self.compute_dtype)
            for values in (self.scale, self.offset)
        )
        rows = tf.reshape(tf.cast(inputs, self.compute_dtype), (-1, scale.shape[0]))
        return tf.reshape(rows * scale + offset, (-1, *inputs.shape[1:]))
