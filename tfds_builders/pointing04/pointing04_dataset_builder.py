"""The `pointing04` data set."""

import re
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from tfds_builders import images, splits
from tfds_builders.base import Example, Examples, Label
from tfds_builders.errors import Unusable
from tfds_builders.raw import RawDataBuilder, whole_image

FOLDS = 5
_CROP_SCALE = 1.4
_STEM = re.compile(r"person(?:ne)?(\d\d)([12])\d\d([+-]\d{1,2})([+-]\d{1,2})", re.IGNORECASE)


def _key(path: PurePosixPath) -> str:
    """The file's name, or "" in Front/, which repeats the frontal photos."""
    return "" if path.parent.name == "Front" else path.name


def read_face(text: str) -> tuple[float, float, float]:
    """Reads the face's centre and longer side from the last four lines of a photo's text file."""
    match = re.search(r"Face" + r"\s+(-?\d+(?:\.\d*)?)" * 4, text)
    if match is None:
        raise Unusable("unreadable face box")
    x, y, width, height = map(float, match.groups())
    return x, y, max(width, height)


class Pointing04(RawDataBuilder):
    """Pointing'04: 15 people, each photographed twice in 93 head poses."""

    LABELS = {
        "pan": Label("degrees", "positive turns the nose to the image's left"),
        "tilt": Label("degrees", "positive looks up"),
    }
    PROTOCOLS = {"subject_exclusive": FOLDS}
    FULL_SIZE = 2790
    HOMEPAGE = "http://crowley-coutaz.fr/HeadPoseDataSet/"
    URL = f"{HOMEPAGE}HeadPoseImageDatabase.tar.gz"
    CITATION = "Gourier, Hall and Crowley, ICPR Pointing workshop, 2004."
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""
        Put {URL}, or a folder with its Person01/ to Person15/, in manual_dir."""

    def _features(self) -> dict[str, Any]:
        return {**dict.fromkeys(self.LABELS, np.float32), "series": np.int32}

    def _assign(self, table: pd.DataFrame, protocol: str, fold: int) -> np.ndarray:
        return splits.hold_out(table, f"fold{fold}")

    def _splits(self) -> dict[str, Examples]:
        markers = ["Person*/person*.jpg", "person*[0-9][+-][0-9]*.jpg"]
        source = self._source(["HeadPoseImageDatabase"], markers, self.URL)
        folds: list[dict[str, Example]] = [{} for _ in range(FOLDS)]
        faces = {}
        for file in source.files((*images.SUFFIXES, ".txt")):
            match = _STEM.fullmatch(file.path.stem)
            with self._skipping():
                if file.path.suffix.lower() == ".txt":
                    if match and _key(file.path):
                        faces[file.path.stem] = read_face(file.text())
                elif not _key(file.path):
                    raise Unusable("copy in Front/")
                elif not match:
                    raise Unusable("unrecognised file name")
                else:
                    person, series, tilt, pan = map(int, match.groups())
                    row = {"subject": f"p{person:02d}", "series": series, "pan": pan, "tilt": tilt}
                    folds[(person - 1) % FOLDS][file.path.name] = row
        rows = [
            {name: (row, faces.get(PurePosixPath(name).stem)) for name, row in fold.items()}
            for fold in folds
        ]
        if whole := sum(face is None for fold in rows for _, face in fold.values()):
            self.note(f"{whole:,} photos have no face box beside them, and are not cropped.")
        return {
            f"fold{index}": self._generate_examples(source, fold, _key, self._example)
            for index, fold in enumerate(rows)
        }

    def _example(
        self, data: bytes, annotation: tuple[Example, tuple[float, float, float] | None]
    ) -> Example:
        row, face = annotation
        if face is None:
            return whole_image(data, row)
        x, y, side = face[0], face[1], _CROP_SCALE * face[2]
        image = images.rgb(images.decode(data))
        return row | {"image": images.crop(image, x - side / 2, y - side / 2, side, side)}
