"""The head's pose and the eyes' places, from landmarks. Lengths are in millimetres.

The head's axes are MPIIGaze's: x from eye to eye, y from between them to the middle of the mouth,
and z into the head. Facing the camera, they are the camera's.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from keras_poe.errors import UserError
from keras_poe.runtime.gaze.angles import to_angles, to_direction
from keras_poe.runtime.gaze.camera import Camera

# The mean face of Zhang et al. (2015), from the picture's left: four eye corners, then the mouth's.
MEAN_FACE = np.array(
    [
        [-45.097, -0.484, 2.397],
        [-21.313, 0.484, -2.397],
        [21.313, 0.484, -2.397],
        [45.097, -0.484, 2.397],
        [-26.3, 68.595, 0.0],
        [26.3, 68.595, 0.0],
    ]
)
_MESH = [33, 133, 362, 263, 61, 291]
# Those six, by the number of landmarks: themselves, iBUG's and dlib's, and MediaPipe's.
CORNERS = {6: list(range(6)), 68: [36, 39, 42, 45, 48, 54], 468: _MESH, 478: _MESH}
# Points of the mesh that mirror each other: of the eyes, brows, cheeks and the face's outline.
_ON_LEFT = [33, 133, 61, 70, 105, 50, 116, 127, 234, 93, 132, 58, 172, 21, 54]
_ON_RIGHT = [263, 362, 291, 300, 334, 280, 345, 356, 454, 323, 361, 288, 397, 251, 284]
# The middles of each eye's upper lid, then of the lower lids.
_MESH_LIDS = [[159, 158], [386, 385]], [[145, 153], [374, 380]]
_LIDS = {68: ([[37, 38], [43, 44]], [[41, 40], [47, 46]]), 468: _MESH_LIDS, 478: _MESH_LIDS}
_EYE_TO_EYE = 66.41
# The mesh's inner corners lie nearer the nose than the mean face's, so its outer ones weigh more.
_OUTER_SHARE = 0.55
# The mesh's mouth stands out: the level heads of Pointing'04 would have a pitch of 7 degrees.
_COS, _SIN = math.cos(math.radians(7)), math.sin(math.radians(7))
_LEVEL = np.array([[1, 0, 0], [0, _COS, -_SIN], [0, _SIN, _COS]])
_MAX_MISFIT = 0.12  # Of the six points from the fitted mean face, as a share of their spread.


class Head(NamedTuple):
    """A head in the camera's frame. Of two eyes, the first is the one on the picture's left.

    Attributes:
        rotation: Its columns are the head's axes.
        eyes: The midpoint of each eye's corners, shape `(2, 3)`.
        openness: Each eye's height over its width; NaN if the landmarks have no lids.
    """

    rotation: np.ndarray
    eyes: np.ndarray
    openness: np.ndarray

    @property
    def angles(self) -> np.ndarray:
        """The (pitch, yaw) in which the face points, in degrees."""
        return to_angles(-self.rotation[:, 2])


def as_landmarks(given: Any) -> np.ndarray:
    try:
        points = np.asarray(given, "float64")
    except (TypeError, ValueError) as error:
        raise UserError(f"`landmarks` must be an array of numbers: {error}") from error
    if points.ndim != 2 or len(points) not in CORNERS or points.shape[1] not in (2, 3):
        raise UserError(
            "`landmarks` must be 6, 68, 468 or 478 points, each x and y in pixels and maybe depth. "
            f"Received: shape={points.shape}"
        )
    if not np.isfinite(points).all():
        raise UserError("`landmarks` has values that are not finite.")
    return points


def fit_head(landmarks: np.ndarray, camera: Camera) -> Head | None:
    """The head that has these landmarks, or `None` if no face could.

    A mesh with depth gives its own axes. Other landmarks are matched to the mean face by six
    points, which lie almost in one plane and so leave the pose less sure.
    """
    corners = landmarks[CORNERS[len(landmarks)], :2]
    (x0, y0), (x1, y1), _, (x2, y2), (x3, y3), (x4, y4) = corners.tolist()
    # Twice the area between the outer corners and the mouth; negative if the order is mirrored.
    area = (x2 - x0) * ((y3 + y4) / 2 - y0) - (y2 - y0) * ((x3 + x4) / 2 - x0)
    if area < 16 or (x1, y1) == (x0, y0):
        return None
    has_depth = landmarks.shape[1] == 3 and len(landmarks) >= 468 and landmarks[:, 2].any()
    found = _of_mesh(landmarks, camera) if has_depth else _of_corners(corners, camera)
    if found is None:
        return None
    rotation, eyes = found
    return Head(rotation, eyes, _openness(landmarks, corners))


def looking_along(axis: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The rotation whose rows are: x, as near to `across` as it can be; y; and z, along `axis`."""
    z = axis / math.sqrt(axis @ axis)
    x = across - (across @ z) * z
    x /= math.sqrt(x @ x)
    (a, b, c), (d, e, f) = z.tolist(), x.tolist()
    return np.array([x, [b * f - c * e, c * d - a * f, a * e - b * d], z])


def _of_mesh(mesh: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    used = mesh[_MESH + _ON_LEFT + _ON_RIGHT]
    rays = camera.rays(used[:, :2])
    # The mesh model sees a face as if it were on the axis, so its depth runs along the rays.
    depth = (used[:, 2:] - used[:4, 2].mean()) * rays[0, 2] ** 1.5 / camera.fx
    points = rays * (1 + depth)
    eyes = _OUTER_SHARE * points[0:4:3] + (1 - _OUTER_SHARE) * points[1:3]
    left, right = points[6:].reshape(2, -1, 3).sum(axis=1)
    down = (points[4] + points[5] - eyes[0] - eyes[1]) / 2
    y, z, x = looking_along(right - left, down)
    return np.array([x, y, z]).T @ _LEVEL, eyes * (_EYE_TO_EYE / math.dist(*eyes.tolist()))


def _of_corners(corners: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray] | None:
    """Gauss-Newton on the distances from the rays, from several poses at once."""
    rays = camera.rays(corners)
    view = looking_along(rays.mean(axis=0), rays[3] - rays[0])
    seen = (rays @ view.T)[:, :2] / (rays @ view[2])[:, None]
    spread = seen.std(axis=0).sum()
    # A flat figure looks much the same when it is tilted the other way.
    starts = -to_direction(np.array([[p, y] for p in (-20.0, 20.0) for y in (-25.0, 25.0)]))
    rotations = np.array([looking_along(z, np.eye(3)[0]).T for z in starts])
    centred = MEAN_FACE - MEAN_FACE.mean(axis=0)
    places = np.tile([0, 0, centred[:, :2].std(axis=0).sum() / spread], (len(starts), 1, 1))
    for _ in range(15):
        turned = centred @ rotations.mT
        points = turned + places
        depth = np.maximum(points[..., 2:], 1.0)
        errors = (seen - points[..., :2] / depth).reshape(len(starts), -1, 1)
        slopes = np.eye(3)[:2] - (points[..., :2] / depth)[..., None] * np.eye(3)[2]
        slopes = np.concatenate([np.cross(turned[:, :, None], slopes), slopes], axis=-1)
        slopes = (slopes / depth[..., None]).reshape(len(starts), -1, 6)
        normal = slopes.mT @ slopes
        step = np.linalg.solve(normal * (1 + 0.01 * np.eye(6)), slopes.mT @ errors)[..., 0]
        half = np.cross(np.eye(3), step[:, None, :3] / 2)
        rotations = np.linalg.solve(np.eye(3) - half, np.eye(3) + half) @ rotations  # Cayley's.
        places = places + step[:, None, 3:]
    misfits = np.sqrt((errors**2).mean(axis=(1, 2))) / spread
    if not misfits[best := misfits.argmin()] < _MAX_MISFIT:
        return None
    return view.T @ rotations[best], points[best, :4].reshape(2, 2, 3).mean(axis=1) @ view


def _openness(landmarks: np.ndarray, corners: np.ndarray) -> np.ndarray:
    if len(landmarks) not in _LIDS:
        return np.full(2, np.nan)
    upper, lower = landmarks[np.array(_LIDS[len(landmarks)]), :2].sum(axis=2) / 2
    across, gap = corners[1:4:2] - corners[0:4:2], lower - upper
    crossed = across[:, 0] * gap[:, 1] - across[:, 1] * gap[:, 0]
    return crossed / np.maximum((across * across).sum(axis=1), 1e-9)
