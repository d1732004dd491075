"""Normalised eye patches: what a virtual camera sees, that looks at an eye from 600 mm.

Sugano, Matsushita and Sato (2014); Zhang, Sugano and Bulling (2018).
"""

import math
from typing import NamedTuple

import numpy as np

from keras_poe.runtime.equalizing import equalized
from keras_poe.runtime.faces.sampling import Frame, size_of, warped
from keras_poe.runtime.gaze.angles import to_angles
from keras_poe.runtime.gaze.camera import Camera
from keras_poe.runtime.gaze.head import Head, looking_along

HEIGHT, WIDTH = 36, 60
FOCAL_LENGTH, DISTANCE = 960.0, 600.0
SIDES = ("right", "left")  # The person's, in the order of `Head.eyes`.
_TO_RAYS = np.linalg.inv(Camera(FOCAL_LENGTH, FOCAL_LENGTH, WIDTH / 2, HEIGHT / 2).matrix)
_MIRROR = np.array([[-1, 0, WIDTH - 1], [0, 1, 0], [0, 0, 1]])
_CORNERS = np.array([[0, WIDTH - 1, 0, WIDTH - 1], [0, 0, HEIGHT - 1, HEIGHT - 1], [1, 1, 1, 1]])


class EyeView(NamedTuple):
    """How the virtual camera sees one eye. A right eye is mirrored, to look like a left one.

    Attributes:
        side: The person's `"left"` or `"right"`.
        centre: The midpoint of the eye's corners in the camera's frame, in millimetres.
        axes: Takes a direction from the camera's frame to the patch's; transposed, back.
        head_pose: The head's (pitch, yaw) in the patch's frame, in degrees.
        to_frame: The homography from the patch's pixels to the frame's.
    """

    side: str
    centre: np.ndarray
    axes: np.ndarray
    head_pose: np.ndarray
    to_frame: np.ndarray

    def lies_in(self, frame: Frame) -> bool:
        xs, ys, depths = (self.to_frame @ _CORNERS).tolist()
        width, height = size_of(frame)
        return all(
            0 <= x < width * depth and 0 <= y < height * depth
            for x, y, depth in zip(xs, ys, depths, strict=True)
        )

    def grey(self, frame: Frame) -> np.ndarray:
        return warped(frame, self.to_frame, (WIDTH, HEIGHT), "L")

    def patch(self, frame: Frame) -> np.ndarray:
        """Grey and equalised, `uint8` of shape `(36, 60)`."""
        return equalized(self.grey(frame))


def eye_views(head: Head, camera: Camera) -> list[EyeView]:
    """The view of each eye, with the head's roll cancelled."""
    views = []
    for side, centre in zip(SIDES, head.eyes, strict=True):
        axes = looking_along(centre, head.rotation[:, 0])
        nearer = (1, 1, math.sqrt(centre @ centre) / DISTANCE)
        to_frame = camera.matrix @ (axes.T * nearer) @ _TO_RAYS
        if side == "right":
            axes, to_frame = axes * [[-1], [1], [1]], to_frame @ _MIRROR
        views.append(EyeView(side, centre, axes, to_angles(axes @ -head.rotation[:, 2]), to_frame))
    return views
