"""The device network against OR's single-eye VGG-16 on Columbia, as TFLite files on one thread."""

import contextlib

import numpy as np

import keras_poe as poe
from benchmarks.common import Row, Setup
from benchmarks.gaze import config_of
from keras_poe.config import overrides
from keras_poe.config.experiment import ExperimentConfig

# The paper's network and head, from ImageNet weights. It gives no schedule.
_VGG = {
    "model": {"backbone": "eye_vgg16", "head": "ordered", "embedding.enabled": False},
    "model.loss_weight": 1.0,
    "trainer": {"optimizer": "adam", "learning_rate": 2e-4, "head_rate_factor": 10},
    "trainer.batch_size": 32,
    "trainer.epochs": 15,
    "trainer.keep": "best",
}


def configs(setup: Setup) -> dict[str, ExperimentConfig]:
    """By the name of the run."""
    eyes = config_of(setup, "gaze")
    return {"gaze-vgg": overrides.override(eyes, _VGG), "gaze-0": eyes}


def device(setup: Setup) -> list[Row]:
    rows = [row for item in configs(setup).items() for row in _measure(setup, *item)]
    return [row | {"Times faster": rows[0]["ms"] / row["ms"]} for row in rows]


def _measure(setup: Setup, name: str, config: ExperimentConfig) -> list[Row]:
    folder, network, rows = setup.train(name, config)[0], config.model.backbone, []
    with contextlib.closing(setup.prepare(config)) as data:
        inputs, labels = data.test.plain(np.arange(len(data.test))), data.test.values(data.scales)
    for precision in (None, "int8") if network == "eye_net" else (None,):
        path = folder / "model.tflite"
        if precision:
            path = poe.load(folder.path).export(precision, folder / f"{precision}.tflite").path
        runner = poe.export.load_tflite(path)
        true, found = (np.stack([x[t] for t in labels], axis=1) for x in (labels, runner(inputs)))
        rows.append(
            {
                "Network": f"`{network}`, {precision or 'float32'}",
                "KB": path.stat().st_size / 1e3,
                "ms": runner.latency_ms(inputs, seconds=2.0),
                "Angular error": float(poe.metrics.AngularError()(true, found)),
            }
        )
    return rows
