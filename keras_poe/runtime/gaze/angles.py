"""MPIIGaze's angles: positive pitch is up, and positive yaw is towards the picture's left.

The camera's x axis points to the picture's right, y down, and z away from the camera. So angles
of 0 point back along the camera's axis.
"""

import numpy as np


def to_direction(angles: np.ndarray) -> np.ndarray:
    """Turns (pitch, yaw) in degrees, shape `(..., 2)`, into unit vectors, shape `(..., 3)`."""
    radians = np.radians(angles)
    sin, cos = np.sin(radians), np.cos(radians)
    result = np.empty((*radians.shape[:-1], 3))
    result[..., 0], result[..., 2] = cos[..., 0] * sin[..., 1], cos[..., 0] * cos[..., 1]
    result[..., 1] = sin[..., 0]
    return -result


def to_angles(direction: np.ndarray) -> np.ndarray:
    """Turns vectors, shape `(..., 3)`, into (pitch, yaw) in degrees, shape `(..., 2)`."""
    x, y, z = (-direction[..., axis] for axis in range(3))
    result = np.empty((*direction.shape[:-1], 2))
    result[..., 0], result[..., 1] = np.arctan2(y, np.hypot(x, z)), np.arctan2(x, z)
    return np.degrees(result)
