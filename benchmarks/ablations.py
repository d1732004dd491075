"""The papers' two central claims, on real data, with five seeds that both sides share."""

from typing import Any

import numpy as np
from scipy import stats

from benchmarks import gaze
from benchmarks.common import Row, Setup, spread
from keras_poe.config import overrides
from keras_poe.config.experiment import ExperimentConfig

_SEEDS = range(5)
_QUIET = {"runtime": {"export": False, "report": False}}
_PLAIN = {"model.head": "ranking", "model.embedding.enabled": False}
_POE = {
    "model": {"head": "ranking", "objective": "expected"},
    "model.embedding": {"noise": "normalized", "ordinal_weight": 1e-4, "vib_weight": 1e-5},
}
_EYES = {"trainer.epochs": 8, "model": {"loss_weight": 1.0, "soft_labels": None}}
_FACES = {"trainer.epochs": 3, "data.max_examples": 1200}


def claims(setup: Setup) -> list[Row]:
    eyes = overrides.override(gaze.config_of(setup, "gaze"), _EYES)
    faces = overrides.override(setup.budget_config("utkface"), _FACES)
    return [
        _compare(setup, "OR", eyes, _PLAIN | {"model.head": "ordered"}),
        _compare(setup, "POE", faces, _POE),
    ]


def _compare(setup: Setup, name: str, base: ExperimentConfig, method: dict[str, Any]) -> Row:
    def error(side: str, changes: dict[str, Any], seed: int) -> float:
        config = overrides.override(base, changes | _QUIET | {"trainer.seed": seed})
        metrics = setup.train(f"ablation-{name}-{side}-{seed}", config)[1]
        return metrics.get("angular_error") or metrics["targets"]["age"]["mae"]

    without = [error("without", _PLAIN, seed) for seed in _SEEDS]
    with_it = [error("with", method, seed) for seed in _SEEDS]
    low, high = stats.ttest_rel(with_it, without).confidence_interval()
    return {
        "Method": name,
        "Without": spread(without),
        "With": spread(with_it),
        "Difference": float(np.mean(with_it) - np.mean(without)),
        "95% interval": f"{low:+.2f} to {high:+.2f}",
    }
