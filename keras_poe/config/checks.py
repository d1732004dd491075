"""Refuses impossible settings before any data is read. The library checks the model's."""

import math
import operator
import re
from pathlib import Path
from typing import Any

from keras_poe.backbones import records
from keras_poe.config.experiment import DataConfig, ExperimentConfig, as_size
from keras_poe.errors import UserError

_CHOICES = {
    "preset": ("", "accurate", "fast", "phone"),
    "data.crop": ("", "face"),
    "trainer.optimizer": ("muon", "adam", "sgd"),
    "trainer.schedule": ("linear", "one_cycle", "steps"),
    "trainer.keep": ("best", "last"),
    "evaluation.joint_metric": ("", "angular_error", "euclidean_error"),
    "runtime.distribution_strategy": (
        "auto",
        "off",
        "one_device",
        "mirrored",
        "multi_worker_mirrored",
    ),
    "runtime.precision": ("auto", "float32", "mixed_bfloat16", "mixed_float16"),
}
_RANGES = {
    "augment.shift": (0, 0.5),
    "augment.zoom": (0, 0.9),
    "augment.color": (0, 1),
    "augment.camera": (0, 3),
    "augment.blur_share": (0, 1),
    "augment.blur": (0, 1),
    "trainer.epochs": (1, 1_000_000),
    "trainer.batch_size": (1, 65_536),
    "trainer.seed": (0, 2**31 - 1),
    "trainer.learning_rate": (0, math.inf),
    "trainer.head_rate_factor": (0, math.inf),
    "trainer.momentum": (0, 0.9999),
    "trainer.weight_decay": (0, math.inf),
    "trainer.warmup": (0, 1),
    "trainer.distillation.weight": (0, math.inf),
    "trainer.distillation.rounds": (1, 100),
    "trainer.distillation.restart_share": (0, 1),
    "model.frozen": (0, 1),
    "trainer.depth_decay": (0, 1),
    "trainer.minutes": (0.001, 1_000_000),
    "data.rotation": (0, 180),
    "data.folds": (0, 1_000_000),
    "data.split_seed": (0, 2**63),
    "data.max_examples": (0, 2**63),
    "evaluation.coverage": (0.01, 0.9999),
    "evaluation.cumulative_tolerance": (0, math.inf),
    "runtime.cpu_devices": (1, 64),
    "runtime.checkpoint_seconds": (0, math.inf),
}


def settle(config: ExperimentConfig) -> ExperimentConfig:
    """Checks a config, and makes its paths absolute so that later commands find them.

    An image size that no one chose becomes the backbone's own.
    """
    check(config)
    if "data.image_size" not in config.given:
        config.data.image_size = records.find(config.model.backbone).size
    for key in ("path", "image_dir", "unlabelled"):
        if path := getattr(config.data, key):
            setattr(config.data, key, str(Path(path).expanduser().absolute()))
    return config


def check(config: ExperimentConfig) -> None:
    for key, choices in _CHOICES.items():
        if (value := operator.attrgetter(key)(config)) not in choices:
            raise UserError(f"`{key}` must be one of {list(choices)}. Received: {value!r}")
    for key, (low, high) in _RANGES.items():
        value = operator.attrgetter(key)(config)
        if value is not None and not low <= value <= high:
            raise UserError(f"`{key}` must be from {low:,} to {high:,}. Received: {value}")
    if not all(0 < share < 1 for share in config.trainer.decay_at):
        raise UserError(
            "`trainer.decay_at` holds shares of the training, between 0 and 1. "
            f"Received: {config.trainer.decay_at}"
        )
    tolerable: Any = config.evaluation.tolerable_error
    for value in tolerable.values() if isinstance(tolerable, dict) else [tolerable]:
        if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
            raise UserError(
                f"`evaluation.tolerable_error` must be a positive number. Received: {value!r}"
            )
    records.find(config.model.backbone)
    distillation = config.trainer.distillation
    taught = distillation.teachers or distillation.rounds > 1 or config.preset == "phone"
    if config.data.unlabelled and not taught:
        raise UserError(
            "`data.unlabelled` needs a teacher to label its images: choose --preset=phone, or "
            "set `trainer.distillation.teachers`."
        )
    if config.preset and config.model.start_from and "model.backbone" not in config.given:
        raise UserError("`model.start_from` keeps that run's backbone, so it takes no preset.")
    data = config.data
    check_data(data)
    for key in ("mirror", "flip", "rotation"):
        if getattr(data, key) and data.inputs:
            raise UserError(
                f"`data.{key}` cannot be used with further inputs ({', '.join(data.inputs)}), "
                "on which its effect is unknown."
            )


def check_data(data: DataConfig) -> None:
    as_size(data.image_size)
    shares = data.validation_share, data.test_share
    if not (min(shares) > 0 and sum(shares) < 1):
        raise UserError(
            "`data.validation_share` and `data.test_share` must be above 0, and add up to less "
            f"than 1. Received: {shares[0]} and {shares[1]}"
        )
    if not set(data.columns) <= {"image", "subject", "split", "box"}:
        raise UserError(
            "`data.columns` names the `image`, `subject`, `split` and `box` columns. "
            f"Received: {list(data.columns)}"
        )
    try:
        re.compile(data.subject_pattern)
    except re.error as error:
        raise UserError(f"`data.subject_pattern` is not a regular expression: {error}.") from error
