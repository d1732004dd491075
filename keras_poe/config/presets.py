"""Presets: the settings that follow from the number of examples and their shape."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from keras_poe.backbones import records
from keras_poe.config import overrides
from keras_poe.config.experiment import ExperimentConfig, as_size

# Whoever gives one of these has a network in mind, which a default preset would replace.
_OWN_NETWORK = frozenset({"model.backbone", "trainer.learning_rate", "trainer.optimizer"})
_STUDENT_ONLY = (
    *("model.backbone", "model.frozen", "data.image_size", "data.resize", "data.unlabelled"),
    *("trainer.learning_rate", "trainer.head_rate_factor", "trainer.distillation."),
)
_MAX_ASPECT = 4.0
_MIN_TRANSFORMER_SIDE = 84  # Smaller images give it too few patches.
_MANY = 20_000  # Examples.
_ENOUGH_FOR_A_HEAD, _ENOUGH_FOR_A_LEVEL = 2_400, 120  # Examples, summed over the epochs.


class Shape(NamedTuple):
    """The training examples: their number, typical size, and most distinct labels of a target."""

    train: int
    height: float
    width: float
    levels: int

    @property
    def side(self) -> float:
        """That of a square with the picture's area."""
        return math.sqrt(self.height * self.width)


def chosen(config: ExperimentConfig) -> str:
    """The preset that applies, if any."""
    own = config.name or config.model.start_from or not config.model.pretrained
    if "preset" in config.given or own or config.given & _OWN_NETWORK:
        return config.preset
    return "accurate"


def applied(config: ExperimentConfig, shape: Shape) -> ExperimentConfig:
    """`config` with its preset's value for each setting that was not given."""
    if not (name := chosen(config)):
        return config
    # The rate falls to 0, so the last epoch is about the best. Validation is left to calibrate.
    return filled(config, _RULES[name](config, shape) | {"preset": name, "trainer.keep": "last"})


def filled(config: ExperimentConfig, changes: dict[str, Any]) -> ExperimentConfig:
    """`config` with those of `changes` that were not given. They still count as not given."""
    result = overrides.override(config, {k: v for k, v in changes.items() if k not in config.given})
    result.given = config.given
    return result


def needs_teacher(config: ExperimentConfig) -> bool:
    return config.preset == "phone" and not config.trainer.distillation.teachers


def teacher(config: ExperimentConfig) -> ExperimentConfig:
    """The `accurate` run that a `phone` run learns from, on the same data and splits."""
    shared = {
        key: value
        for key, value in overrides.settings(config)
        if (key in config.given or key.startswith("data.")) and not key.startswith(_STUDENT_ONLY)
    }
    own = {"preset": "accurate", "runtime.report": False, "runtime.export": False}
    return overrides.override(ExperimentConfig(), shared | own)


def _accurate(config: ExperimentConfig, shape: Shape) -> dict[str, Any]:
    if _takes_transformer(config, shape):
        # More pixels help only if the pictures have detail to spare.
        side = min(max(shape.side / 2, 112), 154)
        settings = _transformer(config, shape, side, 7e-5, epochs := _epochs(shape, 6, 3))
        if config.model.frozen == 1:  # It gives up shifts, so that its features can be cached.
            return settings
        return settings | {"augment.shift": 0.07} | _free_heads(config, shape, epochs)
    return _network(config, shape, "resnet18", 128) | {"trainer.epochs": _epochs(shape, 14, 10)}


def _fast(config: ExperimentConfig, shape: Shape) -> dict[str, Any]:
    if _takes_transformer(config, shape):
        # Larger steps would undo the fit that the heads start from, with no time to recover.
        return _transformer(config, shape, 112, 4e-5, _epochs(shape, 2, 1))
    return _network(config, shape, "resnet18", 90) | {"trainer.epochs": _epochs(shape, 7, 2)}


def _phone(config: ExperimentConfig, shape: Shape) -> dict[str, Any]:
    return _network(config, shape, "mobilenet_v4", 96) | {
        "augment.shift": 0.08,
        "trainer.epochs": _epochs(shape, 60, 10),
        "trainer.distillation.cache": True,
    }


_RULES: dict[str, Callable[[ExperimentConfig, Shape], dict[str, Any]]] = {
    "accurate": _accurate,
    "fast": _fast,
    "phone": _phone,
}


def _takes_transformer(config: ExperimentConfig, shape: Shape) -> bool:
    if "model.backbone" in config.given:
        return bool(records.find(config.model.backbone).patch)
    if "data.image_size" not in config.given:
        return shape.side >= _MIN_TRANSFORMER_SIDE and not config.data.resize
    height, width = as_size(config.data.image_size)
    patch = records.find("dinov2_small").patch
    return not (height % patch or width % patch) and height * width >= _MIN_TRANSFORMER_SIDE**2


def _transformer(
    config: ExperimentConfig, shape: Shape, side: float, rate: float, epochs: int
) -> dict[str, Any]:
    return _network(config, shape, "dinov2_small", side) | {
        "model.ridge_start": True,
        "trainer.epochs": epochs,
        "trainer.learning_rate": rate,
        "trainer.head_rate_factor": 2.0,
        "trainer.batch_size": 16 if shape.train < _MANY else 32,
        "trainer.warmup": 0.15,
    }


def _free_heads(config: ExperimentConfig, shape: Shape, epochs: int) -> dict[str, Any]:
    """A ridge start puts all levels on one line. Given the steps, they do better on their own."""
    epochs = config.trainer.epochs if "trainer.epochs" in config.given else epochs
    enough = max(_ENOUGH_FOR_A_HEAD, _ENOUGH_FOR_A_LEVEL * shape.levels)
    if config.trainer.minutes or epochs * shape.train < enough or config.model.ridge_start:
        return {}
    return {"model.ridge_start": False, "trainer.head_rate_factor": 10.0, "trainer.warmup": 0.3}


def _network(config: ExperimentConfig, shape: Shape, backbone: str, side: float) -> dict[str, Any]:
    """A backbone, and a size of about `side` squared with the pictures' aspect ratio.

    Pictures are enlarged only as far as the network needs.
    """
    backbone = config.model.backbone if "model.backbone" in config.given else backbone
    record = records.find(backbone)
    if config.data.resize:  # The size is cropped from it, so it must not grow.
        return {"model.backbone": backbone, "data.image_size": record.size}
    step, least = record.patch or 16, record.size if record.patch else 64
    stretch = math.sqrt(min(max(shape.width / shape.height, 1 / _MAX_ASPECT), _MAX_ASPECT))
    usable = min(side, max(shape.side, least))
    size = [step * round(length / step) for length in (usable / stretch, usable * stretch)]
    return {"model.backbone": backbone, "data.image_size": size}


def _epochs(shape: Shape, at_1000: int, least: int) -> int:
    """Fewer examples get more epochs, though fewer steps in all."""
    return max(least, round(at_1000 * (1000 / max(shape.train, 30)) ** (1 / 3)))
