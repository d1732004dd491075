"""Keras metrics. None depends on how the data is batched, or on every level being present."""

from keras_poe.metrics.joint import AngularError, EuclideanError
from keras_poe.metrics.ordinal import (
    Accuracy,
    CumulativeScore,
    MacroMAE,
    MeanAbsoluteError,
    OffByOneAccuracy,
    QuadraticKappa,
    RankedProbabilityScore,
    WorstClassMAE,
)

__all__ = [
    "Accuracy",
    "AngularError",
    "CumulativeScore",
    "EuclideanError",
    "MacroMAE",
    "MeanAbsoluteError",
    "OffByOneAccuracy",
    "QuadraticKappa",
    "RankedProbabilityScore",
    "WorstClassMAE",
]
