"""The `adience` data set."""

from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds

from tfds_builders import annotations, splits
from tfds_builders.base import Examples, Label
from tfds_builders.raw import RawDataBuilder, whole_image

FOLDS = 5
GROUPS = [(0, 2), (4, 6), (8, 12), (15, 20), (25, 32), (38, 43), (48, 53), (60, 100)]
# A second edition of the fold files misspells (25, 32).
_CLASSES = {f"({low}, {high})": i for i, (low, high) in enumerate(GROUPS)} | {"(25, 23)": 4}
_ALIGNED, _COARSE = "landmark_aligned_face", "coarse_tilt_aligned_face"
_LISTS = {"train": "age_train.txt", "validation": "age_val.txt", "test": "age_test.txt"}


def _face_key(path: PurePosixPath) -> str:
    """`<user_id>/<face_id>.<original_image>`, whichever way the face was aligned."""
    return f"{path.parent.name}/{path.name.partition('.')[2]}"


class Adience(RawDataBuilder):
    """Adience: 17,393 faces from Flickr albums in eight age groups, in five official folds."""

    LABELS = {"age_group": Label("class", "eight ranges of years, youngest first")}
    PROTOCOLS = {"five_fold": FOLDS, "levi_hassner": FOLDS}
    FULL_SIZE = 17_393
    HOMEPAGE = "https://talhassner.github.io/home/projects/Adience/Adience-data.html"
    CITATION = "Eidinger, Enbar and Hassner, Age and Gender Estimation of Unfiltered Faces, 2014."
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""
        Ask for a password at {HOMEPAGE}. Put aligned.tar.gz (or its folder aligned/) and
        fold_0_data.txt to fold_4_data.txt in manual_dir."""

    def _features(self) -> dict[str, Any]:
        texts = ["gender", *(f"levi_hassner_{fold}" for fold in range(FOLDS))]
        return {
            "age_group": tfds.features.ClassLabel(names=[f"{low}-{high}" for low, high in GROUPS]),
            **{name: tfds.features.Text() for name in texts},
        }

    def _assign(self, table: pd.DataFrame, protocol: str, fold: int) -> np.ndarray:
        if protocol == "five_fold":
            return splits.hold_out(table, f"fold{fold}")
        return table[f"levi_hassner_{fold}"].to_numpy()

    def _splits(self) -> dict[str, Examples]:
        faces = self._read_folds()
        prefix = _ALIGNED
        source = self._local_source(["aligned"], [f"*@N*/{_ALIGNED}.*"])
        if source is None:
            prefix, source = _COARSE, self._source(["faces"], [f"*@N*/{_COARSE}.*"])
            self.note("aligned/ was not found, so the faces are the coarsely aligned ones.")
        faces["name"] = faces.index.str.replace("/", f"/{prefix}.")
        self._add_levi_hassner(faces)
        folds = faces.pop("fold")
        return {
            f"fold{fold}": self._generate_examples(
                source, faces[folds == fold].to_dict("index"), _face_key, whole_image
            )
            for fold in range(FOLDS)
        }

    def _read_folds(self) -> pd.DataFrame:
        """One row for each face in one of the eight groups, indexed by `_face_key`."""
        tables = []
        for fold in range(FOLDS):
            path = self._optional(f"fold_{fold}_data.txt")
            if path is None:
                raise self._missing(f"fold_{fold}_data.txt was not found")
            text = "\n".join(annotations.read_lines(path))
            columns = ["user_id", "original_image", "face_id", "age", "gender"]
            tables.append(annotations.read_table(text, path, "\t", columns).assign(fold=fold))
        rows = pd.concat(tables)
        rows.index = pd.Index(rows.user_id + "/" + rows.face_id + "." + rows.original_image)
        repeated = rows.index.duplicated()
        self.skip("repeated row", repeated.sum())
        rows = rows[~repeated]
        grouped = rows["age"].isin(_CLASSES)
        self.skip("age is not one of the eight groups", (~grouped).sum())
        rows = rows[grouped]
        return rows[["fold", "gender"]].assign(
            subject=rows["face_id"], age_group=rows["age"].map(_CLASSES)
        )

    def _add_levi_hassner(self, faces: pd.DataFrame) -> None:
        """Adds each face's role in Levi and Hassner's lists, or in lists drawn as theirs were."""
        first = self._optional("test_fold_is_0/age_train.txt")
        if first is None:
            self.note(
                "No test_fold_is_*/ lists were given, so protocol levi_hassner validates on a "
                "seeded tenth of the training folds, not on the published one."
            )
        for fold in range(FOLDS):
            if first is None:
                drawn = splits.cut(splits.uniform(faces.index, f"adience/{fold}"), 0.0, 0.1)
                roles = np.where(faces["fold"] == fold, "test", drawn).tolist()
            else:
                listed = self._read_lists(first.parent.with_name(f"test_fold_is_{fold}"))
                roles = [listed.get(face, "") for face in faces.index]
            faces[f"levi_hassner_{fold}"] = roles

    def _read_lists(self, folder: Path) -> dict[str, str]:
        """Each face's role. One listed twice is kept out of training."""
        roles = {}
        for role, name in _LISTS.items():
            if not (folder / name).is_file():
                raise self._missing(f"{folder / name} is missing; give all the lists or none")
            for line in annotations.read_lines(folder / name):
                roles[_face_key(PurePosixPath(line.strip().rpartition(" ")[0]))] = role
        return roles
