"""The optimizer and schedule that a config describes."""

import math
from collections.abc import Mapping
from typing import Any

import keras

from keras_poe.backbones import records
from keras_poe.config import checks, overrides
from keras_poe.config.experiment import ExperimentConfig, TrainerConfig
from keras_poe.data.continuing import RATE_SHARE
from keras_poe.optimizer import FusedOptimizer
from keras_poe.schedules import LinearCycle, rising_steps

_HEAD_RATE = 1e-3


def default_optimizer(
    backbone: str, steps: int, settings: Mapping[str, Any] | None = None
) -> FusedOptimizer:
    """The optimizer and schedule that `train` gives a backbone, for `steps` batches in all.

    `settings` can change them, as in `{"trainer.learning_rate": 1e-3}`.
    """
    config = overrides.override(
        ExperimentConfig(), {"model.backbone": backbone, **(settings or {})}
    )
    checks.check(config)
    return make_optimizer(config, steps)


def make_optimizer(
    config: ExperimentConfig,
    steps: int,
    policy: str = "float32",
    continues: bool = False,
    pace: Any = None,
) -> FusedOptimizer:
    trainer = config.trainer
    rate, factor = trainer.learning_rate, trainer.head_rate_factor
    if rate is None:
        rate = records.find(config.model.backbone).rate
        factor = _HEAD_RATE / rate if factor is None else factor
        rate *= RATE_SHARE if continues else 1
    schedule = _schedule(trainer, rate, steps)
    return FusedOptimizer(
        _Paced(schedule, pace) if pace is not None and callable(schedule) else schedule,
        method=trainer.optimizer,
        momentum=trainer.momentum,
        weight_decay=trainer.weight_decay,
        head_rate_factor=1.0 if factor is None else factor,
        muon_dtype="bfloat16" if policy == "mixed_bfloat16" else "float32",
    )


class _Paced(keras.optimizers.schedules.LearningRateSchedule):
    """A schedule run at the speed in the variable `pace`, so that it can end at another step."""

    def __init__(self, schedule: Any, pace: Any) -> None:
        self.schedule, self.pace = schedule, pace

    def __call__(self, step: Any) -> Any:
        return self.schedule(keras.ops.cast(step, "float32") * self.pace)


def _schedule(trainer: TrainerConfig, rate: float, steps: int) -> Any:
    if trainer.schedule == "linear":
        return LinearCycle(rate, steps, trainer.warmup)
    if trainer.schedule == "one_cycle":
        rising = rising_steps(steps, trainer.warmup)
        return keras.optimizers.schedules.CosineDecay(
            rate / 25 if rising else rate, steps - rising, warmup_target=rate, warmup_steps=rising
        )
    if not trainer.decay_at:
        return rate
    last_steps = sorted(math.ceil(share * steps) - 1 for share in trainer.decay_at)
    rates = [rate / 10**index for index in range(len(last_steps) + 1)]
    return keras.optimizers.schedules.PiecewiseConstantDecay(last_steps, rates)
