"""The devices, precision and compiler that a run uses."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_poe.backbones import records
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.console import log
from keras_poe.errors import UserError


@dataclasses.dataclass(frozen=True)
class Hardware:
    strategy: Any
    policy: str
    xla: bool
    is_chief: bool
    on_gpus: bool

    def __str__(self) -> str:
        replicas = self.strategy.num_replicas_in_sync
        kind = "GPU" if self.on_gpus else "CPU"
        devices = f"{replicas} {kind} replicas" if replicas > 1 else f"the {kind}"
        return f"{devices}, {self.policy}{', XLA' if self.xla else ''}"

    def agree(self, value: int) -> bool:
        """Whether all workers hold the same `value`. Each waits here for the others."""
        return len(set(self.each(value))) == 1

    def each(self, value: int) -> list[int]:
        """Every replica's `value`."""
        own = self.strategy.run(lambda: tf.constant([value], "int64"))
        return self.strategy.gather(own, axis=0).numpy().tolist()


_CARDS = Path("/proc/driver/nvidia/gpus")
_chosen: dict[str, Any] = {}


def choose(config: ExperimentConfig) -> Hardware:
    """Call it before any other TensorFlow work, which fixes the devices."""
    runtime, gpus = config.runtime, tf.config.list_physical_devices("GPU")
    if not (gpus or _chosen) and any(_CARDS.glob("*")) and "CUDA_VISIBLE_DEVICES" not in os.environ:
        log.warning(
            "This machine has an NVIDIA GPU that TensorFlow cannot use, so training is on the CPU. "
            'Its CUDA libraries come with `pip install ".[gpu]"`; --verbose shows what is missing.'
        )
    name, gpus = runtime.distribution_strategy, [] if runtime.cpu_devices > 1 else gpus
    if name == "auto":
        several = len(gpus) > 1 or runtime.cpu_devices > 1
        name = "mirrored" if several else "one_device"
        name = "multi_worker_mirrored" if os.environ.get("TF_CONFIG") else name
    if name == "mirrored" and (len(gpus) or runtime.cpu_devices) == 1:
        name = "one_device"  # A strategy would add nothing, and keep XLA from running.
    if name not in _chosen:  # A process joins a cluster once, however many runs it makes.
        _chosen[name] = _strategy(name, runtime.cpu_devices, bool(gpus))
    strategy = _chosen[name]
    single = strategy.num_replicas_in_sync == 1
    if runtime.xla and not single:
        raise UserError("`runtime.xla` needs a single replica: XLA cannot span their exchanges.")
    return Hardware(
        strategy=strategy,
        policy=_policy(gpus, config.model.backbone)
        if runtime.precision == "auto"
        else runtime.precision,
        xla=bool(gpus) and single if runtime.xla is None else runtime.xla,
        is_chief=name != "multi_worker_mirrored" or strategy.extended.should_checkpoint,
        on_gpus=bool(gpus),
    )


def _strategy(name: str, cpu_devices: int, has_gpus: bool) -> Any:
    cpu = tf.config.list_physical_devices("CPU")[0]
    if cpu_devices > len(tf.config.get_logical_device_configuration(cpu) or [cpu]):
        parts = [tf.config.LogicalDeviceConfiguration()] * cpu_devices
        tf.config.set_logical_device_configuration(cpu, parts)
    if name == "multi_worker_mirrored":
        try:
            return tf.distribute.MultiWorkerMirroredStrategy()
        except (ValueError, KeyError) as error:
            raise UserError(f"TF_CONFIG does not describe a cluster: {error}") from error
    if name == "mirrored":
        cpus = [f"CPU:{index}" for index in range(cpu_devices)]
        return tf.distribute.MirroredStrategy(None if has_gpus else cpus)
    return tf.distribute.get_strategy()


def _policy(gpus: list[Any], backbone: str) -> str:
    """Mixed precision where the hardware has instructions for it."""
    if not gpus:
        cpuinfo = Path("/proc/cpuinfo")
        native = cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text()
        gains = native and os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1"
        return records.find(backbone).cpu_precision if gains else "float32"
    details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
    generation = min(detail.get("compute_capability", (0, 0))[0] for detail in details)
    return (
        "mixed_bfloat16" if generation >= 8 else "mixed_float16" if generation == 7 else "float32"
    )


def synchronize_batch_norm(model: keras.Layer) -> None:
    """Takes every batch norm's statistics over the global batch."""
    for layer in getattr(model, "layers", []):
        synchronize_batch_norm(layer)
    if isinstance(model, keras.layers.BatchNormalization):
        model.synchronized = True
