"""TFDS builders for ordinal regression benchmarks. Importing this package registers them."""

from tfds_builders.base import Label, MissingData, OrdinalBuilder
from tfds_builders.elpv.elpv_dataset_builder import Elpv
from tfds_builders.rendered_eyes.rendered_eyes_dataset_builder import RenderedEyes

__all__ = ["Elpv", "Label", "MissingData", "OrdinalBuilder", "RenderedEyes"]
