"""The optimizer and schedule that a config describes."""

import math
from typing import Any

import keras

import keras_poe as poe
from keras_poe.schedules import rising_steps
from recipes import backbones
from recipes.config.experiment import ExperimentConfig, TrainerConfig

_HEAD_RATE = 1e-3


def make_optimizer(
    config: ExperimentConfig, steps: int, policy: str = "float32"
) -> poe.FusedOptimizer:
    trainer = config.trainer
    rate, factor = trainer.learning_rate, trainer.head_rate_factor
    if rate is None:
        rate = backbones.learning_rate(config.model.backbone)
        factor = _HEAD_RATE / rate if factor is None else factor
    return poe.FusedOptimizer(
        _schedule(trainer, rate, steps),
        method=trainer.optimizer,
        momentum=trainer.momentum,
        weight_decay=trainer.weight_decay,
        head_rate_factor=1.0 if factor is None else factor,
        muon_dtype="bfloat16" if policy == "mixed_bfloat16" else "float32",
    )


def _schedule(trainer: TrainerConfig, rate: float, steps: int) -> Any:
    if trainer.schedule == "linear":
        return poe.LinearCycle(rate, steps, trainer.warmup)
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
