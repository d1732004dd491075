"""Equalising, warping and the cheap camera, against OpenCV where it has the same."""

import cv2
import numpy as np
import pytest
from PIL import Image

from keras_poe.data.camera import imitated
from keras_poe.runtime.equalizing import equalized
from keras_poe.runtime.faces.finder import Square
from keras_poe.runtime.faces.sampling import picked, warped
from keras_poe.runtime.preprocessing import Preprocessing

RNG = np.random.default_rng(0)
FRAME = cv2.resize(RNG.integers(0, 256, (6, 8, 3), dtype="uint8"), (320, 240))


def by_opencv(matrix, size, kind):
    return cv2.warpPerspective(FRAME, matrix, size, flags=kind | cv2.WARP_INVERSE_MAP).astype(int)


@pytest.mark.parametrize("low, high", [(0, 256), (90, 110), (250, 256), (7, 8)])
def test_equalising_is_opencvs(low, high):
    greys = RNG.integers(low, high, (3, 36, 60), dtype="uint8")
    expected = np.array([cv2.equalizeHist(grey) for grey in greys], int)
    assert np.abs(equalized(greys) - expected).max() <= 1


def test_preprocessing_stores_what_it_does_and_reads_older_configs():
    plain, steps = Preprocessing((36, 60)), Preprocessing((36, 60), equalize=True)
    assert Preprocessing.from_config(steps.get_config()) == steps
    assert not {"equalize", "face"} & set(plain.get_config())
    expected = cv2.equalizeHist(cv2.cvtColor(plain(FRAME), cv2.COLOR_RGB2GRAY)).astype(int)
    assert np.abs(steps(FRAME) - expected[..., None]).mean() < 0.5


@pytest.mark.parametrize("frame", [FRAME, Image.fromarray(FRAME)])
def test_warps_are_opencvs(frame):
    for scale in (0.5, 1.2, 3.0):
        matrix = np.array([[scale, 0.2, 40], [-0.1, scale, 60], [1e-3, -5e-4, 1]])
        expected = by_opencv(matrix, (60, 36), cv2.INTER_LINEAR)
        assert np.abs(warped(frame, matrix, (60, 36)) - expected).mean() < 0.8
    for square in (Square(160, 120, 150, 0.3), Square(20, 220, 150, -1), Square(-500, 0, 50)):
        matrix = square.to_frame(64)
        expected = by_opencv(matrix, (64, 64), cv2.INTER_NEAREST)
        assert np.abs(picked(frame, matrix, 64) - expected).mean() < 0.1
        assert np.abs(warped(frame, matrix, (64, 64)) - expected).mean() < 3


@pytest.mark.parametrize("equalize", [False, True])
def test_the_cheap_camera_keeps_a_picture_in_place_on_average(equalize):
    steps = Preprocessing((36, 60), equalize=equalize)
    images = steps(FRAME)[None].repeat(200, axis=0)

    def taken(strength):
        return imitated(images, strength, steps, np.random.default_rng(0))

    result = taken(1.0)
    assert result.dtype == "uint8" and (result == taken(1.0)).all()
    assert np.corrcoef(result.mean(axis=0).ravel(), images[0].ravel())[0, 1] > 0.9
    changes = [np.abs(taken(x) - images.astype(int)).mean() for x in (0.01, 0.5, 1.0)]
    assert changes == sorted(changes) and changes[0] < 6 < 15 < changes[2]
    assert (np.ptp(result, axis=-1) == 0).all() == equalize
    assert not equalize or abs(result.mean(axis=(1, 2, 3)) - 128).max() < 10
