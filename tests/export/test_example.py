"""The on-device example, run as a program that cannot import TensorFlow."""

import re
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image, ImageOps

import keras_poe as poe
from keras_poe.calibration import Calibration
from tests.export.support import predict

EXAMPLE = Path(__file__).parents[2] / "examples" / "gaze_on_device.py"
WITHOUT_FRAMEWORKS = (
    "import runpy, sys; sys.modules.update(tensorflow=None, keras=None, keras_poe=None); "
    f"runpy.run_path({str(EXAMPLE)!r}, run_name='__main__')"
)
TARGETS = ("gaze_pitch", "gaze_yaw")


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    """A folder with a model that looks up and to the picture's left, and what it predicts."""
    folder = tmp_path_factory.mktemp("device")
    keras.utils.set_random_seed(0)
    backbone = poe.architectures.eye_net({"image": (36, 60, 3), "head_pose": (2,)})
    scale = poe.Scale.bins(-40, 40, 64)
    model = poe.OrdinalRegressor(backbone, dict.fromkeys(TARGETS, scale), "ranking", embedding=None)
    for target, angle in zip(TARGETS, (10, 20), strict=True):
        head = model.head_layer(target)
        head.kernel.assign(head.kernel[:, :1] * np.full((1, 63), 20.0))
        head.set_bias((angle - scale.thresholds) / 2)
        model.decoder(target).set_calibration(Calibration(0.9, 1.0, 0.3, 3.0, 1.0, 0.5))
    pixels = np.random.default_rng(0).integers(0, 100, (36, 60, 3), dtype="uint8")
    Image.fromarray(pixels).save(folder / "left.png")
    ImageOps.mirror(Image.fromarray(pixels)).save(folder / "right.png")
    inputs = {"image": pixels[None], "head_pose": np.array([[5.0, -30.0]])}
    poe.export.tflite(model, folder / "model.tflite", inputs)
    result = predict(model, inputs)
    return folder, [result[t + end][0] for t in TARGETS for end in ("", "_lower", "_upper")]


def run(folder, arguments):
    command = [sys.executable, "-c", WITHOUT_FRAMEWORKS, *arguments.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def angles(printed):
    return [float(number) for number in re.findall(r"[+-]\d+\.\d", printed)]


def drawn_offset(folder):
    """The mean position of what was drawn on the dark patch, from the picture's middle."""
    picture = np.asarray(Image.open(folder / "gaze.png"))
    return np.argwhere(picture.max(axis=-1) > 200).mean(axis=0) - np.array(picture.shape[:2]) / 2


def test_a_left_eye(device):
    folder, expected = device
    printed = run(folder, "model.tflite --left left.png --head_pose 5 -30 --max_std 50").stdout
    assert angles(printed) == pytest.approx(expected, abs=0.051)
    assert "90%" in printed and "unsure" not in printed
    assert (drawn_offset(folder) < -10).all()


def test_a_right_eye_is_the_mirror_image(device):
    folder, (*pitch, yaw, lower, upper) = device
    printed = run(folder, "model.tflite --right right.png --head_pose 5 30 --max_std 50").stdout
    assert angles(printed) == pytest.approx([*pitch, -yaw, -upper, -lower], abs=0.051)
    down, right = drawn_offset(folder)
    assert down < -10 and right > 10


def test_the_models_own_rule_says_when_it_is_unsure(device):
    printed = run(device[0], "model.tflite --left left.png --right right.png --head_pose 0 0")
    assert printed.stdout.count("too unsure") == 2


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("model.tflite --left left.png", "needs --head_pose"),
        ("model.tflite --left absent.png --head_pose 0 0", "absent.png"),
        ("left.png --left left.png --head_pose 0 0", "not a TFLite file"),
        ("model.tflite --left left.png --head_pose 0 0 --output left.png", "is an input"),
    ],
)
def test_mistakes_get_a_message(device, arguments, message):
    result = run(device[0], arguments)
    assert result.returncode == 2 and message in result.stderr
