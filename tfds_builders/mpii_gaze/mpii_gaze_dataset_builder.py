"""The `mpii_gaze` data set."""

import collections
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds
from scipy.spatial.transform import Rotation

from keras_poe.runtime.gaze.angles import to_angles
from tfds_builders import annotations, gaze, images, splits
from tfds_builders.base import Example, Examples, vector
from tfds_builders.errors import Unusable
from tfds_builders.raw import RawDataBuilder, folder_and_name
from tfds_builders.sources import Source

PEOPLE = [f"p{index:02d}" for index in range(15)]
_LISTS = "sample list for eye image"
_LINE = re.compile(r"(day\d+)/(\S+)\s+(left|right)")


class _Sample(NamedTuple):
    """A line of an evaluation list. Its number is the key, because lines can repeat."""

    line: int
    image: str
    side: str


def read_day(data: bytes) -> dict[tuple[str, str], Example]:
    """Reads a `dayNN.mat`: each eye by image name and side, right eyes made to look like left."""
    filenames, sides = annotations.read_mat(data, "filenames", "data")
    names = [str(name).strip() for name in np.atleast_1d(filenames)]
    eyes = {}
    for side, mirror in (("left", 1), ("right", -1)):
        try:
            patches = np.asarray(sides[side]["image"], np.uint8).reshape(len(names), 36, 60)
            directions, rotations = (
                np.asarray(sides[side][field], float).reshape(len(names), 3)
                for field in ("gaze", "pose")
            )
        except (LookupError, TypeError, ValueError) as error:
            raise Unusable("unreadable .mat file") from error
        finite = np.isfinite(directions + rotations).all(axis=1)
        facing = Rotation.from_rotvec(np.where(finite[:, None], rotations, 0)).apply([0, 0, -1])
        gazes, heads = (to_angles(vectors) * [1, mirror] for vectors in (directions, facing))
        for index in np.flatnonzero(finite):
            eyes[names[index], side] = {
                "image": patches[index, :, ::mirror],
                "gaze_pitch": gazes[index, 0],
                "gaze_yaw": gazes[index, 1],
                "head_pose": heads[index].astype(np.float32),
                "side": side,
            }
    return eyes


class MpiiGaze(RawDataBuilder):
    """MPIIGaze's evaluation subset: 3,000 eye patches of each of 15 people, right eyes mirrored."""

    LABELS = gaze.GAZE_LABELS
    PROTOCOLS = {"leave_one_out": len(PEOPLE)}
    FULL_SIZE = 45_000
    IMAGE_SHAPE = (36, 60, 3)
    URL = "http://datasets.d2.mpi-inf.mpg.de/MPIIGaze/MPIIGaze.tar.gz"
    CITATION = (
        "Zhang, Sugano, Fritz and Bulling, Appearance-Based Gaze Estimation in the Wild, "
        "CVPR 2015. CC BY-NC-SA 4.0."
    )
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""
        Put {URL}, or its folder with Data/Normalized/ and Evaluation Subset/, in manual_dir."""

    def _features(self) -> dict[str, Any]:
        labels = dict.fromkeys(self.LABELS, np.float32)
        return {**labels, "head_pose": vector(2), "side": tfds.features.Text()}

    def _assign(self, table: pd.DataFrame, protocol: str, fold: int) -> np.ndarray:
        return splits.hold_out(table, PEOPLE[fold])

    def _splits(self) -> dict[str, Examples]:
        source = self._source(["MPIIGaze"], ["Data/Normalized/p[01][0-9]"], self.URL)
        days = self._read_lists(source)
        # The subset is about 100 MB, so it is held rather than decompressed once for each person.
        found: dict[str, list[tuple[str | int, Example]]] = {person: [] for person in PEOPLE}
        for file in source.files((".mat",)):
            day = folder_and_name(file.path.with_suffix(""))
            if day in days and "Normalized" in file.path.parts:
                person = file.path.parent.name
                eyes = {}
                with self._skipping():
                    eyes = read_day(file.read())
                for sample in days.pop(day):
                    if eye := eyes.get((sample.image, sample.side)):
                        image, name = images.png(eye["image"]), f"{day}/{sample.image}"
                        example = eye | {"image": image, "name": name, "subject": person}
                        found[person].append((sample.line, example))
                    else:
                        self.skip("listed image not found")
        self.skip("listed image not found", sum(map(len, days.values())))
        return {person: iter(examples) for person, examples in found.items()}

    def _read_lists(self, source: Source) -> dict[str, list[_Sample]]:
        """The samples of each `<person>/<day>`."""
        days = collections.defaultdict(list)
        absent = set(PEOPLE)
        for file in source.files((".txt",)):
            if file.path.parent.name != _LISTS or file.path.stem not in absent:
                continue
            absent.remove(file.path.stem)
            for number, line in enumerate(file.text().splitlines()):
                if match := _LINE.fullmatch(line.strip()):
                    days[f"{file.path.stem}/{match[1]}"].append(_Sample(number, match[2], match[3]))
                elif line.strip():
                    self.skip("malformed row")
        if absent:
            raise self._missing(f"{source.path} lacks Evaluation Subset/{_LISTS}/{min(absent)}.txt")
        return dict(days)
