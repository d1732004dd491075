"""The model that assembles the package's public parts."""

from keras_poe.models.ordinal_regressor import OrdinalRegressor

__all__ = ["OrdinalRegressor"]
