"""Following a face through a video, with the face mesh only as often as it is needed."""

import numpy as np

from keras_poe.runtime.faces.finder import FaceFinder
from keras_poe.runtime.faces.sampling import Frame
from keras_poe.runtime.gaze.camera import Camera
from keras_poe.runtime.gaze.sight import Sight, see

_MAX_SKIPPED = 2
# Of the patches with the last measured ones. A slip of half a pixel or a blink falls below it.
_MIN_CORRELATION = 0.985


class Follower:
    """Carries the landmarks on at their last speed, for as long as both eyes then look the same."""

    def __init__(self, finder: FaceFinder, camera: Camera | None) -> None:
        self._finder, self._camera = finder, camera
        self._landmarks: np.ndarray | None = None
        self._speed: np.ndarray | float = 0.0
        self._looks: np.ndarray | None = None
        self._age = 0  # In frames since the mesh ran.

    def __call__(self, frame: Frame) -> Sight | None:
        self._age += 1
        earlier = self._landmarks
        expected = None if earlier is None else earlier + self._age * self._speed
        if self._looks is not None and self._age <= _MAX_SKIPPED:
            sight = see(frame, expected, self._camera)
            looks = _looks(sight)
            if looks is not None and (looks * self._looks).sum(axis=1).min() > _MIN_CORRELATION:
                return sight
        found = self._finder.landmarks(frame, earlier, 1)
        sight = see(frame, found, self._camera)
        self._speed = 0.0 if found is None or earlier is None else (found - earlier) / self._age
        self._landmarks, self._looks, self._age = found, _looks(sight), 0
        return sight


def _looks(sight: Sight | None) -> np.ndarray | None:
    """Both eyes' patches as centred unit vectors."""
    if sight is None or len(sight.greys) < 2:
        return None
    pixels = sight.greys.reshape(2, -1).astype("float32")
    pixels -= pixels.mean(axis=1, keepdims=True)
    return pixels / np.sqrt((pixels * pixels).sum(axis=1, keepdims=True) + 1e-6)
