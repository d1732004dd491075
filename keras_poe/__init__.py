"""Predict ordered quantities with Keras, and say how sure each prediction is.

Importing this loads no TensorFlow: each name below is imported when it is first used.
"""

import importlib
import importlib.util
from typing import Any

from keras_poe import registration

__version__ = "0.2.0"
_HOMES = {
    "FusedOptimizer": "optimizer",
    "Head": "heads",
    "LinearCycle": "schedules",
    "OrdinalRegressor": "models",
    "Preprocessing": "runtime.preprocessing",
    "Run": "run",
    "Scale": "scale",
    "SoftLabels": "soft_labels",
    "UserError": "errors",
    "build_backbone": "backbones.build",
    "datasets": "training.datasets",
    "default_optimizer": "training.optimizer",
    "load": "run",
    "train": "run",
}
__all__ = [*_HOMES]
__all__ += ["architectures", "calibration", "export", "layers", "losses", "metrics"]

registration.register_when_keras_loads()


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name.isidentifier() and importlib.util.find_spec(f"{__name__}.{name}"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
