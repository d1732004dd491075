"""Predict ordered quantities with Keras, and say how sure each prediction is."""

from keras_poe import architectures, calibration, export, layers, losses, metrics
from keras_poe.heads import Head
from keras_poe.models import OrdinalRegressor
from keras_poe.optimizer import FusedOptimizer
from keras_poe.scale import Scale
from keras_poe.schedules import LinearCycle
from keras_poe.soft_labels import SoftLabels

__version__ = "0.1.0"
__all__ = [
    "FusedOptimizer",
    "Head",
    "LinearCycle",
    "OrdinalRegressor",
    "Scale",
    "SoftLabels",
    "architectures",
    "calibration",
    "export",
    "layers",
    "losses",
    "metrics",
]
