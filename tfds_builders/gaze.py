"""MPIIGaze's angle convention, which the rendered eyes share.

The camera's x axis points to the image's right, y down, and z away from the camera.
"""

import numpy as np

from tfds_builders.base import Label

GAZE_LABELS = {
    "gaze_pitch": Label("degrees", "positive looks up"),
    "gaze_yaw": Label("degrees", "positive looks to the image's left, in a patch of a left eye"),
}


def to_direction(angles: np.ndarray) -> np.ndarray:
    """Turns (pitch, yaw) in degrees, shape `(n, 2)`, into unit vectors, shape `(n, 3)`."""
    pitch, yaw = np.radians(angles).T
    return -np.stack([np.cos(pitch) * np.sin(yaw), np.sin(pitch), np.cos(pitch) * np.cos(yaw)], -1)


def to_angles(direction: np.ndarray) -> np.ndarray:
    """Turns vectors, shape `(n, 3)`, into (pitch, yaw) in degrees, shape `(n, 2)`."""
    x, y, z = -direction.T
    return np.degrees(np.stack([np.arctan2(y, np.hypot(x, z)), np.arctan2(x, z)], -1))
