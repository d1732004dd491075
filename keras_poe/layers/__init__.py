"""Keras layers: the embedding, the heads and the decoder."""

from keras_poe.layers.gaussian_dense import GaussianDense
from keras_poe.layers.gaussian_embedding import GaussianEmbedding
from keras_poe.layers.ordered_bias_dense import OrderedBiasDense
from keras_poe.layers.ordinal_decoder import OrdinalDecoder

__all__ = ["GaussianDense", "GaussianEmbedding", "OrderedBiasDense", "OrdinalDecoder"]
