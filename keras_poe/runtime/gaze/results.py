"""What the tracker says of a frame."""

import dataclasses
import enum
from typing import NamedTuple

import numpy as np

from keras_poe.runtime.gaze.angles import to_direction
from keras_poe.runtime.gaze.camera import Camera
from keras_poe.runtime.gaze.head import Head
from keras_poe.runtime.gaze.patches import EyeView
from keras_poe.runtime.personal import Estimate

TARGETS = ("gaze_pitch", "gaze_yaw")
SCREEN = ("screen_x", "screen_y")


class Reason(enum.StrEnum):
    """Why there is no answer."""

    NO_FACE = "no face"
    HIDDEN = "eye hidden"
    BLINK = "blink"
    TOO_SMALL = "face too small"
    OUT_OF_FRAME = "eye out of frame"
    UNFAMILIAR = "unfamiliar"
    UNSURE = "too unsure"
    DISAGREE = "eyes disagree"


class Eye(NamedTuple):
    """
    Attributes:
        view: Its side, its place, and how its patch was cut.
        reason: Why it was not used, or `None`.
        patch: What the model was shown.
        angles: The model's (pitch, yaw) in the patch's frame, before any personal correction.
    """

    view: EyeView
    reason: Reason | None
    patch: np.ndarray | None = None
    angles: Estimate | None = None


@dataclasses.dataclass(frozen=True)
class Gaze:
    """A frame's answer, or the `reason` why it has none. Only an answer is true.

    Attributes:
        angles: The (pitch, yaw) in the camera's frame, in degrees, with their intervals.
        origin: Where the line of sight starts, between the eyes, in millimetres.
        point: The point of regard, after `personalize` with points on a screen.
        head: Its pose, if there is a face.
        eyes: The person's right and left eye, if there is a face.
        camera: The intrinsics that were used, if there is a face.
    """

    reason: Reason | None = None
    angles: Estimate | None = None
    origin: np.ndarray | None = None
    point: Estimate | None = None
    head: Head | None = None
    eyes: tuple[Eye, ...] = ()
    camera: Camera | None = None

    def __bool__(self) -> bool:
        return self.reason is None

    @property
    def direction(self) -> np.ndarray | None:
        """The line of sight as a unit vector."""
        return None if self.angles is None else to_direction(self.angles.value)
