"""Lets `keras.saving.load_model` find this package's classes before they have been imported.

Keras imports no outside package by itself. Importing our classes as soon as Keras loads would
fail whenever one of them is what loads it, so Keras gets stand-ins that import them on demand.
"""

import contextlib
import dataclasses
import importlib
from typing import Any

# The classes that saved models name, by the module that brings them in.
SAVED_CLASSES = {
    "architectures": "Capsules FusedActivation FusedBatchNormalization GridPooling "
    "GuardedAveragePooling2D GuardedMaxPooling2D LocalResponseNormalization RowRescaling "
    "SmallMapConv2D SmallMapDepthwiseConv2D PatchTokens TokenPooling TransformerBlock",
    "heads": "Head SoftLabels",
    "layers": "GaussianDense GaussianEmbedding OrderedBiasDense OrdinalDecoder",
    "losses": "ClassCrossentropy ClassDistanceLoss EarthMoversLoss LogitOrderLoss "
    "MeanVarianceLoss OrdinalCrossentropy OrdinalDistributionLoss SpreadLoss SquaredError "
    "VIBLoss WeightedKappaLoss",
    "metrics": "Accuracy AngularError CumulativeScore EuclideanError MacroMAE MeanAbsoluteError "
    "OffByOneAccuracy QuadraticKappa RankedProbabilityScore WorstClassMAE",
    "models": "OrdinalRegressor",
    "optimizer": "FusedOptimizer",
    "schedules": "LinearCycle",
}


@dataclasses.dataclass(frozen=True)
class _StandIn:
    module: str
    name: str
    keras: Any

    def from_config(self, config: dict[str, Any]) -> Any:
        importlib.import_module(f"keras_poe.{self.module}")  # Its classes replace the stand-ins.
        return self.keras.saving.get_custom_objects()[self.name].from_config(config)


def register_when_keras_loads() -> None:
    with contextlib.suppress(ImportError):  # It comes with TensorFlow, which a device may lack.
        import wrapt

        wrapt.register_post_import_hook(_register, "keras")


def _register(keras: Any) -> None:
    scale = importlib.import_module("keras_poe.scale").Scale  # It needs no Keras.
    keras.saving.register_keras_serializable("keras_poe")(scale)
    for module, classes in SAVED_CLASSES.items():
        for name in (f"keras_poe>{name}" for name in classes.split()):
            keras.saving.get_custom_objects().setdefault(name, _StandIn(module, name, keras))
