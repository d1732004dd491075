"""The paths that GPUs take by default, run on the CPU."""

import json
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_poe as poe
from keras_poe import logit_draws
from keras_poe.config.experiment import ExperimentConfig, RuntimeConfig
from keras_poe.training import checkpoint, course, hardware
from keras_poe.training.loop import Loop
from recipes import cli
from tests.recipes.photos import LEARNS, train_arguments


@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_with_xla_learns(labels, tmp_path, precision):
    settings = f"runtime.precision={precision},runtime.xla=true,trainer.learning_rate=0.02"
    assert cli.main(train_arguments(labels, tmp_path, f"{settings},trainer.epochs=8")) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["training"]["hardware"].endswith(f"{precision}, XLA")
    assert metrics["targets"]["level"]["mae"] < 0.5 * metrics["targets"]["level"]["baseline_mae"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"distribution_strategy": "mirrored"}, ("one_device", 1, True)),
        ({"cpu_devices": 2}, ("mirrored", 2, False)),
    ],
)
def test_one_gpu_is_never_mirrored(monkeypatch, settings, expected):
    asked = []
    monkeypatch.setattr(hardware, "_chosen", {})
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["a card"])
    monkeypatch.setattr(
        hardware, "_strategy", lambda *args: asked.append(args) or tf.distribute.get_strategy()
    )
    found = hardware.choose(
        ExperimentConfig(runtime=RuntimeConfig(precision="float32", **settings))
    )
    assert asked == [expected] and found.xla == found.on_gpus == expected[2]


def test_an_unusable_gpu_is_reported(monkeypatch, tmp_path, capsys):
    (tmp_path / "0000:01:00.0").mkdir()
    monkeypatch.setattr(hardware, "_CARDS", tmp_path)
    monkeypatch.setattr(hardware, "_chosen", {})
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    monkeypatch.setattr(hardware, "_strategy", lambda *_: tf.distribute.get_strategy())
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    hardware.choose(ExperimentConfig())
    assert "TensorFlow cannot use" in capsys.readouterr().err


def test_joint_draws_survive_tf32(monkeypatch):
    def rounded(x):
        if x.dtype != "float32":
            return x
        return tf.bitcast(tf.bitwise.bitwise_and(tf.bitcast(x, "int32") + 4096, -8192), "float32")

    matmul, random = keras.ops.matmul, np.random.default_rng(0)
    monkeypatch.setattr(keras.ops, "matmul", lambda a, b: matmul(rounded(a), rounded(b)))
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["a card"])
    kernel = tf.constant(
        random.normal(size=(48, 1)) + 1e-3 * random.normal(size=(48, 12)), "float32"
    )
    variance = tf.constant(random.lognormal(size=(64, 48)), "float32")
    assert np.isfinite(logit_draws.joint(variance, kernel, 4, tf.constant([0, 0]))).all()


def test_a_model_on_another_device_exports(tmp_path):
    with tf.device("CPU:1"):
        layers = [keras.Input((6, 6, 3)), keras.layers.Conv2D(6, 3, groups=3)]
        model = poe.OrdinalRegressor(keras.Sequential(layers), {"y": poe.Scale.range(0, 3)})
    images = np.random.default_rng(0).random((2, 6, 6, 3), "float32")
    assert poe.export.tflite(model, tmp_path / "model.tflite", images).difference < 1e-4


def test_a_mirrored_step_holds_nothing_that_stalls_a_gpu(labels, tmp_path, monkeypatch):
    class Ready(Exception):
        pass

    def stop(self, step, batches):
        raise Ready(self.model.backbone, step, next(batches))

    monkeypatch.setattr(Loop, "_train_epoch", stop)
    for size, synchronized in ((8, True), (64, False)):
        settings = LEARNS | {"runtime.cpu_devices": 2, "trainer.batch_size": size}
        with pytest.raises(Ready) as caught:
            poe.train(labels, "level", tmp_path / str(size), settings)
        backbone, step, batch = caught.value.args
        assert {getattr(x, "synchronized", None) for x in backbone.layers} == {None, synchronized}
    graph = step.get_concrete_function(*batch).graph.as_graph_def()
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    assert not [node.name for node in nodes if node.op == "Assert"]
    searches = [node.attr["T"].type for node in nodes if node.op in ("ArgMin", "ArgMax")]
    assert searches and tf.int32.as_datatype_enum not in searches
    assert any(node.op == "FusedBatchNormV3" for node in nodes)  # The kernel with no exchange.


def test_slow_checkpoints_are_spaced_by_time(tmp_path, monkeypatch):
    now, write = [0.0], checkpoint._write

    def slowly(*arguments, **others):
        now[0] += 2.5
        write(*arguments, **others)

    monkeypatch.setattr(checkpoint, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(checkpoint, "_write", slowly)
    checkpoints, weight, saved = checkpoint.Checkpoints(tmp_path), keras.Variable(0.0), []
    for epoch in range(1, 151):
        now[0] += 10
        weight.assign(epoch)
        checkpoints.keep_best([weight], epoch)
        if checkpoints.is_due(600, epoch_ended=True):
            checkpoints.save([weight], checkpoint.Progress(best_epoch=epoch))
            saved.append(epoch)
    assert saved == [1, 52, 103]  # Each takes 5 s, a hundredth of 50 epochs.
    resumed = checkpoint.Checkpoints(tmp_path)
    resumed.restore_best([weight], resumed.restore([weight]))
    assert float(weight) == 103
    checkpoints.restore_best([weight], checkpoint.Progress(best_epoch=150))
    assert float(weight) == 150


def test_the_loop_reads_each_steps_results_a_few_steps_later(labels, tmp_path, monkeypatch):
    lags = {}

    def record(progress, batches, step, *_):
        lags[step] = progress.step - 1 - step

    monkeypatch.setattr(course, "record", record)
    poe.train(labels, "level", tmp_path, LEARNS | {"trainer.epochs": 1, "trainer.batch_size": 4})
    # The first six are timed, and the epoch's end reads what is left.
    assert lags == dict(enumerate([0] * 6 + [4] * 11 + [3, 2, 1, 0]))
