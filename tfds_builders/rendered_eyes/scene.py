"""Draws the random parameters of the rendered eyes. Lengths are in millimetres."""

import dataclasses

import numpy as np

GAZE_LIMITS = np.array([25.0, 35.0])

_DARK_SKIN, _LIGHT_SKIN = np.array([0.33, 0.21, 0.15]), np.array([0.93, 0.76, 0.67])
_IRIS_COLORS = np.array(
    [
        [0.16, 0.09, 0.05],
        [0.30, 0.17, 0.08],
        [0.40, 0.31, 0.14],
        [0.27, 0.38, 0.26],
        [0.28, 0.41, 0.55],
        [0.38, 0.43, 0.46],
    ]
)


@dataclasses.dataclass(frozen=True)
class Subject:
    """One person's left eye.

    `kappa` is the (pitch, yaw) from the visual axis, which is the label, to the optical axis,
    which is what a picture shows. `depth` is how far the eyeball's centre lies behind the corners.
    """

    half_width: float
    upper_lid: float
    lower_lid: float
    slant: float
    crease: float
    depth: float
    iris_radius: float
    brow_height: float
    brow_thickness: float
    skin: np.ndarray
    iris: np.ndarray
    hair: np.ndarray
    sclera: np.ndarray
    kappa: np.ndarray


@dataclasses.dataclass(frozen=True)
class Shots:
    """What varies between one subject's pictures. Each array has one row for each picture.

    `gaze` and `head_pose` are (pitch, yaw) in degrees, `closure` runs from 0 (open) to 1 (shut),
    and `blur` is a Gaussian's deviation in pixels.
    """

    gaze: np.ndarray
    head_pose: np.ndarray
    closure: np.ndarray
    blur: np.ndarray
    noise: np.ndarray
    exposure: np.ndarray
    tint: np.ndarray
    light: np.ndarray
    glint: np.ndarray
    pupil_radius: np.ndarray
    shift: np.ndarray
    zoom: np.ndarray


def draw_subject(rng: np.random.Generator) -> Subject:
    """Draws one person."""
    skin = _DARK_SKIN + rng.uniform() * (_LIGHT_SKIN - _DARK_SKIN)
    return Subject(
        half_width=rng.uniform(12.5, 15.0),
        upper_lid=rng.uniform(4.4, 6.4),
        lower_lid=rng.uniform(3.4, 4.8),
        slant=rng.uniform(-0.3, 1.4),
        crease=rng.uniform(1.2, 3.4),
        depth=rng.uniform(6.5, 7.5),
        iris_radius=rng.uniform(5.4, 6.2),
        brow_height=rng.uniform(10.5, 14.5),
        brow_thickness=rng.uniform(1.2, 2.6),
        skin=skin * rng.uniform(0.96, 1.04, 3),
        iris=rng.choice(_IRIS_COLORS) * rng.uniform(0.8, 1.2),
        hair=np.array([0.30, 0.21, 0.14]) * rng.uniform(0.2, 1.2),
        sclera=np.array([0.93, 0.90, 0.87]) * rng.uniform(0.88, 1.02),
        kappa=rng.normal(0.0, 1.0, 2),
    )


def draw_shots(rng: np.random.Generator, count: int) -> Shots:
    """Draws `count` pictures, of which about 7% are blinks and 6% dim, noisy and out of focus."""
    gaze = rng.uniform(-GAZE_LIMITS, GAZE_LIMITS, (count, 2))
    kind = rng.uniform(size=count)
    blink, poor = kind < 0.07, kind > 0.94

    def either(
        rare: np.ndarray, rare_range: tuple[float, float], usual_range: tuple[float, float]
    ) -> np.ndarray:
        usual = usual_range[0] + (usual_range[1] - usual_range[0]) * rng.beta(1.2, 3.0, count)
        return np.where(rare, rng.uniform(*rare_range, count), usual)

    return Shots(
        gaze=gaze,
        # People turn their head part of the way towards what they look at.
        head_pose=0.2 * gaze + rng.uniform([-15.0, -20.0], [15.0, 20.0], (count, 2)),
        closure=either(blink, (0.85, 1.0), (0.0, 0.55)),
        blur=either(poor, (4.0, 7.0), (0.4, 2.0)),
        noise=either(poor, (0.03, 0.06), (0.004, 0.04)),
        exposure=np.where(poor, rng.uniform(0.45, 0.8, count), rng.uniform(0.65, 1.15, count)),
        tint=rng.uniform(0.92, 1.08, (count, 3)),
        light=rng.uniform(-1.0, 1.0, (count, 2)),
        glint=rng.uniform(-0.3, 1.0, count).clip(min=0.0),
        pupil_radius=rng.uniform(1.3, 3.0, count),
        shift=rng.normal(0.0, 0.4, (count, 2)),
        zoom=rng.uniform(0.95, 1.05, count),
    )
