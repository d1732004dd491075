"""A known head that looks at a known target, through a known camera."""

import os

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from keras_poe.runtime.faces import model_files
from keras_poe.runtime.gaze import Camera
from keras_poe.runtime.preprocessing import Preprocessing

CAMERA, SIZE = Camera(900.0, 910.0, 319.5, 239.5), (640, 480)
FACE = np.array(
    [
        *([-45.097, -0.484, 2.397], [-21.313, 0.484, -2.397]),
        *([21.313, 0.484, -2.397], [45.097, -0.484, 2.397]),
        *([-26.3, 68.595, 0], [26.3, 68.595, 0]),
    ]
)
ARM = 12.0  # A pupil is a dot this far from the middle of its eye, along the line of sight.
needs_face_models = pytest.mark.skipif(
    not os.environ.get(model_files.VARIABLE), reason=f"{model_files.VARIABLE} is not set"
)


def direction(pitch, yaw):
    return Rotation.from_euler("YX", [yaw, -pitch], degrees=True).apply([0, 0, -1.0])


def project(points):
    return points[..., :2] / points[..., 2:] * (CAMERA.fx, CAMERA.fy) + (CAMERA.cx, CAMERA.cy)


class Scene:
    def __init__(self, gaze=(0, 0), head=(0, 0, 0), place=(0, -20, 450), target=None):
        pitch, yaw, roll = head
        self.rotation = Rotation.from_euler("YXZ", [yaw, -pitch, roll], degrees=True)
        self.place = np.array(place, float)
        points = self.placed(FACE)
        self.landmarks, self.eyes = project(points), points[:4].reshape(2, 2, 3).mean(axis=1)
        sights = [direction(*gaze)] * 2 if target is None else np.subtract(target, self.eyes)
        self.sights = sights / np.linalg.norm(sights, axis=1, keepdims=True)

    def placed(self, points):
        return self.rotation.apply(np.array(points, float)) + self.place

    @property
    def frame(self):
        grey = np.full(SIZE[::-1], 200.0)
        for x, y in project(self.eyes + ARM * self.sights):
            across, down = (
                np.exp(-(((np.arange(n) - at) / 4) ** 2))
                for n, at in zip(SIZE, (x, y), strict=True)
            )
            grey -= 180 * np.outer(down, across)
        return np.array(Image.fromarray(grey.round().astype("uint8")).convert("RGB"))

    def landmarks_68(self, openness):
        """iBUG's order: each eye runs clockwise from its corner on the picture's left."""
        points, lid = np.zeros((68, 3)), np.array([0, 12 * openness, 0])
        for first, (a, b) in ((36, FACE[:2]), (42, FACE[2:4])):
            near, far = (2 * a + b) / 3, (a + 2 * b) / 3
            points[first : first + 6] = a, near - lid, far - lid, b, far + lid, near + lid
        points[[48, 54]] = FACE[4:]
        return project(self.placed(points))


class DotReader:
    """Stands for an export. It reads the gaze from where the dot lies in a patch."""

    preprocessing = Preprocessing((36, 60), equalize=True)

    def __init__(self, std=(2.0, 2.0), bias=((0, 0), (0, 0)), **flags):
        self.std, self.bias, self.flags = np.array(std), np.array(bias), flags
        target = {"calibration": {"coverage": 0.9}, "levels": [-60, 0, 60]}
        self.metadata = {
            "inputs": {"image": {}, "head_pose": {}},
            "targets": {"gaze_pitch": target, "gaze_yaw": target},
        }

    def __call__(self, inputs):
        self.inputs, count = inputs, len(inputs["image"])
        dark = np.maximum(12.0 - inputs["image"][..., 0], 0)
        y, x = ((dark * i).sum((1, 2)) / (dark.sum((1, 2)) + 1e-9) for i in np.indices((36, 60)))
        pitch = np.arcsin(np.clip((18 - y) * (600 - ARM) / 960 / ARM, -0.9, 0.9))
        yaw = np.arcsin(np.clip((29.5 - x) * (600 - ARM) / 960 / ARM / np.cos(pitch), -1, 1))
        # The virtual camera's axis is at column 30, which mirroring takes to 29.
        yaw += np.array([-0.5, 0.5])[-count:] / 1.6 / ARM
        result, std = (
            {key: np.array(x)[-count:] for key, x in self.flags.items()},
            self.std[-count:],
        )
        angles = np.degrees([pitch, yaw]) + self.bias[-count:].T
        for name, x in zip(("gaze_pitch", "gaze_yaw"), angles, strict=True):
            result |= {name: x, f"{name}_std": std}
            result |= {f"{name}_lower": x - 1.5 * std, f"{name}_upper": x + 2 * std}
        return result
