"""The way from a frame to gaze: landmarks, head, patches, model, both eyes, time."""

import collections
import dataclasses
import functools
import math
import os
import time as clock
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_poe.errors import UserError
from keras_poe.runtime.faces.finder import FaceFinder
from keras_poe.runtime.faces.model_files import Folder
from keras_poe.runtime.faces.sampling import as_frame
from keras_poe.runtime.gaze.angles import to_direction
from keras_poe.runtime.gaze.camera import Camera
from keras_poe.runtime.gaze.eye_model import EyeModel
from keras_poe.runtime.gaze.following import Follower
from keras_poe.runtime.gaze.head import as_landmarks
from keras_poe.runtime.gaze.patches import SIDES
from keras_poe.runtime.gaze.results import Eye, Gaze, Reason
from keras_poe.runtime.gaze.sight import Sight, see
from keras_poe.runtime.gaze.smoothing import Smoother
from keras_poe.runtime.personal import Correction, Estimate, Screen
from keras_poe.runtime.runner import TFLiteRunner

_MAX_VERGENCE = 10.0  # Degrees between the eyes' yaws, for a target about 38 cm away.


class GazeTracker:
    """Where the person with the largest face looks. One thread may use it at a time.

    Args:
        model: A gaze model's `.tflite` file, its run's folder, or a `TFLiteRunner`.
        face_models: The folder that `keras-poe fetch` filled; by default,
            `$KERAS_POE_FACE_MODELS`. It is not read while landmarks are passed in.
        camera: The intrinsics; by default, `Camera.usual`.
        smooth: Whether `track` smooths the angles over time.
        scaled_labels: Whether the model learnt MPIIGaze's labels, whose z is scaled by distance.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | TFLiteRunner,
        face_models: Folder = None,
        camera: Camera | None = None,
        *,
        smooth: bool = True,
        scaled_labels: bool = False,
    ) -> None:
        if not isinstance(camera, Camera | None):
            raise UserError(f"`camera` must be a `Camera(fx, fy, cx, cy)`. Received: {camera!r}")
        self._model, self._camera = EyeModel(model, scaled_labels), camera
        self._folder, self._smooth = face_models, smooth
        self._corrections: dict[str, list[Correction]] = {}
        self._screen: Screen | None = None
        self.reset()

    def reset(self) -> None:
        """Forgets the earlier frames, but not the personal calibration."""
        self._follower: Follower | None = None
        self._smoother = Smoother()

    def estimate(self, picture: Any, landmarks: Any = None) -> Gaze:
        """The gaze in a picture by itself.

        Args:
            picture: A path, a file's bytes, a PIL image, or an RGB or grey array.
            landmarks: The face's in pixels, from another source: the four eye corners and two
                mouth corners from the picture's left, iBUG's 68, or MediaPipe's 468 or 478.
        """
        frame = as_frame(picture)
        points = (
            self._finder.landmarks(frame, None, 2) if landmarks is None else as_landmarks(landmarks)
        )
        return self._on_screen(self._asked(see(frame, points, self._camera)))

    def track(self, frame: Any, time: float | None = None, landmarks: Any = None) -> Gaze:
        """`estimate` for a video's next frame, taken at `time` in seconds: by default, now."""
        if time is not None and not math.isfinite(time):
            raise UserError(f"`time` must be a finite number of seconds. Received: {time}")
        frame = as_frame(frame)
        if landmarks is None:
            self._follower = self._follower or Follower(self._finder, self._camera)
            gaze = self._asked(self._follower(frame))
        else:
            gaze = self._asked(see(frame, as_landmarks(landmarks), self._camera))
        if gaze.angles and self._smooth:
            angles = self._smoother(gaze.angles, clock.monotonic() if time is None else time)
            gaze = dataclasses.replace(gaze, angles=angles)
        return self._on_screen(gaze)

    def personalize(
        self, samples: Sequence[Gaze], *, angles: Any = None, points: Any = None
    ) -> None:
        """Calibrates for one person, in place of any earlier one. No samples undo it.

        Args:
            samples: What `estimate` or `track` gave while the person looked at known targets.
                Those without an answer are left out.
            angles: Each sample's true (pitch, yaw) in the camera's frame, in degrees.
            points: Or each one's (x, y) on a screen, in any unit. Answers then have a `point`.
        """
        if not len(samples):
            self._corrections, self._screen = {}, None
            return
        if (angles is None) == (points is None):
            raise UserError("Give either the samples' `angles` or their `points` on a screen.")
        labels = np.asarray(points if angles is None else angles, "float64")
        if labels.shape != (len(samples), 2) or not np.isfinite(labels).all():
            raise UserError(
                f"`{'points' if angles is None else 'angles'}` must be two finite numbers for each "
                f"of the {len(samples)} samples. Received: shape={labels.shape}"
            )
        usable = [index for index, sample in enumerate(samples) if sample]
        if not usable:
            counts = collections.Counter(sample.reason for sample in samples)
            causes = ", ".join(f"{reason} ({count})" for reason, count in counts.items())
            raise UserError(f"No sample has an answer: {causes}.")
        samples, labels = [samples[index] for index in usable], labels[usable]
        if angles is None:
            plain = [self._combined(sample, personal=False) for sample in samples]
            looks = np.array([_crossing(gaze) for gaze in plain if gaze])
            screen = Screen.fit(looks, labels[list(map(bool, plain))], self._model.coverage)
            self._corrections, self._screen = {}, screen
        else:
            fitted = {side: self._fit_eye(side, samples, labels) for side in SIDES}
            self._corrections, self._screen = fitted, None
        self._smoother = Smoother()

    @functools.cached_property
    def _finder(self) -> FaceFinder:
        return FaceFinder(self._folder)

    def _asked(self, sight: Sight | None) -> Gaze:
        """What the model says of each eye, and of both."""
        if sight is None:
            return Gaze(Reason.NO_FACE)
        clear = [eye.view for eye in sight.eyes if not eye.reason]
        seen = iter(self._model(sight.greys, clear) if clear else ())
        eyes = tuple(eye if eye.reason else next(seen) for eye in sight.eyes)
        return self._combined(Gaze(head=sight.head, eyes=eyes, camera=sight.camera))

    def _combined(self, gaze: Gaze, personal: bool = True) -> Gaze:
        """The usable eyes' mean, each weighted by its precision."""
        usable = [eye for eye in gaze.eyes if not eye.reason]
        if not usable:
            reason = next(x for x in Reason if any(eye.reason is x for eye in gaze.eyes))
            return dataclasses.replace(gaze, reason=reason)
        found = np.array([self._in_camera(eye, personal) for eye in usable])  # Eye, field, angle.
        gap = found[:, 2].max(axis=0) - found[:, 3].min(axis=0)
        if gap[0] > 0 or gap[1] > _MAX_VERGENCE:
            return dataclasses.replace(gaze, reason=Reason.DISAGREE)
        weights = 1 / ((found[:, 1] ** 2).sum(axis=1) + 1e-12)
        weights /= weights.sum()
        # Two eyes' errors go together, so a second eye does not narrow the interval. With the same
        # weights on the origin, the line meets the target on which the eyes converge.
        angles = Estimate(*(found.T @ weights).T)
        origin = weights @ np.array([eye.view.centre for eye in usable])
        return dataclasses.replace(gaze, angles=angles, origin=origin)

    def _in_camera(self, eye: Eye, personal: bool) -> Estimate:
        assert eye.angles is not None
        angles = eye.angles
        if personal and (fitted := self._corrections.get(eye.view.side)):
            angles = Estimate(*np.array([fix(angles.at(i)) for i, fix in enumerate(fitted)]).T)
        value, std, (down, right), (up, left) = angles
        # A rolled head turns the box of the two intervals, and the result holds its corners.
        box = np.array([value, (down, right), (down, left), (up, right), (up, left)])
        turned = self._model.to_camera(box, eye.view)
        std = np.sqrt(eye.view.axes[1::-1, 1::-1].T ** 2 @ std**2)
        return Estimate(turned[0], std, turned.min(axis=0), turned.max(axis=0))

    def _fit_eye(self, side: str, samples: Sequence[Gaze], labels: np.ndarray) -> list[Correction]:
        eyes = (sample.eyes[SIDES.index(side)] for sample in samples)
        pairs = [(eye, label) for eye, label in zip(eyes, labels, strict=True) if not eye.reason]
        if not pairs:
            return []
        seen = np.array([eye.angles for eye, _ in pairs]).T  # Angle, field, sample.
        true = np.array([self._model.to_patch(label, eye.view) for eye, label in pairs]).T
        return [
            Correction.fit(Estimate(*seen[i]), true[i], self._model.coverage, ends)
            for i, ends in enumerate(self._model.ends)
        ]

    def _on_screen(self, gaze: Gaze) -> Gaze:
        if not (gaze and self._screen):
            return gaze
        return dataclasses.replace(gaze, point=self._screen(_crossing(gaze)))


def _crossing(gaze: Gaze) -> np.ndarray:
    """Where the line of sight meets the camera's own plane, in which a screen usually lies."""
    assert gaze.angles is not None and gaze.origin is not None
    direction = to_direction(gaze.angles.value)
    return gaze.origin[:2] + direction[:2] * gaze.origin[2] / max(-direction[2], 0.1)
