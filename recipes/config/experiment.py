"""An experiment: everything that decides what a run computes. docs/configuration.md lists it."""

from dataclasses import dataclass, field
from typing import Any

from recipes.config.data import DataConfig


@dataclass
class EmbeddingConfig:
    """The arguments of `GaussianEmbedding`, and of the loss terms on it."""

    enabled: bool = True
    units: int | None = None
    noise: str = "learned"
    initial_std: float = 1.0
    ordinal_weight: float = 1e-4
    vib_weight: float = 1e-5
    distance: str = "skl"
    margin: float = 5.0
    mining: str = "hard"


@dataclass
class ModelConfig:
    backbone: str = "resnet18"
    pretrained: bool = True
    start_from: str = ""  # A finished run whose backbone this one starts from.

    # The arguments of `Head`.
    head: str = "hybrid"
    objective: str = "marginal"
    sampling: str = "auto"
    num_samples: int = 50
    dropout: float = 0.0
    decoding: str = "median"
    soft_labels: Any = None  # A kind, or the arguments of `SoftLabels`.
    class_weights: Any = None  # `balanced`, or a weight for each level.
    loss_weight: float | None = None
    second_loss_weight: float | None = None
    layer_options: dict[str, Any] = field(default_factory=dict)
    loss_options: dict[str, Any] = field(default_factory=dict)

    prior_biases: bool = True  # Start the biases from the training labels' distribution.
    embedding: EmbeddingConfig = field(default_factory=EmbeddingConfig)


@dataclass
class AugmentConfig:
    """Random changes to training images. Mirroring is declared by `data.mirror`."""

    shift: float = 0.03  # The largest shift, as a share of the shorter side.
    zoom: float = 0.0  # The largest change of size, as a share.
    color: float = 0.0  # The largest change of brightness and of contrast, as a share.
    blur_share: float = 0.05  # The share of images that are blurred.
    blur: float = 0.1  # Their largest radius, as a share of the shorter side.
    blur_doubt: float = 1.0  # Noise on their labels, in scale ranges for each such share.


@dataclass
class DistillationConfig:
    teachers: list[str] = field(default_factory=list)  # Finished runs; each step draws one.
    weight: float = 1.0
    rounds: int = 1  # Above 1, each round learns from the earlier ones.
    restart_share: float = 0.2  # The share of most similar filters restarted between rounds.


@dataclass
class TrainerConfig:
    epochs: int = 10
    batch_size: int = 32  # Over all replicas.
    seed: int = 0
    optimizer: str = "muon"  # Or `adam`; or `sgd`, with `momentum`.
    learning_rate: float | None = None  # By default, one that suits the backbone.
    head_rate_factor: float | None = None  # The last layers' rate, as a multiple.
    momentum: float = 0.9
    weight_decay: float = 0.0
    schedule: str = "linear"  # Or `one_cycle`; or `steps`, divided by 10 at `decay_at`.
    warmup: float = 0.05  # The share of `linear` or `one_cycle` in which the rate rises.
    decay_at: list[float] = field(default_factory=list)  # Shares of the training.
    keep: str = "best"  # The epoch with the least validation error, or the `last`.
    distillation: DistillationConfig = field(default_factory=DistillationConfig)


@dataclass
class EvaluationConfig:
    coverage: float = 0.9
    tolerable_error: Any = None  # A mean absolute error, or one by target.
    cumulative_tolerance: float = 5.0
    joint_metric: str = ""  # `angular_error` for (pitch, yaw), or `euclidean_error`.


@dataclass
class RuntimeConfig:
    """How a run is carried out. A run may be resumed with other values of these."""

    distribution_strategy: str = "auto"  # Or `one_device`, `mirrored`, `multi_worker_mirrored`.
    cpu_devices: int = 1  # Splits the CPU into logical devices, to try a strategy.
    precision: str = "auto"  # Or `float32`, `mixed_bfloat16`, `mixed_float16`.
    xla: bool | None = None  # By default, on a single GPU.
    checkpoint_seconds: float = 600.0  # Beside the checkpoint after each epoch.
    report: bool = True
    export: bool = True


@dataclass
class ExperimentConfig:
    name: str = ""
    data: DataConfig = field(default_factory=DataConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    evaluation: EvaluationConfig = field(default_factory=EvaluationConfig)
    runtime: RuntimeConfig = field(default_factory=RuntimeConfig)
