"""Training steps, the input pipeline and one-image latency, each beside its rival."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import keras_poe as poe
from benchmarks.budget import BATCH_SIZE, BUDGETS
from benchmarks.common import Row, Setup, median_seconds, seconds
from recipes.config import overrides
from recipes.config.experiment import ExperimentConfig
from recipes.data import Prepared, prepare
from recipes.training.batches import TrainingBatches, read_plain
from recipes.training.checkpoint import Checkpoints
from recipes.training.hardware import choose
from recipes.training.loop import Loop
from recipes.training.model import build_model

_NETWORKS = {"resnet18": "resnet18", "mobilenet_v3": "mobilenetv3_small_100"}  # Ours, and timm's.
_SIZES = (64, 112)
_PLAIN = {"model": {"head": "classification", "soft_labels": None, "embedding.enabled": False}}
_BOTH_PAPERS = {
    "model": {"head": "ordered", "objective": "expected", "soft_labels": None},
    "model.embedding": {"noise": "normalized", "ordinal_weight": 1e-4, "vib_weight": 1e-5},
}


def overhead(setup: Setup) -> list[Row]:
    rows = []
    for size in _SIZES:
        config, data = _few_faces(setup, size)
        variants: dict[str, Any] = {"plain": _PLAIN, "both": _BOTH_PAPERS, "default": {}}
        steps = {name: _step(setup, config, data, change) for name, change in variants.items()}
        times = median_seconds(steps, 40)
        rows.append(
            {
                "ResNet-18 at": f"{size} px",
                "Plain head, ms": 1e3 * times["plain"],
                "POE and OR, ratio": times["both"] / times["plain"],
                "Default head, ratio": times["default"] / times["plain"],
            }
        )
    return rows


def training(setup: Setup) -> list[Row]:
    rows = []
    for size in _SIZES:
        config, data = _few_faces(setup, size)
        peer = setup.peer("speed", "training", f"--image_size={size}")["images_per_second"]
        for name, theirs in _NETWORKS.items():
            step = _step(setup, config, data, {"model.backbone": name})
            own = BATCH_SIZE / median_seconds({name: step}, 15)[name]
            rows.append(
                {
                    "Backbone": f"{name}, {size} px",
                    "Images/s": own,
                    "PyTorch, float32": peer[theirs]["float32"]["best"],
                    "PyTorch, bfloat16": peer[theirs]["bfloat16"]["best"],
                    "Ratio to its better": own / peer[theirs]["best"],
                }
            )
    return rows


def pipeline(setup: Setup) -> list[Row]:
    """Five epochs from the files. Ours also decodes and checks the other two splits."""

    def five_epochs(config: ExperimentConfig) -> None:
        with contextlib.closing(prepare(config.data, setup.output_dir)) as data:
            batches = TrainingBatches(data.train, data.scales, config)
            for _ in batches.dataset(0, tf.distribute.InputContext()):
                pass

    rows = []
    for name, budget in BUDGETS.items():
        size = "--image_size={}x{}".format(*budget.image_size)
        peer = setup.peer("speed", "pipeline", f"--label_file={setup.labels(name)}", size)
        config = overrides.override(setup.budget_config(name), {"trainer.epochs": 5})
        own, theirs = seconds(functools.partial(five_epochs, config)), peer["seconds"]["best"]
        rows.append(
            {"Set": name, "Seconds": own, "DataLoader": theirs, "Times faster": theirs / own}
        )
    return rows


def latency(setup: Setup) -> list[Row]:
    rows, path = [], setup.output_dir / "latency.tflite"
    for size in _SIZES:
        config, data = _few_faces(setup, size)
        peer = setup.peer("speed", "latency", f"--image_size={size}")["milliseconds"]
        examples = read_plain(data.train, np.arange(2), config)
        for name, theirs in _NETWORKS.items():
            model = build_model(overrides.override(config, {"model.backbone": name}), data)
            poe.export.tflite(model, path, examples, verbose=False)
            own = poe.export.load_tflite(path).latency_ms(examples, seconds=1.0)
            rows.append(
                {
                    "Backbone": f"{name}, {size} px",
                    "TFLite, ms": own,
                    "PyTorch, ms": peer[theirs]["best"],
                    "Times faster": peer[theirs]["best"] / own,
                }
            )
    return rows


def _few_faces(setup: Setup, size: int) -> tuple[ExperimentConfig, Prepared]:
    changes = {"data": {"image_size": size, "max_examples": 512}, "trainer.epochs": 100}
    config = overrides.override(setup.budget_config("utkface"), changes)
    return config, prepare(config.data, setup.output_dir)


def _step(
    setup: Setup, config: ExperimentConfig, data: Prepared, changes: dict[str, Any]
) -> Callable[[], object]:
    """The driver's own training step, on batches that are ready."""
    config = overrides.override(config, changes)
    hardware = choose(config)
    model = build_model(config, data, hardware.policy)
    loop = Loop(model, data, config, hardware, Checkpoints(setup.output_dir, writes=False))
    step = loop.step_function()
    batches = iter([tf.nest.map_structure(tf.constant, loop.batches.read(i)) for i in range(48)])
    return lambda: step(*next(batches)).numpy()
