"""The `data` section of an experiment: where examples come from and how they are split."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class DataConfig:
    # The source: a user's label file or folder of grades, or else a TFDS builder.
    path: str = ""
    builder: str = ""  # `name` or `name/config`.
    builder_options: dict[str, Any] = field(default_factory=dict)
    test_builder: str = ""  # Another builder, whose test split replaces the first one's.
    test_builder_options: dict[str, Any] = field(default_factory=dict)
    test_protocol: str = ""  # Of `test_builder`; empty for `protocol` if it has it, or its first.
    tfds_dir: str = ""  # Where TFDS keeps built data sets; empty for its default.
    manual_dir: str = ""  # Where downloaded archives are; empty for TFDS's default.

    targets: list[str] = field(default_factory=list)
    # By target, the arguments of a `Scale`: `{levels}`, `{low, high, step}` or
    # `{low, high, count}`. `{count}` alone bins the training range. Others are inferred.
    scales: dict[str, Any] = field(default_factory=dict)
    grades: list[str] = field(default_factory=list)  # Named grades, lowest first.
    units: dict[str, str] = field(default_factory=dict)
    conventions: dict[str, str] = field(default_factory=dict)  # What a positive value means.

    image_size: Any = 128  # What the model sees: a number, or [height, width].
    resize: Any = None  # If set, images are resized to this and `image_size` is cropped from it.
    box: str = ""  # A builder's box feature to crop each image to first.
    inputs: list[str] = field(default_factory=list)  # A builder's inputs beside `image`.

    mirror: bool = False  # Whether a mirrored image is a valid example.
    mirror_negates: list[str] = field(default_factory=list)  # Targets whose sign it flips.

    protocol: str = ""  # A builder's protocol; empty for its first.
    fold: int = 0
    folds: int = 0  # Above 1, cross-validates a user's data; `fold` is the test fold.
    validation_share: float = 0.15  # Used where the data has no such split of its own.
    test_share: float = 0.15
    split_seed: int = 0
    max_examples: int = 0  # Above 0, a seeded subset of each split, for a quick run.
