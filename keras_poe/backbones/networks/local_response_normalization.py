"""AlexNet's normalisation across neighbouring channels."""

import keras
import tensorflow as tf

from keras_poe.backbones.networks.empty_batches import allow_empty
from keras_poe.tensors import Tensor

WINDOW = 5


@keras.saving.register_keras_serializable(package="keras_poe")
class LocalResponseNormalization(keras.layers.Layer):
    """Divides by `(1 + 1e-4 * m) ** 0.75`, where `m` is the mean square over 5 channels."""

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        def normalize(x: Tensor) -> Tensor:
            return tf.nn.local_response_normalization(x, WINDOW // 2, 1.0, 1e-4 / WINDOW, 0.75)

        x = tf.cast(inputs, "float32")
        return tf.cast(allow_empty(normalize, x) if training else normalize(x), inputs.dtype)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape
