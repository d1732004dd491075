"""Videos and cameras, through OpenCV, which nothing else needs."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_poe.errors import UserError

CODECS = {".mp4": "mp4v", ".avi": "MJPG"}


class Video:
    """A file, or the camera of this number. Iterating gives each time in seconds and RGB frame.

    Attributes:
        rate: Frames a second.
    """

    def __init__(self, source: Path | int) -> None:
        self._cv2, self._live = _opencv(), isinstance(source, int)
        self._name = f"Camera {source}" if self._live else str(source)
        # An absolute path, so that OpenCV cannot take a name for an address.
        self._capture = self._cv2.VideoCapture(
            source if isinstance(source, int) else os.path.abspath(source)
        )
        if not self._capture.isOpened():
            raise UserError(f"{self._name} cannot be opened{'' if self._live else ' as a video'}.")
        rate = self._capture.get(self._cv2.CAP_PROP_FPS)
        self.rate: float = rate if 0 < rate < math.inf else 30.0

    def __iter__(self) -> Iterator[tuple[float, np.ndarray]]:
        count, start = 0, time.monotonic()
        while (frame := self._capture.read()[1]) is not None:
            stamp = self._capture.get(self._cv2.CAP_PROP_POS_MSEC) / 1e3
            seconds = time.monotonic() - start if self._live else stamp or count / self.rate
            yield seconds, self._cv2.cvtColor(frame, self._cv2.COLOR_BGR2RGB)
            count += 1
        if not count:
            raise UserError(f"{self._name} gave no frame.")

    def close(self) -> None:
        self._capture.release()


@contextlib.contextmanager
def writing(path: Path, rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Gives a function that adds an RGB frame to a video whose suffix is one of `CODECS`."""
    cv2 = _opencv()
    writer = cv2.VideoWriter()

    def add(frame: np.ndarray) -> None:
        codec = cv2.VideoWriter_fourcc(*CODECS[path.suffix.lower()])
        if not (writer.isOpened() or writer.open(str(path), codec, rate, frame.shape[1::-1])):
            raise UserError(f"OpenCV cannot write {path.name}.")
        writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))

    try:
        yield add
    finally:
        writer.release()


def _opencv() -> Any:
    try:
        import cv2
    except ImportError:
        raise UserError(
            "Videos and cameras need OpenCV: pip install opencv-python-headless"
        ) from None
    return cv2
