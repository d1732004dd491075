"""The `morph2` data set."""

import re
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds

from tfds_builders import annotations, images, splits
from tfds_builders.base import Example, Examples, Label
from tfds_builders.errors import MissingData
from tfds_builders.morph2.alignment import align
from tfds_builders.raw import RawDataBuilder, file_name, whole_image
from tfds_builders.sources import Source

FOLDS = 5
SETTING_A_SIZE = 5492
_NAME = re.compile(r"(\d+)_(\d{1,2})([MF])(\d{2})\.JPE?G", re.IGNORECASE)


def _photo_id(name: str) -> str:
    """A photo's name without the case and padding that differ between copies, or ""."""
    match = _NAME.search(name)
    return f"{int(match[1]):06d}_{int(match[2])}{match[3].upper()}{match[4]}" if match else ""


def _listed(path: Path) -> set[str]:
    return {_photo_id(line) for line in annotations.read_lines(path)} - {""}


class Morph2(RawDataBuilder):
    """MORPH Album 2: 55,134 mugshots of 13,617 people aged 16 to 77."""

    LABELS = {"age": Label("years", "whole years, from the file's name")}
    PROTOCOLS = {"subject_exclusive": FOLDS, "setting_a": FOLDS}
    FULL_SIZE = 55_134
    HOMEPAGE = "https://uncw.edu/oic/tech/morph.html"
    CITATION = "Ricanek and Tesafaye, MORPH: A Longitudinal Image Database, FG 2006."
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""
        Buy MORPH Album 2 at {HOMEPAGE}. Put its archive (a zip or tar with "morph" in its name),
        or the folder with morph_2008_nonCommercial.csv and the photos, in manual_dir."""

    def _features(self) -> dict[str, Any]:
        texts = ["gender", "race", *(f"setting_a_{fold}" for fold in range(FOLDS))]
        return {"age": np.int32, **{name: tfds.features.Text() for name in texts}}

    def _assign(self, table: pd.DataFrame, protocol: str, fold: int) -> np.ndarray:
        if protocol == "subject_exclusive":
            return splits.hold_out(table, f"fold{fold}")
        roles = table[f"setting_a_{fold}"].to_numpy()
        if not (roles == "test").any():
            raise MissingData(
                "morph2 was built with no photo for setting A. Put morph_2008_nonCommercial.csv "
                f"beside the photos or a list in manual_dir, delete {self.data_dir} and try again."
            )
        return roles

    def _splits(self) -> dict[str, Examples]:
        source = self._source(
            ["*[Mm][Oo][Rr][Pp][Hh]*"],
            ["morph_2008_nonCommercial.csv", "[0-9]*_[0-9]*[MF][0-9][0-9].[Jj][Pp][Gg]"],
        )
        photos = self._read_photos(source)
        self._add_setting_a(photos)
        photos["landmarks"] = self._landmarks(photos["id"])

        # Dealing out the shuffled subjects, largest first, evens out the folds' sizes.
        sizes = photos["subject"].value_counts()
        order = np.lexsort([splits.uniform(sizes.index, "morph2"), -sizes.to_numpy()])
        folds = photos["subject"].map(pd.Series(np.arange(len(sizes)) % FOLDS, sizes.index[order]))
        rows = photos.drop(columns="id")
        return {
            f"fold{fold}": self._generate_examples(
                source, rows[folds == fold].to_dict("index"), file_name, self._example
            )
            for fold in range(FOLDS)
        }

    def _read_photos(self, source: Source) -> pd.DataFrame:
        """One row for each photo, indexed by its file's name."""
        names: dict[str, str] = {}
        races: dict[str, str] = {}
        for file in source.files((*images.SUFFIXES, ".csv")):
            name = file.path.name
            if re.fullmatch(r"morph.*\.csv", name, re.IGNORECASE):
                races |= self._read_races(file.text(), file.path)
            elif not _NAME.fullmatch(name):
                self.skip("unrecognised file name")
            elif names.setdefault(_photo_id(name), name) != name:
                self.skip("second copy of a file")
        if not names:
            raise self._missing(f"{source.path} holds no photo named like 009055_1M54.JPG")
        self.skip("listed image not found", len(races.keys() - names.keys()))
        photos = pd.DataFrame({"id": list(names)}, index=list(names.values()))
        return photos.assign(
            subject=photos["id"].str.split("_").str[0],
            age=photos["id"].str[-2:].astype(int),
            gender=photos["id"].str[-3],
            race=[races.get(photo, "") for photo in names],
        )

    def _read_races(self, text: str, path: PurePosixPath) -> dict[str, str]:
        """Reads the official table, or a repackaged one whose first column has the names."""
        table = annotations.read_table(text, path, ",", [])
        if "race" not in table or "age" not in table:
            return {}
        table["id"] = table.get("photo", table.iloc[:, 0]).map(_photo_id)
        self.skip("row without a photo's name", (table["id"] == "").sum())
        table = table[table["id"] != ""]
        if differing := (table["age"].str.strip() != table["id"].str[-2:]).sum():
            self.note(
                f"{differing} ages in {path.name} differ from the file names, which are used."
            )
        return dict(zip(table["id"], table["race"].str.strip(), strict=True))

    def _add_setting_a(self, photos: pd.DataFrame) -> None:
        """Adds each photo's role in each fold of setting A."""
        if first := self._optional("Setting_1_fold[0-4]_t*.txt"):
            roles = [self._published_roles(first.parent, fold) for fold in range(FOLDS)]
            self.note("Setting A follows the lists Setting_1_fold*.txt.")
        else:
            pool = self._draw_setting_a(photos)
            size = max(len(pool) // FOLDS, 1)
            roles = [
                {photo: "test" if i // size == fold else "train" for i, photo in enumerate(pool)}
                for fold in range(FOLDS)
            ]
        self.skip("setting A photo not found", len(set().union(*roles) - set(photos["id"])))
        for fold, role in enumerate(roles):
            photos[f"setting_a_{fold}"] = [role.get(photo, "") for photo in photos["id"]]

    def _published_roles(self, folder: Path, fold: int) -> dict[str, str]:
        roles: dict[str, str] = {}
        for role in ("train", "test"):
            path = folder / f"Setting_1_fold{fold}_{role}.txt"
            if not path.is_file():
                raise MissingData(f"{path} is missing. Give all ten lists of setting A, or none.")
            roles |= dict.fromkeys(_listed(path), role)
        return roles

    def _draw_setting_a(self, photos: pd.DataFrame) -> list[str]:
        """The photos of setting A, shuffled."""
        path = self._optional("morph_setting1.list")
        pool = list(_listed(path) if path else photos["id"][photos["race"] == "W"])
        pool = [pool[i] for i in np.argsort(splits.uniform(pool, "setting_a"))]
        if path:
            self.note(f"Setting A is the {len(pool):,} photos of {path.name}, in seeded folds.")
            return pool
        pool = pool[:SETTING_A_SIZE]
        self.note(
            f"No list of setting A was given, so it is a seeded draw of {len(pool):,} photos "
            "of race W, not a published split."
        )
        return pool

    def _landmarks(self, photos: pd.Series) -> list[np.ndarray | None]:
        path = self._optional("morph2_landmarks.csv")
        if path is None:
            self.note("No morph2_landmarks.csv was given, so the photos are whole and unaligned.")
            return [None] * len(photos)
        rows = annotations.read_coordinates(path, 10)
        by_id = {_photo_id(name): points for name, points in rows.items()}
        found = photos.isin(by_id).sum()
        self.note(f"{found:,} of {len(photos):,} photos have landmarks; any others are unaligned.")
        return [by_id.get(photo) for photo in photos]

    def _example(self, data: bytes, row: Example) -> Example:
        row = dict(row)
        landmarks = row.pop("landmarks")
        if landmarks is None:
            return whole_image(data, row)
        return {**row, "image": images.jpeg(align(images.rgb(images.decode(data)), landmarks))}
