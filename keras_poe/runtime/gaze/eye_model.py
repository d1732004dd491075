"""An exported gaze model, on the eyes of one frame."""

import dataclasses
import os
from collections.abc import Sequence

import numpy as np

from keras_poe.errors import UserError
from keras_poe.runtime.equalizing import equalized
from keras_poe.runtime.gaze.angles import to_angles, to_direction
from keras_poe.runtime.gaze.patches import DISTANCE, HEIGHT, WIDTH, EyeView
from keras_poe.runtime.gaze.results import TARGETS, Eye, Reason
from keras_poe.runtime.personal import Estimate
from keras_poe.runtime.runner import TFLiteRunner, load_tflite

# Equalising a patch of fewer shades, as of a covered lens, would make a picture out of noise.
_MIN_SHADES = 8


class EyeModel:
    """
    Attributes:
        coverage: That of its intervals.
        ends: The lowest and the highest level of each angle.
    """

    def __init__(self, model: str | os.PathLike[str] | TFLiteRunner, scaled_labels: bool) -> None:
        name = "The model"
        if isinstance(model, str | os.PathLike):
            name = os.path.expanduser(model)
            name = os.path.join(name, "model.tflite") if os.path.isdir(name) else name
            try:
                model = load_tflite(name)
            except OSError as error:
                raise UserError(f"{name} cannot be read ({error.strerror}).") from error
        self._runner, self._scaled_labels = model, scaled_labels
        targets, inputs = model.metadata["targets"], model.metadata["inputs"]
        if not (set(TARGETS) <= set(targets) and set(inputs) - {"head_pose"} == {"image"}):
            raise UserError(
                f"{name} predicts {', '.join(targets)} from {', '.join(inputs)}. A gaze model "
                "predicts gaze_pitch and gaze_yaw from image, and maybe head_pose."
            )
        if not all(targets[target]["calibration"] for target in TARGETS):
            raise UserError(f"{name} has no intervals. Calibrate it, and export it again.")
        self.coverage: float = targets[TARGETS[0]]["calibration"]["coverage"]
        steps = self._preprocessing = dataclasses.replace(model.preprocessing, face=False)
        # Then it would change nothing in a patch.
        self._as_cut = steps.size == steps.stored_size == (HEIGHT, WIDTH)
        self.ends = [tuple(np.take(targets[t]["levels"], [0, -1]).tolist()) for t in TARGETS]

    def __call__(self, greys: np.ndarray, views: Sequence[EyeView]) -> list[Eye]:
        patches = equalized(greys)
        if self._as_cut:
            images = patches[..., None].repeat(3, axis=-1)
        else:
            images = np.array([self._preprocessing(patch) for patch in patches])
        poses = np.array([view.head_pose for view in views], "float32")
        result = self._runner({"image": images, "head_pose": poses})
        # By eye, field and target.
        found = np.array([Estimate.of(result, target) for target in TARGETS]).transpose(2, 1, 0)
        familiar = np.isfinite(found).all(axis=(1, 2)) & (np.ptp(greys, (1, 2)) >= _MIN_SHADES)
        familiar &= np.asarray(result.get("familiar", True), bool)
        sure = np.ones(len(views), bool)
        for target in TARGETS:
            sure &= result.get(f"{target}_accepted", True)
        eyes = []
        for index, view in enumerate(views):
            reason = None if sure[index] else Reason.UNSURE
            reason = reason if familiar[index] else Reason.UNFAMILIAR
            eyes.append(Eye(view, reason, patches[index], Estimate(*found[index])))
        return eyes

    def to_camera(self, angles: np.ndarray, view: EyeView) -> np.ndarray:
        """The model's angles, shape `(..., 2)`, as angles in the camera's frame."""
        return to_angles(to_direction(angles) / self._stretch(view) @ view.axes)

    def to_patch(self, angles: np.ndarray, view: EyeView) -> np.ndarray:
        return to_angles(to_direction(angles) @ view.axes.T * self._stretch(view))

    def _stretch(self, view: EyeView) -> np.ndarray | float:
        if not self._scaled_labels:
            return 1.0
        return np.array([1, 1, DISTANCE / np.linalg.norm(view.centre)])
