"""An experiment: everything that decides what a run computes. docs/configuration.md lists it."""

import numbers
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from keras_poe import defaults
from keras_poe.defaults import HeadOptions
from keras_poe.errors import UserError

MAX_SIDE = 4096  # Of a model's input.


def as_size(value: Any, argument: str = "data.image_size") -> tuple[int, int]:
    """`(height, width)` from a number, a pair, or text such as "64x128"."""
    if isinstance(value, str):
        parts = re.split("[x×]", value.lower())
        sides: list[Any] = [int(part) if part.strip().isdecimal() else None for part in parts]
    else:
        sides = list(value) if isinstance(value, Iterable) else [value]
    whole = all(isinstance(side, numbers.Integral) and not isinstance(side, bool) for side in sides)
    if not (whole and len(sides) in (1, 2) and all(1 <= side <= MAX_SIDE for side in sides)):
        raise UserError(
            f"`{argument}` must be a whole number from 1 to {MAX_SIDE}, or a height and a width "
            f"such as 64x128. Received: {value!r}"
        )
    return int(sides[0]), int(sides[-1])


@dataclass
class DataConfig:
    # The source: a user's label file or folder of grades, or else a TFDS builder.
    path: str = ""
    image_dir: str = ""  # Where its images are; by default, below the label file's folder.
    columns: dict[str, Any] = field(default_factory=dict)  # `image`, `subject`, `split`, `box`.
    subject_pattern: str = ""  # A regular expression that finds the subject in a file's name.
    missing_values: list[str] = field(default_factory=list)  # Codes for a missing label.
    allow_outliers: list[str] = field(default_factory=list)  # Targets whose far labels are real.
    builder: str = ""  # `name` or `name/config`.
    builder_options: dict[str, Any] = field(default_factory=dict)
    test_builder: str = ""  # Another builder, whose test split replaces the first one's.
    test_builder_options: dict[str, Any] = field(default_factory=dict)
    test_protocol: str = ""  # Of `test_builder`; empty for `protocol` if it has it, or its first.
    tfds_dir: str = ""  # Where TFDS keeps built data sets; empty for its default.
    manual_dir: str = ""  # Where downloaded archives are; empty for TFDS's default.

    unlabelled: str = ""  # A folder or list of further images, which teachers label.

    targets: list[str] = field(default_factory=list)
    # By target, the arguments of a `Scale`: `{levels}`, `{low, high, step}` or
    # `{low, high, count}`. `{count}` alone bins the training range. Others are inferred.
    scales: dict[str, Any] = field(default_factory=dict)
    grades: list[str] = field(default_factory=list)  # Named grades, lowest first.
    units: dict[str, str] = field(default_factory=dict)
    conventions: dict[str, str] = field(default_factory=dict)  # What a positive value means.

    image_size: Any = 128  # What the model sees: a number, or [height, width].
    resize: Any = None  # If set, images are resized to this and `image_size` is cropped from it.
    box: str = ""  # The columns `BOX_0` to `BOX_3`, or a builder's feature, to crop to.
    crop: str = ""  # `face` crops each picture to its largest face.
    face_models: str = ""  # The folder of the face finder's files.
    equalize: bool = False  # Whether images are made grey, and their histograms equalised.
    inputs: list[str] = field(default_factory=list)  # The model's inputs beside `image`.

    mirror: bool = False  # Whether a mirrored image is a valid example.
    mirror_negates: list[str] = field(default_factory=list)  # Targets whose sign it flips.
    flip: bool = False  # The same for an image turned upside down by mirroring.
    flip_negates: list[str] = field(default_factory=list)
    rotation: float = 0.0  # The largest turn, in degrees, that leaves the labels true.

    protocol: str = ""  # A builder's protocol; empty for its first.
    fold: int = 0
    folds: int = 0  # Above 1, cross-validates a user's data; `fold` is the test fold.
    validation_share: float = 0.15  # Used where the data has no such split of its own.
    test_share: float = 0.15
    split_seed: int = 0
    find_copies: bool = True  # If false, only identical files are copies.
    max_examples: int = 0  # Above 0, a seeded subset of each split, for a quick run.

    @property
    def root(self) -> Path:
        """The folder below which a user's images are sought."""
        path = Path(self.image_dir or self.path).expanduser().absolute()
        return path if self.image_dir or path.is_dir() else path.parent

    @property
    def negated(self) -> set[str]:
        """The targets whose sign training changes, so that their scales must be symmetric."""
        return {*self.mirror_negates * self.mirror, *self.flip_negates * self.flip}

    @property
    def is_built(self) -> bool:
        """Whether the examples come from a builder."""
        return bool(self.builder and not self.path)


@dataclass
class EmbeddingConfig:
    """The arguments of `GaussianEmbedding`, and of the loss terms on it."""

    enabled: bool = True
    units: int | None = None
    noise: str = "drift"
    initial_std: float = 1.0
    ordinal_weight: float = defaults.ORDINAL_WEIGHT
    vib_weight: float = defaults.VIB_WEIGHT
    distance: str = "skl"
    margin: float = 5.0
    mining: str = "hard"


@dataclass
class ModelConfig:
    backbone: str = "resnet18"
    pretrained: bool = True
    frozen: float | None = None  # The share of its layers kept fixed; by default, its record's.
    start_from: str = ""  # A finished run to continue, or whose backbone to start from.

    # The arguments of `Head`.
    head: str = HeadOptions.method
    objective: str = HeadOptions.objective
    sampling: str = HeadOptions.sampling
    num_samples: int = HeadOptions.num_samples
    dropout: float = HeadOptions.dropout
    decoding: str = HeadOptions.decoding
    soft_labels: Any = None  # A kind, or the arguments of `SoftLabels`.
    class_weights: Any = None  # `balanced`, or a weight for each level.
    loss_weight: float | None = None
    second_loss_weight: float | None = None
    layer_options: dict[str, Any] = field(default_factory=dict)
    loss_options: dict[str, Any] = field(default_factory=dict)

    prior_biases: bool = True  # Start the biases from the training labels' distribution.
    ridge_start: bool = False  # Start the heads from a ridge regression on the features.
    embedding: EmbeddingConfig = field(default_factory=EmbeddingConfig)


@dataclass
class AugmentConfig:
    """Random changes to training images. Mirroring and turning are declared in `data`."""

    shift: float = 0.03  # The largest shift, as a share of the shorter side.
    zoom: float = 0.0  # The largest change of size, as a share.
    color: float = 0.0  # The largest change of brightness and of contrast, as a share.
    camera: float = 0.0  # How strongly to imitate a cheap camera and a shaky landmark detector.
    blur_share: float = 0.0  # The share of images that are blurred.
    blur: float = 0.1  # Their largest radius, as a share of the shorter side.


@dataclass
class DistillationConfig:
    teachers: list[str] = field(default_factory=list)  # Finished runs; each step draws one.
    weight: float = 1.0
    cache: bool = False  # Whether they label each plain image once, and not each batch.
    rounds: int = 1  # Above 1, each round learns from the earlier ones.
    restart_share: float = 0.2  # The share of most similar filters restarted between rounds.


@dataclass
class TrainerConfig:
    epochs: int = 10
    minutes: float | None = None  # A time for the epochs, which then sets their number.
    batch_size: int = 32  # Over all replicas.
    seed: int = 0
    optimizer: str = "muon"  # Or `adam`; or `sgd`, with `momentum`.
    learning_rate: float | None = None  # By default, one that suits the backbone.
    head_rate_factor: float | None = None  # The last layers' rate, as a multiple.
    depth_decay: float | None = None  # The backbone's lowest rate, as a share of its highest.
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
    coverage_by: str = "label"  # In each band of it; or on `average`; or in each value of a column.
    decisions: dict[str, Any] = field(default_factory=dict)  # By name, a `Decision`'s arguments.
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
    checkpoint_seconds: float = 600.0  # The longest time between checkpoints.
    report: bool = True
    export: bool = True


@dataclass
class ExperimentConfig:
    name: str = ""
    preset: str = ""  # `accurate`, `fast` or `phone`; see `presets.chosen`.
    data: DataConfig = field(default_factory=DataConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    evaluation: EvaluationConfig = field(default_factory=EvaluationConfig)
    runtime: RuntimeConfig = field(default_factory=RuntimeConfig)

    def __post_init__(self) -> None:
        self.given: frozenset[str] = frozenset()  # The settings that someone chose.
