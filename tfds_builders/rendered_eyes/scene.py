"""Draws the random parameters of the rendered eyes. Lengths are in millimetres."""

import dataclasses

import numpy as np

GAZE_LIMITS = np.array([25.0, 35.0])
_HEAD_LIMITS = np.array([[-15.0, -38.0], [25.0, 38.0]])
_MAX_EYE_IN_HEAD = np.array([35.0, 48.0])


@dataclasses.dataclass(frozen=True)
class Subject:
    """One person's left eye. Places are from the midpoint of its corners; shades, from 0 to 1.

    `kappa` is the (pitch, yaw) from the visual axis, which is the label, to the optical axis,
    which is what a picture shows. `eyeball` is its centre: towards the temple, down, and behind.
    `bulge`, `nose`, `brow` and `cheek` say how far each stands out, and `sweep` how the face falls
    back towards the temple. `rim` is the half width, top, bottom and thickness of spectacles.
    """

    half_width: float
    upper_lid: float
    lower_lid: float
    slant: float
    peak: float
    lashes: float
    lower_lashes: float
    crease: float
    crease_shade: float
    bag: float
    socket_shade: float
    lid_shine: float
    nose_shine: float
    cheek_shine: float
    bulge: float
    nose: float
    brow: float
    cheek: float
    sweep: float
    brow_height: float
    eyeball: np.ndarray
    iris_radius: float
    skin: float
    iris: float
    hair: float
    sclera: float
    kappa: np.ndarray
    rim: np.ndarray | None


@dataclasses.dataclass(frozen=True)
class Shots:
    """What varies between one subject's pictures. Each array has one row for each picture.

    `gaze` and `head_pose` are (pitch, yaw) in degrees, and `pose_error` is what a tracker would
    add to the second. `closure` runs from 0 (open) to 1 (shut), and `blur` is a Gaussian's
    deviation in pixels.
    """

    gaze: np.ndarray
    head_pose: np.ndarray
    pose_error: np.ndarray
    closure: np.ndarray
    blur: np.ndarray
    noise: np.ndarray
    light: np.ndarray
    lid_shadow: np.ndarray
    mottle: np.ndarray
    glint: np.ndarray
    glare: np.ndarray
    rim_shade: np.ndarray
    pupil_radius: np.ndarray
    shift: np.ndarray
    zoom: np.ndarray


def draw_subject(rng: np.random.Generator) -> Subject:
    """Draws one person. About a third wear spectacles."""
    skin, rim = rng.uniform(0.3, 0.75), rng.uniform([19, 5, 11, 0.3], [27, 14, 20, 1.6])
    eyeball, iris_radius = rng.normal([0.6, -2.1, 6.3], [0.45, 0.65, 0.6]), rng.uniform(5.2, 6.0)
    return Subject(
        half_width=rng.uniform(12.5, 16.0),
        # Looking ahead, the upper lid covers the top of the iris, and the lower one just meets it.
        upper_lid=float(iris_radius - eyeball[1] - rng.uniform(1.0, 3.0)),
        lower_lid=float(iris_radius + eyeball[1] - rng.normal(0.0, 0.35)),
        slant=rng.normal(0.2, 0.7),
        peak=rng.normal(-0.08, 0.12),
        lashes=rng.uniform(0.6, 1.8),
        lower_lashes=rng.uniform(0.0, 0.75) ** 2,
        crease=rng.uniform(1.2, 4.5),
        crease_shade=rng.uniform(-0.1, 0.6),
        bag=rng.uniform(0.0, 0.25),
        socket_shade=rng.uniform(0.1, 0.55),
        lid_shine=rng.uniform(-0.1, 0.7),
        nose_shine=rng.uniform(-0.1, 0.9),
        cheek_shine=rng.uniform(-0.1, 0.5),
        bulge=rng.uniform(3.0, 6.0),
        nose=rng.uniform(4.0, 13.0),
        brow=rng.uniform(1.0, 8.0),
        cheek=rng.uniform(0.5, 4.0),
        sweep=rng.uniform(0.08, 0.26),
        brow_height=rng.uniform(11.5, 19.0),
        eyeball=eyeball,
        iris_radius=iris_radius,
        skin=skin,
        iris=0.02 + 0.3 * rng.uniform() ** 3,
        hair=rng.uniform(0.02, 0.16),
        sclera=skin * rng.uniform(0.5, 1.3) + rng.uniform(0.0, 0.15),
        kappa=rng.normal(0.0, 1.0, 2),
        rim=rim if rng.uniform() < 0.33 else None,
    )


def draw_shots(rng: np.random.Generator, count: int) -> Shots:
    """Draws `count` pictures, of which about 4% are blinks and 3% noisy and far out of focus."""
    # People mostly look near the camera that watches them.
    gaze = GAZE_LIMITS * (2 * rng.beta(2, 2, (count, 2)) - 1)
    head_pose = rng.uniform(_HEAD_LIMITS[0], _HEAD_LIMITS[1], (count, 2))
    kind = rng.uniform(size=count)
    blink, poor = kind < 0.04, kind > 0.97

    def either(
        rare: np.ndarray, rare_range: tuple[float, float], usual_range: tuple[float, float]
    ) -> np.ndarray:
        usual = usual_range[0] + (usual_range[1] - usual_range[0]) * rng.beta(1.2, 3.0, count)
        return np.where(rare, rng.uniform(*rare_range, count), usual)

    return Shots(
        gaze=gaze,
        head_pose=head_pose.clip(gaze - _MAX_EYE_IN_HEAD, gaze + _MAX_EYE_IN_HEAD),
        pose_error=rng.normal(0.0, [5.0, 2.5], (count, 2)),
        closure=either(blink, (0.85, 1.0), (0.0, 0.2)),
        blur=either(poor, (4.0, 7.0), (0.35, 1.5)),
        noise=either(poor, (0.02, 0.05), (0.002, 0.025)),
        light=rng.normal([0.0, -0.25], [0.5, 0.4], (count, 2)),
        lid_shadow=rng.uniform(0.2, 0.85, count),
        mottle=rng.uniform(0.01, 0.09, count),
        glint=rng.uniform(-0.5, 0.9, count).clip(min=0.0),
        glare=rng.uniform(-0.25, 0.25, count).clip(min=0.0),
        rim_shade=rng.choice([0.03, 0.1, 0.9], count),
        pupil_radius=rng.uniform(1.3, 3.2, count),
        shift=rng.normal(0.0, 0.4, (count, 2)),
        zoom=rng.uniform(0.97, 1.2, count),
    )
