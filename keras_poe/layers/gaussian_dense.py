"""A linear head that takes plain features or a Gaussian embedding."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_poe import gaussians, links, logit_draws, replicas
from keras_poe.tensors import Tensor, check_choice, check_count, split_gaussian


@keras.saving.register_keras_serializable(package="keras_poe")
class GaussianDense(keras.layers.Layer):
    """A dense layer that carries a `GaussianEmbedding`'s variance through to its logits.

    On plain features it is a dense layer. On an embedding, training gives draws of the logits,
    over which this package's losses average: Li et al. (2021), Eqs. 11 to 13. Inference draws
    nothing, and gives logits for the prediction averaged over the embedding (Eq. 7).

    Args:
        units: The number of logits.
        link: What the logits mean; see `keras_poe.links`.
        objective: `"expected"` trains on draws, as the paper does. `"marginal"` trains on the
            averaged prediction, so that variance can help on hard examples.
        sampling: How the expected objective draws. `"auto"` draws in logit space, in the
            cheapest way that is unbiased for the link's usual loss; `"joint"` does so for any
            loss; `"literal"` draws the embedding itself through tfp (Eq. 10).
        num_samples: The number of draws, T.
        dropout: The rate of dropout on the features, with one mask for an example's draws.
        kernel_initializer: As in `keras.layers.Dense`.
        seed: Seeds the draws and the dropout. Replicas draw different noise.

    Call arguments:
        inputs: Features `(batch, features)`, or an embedding `(batch, 2, features)`.
        training: Whether to draw and to drop out.

    Output shape:
        `(batch, units)`, or `(batch, draws, units)` when it draws. It is always float32.

    Example:

    >>> embedding = np.zeros((4, 2, 16), "float32")
    >>> layer = GaussianDense(5, link="softmax")
    >>> tuple(layer(embedding).shape), tuple(layer(embedding, training=True).shape)
    ((4, 5), (4, 50, 5))
    """

    def __init__(
        self,
        units: int,
        link: str = "softmax",
        objective: str = "expected",
        sampling: str = "auto",
        num_samples: int = 50,
        dropout: float = 0.0,
        kernel_initializer: Any = "glorot_uniform",
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        check_count(units=units, num_samples=num_samples)
        check_choice("link", link, links.LINKS)
        check_choice("objective", objective, ("expected", "marginal"))
        check_choice("sampling", sampling, ("auto", "joint", "literal"))
        if not 0 <= dropout < 1:
            raise ValueError(f"`dropout` must be from 0 to below 1. Received: dropout={dropout}")
        if objective == "marginal" and sampling == "literal":
            raise ValueError(
                'The marginal objective draws nothing: `sampling="literal"` needs '
                '`objective="expected"`.'
            )
        self.units = int(units)
        self.link = link
        self.objective = objective
        self.sampling = sampling
        self.num_samples = num_samples
        self.dropout = dropout
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.seed = seed
        self.seed_generator = keras.random.SeedGenerator(seed)
        self.input_spec = keras.InputSpec(min_ndim=2, max_ndim=3)

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.kernel = self.add_weight(
            shape=(input_shape[-1], self.units), initializer=self.kernel_initializer, name="kernel"
        )
        self.bias = self.add_weight(shape=(self.units,), initializer="zeros", name="bias")

    def set_bias(self, bias: np.ndarray) -> None:
        """Makes `bias` the logits of all-zero features."""
        self.bias.assign(bias)

    @property
    def penalty_names(self) -> list[str]:
        return []

    def penalties(self) -> dict[str, Tensor]:
        """The terms that the layer adds to the loss, by name."""
        return {}

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        kernel = ops.convert_to_tensor(self.kernel)
        gaussian = len(inputs.shape) == 3
        mean, log_variance = split_gaussian(inputs) if gaussian else (inputs, None)
        mask: Tensor = 1.0
        if training and self.dropout:
            mask = tf.nn.experimental.stateless_dropout(
                ops.ones_like(mean), self.dropout, self._next_seed()
            )
        logits = ops.matmul(mean * mask, kernel) + self.bias
        if not gaussian:
            return logits

        link = links.get(self.link)
        variance = ops.exp(log_variance) * mask * mask
        if not training or self.objective == "marginal":
            return link.marginalize(logits, variance, kernel)
        if self.sampling == "literal":
            seed = ops.cast(self._next_seed(), "int32")
            samples = gaussians.by_unit(inputs).sample(self.num_samples, seed=seed)
            return ops.transpose(ops.matmul(samples * mask, kernel), (1, 0, 2)) + self.bias
        draw = logit_draws.DRAWS[link.draws if self.sampling == "auto" else self.sampling]
        pairs = (self.num_samples + 1) // 2
        return logits[:, None, :] + draw(variance, kernel, pairs, self._next_seed())

    def _next_seed(self) -> Tensor:
        return replicas.next_seed(self.seed_generator)

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        with_variance = len(input_shape) == 3 and isinstance(links.get(self.link), links.Unimodal)
        return (input_shape[0], 2 if with_variance else self.units)

    def get_config(self) -> dict[str, Any]:
        names = ("units", "link", "objective", "sampling", "num_samples", "dropout", "seed")
        return {
            **super().get_config(),
            **{name: getattr(self, name) for name in names},
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
        }
