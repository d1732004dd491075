"""A pinhole camera."""

import dataclasses
import functools
import math

import numpy as np

from keras_poe.errors import UserError

_USUAL_FIELD = math.radians(65)  # Along the longer side of a webcam's or a phone's picture.


@dataclasses.dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels, as OpenCV's calibration gives them. Lens distortion is left out."""

    fx: float
    fy: float
    cx: float
    cy: float

    def __post_init__(self) -> None:
        if not (np.isfinite(dataclasses.astuple(self)).all() and min(self.fx, self.fy) > 0):
            raise UserError(
                f"A camera's numbers must be finite, with focal lengths above 0. Received: {self}"
            )

    @classmethod
    def usual(cls, width: int, height: int) -> "Camera":
        """A guess for pictures of this size: a field of view of 65°, centred."""
        focal = max(width, height) / 2 / math.tan(_USUAL_FIELD / 2)
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2)

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])

    def project(self, points: np.ndarray) -> np.ndarray:
        """Where points of shape `(..., 3)` appear, shape `(..., 2)`."""
        return points @ self.matrix[:2].T / points[..., 2:]

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Unit vectors towards pixels of shape `(n, 2)`."""
        rays = np.ones((len(pixels), 3))
        rays[:, :2] = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        return rays / np.sqrt((rays * rays).sum(axis=1, keepdims=True))
