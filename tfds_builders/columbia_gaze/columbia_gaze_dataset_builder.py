"""The `columbia_gaze` data set."""

import re
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from keras_poe.runtime.faces.finder import FaceFinder
from keras_poe.runtime.gaze.angles import to_angles, to_direction
from keras_poe.runtime.gaze.camera import Camera
from keras_poe.runtime.gaze.head import fit_head, looking_along
from keras_poe.runtime.gaze.patches import HEIGHT, WIDTH, eye_views
from tfds_builders import gaze, images
from tfds_builders.base import Example, Examples, vector
from tfds_builders.errors import Unusable
from tfds_builders.raw import RawDataBuilder

_STEM = re.compile(r"(\d{4})_2m_(-?\d+)P_(-?\d+)V_(-?\d+)H")
# In widths of the photograph: about 85 mm, on a sensor 22.3 mm wide. So long a lens has too little
# perspective for the exact figure to matter.
_FOCAL_LENGTH = 3.8
_MAX_YAW_ERROR = 25.0  # Further from the file's name than this, the landmarks are wrong.


def split_of(person: int) -> str:
    return {0: "test", 1: "test", 2: "validation"}.get(person % 7, "train")


class ColumbiaGaze(RawDataBuilder):
    """Columbia Gaze: eye patches of 56 people, in 5 head poses, who look at 21 targets."""

    LABELS = gaze.GAZE_LABELS
    PROTOCOLS = {"fixed": 1}
    FULL_SIZE = 11_760
    IMAGE_SHAPE = (HEIGHT, WIDTH, 3)
    HOMEPAGE = "https://www.cs.columbia.edu/CAVE/databases/columbia_gaze/"
    CITATION = "Smith, Yin, Feiner and Nayar, Gaze Locking, UIST 2013. Non-commercial use."
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""
        Put columbia_gaze_data_set.zip from {HOMEPAGE}, or its folder with 0001/ to 0056/, in
        manual_dir."""

    def _features(self) -> dict[str, Any]:
        labels = dict.fromkeys(self.LABELS, np.float32)
        return {**labels, "head_pose": vector(2), "side": tfds.features.Text()}

    def _splits(self) -> dict[str, Examples]:
        source = self._source(["columbia_gaze_data_set"], ["00[0-9][0-9]/00*_2m_*H.jpg"])
        finder = FaceFinder()
        # The patches are small, so they are held rather than the archive read for each split.
        found: dict[str, dict[str, Example]] = {"train": {}, "validation": {}, "test": {}}
        for file in source.files(images.SUFFIXES):
            with self._skipping():
                if not (match := _STEM.fullmatch(file.path.stem)):
                    raise Unusable("unrecognised file name")
                person, *angles = map(int, match.groups())
                examples = found[split_of(person)]
                for eye in _eyes(file.read(), finder, *angles):
                    name = f"{file.path.stem}_{eye['side'][0].upper()}.png"
                    if name in examples:
                        raise Unusable("second copy of a file")
                    examples[name] = eye | {"name": name, "subject": f"s{person:02d}"}
        return {split: iter(examples.items()) for split, examples in found.items()}


def _eyes(data: bytes, finder: FaceFinder, turn: int, up: int, right: int) -> list[Example]:
    """Both eyes of a photograph, given its name's P, V and H."""
    photo = images.rgb(images.decode(data))
    focal = _FOCAL_LENGTH * photo.width
    camera = Camera(focal, focal, (photo.width - 1) / 2, (photo.height - 1) / 2)
    landmarks = finder.landmarks(photo)
    if landmarks is None or (head := fit_head(landmarks, camera)) is None:
        raise Unusable("no face found")
    if abs(head.angles[1] + turn) > _MAX_YAW_ERROR:
        raise Unusable("head pose far from the file's name")
    # The angles count from the line to the camera, in a level frame.
    level = looking_along(head.eyes.mean(axis=0), np.eye(3)[0])
    direction = to_direction(np.array([up, -right], float)) @ level
    examples = []
    for view in eye_views(head, camera):
        pitch, yaw = to_angles(view.axes @ direction)
        # The chin rest fixed the pitch. Its estimate would teach a model each person's face.
        head_pose = np.array([0, view.head_pose[1]], np.float32)
        labels = {"gaze_pitch": pitch, "gaze_yaw": yaw, "head_pose": head_pose, "side": view.side}
        examples.append({"image": images.png(view.patch(photo)), **labels})
    return examples
