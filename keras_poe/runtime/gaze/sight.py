"""What a frame shows of the eyes, before the model is asked."""

from typing import NamedTuple

import numpy as np

from keras_poe.errors import UserError
from keras_poe.runtime.faces.sampling import Frame, size_of
from keras_poe.runtime.gaze.camera import Camera
from keras_poe.runtime.gaze.head import Head, fit_head
from keras_poe.runtime.gaze.patches import EyeView, eye_views
from keras_poe.runtime.gaze.results import Eye, Reason

# In degrees from the line to the camera. The face mesh reads a turn of 45 as about 35.
_MAX_TURN_AWAY, _MAX_NOD = 35.0, 40.0
_MIN_OPENNESS = 0.18  # An open eye's is about 0.29, and the face mesh seldom shuts one below 0.1.
_EYE_WIDTH, _MIN_PIXELS = 24.0, 10.0  # The width in millimetres, and the least in the frame.


class Sight(NamedTuple):
    """`greys` holds the patches of the eyes that have no `reason`, not equalised yet."""

    camera: Camera
    head: Head
    eyes: list[Eye]
    greys: np.ndarray


def see(frame: Frame, landmarks: np.ndarray | None, camera: Camera | None) -> Sight | None:
    """`None` if there is no face."""
    width, height = size_of(frame)
    camera = camera or Camera.usual(width, height)
    if abs(camera.cx / width - 0.5) > 0.2 or abs(camera.cy / height - 0.5) > 0.2:
        raise UserError(
            f"The camera's centre, ({camera.cx:g}, {camera.cy:g}), is far from the middle of a "
            f"picture of {width}x{height}. Give the intrinsics for this size."
        )
    if landmarks is None or (head := fit_head(landmarks, camera)) is None:
        return None
    views = eye_views(head, camera)
    reasons = [_obstacle(*x, camera, frame) for x in zip(views, head.openness, strict=True)]
    # A turn that hides one eye, or a blink that shuts one, leaves the other unfit as well.
    shared = next((x for x in (Reason.HIDDEN, Reason.BLINK) if x in reasons), None)
    eyes = [Eye(view, reason or shared) for view, reason in zip(views, reasons, strict=True)]
    return Sight(camera, head, eyes, np.array([x.view.grey(frame) for x in eyes if not x.reason]))


def _obstacle(view: EyeView, openness: float, camera: Camera, frame: Frame) -> Reason | None:
    pitch, yaw = view.head_pose.tolist()
    if yaw < -_MAX_TURN_AWAY or abs(pitch) > _MAX_NOD:
        return Reason.HIDDEN
    if _EYE_WIDTH * camera.fx / view.centre[2] < _MIN_PIXELS:
        return Reason.TOO_SMALL
    if not view.lies_in(frame):
        return Reason.OUT_OF_FRAME
    return Reason.BLINK if openness < _MIN_OPENNESS else None
