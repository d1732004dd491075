"""Renders a left eye in grey, under an orthographic camera aimed between the eye's corners.

Lengths are in millimetres. In the picture, x runs to the right (towards the temple) and y down.
`u` and `v` are the same on the face, which is a relief that turns with the head. Arrays broadcast
to `(pictures, height, width)`.
"""

import numpy as np

from keras_poe.runtime.gaze.angles import to_direction
from keras_poe.runtime.gaze.patches import DISTANCE, FOCAL_LENGTH, HEIGHT, WIDTH
from tfds_builders.rendered_eyes.scene import Shots, Subject

PIXELS_PER_MM = FOCAL_LENGTH / DISTANCE

# The iris and lids must move no further than real ones. A model that learnt otherwise would read
# too small a turn of the eye in its socket, and so follow the head.
_IRIS_DISTANCE = 9.5  # From the eyeball's centre.
_CORNEA_DISTANCE = 5.5
_NOD_AXIS = 3.5  # The eye turns up and down about an axis this far in front of its centre.


def render(subject: Subject, shots: Shots, rng: np.random.Generator) -> np.ndarray:
    """Returns uint8 pictures that are not equalised yet, shape `(pictures, 36, 60)`."""
    scale = _each(shots.zoom) * PIXELS_PER_MM
    shift_x, shift_y = _each(shots.shift)
    x = (np.arange(WIDTH, dtype=np.float32) - (WIDTH - 1) / 2) / scale + shift_x
    y = (np.arange(HEIGHT, dtype=np.float32)[:, None] - (HEIGHT - 1) / 2) / scale + shift_y
    height = np.zeros((1, 1, 1), np.float32)
    for share in (1.0, 0.7, 0.7, 0.7):  # A contraction, to where each ray meets the face.
        u, v = _on_face(shots, x, y, height)
        height = height + share * (_relief(subject, u, v) - height)
    u, v = _on_face(shots, x, y, height)

    along = u / subject.half_width
    upper, lower, rest = _lids(subject, shots, along)
    opening = _step(v - upper) * _step(lower - v) * np.clip((lower - upper) * 1.5, 0, 1)
    eyeball = _eyeball(subject, shots, x, y)
    eyeball = _paint(eyeball, 0.6 * subject.skin, _step((-0.76 - along) * 5))  # The caruncle.
    eyeball *= 1 - _each(shots.lid_shadow) * np.exp(-np.abs(v - upper) / 2)
    eyeball *= 1 - _each(shots.lid_shadow) * np.minimum(along**2, 1)
    skin = _skin(subject, shots, u, v, rest, lower) * _shading(shots, height)
    skin *= 1 + _each(shots.mottle) * (_clouds(rng, shots, 4.0) + 0.5 * _clouds(rng, shots, 0.9))
    picture = _paint(skin, eyeball, opening)

    thickness = subject.lashes * np.clip(1 + 0.5 * along, 0.3, 2)
    strands = 1 + 0.2 * _clouds(rng, shots, 0.6)
    # The lashes stand above the lid's edge, and hang over it as the eye looks down.
    raised = np.clip(0.35 + 0.01 * _each(shots.gaze)[0], -0.3, 0.8) * thickness
    lashes = _line(v - upper + raised, thickness) * _line((along - 0.12) ** 4, 1.5)
    below = subject.lower_lashes * _line(v - lower - 1.3, 0.7) * _line(along - 0.3, 0.7)
    picture = _paint(picture, subject.hair, np.minimum((lashes + below) * strands, 1))
    if subject.rim is not None:
        picture = _spectacles(picture, subject.rim, shots, x, y, rng)
    return _photograph(picture, shots, x, y, rng)


def _on_face(
    shots: Shots, x: np.ndarray, y: np.ndarray, height: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """The `u` and `v` seen at `x` and `y`, if they stand `height` in front of the corners."""
    pitch, yaw = _each(np.radians(shots.head_pose))
    v = (y + height * np.sin(pitch)) / np.cos(pitch)
    return (x + (height * np.cos(pitch) + v * np.sin(pitch)) * np.sin(yaw)) / np.cos(yaw), v


def _relief(subject: Subject, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """How far the skin stands in front of the corners' midpoint."""
    lids = subject.bulge * (1.2 * _line(u, 10.5) * _line(v + 1.5, 9.0) - 0.2)
    nose = subject.nose * _rise((-u - subject.half_width - 6) / 4.5)
    around = subject.brow * _rise((-v - 12) / 3.5) + subject.cheek * _rise((v - 11) / 4)
    return lids + nose + around - subject.sweep * u


def _lids(subject: Subject, shots: Shots, along: np.ndarray) -> tuple[np.ndarray, ...]:
    """The `v` of the upper lid, of the lower lid, and of the upper lid at rest.

    `along` runs from -1 at the inner corner to 1 at the outer one.
    """
    arch, line = np.clip(1 - along**2, -0.3, 1), -subject.slant * along
    # The lids follow the eye in its socket, the upper one most.
    lift, turn = _each(shots.gaze - shots.head_pose)
    shape = arch * (1 + (subject.peak - 0.004 * turn) * along)
    top = subject.upper_lid + np.where(lift > 0, 0.09, 0.11) * lift
    bottom, closure = (
        np.where(lift > 0, 0.025, 0.045) * lift - subject.lower_lid,
        _each(shots.closure),
    )
    upper = line - (top + closure * (0.9 * bottom - top)) * shape
    lower = line - bottom * (1 - 0.1 * closure) * arch * (1 + 0.25 * along)
    return upper, lower, line - (subject.upper_lid + 0.035 * lift) * shape


def _eyeball(subject: Subject, shots: Shots, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The sclera, iris, pupil and glint, as if there were no lids."""
    pitch, yaw = _each(np.radians(shots.head_pose))
    aside, down, behind = subject.eyeball.tolist()
    x = x - aside * np.cos(yaw) - (behind * np.cos(pitch) - down * np.sin(pitch)) * np.sin(yaw)
    y = y - down * np.cos(pitch) - behind * np.sin(pitch)
    axis_x, axis_y, axis_z = _each(to_direction(shots.gaze + subject.kappa))

    # Distance from the iris's centre within its own tilted plane.
    dx, dy = x - _IRIS_DISTANCE * axis_x, y - _IRIS_DISTANCE * axis_y
    dy += _NOD_AXIS * (axis_y + np.sin(pitch))
    radius = np.sqrt(dx**2 + dy**2 + ((dx * axis_x + dy * axis_y) / axis_z) ** 2)
    picture = _paint(subject.sclera, subject.iris, _step((subject.iris_radius - radius) * 0.7))
    picture *= 1 - 0.35 * _line(radius - subject.iris_radius + 0.4, 0.7)
    picture *= 1 - 0.75 * _step(_each(shots.pupil_radius) - radius)

    light_x, light_y = _each(shots.light)
    glint = _line(x - _CORNEA_DISTANCE * axis_x - 3 * light_x, 0.6) * _each(shots.glint)
    return _paint(picture, 1.0, glint * _line(y - _CORNEA_DISTANCE * axis_y - 3 * light_y, 0.6))


def _skin(
    subject: Subject,
    shots: Shots,
    u: np.ndarray,
    v: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
) -> np.ndarray:
    """The skin, with the socket's shade, the lid's crease, the lower lid's edge, and the brow."""
    along = u / subject.half_width
    shade = 1 - subject.crease_shade * _line(v - upper + subject.crease, 0.8) * _line(along, 1.2)
    shade *= 1 - subject.socket_shade * _line(along, 1.35) * _line(v + 3, 7.5)
    shade *= 1 - 0.6 * subject.socket_shade * _line(np.abs(along) - 1, 0.3) * _line(v, 4.0)
    shade *= 1 - subject.bag * _line(v - lower - 3 - subject.crease / 2, 1.3) * _line(along, 1.0)
    shade *= 1 + (0.1 + 0.5 * _each(shots.glint)) * _line(v - lower - 0.5, 0.6) * _line(along, 0.8)
    shade *= 1 + subject.lid_shine * _line(v - upper + subject.crease / 3, 1.4) * _line(
        along - 0.2, 0.7
    )
    shade *= 1 + subject.cheek_shine * _rise((v - lower - 1.5) / 1.2)
    shade *= 1 + subject.nose_shine * _rise((-along - 1.3 + v / 40) * 6)
    brow = _line(v + subject.brow_height - 2.0 * (along - 0.2) ** 2, 3.0)
    return _paint(subject.skin * shade, subject.hair, 0.85 * brow)


def _shading(shots: Shots, height: np.ndarray) -> np.ndarray:
    """One lamp on the relief, over the light of the room."""
    down, across = np.gradient(height * PIXELS_PER_MM, axis=(1, 2))
    light_x, light_y = _each(shots.light)
    facing = (1 - across * light_x - down * light_y) / np.sqrt(1 + across**2 + down**2)
    return 0.45 + 0.55 * np.maximum(facing, 0)


def _spectacles(
    picture: np.ndarray,
    rim: np.ndarray,
    shots: Shots,
    x: np.ndarray,
    y: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    half_width, top, bottom, thickness = rim.tolist()
    u, v = _on_face(shots, x, y, 14.0)
    half_height = (top + bottom) / 2
    radius = (((u - 2) / half_width) ** 4 + ((v + top - half_height) / half_height) ** 4) ** 0.25
    outside = (radius - 1) * half_height
    glare = _each(shots.glare) * np.maximum(_clouds(rng, shots, 3.0), 0) * _step(-outside)
    picture = (picture + glare) * (1 - 0.4 * _line(outside + thickness + 0.4, 0.6))
    return _paint(picture, _each(shots.rim_shade), _step(thickness - np.abs(outside)))


def _photograph(
    picture: np.ndarray, shots: Shots, x: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Applies the light's fall across the face, the lens and the sensor."""
    light_x, light_y = _each(shots.light)
    picture = picture * np.exp(0.014 * (light_x * x + light_y * y / 2))
    picture = _blur_matrix(HEIGHT, shots.blur) @ picture @ _blur_matrix(WIDTH, shots.blur).mT
    picture += _each(shots.noise) * rng.standard_normal(picture.shape, dtype=np.float32)
    return (picture.clip(0, 1) * 255 + 0.5).astype(np.uint8)


def _clouds(rng: np.random.Generator, shots: Shots, size: float) -> np.ndarray:
    """Smooth noise with a deviation of 1, whose features are about `size` pixels wide."""
    noise = rng.standard_normal((len(shots.gaze), HEIGHT, WIDTH), dtype=np.float32)
    noise = (
        _blur_matrix(HEIGHT, np.array([size])) @ noise @ _blur_matrix(WIDTH, np.array([size])).mT
    )
    return noise / noise.std()


def _blur_matrix(size: int, deviation: np.ndarray) -> np.ndarray:
    """One Gaussian filter along an axis for each picture, shape `(pictures, size, size)`."""
    index = np.arange(size, dtype=np.float32)
    weights = _line(index[:, None] - index, _each(deviation * np.sqrt(2)))
    return weights / weights.sum(-1, keepdims=True)


def _each(values: np.ndarray) -> np.ndarray:
    """Shapes per-picture values to broadcast over pixels, with any components first."""
    return values.T.astype(np.float32)[..., None, None]


def _paint(
    picture: np.ndarray | float, shade: np.ndarray | float, opacity: np.ndarray
) -> np.ndarray:
    return picture + opacity * (shade - picture)


def _step(distance: np.ndarray) -> np.ndarray:
    """An edge one pixel wide: 1 where `distance` is positive."""
    return np.clip(0.5 + distance * PIXELS_PER_MM, 0, 1)


def _rise(distance: np.ndarray) -> np.ndarray:
    """A smooth step from 0 to 1."""
    return 0.5 + 0.5 * np.tanh(distance)


def _line(distance: np.ndarray, width: float | np.ndarray) -> np.ndarray:
    """A bell of height 1. Its tails are floored because subnormal floats are slow."""
    return np.exp(-np.minimum((distance / width) ** 2, 20))
