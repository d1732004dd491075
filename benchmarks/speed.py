"""Training steps, the input pipeline and one-image latency, each beside its rival."""

import contextlib
import functools
import itertools
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

import keras_poe as poe
from benchmarks.budget import BATCH_SIZE, BUDGETS
from benchmarks.common import Row, Setup, median_of_turns, median_seconds, seconds
from keras_poe.config import overrides
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.data.prepared import Prepared
from keras_poe.data.source import THREADS
from keras_poe.training.batches import TrainingBatches
from keras_poe.training.checkpoint import Checkpoints
from keras_poe.training.hardware import choose
from keras_poe.training.loop import Loop
from keras_poe.training.model import build_model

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
        times = median_seconds(steps, 100)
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
    def row(size: int, name: str) -> Row:
        config, data = _few_faces(setup, size)
        change = {"model.backbone": name}
        steps = {
            "default": _step(setup, config, data, change),
            "adam": _step(setup, config, data, change | {"trainer.optimizer": "adam"}),
        }

        def turn() -> dict[str, float]:
            peer = _peer(setup, "training", size, name)["images_per_second"][_NETWORKS[name]]
            own = {kind: BATCH_SIZE / time for kind, time in median_seconds(steps, 10).items()}
            return {
                "Images/s: default": own["default"],
                "Adam": own["adam"],
                "PyTorch: float32": peer["float32"]["best"],
                "bfloat16": peer["bfloat16"]["best"],
                "Ratio to the better: default": own["default"] / peer["best"],
                "Adam's": own["adam"] / peer["best"],
            }

        return {"Backbone": f"{name}, {size} px", **median_of_turns(turn)}

    return [row(size, name) for name in _NETWORKS for size in _SIZES]


def transformer(setup: Setup) -> list[Row]:
    """DINOv2-small at 112 px with its first four blocks frozen, in one precision on both sides."""
    config, data = _few_faces(setup, 112)
    config = overrides.override(config, {"model.backbone": "dinov2_small"})
    policy, batch = choose(config).policy, data.train.plain(np.arange(BATCH_SIZE))
    model = build_model(config, data, policy)
    calls = {"step": _step(setup, config, data, {}), "forward": lambda: model.run_batch(batch)}

    def turn() -> dict[str, float]:
        precision = f"--precision={policy.removeprefix('mixed_')}"
        peer, own = (
            setup.peer("transformer", "--image_size=112", precision),
            median_seconds(calls, 3),
        )
        return {
            f"{k} {side}": BATCH_SIZE / x[k] for k in calls for side, x in enumerate((own, peer))
        }

    found = median_of_turns(turn)
    return [
        {
            "Pass": k,
            "Images/s": found[f"{k} 0"],
            "timm": found[f"{k} 1"],
            "Ratio": found[f"{k} 0"] / found[f"{k} 1"],
        }
        for k in calls
    ]


def pipeline(setup: Setup) -> list[Row]:
    """Five epochs from the files. Ours also decodes and checks the other two splits."""

    def five_epochs(name: str) -> None:
        config = overrides.override(setup.budget_config(name), {"trainer.epochs": 5})
        with contextlib.closing(setup.prepare(config)) as data:
            batches = TrainingBatches(data.train, data.scales, config)
            for _ in batches.dataset(0, tf.distribute.InputContext()):
                pass

    def turn(name: str) -> dict[str, float]:
        size = "--image_size={}x{}".format(*BUDGETS[name].image_size)
        peer = setup.peer("speed", "pipeline", f"--label_file={setup.labels(name)}", size)
        own, theirs = seconds(lambda: five_epochs(name)), peer["seconds"]["best"]
        return {"Seconds": own, "DataLoader": theirs, "Times faster": theirs / own}

    return [{"Set": name, **median_of_turns(functools.partial(turn, name))} for name in BUDGETS]


def readers(setup: Setup) -> list[Row]:
    """Augmented batches of 224 px from the store, by the number of threads."""
    config, data = _few_faces(setup, 224)

    def rate(zoom: float, threads: int) -> float:
        changed = overrides.override(config, {"augment.zoom": zoom})
        with mock.patch("keras_poe.training.batches.THREADS", threads):
            batches = TrainingBatches(data.train, data.scales, changed)
            stream = iter(batches.dataset(0, tf.distribute.InputContext()))
        next(stream)
        count = 60 if zoom else 600
        return count * BATCH_SIZE / seconds(lambda: sum(1 for _ in itertools.islice(stream, count)))

    return [
        {"Zoom": zoom} | {f"Images/s, {n} threads": rate(zoom, n) for n in sorted({1, THREADS})}
        for zoom in (0.0, 0.1)
    ]


def latency(setup: Setup) -> list[Row]:
    def row(size: int, name: str) -> Row:
        config, data = _few_faces(setup, size)
        model = build_model(overrides.override(config, {"model.backbone": name}), data)
        path = setup.output_dir / "latency.tflite"
        examples = data.train.plain(np.arange(2))
        poe.export.tflite(model, path, examples, verbose=False)

        def turn() -> dict[str, float]:
            peer = _peer(setup, "latency", size, name)["milliseconds"][_NETWORKS[name]]["best"]
            own = poe.export.load_tflite(path).latency_ms(examples, seconds=1.0)
            return {"TFLite, ms": own, "PyTorch, ms": peer, "Times faster": peer / own}

        return {"Backbone": f"{name}, {size} px", **median_of_turns(turn)}

    return [row(size, name) for name in _NETWORKS for size in _SIZES]


def _peer(setup: Setup, measure: str, size: int, name: str) -> dict[str, Any]:
    return setup.peer("speed", measure, f"--image_size={size}", f"--models={_NETWORKS[name]}")


def _few_faces(setup: Setup, size: int) -> tuple[ExperimentConfig, Prepared]:
    changes = {"data": {"image_size": size, "max_examples": 512}, "trainer.epochs": 100}
    config = overrides.override(setup.budget_config("utkface"), changes)
    return config, setup.prepare(config)


def _step(
    setup: Setup, config: ExperimentConfig, data: Prepared, changes: dict[str, Any]
) -> Callable[[], object]:
    """The driver's own training step, on batches that are ready."""
    config = overrides.override(config, changes)
    hardware = choose(config)
    model = build_model(config, data, hardware.policy)
    loop = Loop(model, data, config, hardware, Checkpoints(setup.output_dir, writes=False))
    step = loop.step_function()
    ready = [tf.nest.map_structure(tf.constant, loop.batches.read(i)) for i in range(48)]
    batches = itertools.cycle(ready)
    return lambda: step(*next(batches))[0].numpy()
