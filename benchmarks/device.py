"""The device network against OR's single-eye VGG-16, both as TFLite files on one thread."""

import contextlib
from typing import Any

import numpy as np

import keras_poe as poe
from benchmarks.common import Row, Setup
from benchmarks.gaze import config_of
from keras_poe.config import overrides
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.scale import covered
from recipes.data_flags import read_builder

_QUIET = {"runtime": {"export": False, "report": False}}
# The paper's network and head, from ImageNet weights. It gives no schedule.
_VGG = {
    "model": {"backbone": "eye_vgg16", "head": "ordered", "embedding.enabled": False},
    "model.loss_weight": 1.0,
    "model.soft_labels": None,
    "trainer": {"learning_rate": 3e-4, "head_rate_factor": 10, "epochs": 4},
}
_TO_CONVERGE = {"trainer.epochs": 20, "trainer.keep": "best", "trainer.weight_decay": 0.0}


def configs(setup: Setup) -> dict[str, dict[str, ExperimentConfig]]:
    """By data set and network."""
    eyes = overrides.override(config_of(setup, "gaze"), _QUIET)
    faces = overrides.override(setup.budget_config("pointing04"), _QUIET)
    small = {"model.backbone": "eye_net", "trainer": {"epochs": 60, "learning_rate": 5e-3}}
    return {
        "columbia_gaze": {
            "eye_vgg16": overrides.override(eyes, _VGG | _TO_CONVERGE),
            "eye_net": eyes,
        },
        "pointing04": {
            "eye_vgg16": overrides.override(faces, _VGG),
            "eye_net": overrides.override(faces, small),
        },
    }


def device(setup: Setup) -> list[Row]:
    rows: list[Row] = []
    for name, networks in configs(setup).items():
        found = [row for item in networks.items() for row in _measure(setup, name, *item)]
        rows += [row | {"Times faster": found[0]["ms"] / row["ms"]} for row in found]
    return rows


def _measure(setup: Setup, name: str, network: str, config: ExperimentConfig) -> list[Row]:
    folder, _ = setup.train(f"device-{name}-{network}", config)
    model, rows = folder.load_model(), []
    with contextlib.closing(setup.prepare(config)) as data:
        inputs, labels = data.test.plain(np.arange(len(data.test))), data.test.values(data.scales)
        for precision in (None, "float16", "int8") if network == "eye_net" else (None,):
            path = folder / f"{precision or 'float32'}.tflite"
            poe.Run(folder.path, read_builder).export(precision, path)
            runner = poe.export.load_tflite(path)
            result = runner(inputs)
            held = [
                covered(labels[t], result[f"{t}_lower"], result[f"{t}_upper"], scale.slack)
                for t, scale in model.scales.items()
            ]
            rows.append(
                {
                    "Data": name,
                    "Network": f"{network}, {precision or 'float32'}",
                    "KB": path.stat().st_size / 1e3,
                    "ms": runner.latency_ms(inputs, seconds=2.0),
                    "Test error, degrees": _error(labels, result, config),
                    "Coverage": float(np.mean(held)),
                }
            )
    return rows


def _error(labels: dict[str, Any], result: dict[str, Any], config: ExperimentConfig) -> float:
    """The angular error for gaze, and otherwise the mean of the targets' MAEs."""
    true, predicted = (np.stack([x[t] for t in labels], axis=1) for x in (labels, result))
    if config.evaluation.joint_metric == "angular_error":
        return float(poe.metrics.AngularError()(true, predicted))
    return float(np.abs(true - predicted).mean())
