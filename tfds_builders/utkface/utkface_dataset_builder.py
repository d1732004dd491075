"""The `utkface` data set."""

import hashlib
import re
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from tfds_builders import images, splits
from tfds_builders.base import Example, Examples, Label
from tfds_builders.errors import Unusable
from tfds_builders.raw import RawDataBuilder, file_name, whole_image

_NAME = re.compile(r"(?P<age>\d{1,3})_(?P<gender>\d?)_(?:(?P<race>\d?)_)?\d{8,}\D*")
_GENDERS = {"0": "M", "1": "F"}
_RACES = {"0": "white", "1": "black", "2": "asian", "3": "indian", "4": "other"}


def read_name(name: str) -> Example:
    """Reads `<age>_<gender>_<race>_<time>`. A field that is missing becomes ""."""
    match = _NAME.fullmatch(name)
    if match is None:
        raise Unusable("unrecognised file name")
    return {
        "age": int(match["age"]),
        "gender": _GENDERS.get(match["gender"], ""),
        "race": _RACES.get(match["race"], ""),
    }


class Utkface(RawDataBuilder):
    """UTKFace: 23,708 aligned faces with estimated ages from 1 to 116."""

    LABELS = {"age": Label("years", "whole years, from the file's name")}
    PROTOCOLS = {"fixed": 1}
    FULL_SIZE = 23_708
    HOMEPAGE = "https://susanqq.github.io/UTKFace/"
    CITATION = "Zhang, Song and Qi, CVPR 2017."
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""
        Put UTKFace.tar.gz, the aligned and cropped faces from {HOMEPAGE}, or its folder, in
        manual_dir."""

    def _features(self) -> dict[str, Any]:
        return {"age": np.int32, "gender": tfds.features.Text(), "race": tfds.features.Text()}

    def _splits(self) -> dict[str, Examples]:
        source = self._source(["UTKFace", "utkface"], ["[0-9]*_*.chip.jpg"])
        photos: dict[str, Example] = {}
        for file in source.files(images.SUFFIXES):
            if file.path.name not in photos:
                with self._skipping():
                    # Some files are renamed copies of others, so the bytes are the subject.
                    labels, digest = read_name(file.path.name), hashlib.sha256(file.read())
                    photos[file.path.name] = labels | {"subject": digest.hexdigest()[:16]}
        self.note("People are not identified, so different photos of one can cross splits.")
        subjects = (row["subject"] for row in photos.values())
        roles = splits.cut(splits.uniform(subjects, "utkface"), test=0.2, validation=0.1)
        rows: dict[str, dict[str, Example]] = {"train": {}, "validation": {}, "test": {}}
        for name, role in zip(photos, roles, strict=True):
            rows[role][name] = photos[name]
        return {
            split: self._generate_examples(source, rows[split], file_name, whole_image)
            for split in rows
        }
