"""The variational information bottleneck term of Li et al. (2021)."""

import keras

from keras_poe import gaussians
from keras_poe.losses.base import GlobalLoss
from keras_poe.tensors import Tensor


@keras.saving.register_keras_serializable(package="keras_poe")
class VIBLoss(GlobalLoss):
    """The KL divergence of an embedding from N(0, I). Li et al. (2021), Eq. 18, unweighted.

    It is called on `(ignored, embedding)`. The paper's weight, β, is 1e-5.

    Example:

    >>> float(VIBLoss()(None, [[[1.0, 2.0], [0.0, 0.0]]]))
    2.5
    """

    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Tensor:
        return super().__call__(0.0, y_pred, sample_weight)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return gaussians.kl_from_standard(y_pred)
