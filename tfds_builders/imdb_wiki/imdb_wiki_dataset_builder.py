"""The `imdb_wiki` data set."""

import itertools
import re
from typing import Any

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds

from tfds_builders import annotations
from tfds_builders.base import Example, Examples, Label
from tfds_builders.errors import Unusable
from tfds_builders.raw import RawDataBuilder, folder_and_name, whole_image
from tfds_builders.sources import Source

_NUMBERS = ("dob", "photo_taken", "gender", "face_score", "second_face_score")


def read_photos(data: bytes, part: str) -> pd.DataFrame:
    """Reads `imdb.mat` or `wiki.mat` as one row for each photo."""
    (fields,) = annotations.read_mat(data, part)
    try:
        columns = {name: np.atleast_1d(fields[name]).astype(float) for name in _NUMBERS}
        texts = {  # An empty cell comes as an empty array.
            name: [cell if isinstance(cell, str) else "" for cell in np.atleast_1d(fields[name])]
            for name in ("full_path", "name")
        }
        return pd.DataFrame({**columns, **texts})
    except (LookupError, TypeError, ValueError) as error:
        raise Unusable("unreadable .mat file") from error


def ages(datenum: np.ndarray, year_taken: np.ndarray) -> np.ndarray:
    """Whole years from a MATLAB date of birth to the middle of the photo's year."""
    days = np.nan_to_num(datenum).clip(0, 1e7).astype(int) - 1
    months = (np.datetime64("0000-01-01") + days).astype("datetime64[M]").astype(int)
    return year_taken - (1970 + months // 12) - (months % 12 >= 6)


class ImdbWiki(RawDataBuilder):
    """IMDB-WIKI: cropped faces of public figures with noisy ages, filtered for pre-training."""

    LABELS = {"age": Label("years", "whole years from birth to the middle of the photo's year")}
    PROTOCOLS = {"pretraining": 1}
    HOMEPAGE = "https://data.vision.ee.ethz.ch/cvl/rrothe/imdb-wiki/"
    URL = f"{HOMEPAGE}static/"
    CITATION = "Rothe, Timofte and Van Gool, DEX: Deep EXpectation of apparent age, ICCVW 2015."
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""
        Put imdb_crop.tar and wiki_crop.tar, from {URL}, or their folders, in manual_dir."""

    def _features(self) -> dict[str, Any]:
        return {"age": np.int32, "gender": tfds.features.Text()}

    def _splits(self) -> dict[str, Examples]:
        parts = []
        for part in ("imdb", "wiki"):
            # The uncropped photos come with a table of the same name, so the folder's name counts.
            folder = f"{part}_crop"
            source = self._local_source([folder], [])
            if source is None and (table := self._optional(f"{folder}/{part}.mat")):
                source = Source(table.parent, self.skip)
            source = source or self._source([], [], f"{self.URL}{folder}.tar")
            parts.append(self._generate_part(source, part))
        return {"train": itertools.chain(*parts)}

    def _generate_part(self, source: Source, part: str) -> Examples:
        rows = self._read_rows(source, part)
        found = False
        for _, example in self._generate_examples(source, rows, folder_and_name, whole_image):
            found = True
            yield example["name"], example
        if not found:
            raise self._missing(f"{source.path} holds none of the photos of {part}.mat")

    def _read_rows(self, source: Source, part: str) -> dict[str, Example]:
        data = next((file.read() for file in source.files((f"{part}.mat",))), b"")
        try:
            photos = read_photos(data, part)
        except Unusable as error:
            raise self._missing(f"{source.path} has no readable {part}.mat") from error
        photos["age"] = ages(photos["dob"].to_numpy(), photos["photo_taken"].to_numpy())
        checks = {
            "no face found": np.isfinite(photos["face_score"]),
            "face score below 1": photos["face_score"] >= 1,
            "second face": photos["second_face_score"].isna(),
            "age outside 0 to 100": (photos["dob"] > 366) & photos["age"].between(0, 100),
            "unknown gender": photos["gender"].isin([0, 1]),
        }
        kept = pd.Series(True, photos.index)
        for reason, passed in checks.items():
            self.skip(reason, (kept & ~passed).sum())
            kept &= passed
        rows = {
            photo.full_path: {
                "name": f"{part}_crop/{photo.full_path}",
                # Only the name joins a person's photos in the two parts.
                "subject": photo.name.strip().casefold()
                or f"{part}/{re.split('[/_]', photo.full_path + '/')[1]}",
                "age": int(photo.age),
                "gender": "FM"[int(photo.gender)],
            }
            for photo in photos[kept].itertuples()
        }
        self.skip("repeated row", kept.sum() - len(rows))
        return rows
