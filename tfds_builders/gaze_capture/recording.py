"""Reads one GazeCapture recording, and crops its frames as the official Python code does."""

import json
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from tfds_builders import images
from tfds_builders.base import Example
from tfds_builders.errors import Unusable
from tfds_builders.sources import Source

GRID = 25
SPLITS = {"train": "train", "val": "validation", "test": "test"}
_BOXES = ("appleFace", "appleLeftEye", "appleRightEye", "faceGrid")
_FILES = tuple(f"{name.lower()}.json" for name in (*_BOXES, "frames", "info", "screen", "dotInfo"))


class Frame(NamedTuple):
    """A frame's scalar features, and its (X, Y, W, H) for each of `_BOXES`."""

    features: Example
    boxes: np.ndarray


class Recording(NamedTuple):
    """A recording's split, its valid frames by file name, and how many others it has."""

    split: str
    frames: dict[str, Frame]
    invalid: int


def read_recording(source: Source) -> Recording:
    """Reads the JSON files. A frame is valid if all four of its `IsValid` flags are set."""
    try:
        files: dict[str, Any] = {
            file.path.stem: json.loads(file.text()) for file in source.files(_FILES)
        }
        info, dots = files["info"], files["dotInfo"]
        columns = [files[name][key] for name in _BOXES for key in ("X", "Y", "W", "H", "IsValid")]
        columns += [dots["XCam"], dots["YCam"], files["screen"]["Orientation"]]
        # MATLAB writes the arrays of a one-frame recording as bare values.
        names = np.atleast_1d(files["frames"]).tolist()
        table = np.array(columns, dtype=float).reshape(len(columns), len(names)).T
        boxes = table[:, :-3].reshape(len(names), len(_BOXES), 5)
        valid = (boxes[:, :, 4] == 1).all(axis=1) & np.isfinite(table).all(axis=1)
        frames = {}
        for index in np.flatnonzero(valid):
            x, y, orientation = table[index, -3:]
            features = {"x": x, "y": y, "orientation": int(orientation)}
            features["device"] = str(info["DeviceName"])
            frames[PurePosixPath(names[index]).name] = Frame(features, boxes[index, :, :4].copy())
        return Recording(SPLITS[info["Dataset"]], frames, int((~valid).sum()))
    except (LookupError, TypeError, ValueError) as error:
        raise Unusable("recording with missing or malformed JSON") from error


def face_grid(x: int, y: int, width: int, height: int) -> np.ndarray:
    """The face's mask on a 25x25 grid, flattened by rows. `x` and `y` count from 1."""
    cells = np.arange(1, GRID + 1)
    mask = np.outer((y <= cells) & (cells < y + height), (x <= cells) & (cells < x + width))
    return mask.ravel().astype(np.float32)


def crop_frame(data: bytes, frame: Frame) -> Example:
    """The face, both eyes and the grid. An eye's box is given relative to the face's."""
    image = images.rgb(images.decode(data))
    face, left_eye, right_eye, grid = frame.boxes.astype(int)
    face = face + np.array([-1, -1, 1, 1])
    eye_shift = np.array([face[0], face[1] - 1, 0, 0])
    return frame.features | {
        "image": images.crop(image, *face),
        "left_eye": images.crop(image, *(left_eye + eye_shift)),
        "right_eye": images.crop(image, *(right_eye + eye_shift)),
        "face_grid": face_grid(*grid),
    }
