"""Renders a left eye under an orthographic camera aimed between the eye's corners.

Lengths are in millimetres, x to the image's right (towards the temple) and y down. Arrays
broadcast to `(pictures, height, width)`, or with colour to `(3, pictures, height, width)`.
"""

import numpy as np

from tfds_builders.gaze import to_direction
from tfds_builders.rendered_eyes.scene import Shots, Subject

HEIGHT, WIDTH = 36, 60
PIXELS_PER_MM = 1.6  # MPIIGaze's normalised camera: a focal length of 960 pixels, at 600 mm.

_IRIS_DISTANCE = 10.5  # From the eyeball's centre, as is the next.
_CORNEA_DISTANCE = 5.5
_LID_BULGE = 4.5  # How far the middle of a lid stands in front of the corners.


def render(subject: Subject, shots: Shots, rng: np.random.Generator) -> np.ndarray:
    """Returns uint8 pictures, shape `(pictures, 36, 60, 3)`."""
    scale = _each(shots.zoom) * PIXELS_PER_MM
    shift_x, shift_y = _each(shots.shift)
    x = (np.arange(WIDTH, dtype=np.float32) - (WIDTH - 1) / 2) / scale + shift_x
    y = (np.arange(HEIGHT, dtype=np.float32)[:, None] - (HEIGHT - 1) / 2) / scale + shift_y

    along, upper, lower, rest = _lids(subject, shots, x)
    opening = _step(y - upper) * _step(lower - y) * np.clip((lower - upper) * 1.5, 0, 1)
    lid_shadow = 1 - 0.45 * np.exp(-np.abs(y - upper) / 1.3)
    eyeball = _eyeball(subject, shots, x, y) * (lid_shadow * (1 - 0.3 * along**2))
    eyeball = _paint(eyeball, np.array([0.72, 0.42, 0.40]), _step((-0.84 - along) * 8))
    picture = _skin(subject, shots, x, y, along, rest)
    picture += opening * (eyeball - picture)

    within_corners = _step((1 - np.abs(along)) * 6)
    lashes = np.maximum(0.9 * _line(y - upper + 0.3, 0.7), 0.3 * _line(y - lower - 0.2, 0.45))
    picture = _paint(picture, 0.4 * subject.hair, lashes * within_corners)
    return _photograph(picture, shots, x, y, rng)


def _lids(subject: Subject, shots: Shots, x: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each column: its place between the corners (-1 to 1), and the y of the upper lid, of
    the lower lid, and of the upper lid when it is fully open."""
    pitch, yaw = _each(np.radians(shots.head_pose))
    along = x / subject.half_width
    for _ in range(4):  # A contraction that undoes the turn of the bulging lids.
        arch = np.clip(1 - along**2, 0, 1)
        along = (x + _LID_BULGE * arch * np.sin(yaw)) / (subject.half_width * np.cos(yaw))

    def project(height: np.ndarray) -> np.ndarray:
        up = height * arch + subject.slant * along
        return -up * np.cos(pitch) - _LID_BULGE * arch * np.sin(pitch)

    # The lids follow the eye up and down in its socket, the upper one most.
    lift = _each(shots.gaze[:, 0] - shots.head_pose[:, 0])
    top = (subject.upper_lid + 0.06 * lift) * (1 - 0.15 * along)
    bottom = (0.025 * lift - subject.lower_lid) * (1 + 0.15 * along)
    closure = _each(shots.closure)
    meeting = 0.75 * bottom
    return (
        along,
        project(top + closure * (meeting - top)),
        project(bottom + closure * (meeting - bottom)),
        project(top),
    )


def _eyeball(subject: Subject, shots: Shots, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The sclera, iris, pupil and glint, as if there were no lids."""
    face_x, face_y, _ = _each(to_direction(shots.head_pose))
    axis_x, axis_y, axis_z = _each(to_direction(shots.gaze + subject.kappa))
    x, y = x + subject.depth * face_x, y + subject.depth * face_y

    # Distance from the iris's centre within its own tilted plane.
    dx, dy = x - _IRIS_DISTANCE * axis_x, y - _IRIS_DISTANCE * axis_y
    radius = np.sqrt(dx**2 + dy**2 + ((dx * axis_x + dy * axis_y) / axis_z) ** 2)
    picture = _paint(_color(subject.sclera), subject.iris, _step(subject.iris_radius - radius))
    picture *= 1 - 0.45 * _line(radius - subject.iris_radius + 0.4, 0.6)
    picture *= 1 - 0.9 * _step(_each(shots.pupil_radius) - radius)

    light_x, light_y = _each(shots.light)
    glint = _line(x - _CORNEA_DISTANCE * axis_x - 3 * light_x, 0.7) * _each(shots.glint)
    return _paint(
        picture, np.ones(3), glint * _line(y - _CORNEA_DISTANCE * axis_y - 3 * light_y, 0.7)
    )


def _skin(
    subject: Subject,
    shots: Shots,
    x: np.ndarray,
    y: np.ndarray,
    along: np.ndarray,
    open_lid: np.ndarray,
) -> np.ndarray:
    """The skin, with the socket's shade, the lid's crease, the side of the nose and the brow."""
    pitch, yaw = _each(np.radians(shots.head_pose))
    crease = _line(y - open_lid + subject.crease, 0.6) * _line(along, 1.0)
    socket = _line(along, 1.2) * _line(y + 2, 8.0)
    nose = _line(x + 19 * np.cos(yaw) + 9 * np.sin(yaw), 3.5)
    picture = _color(subject.skin) * ((1 - 0.25 * crease) * (1 - 0.14 * socket) * (1 - 0.2 * nose))
    brow_y = (2.0 * (along - 0.2) ** 2 - subject.brow_height) * np.cos(pitch) - 8 * np.sin(pitch)
    return _paint(picture, subject.hair, 0.85 * _line(y - brow_y, subject.brow_thickness))


def _photograph(
    picture: np.ndarray, shots: Shots, x: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Applies the light, the lens and the sensor."""
    light_x, light_y = _each(shots.light)
    picture *= _each(shots.tint * shots.exposure[:, None])
    picture *= 1 + 0.014 * (light_x * x + light_y * y)
    picture = _blur_matrix(HEIGHT, shots.blur) @ picture @ _blur_matrix(WIDTH, shots.blur).mT
    picture += _each(shots.noise) * rng.standard_normal(picture.shape, dtype=np.float32)
    return np.moveaxis((picture.clip(0, 1) * 255 + 0.5).astype(np.uint8), 0, -1)


def _blur_matrix(size: int, deviation: np.ndarray) -> np.ndarray:
    """One Gaussian filter along an axis for each picture, shape `(pictures, size, size)`."""
    index = np.arange(size, dtype=np.float32)
    weights = _line(index[:, None] - index, _each(deviation * np.sqrt(2)))
    return weights / weights.sum(-1, keepdims=True)


def _each(values: np.ndarray) -> np.ndarray:
    """Shapes per-picture values to broadcast over pixels, with any components first."""
    return values.T.astype(np.float32)[..., None, None]


def _color(rgb: np.ndarray) -> np.ndarray:
    return rgb.astype(np.float32).reshape(3, 1, 1, 1)


def _paint(picture: np.ndarray, rgb: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    return picture + opacity * (_color(rgb) - picture)


def _step(distance: np.ndarray) -> np.ndarray:
    """An edge one pixel wide: 1 where `distance` is positive."""
    return np.clip(0.5 + distance * PIXELS_PER_MM, 0, 1)


def _line(distance: np.ndarray, width: float | np.ndarray) -> np.ndarray:
    """A bell of height 1. Its tails are floored because subnormal floats are slow."""
    return np.exp(-np.minimum((distance / width) ** 2, 20))
