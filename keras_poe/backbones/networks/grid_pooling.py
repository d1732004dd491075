"""Average pooling to a grid of fixed size."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_poe.tensors import Tensor


@keras.saving.register_keras_serializable(package="keras_poe")
class GridPooling(keras.layers.Layer):
    """Averages a map onto `size` x `size` cells, as PyTorch's `AdaptiveAvgPool2d` does.

    A map smaller than the grid is stretched. The average is a matrix product, which converts to
    TFLite and accepts an empty batch.

    Args:
        size: The grid's height and width.
    """

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if size < 1:
            raise ValueError(f"`size` must be positive. Received: size={size}")
        self.size = size

    def call(self, inputs: Tensor) -> Tensor:
        _, height, width, channels = inputs.shape
        if height == width == self.size:
            return inputs
        x = ops.transpose(inputs, (0, 3, 1, 2))
        for length, other in ((width, height), (height, self.size)):
            x = ops.matmul(ops.reshape(x, (-1, length)), self._averages(length))
            x = ops.transpose(ops.reshape(x, (-1, channels, other, self.size)), (0, 1, 3, 2))
        return ops.transpose(x, (0, 2, 3, 1))

    def _averages(self, length: int) -> Tensor:
        matrix = np.zeros((length, self.size), "float32")
        for cell in range(self.size):
            start, stop = cell * length // self.size, math.ceil((cell + 1) * length / self.size)
            matrix[start:stop, cell] = 1 / (stop - start)
        return ops.cast(matrix, self.compute_dtype)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (input_shape[0], self.size, self.size, input_shape[-1])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "size": self.size}
