"""Keras losses. Labels are in the user's units."""

from keras_poe.losses.crossentropy import ClassCrossentropy, OrdinalCrossentropy
from keras_poe.losses.distance import (
    ClassDistanceLoss,
    EarthMoversLoss,
    MeanVarianceLoss,
    WeightedKappaLoss,
)
from keras_poe.losses.logit_order import LogitOrderLoss
from keras_poe.losses.ordinal_distribution import OrdinalDistributionLoss
from keras_poe.losses.regression import SpreadLoss, SquaredError
from keras_poe.losses.vib import VIBLoss

__all__ = [
    "ClassCrossentropy",
    "ClassDistanceLoss",
    "EarthMoversLoss",
    "LogitOrderLoss",
    "MeanVarianceLoss",
    "OrdinalCrossentropy",
    "OrdinalDistributionLoss",
    "SpreadLoss",
    "SquaredError",
    "VIBLoss",
    "WeightedKappaLoss",
]
