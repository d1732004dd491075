"""Batch norm that trains through TensorFlow's fused kernel."""

import keras
import tensorflow as tf

from keras_poe.tensors import Tensor


@keras.saving.register_keras_serializable(package="keras_poe")
class FusedBatchNormalization(keras.layers.BatchNormalization):
    """`BatchNormalization` with the same arguments, weights and results, but faster to train.

    Inference, and options that the fused kernel lacks (such as `synchronized`), run the parent's
    code. An empty batch leaves the moving statistics as they are.
    """

    def call(self, inputs: Tensor, training: bool | None = None, mask: Tensor = None) -> Tensor:
        if not (training and self.trainable and mask is None and self._can_fuse(inputs)):
            return super().call(inputs, training=training, mask=mask)
        maps = inputs[:, None, None] if len(inputs.shape) == 2 else inputs
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            maps, self.gamma.value, self.beta.value, epsilon=self.epsilon
        )
        # The kernel's variance has Bessel's correction; Keras's has not.
        count = tf.cast(tf.reduce_prod(tf.shape(maps)[:-1]), "float32")
        variance *= (count - 1) / count
        for moving, batch in ((self.moving_mean, mean), (self.moving_variance, variance)):
            step = tf.where(count > 0, batch - moving.value, 0.0)
            moving.assign(moving.value + (1 - self.momentum) * step)
        return tf.squeeze(outputs, (1, 2)) if len(inputs.shape) == 2 else outputs

    def _can_fuse(self, inputs: Tensor) -> bool:
        rank = len(inputs.shape)
        return (
            rank in (2, 4)
            and self.axis in (-1, rank - 1)
            and self.center
            and self.scale
            and self.variable_dtype == "float32"
            and not (self.synchronized or self.renorm)
        )
