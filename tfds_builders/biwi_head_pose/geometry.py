"""BIWI's pose and calibration files."""

from typing import NamedTuple

import numpy as np

from tfds_builders.errors import Unusable

# A face detector's box on an adult, in millimetres.
_FACE_SIZE = np.array([140.0, 180.0])


class Pose(NamedTuple):
    """(yaw, pitch, roll) in degrees, and the head's centre in the depth camera's millimetres."""

    angles: np.ndarray
    center: np.ndarray


class Camera(NamedTuple):
    """The colour camera's intrinsics, and its place relative to the depth camera."""

    intrinsics: np.ndarray
    rotation: np.ndarray
    translation: np.ndarray


def read_pose_text(text: str) -> Pose:
    """Reads `_pose.txt`, with HopeNet's and FSA-Net's rule: no correction for the camera."""
    values = _numbers(text, 12, "unreadable pose")
    r = values[:9].reshape(3, 3)
    yaw = np.arctan2(r[0, 2], np.hypot(r[1, 2], r[2, 2]))
    pitch, roll = np.arctan2(r[1, 2], r[2, 2]), -np.arctan2(r[0, 1], r[0, 0])
    return Pose(np.degrees([yaw, pitch, roll]), values[9:12])


def read_pose_binary(data: bytes) -> Pose:
    """Reads `_pose.bin`: x, y, z, minus pitch, yaw and roll."""
    if len(data) != 24:
        raise Unusable("unreadable pose")
    values = np.frombuffer(data, "<f4").astype(float)
    return Pose(np.array([values[4], -values[3], values[5]]), values[:3])


def read_camera(text: str) -> Camera:
    """Reads `rgb.cal`, passing over the four distortion terms."""
    values = _numbers(text, 25, "unreadable calibration")
    return Camera(values[:9].reshape(3, 3), values[13:22].reshape(3, 3), values[22:25])


def projected_face(center: np.ndarray, camera: Camera) -> np.ndarray:
    """The box (x0, y0, x1, y1) of a face of typical size at the head's centre."""
    point = camera.intrinsics @ (camera.rotation @ center + camera.translation)
    if not point[2] > 0:
        raise Unusable("impossible box")
    half = _FACE_SIZE / 2 * np.diag(camera.intrinsics)[:2]
    return np.concatenate([point[:2] - half, point[:2] + half]) / point[2]


def _numbers(text: str, count: int, reason: str) -> np.ndarray:
    try:
        return np.array(text.split()[:count], dtype=float).reshape(count)
    except ValueError as error:
        raise Unusable(reason) from error
