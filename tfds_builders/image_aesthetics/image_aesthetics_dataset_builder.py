"""The `image_aesthetics` data set."""

import collections
import hashlib
import re
import statistics
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds

from tfds_builders import annotations, images, splits
from tfds_builders.base import Example, Examples, Label
from tfds_builders.raw import RawDataBuilder, whole_image
from tfds_builders.sources import Source

SCORES = ["unacceptable", "flawed", "ordinary", "professional", "exceptional"]
CATEGORIES = ["nature", "animals", "urban", "people"]
_TABLE = "beauty-icwsm15-dataset.tsv"


def _photo_id(path: PurePosixPath) -> str:
    """The id in `<id>.jpg`, or in Flickr's own `<id>_<secret>.jpg`."""
    return re.sub(r"_[0-9a-f]{10}(_\w)?$", "", path.stem)


class ImageAesthetics(RawDataBuilder):
    """Flickr photos in four categories, each rated for beauty by five or more people."""

    LABELS = {"score": Label("class", "the median rating from 1 to 5, rounded down; worst first")}
    PROTOCOLS = dict.fromkeys(["all", *CATEGORIES], 5)
    HOMEPAGE = "http://www.di.unito.it/~schifane/dataset/beauty-icwsm15/"
    URL = f"{HOMEPAGE}data/{_TABLE}.zip"
    CITATION = "Schifanella, Redi and Aiello, ICWSM 2015."
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""
        Put {_TABLE}.zip, from {URL}, in manual_dir. It holds no photos: fetch each id from Flickr
        with your own API key, and save it as <id>.jpg under manual_dir/image_aesthetics/."""

    def _features(self) -> dict[str, Any]:
        return {"score": tfds.features.ClassLabel(names=SCORES), "category": tfds.features.Text()}

    def _assign(self, table: pd.DataFrame, protocol: str, fold: int) -> np.ndarray:
        # By id, so that a photo missing from one copy moves no other.
        roles = splits.cut(splits.uniform(table["subject"], f"aesthetics/{fold}"), 0.2, 0.05)
        return roles if protocol == "all" else np.where(table["category"] == protocol, roles, "")

    def _splits(self) -> dict[str, Examples]:
        rows = self._read_ratings()
        if not self._manual_dir.is_dir():
            raise self._missing("the photos were not found")
        folder = self._manual_dir / "image_aesthetics"
        source = self._local_source(["image_aesthetics"], []) or Source(
            folder if folder.is_dir() else self._manual_dir, self.skip
        )
        self._inspect_photos(source, rows)
        return {"train": self._generate_examples(source, rows, _photo_id, whole_image)}

    def _read_ratings(self) -> dict[str, Example]:
        if path := self._optional(_TABLE):
            text = "\n".join(annotations.read_lines(path))
        else:
            archive = self._source([_TABLE], [], self.URL)
            path, text = archive.path, next((file.text() for file in archive.files((".tsv",))), "")
        columns = ["#flickr_photo_id", "category", "beauty_scores"]
        table = annotations.read_table(text, path, "\t", columns)
        rows: dict[str, Example] = {}
        for photo, category, ratings in table[columns].itertuples(index=False):
            if category not in CATEGORIES or not re.fullmatch("[1-5](,[1-5])*", str(ratings)):
                self.skip("malformed row")
            elif photo in rows:
                self.skip("repeated row")
            else:
                median = statistics.median(map(int, ratings.split(",")))
                rows[photo] = {"subject": photo, "category": category, "score": int(median) - 1}
        return rows

    def _inspect_photos(self, source: Source, rows: dict[str, Example]) -> None:
        """Names each row's file, and drops the stand-in that Flickr serves for removed photos."""
        owners = collections.defaultdict(set)
        for file in source.files(images.SUFFIXES):
            if (photo := _photo_id(file.path)) in rows and "name" not in rows[photo]:
                rows[photo]["name"] = file.path.name
                digest = hashlib.sha256()
                for chunk in file.chunks():
                    digest.update(chunk)
                owners[digest.digest()].add(photo)
        for photo in set().union(*(photos for photos in owners.values() if len(photos) > 1)):
            del rows[photo]
            self.skip("placeholder: the same file as another photo's")
