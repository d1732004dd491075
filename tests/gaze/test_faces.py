"""The face finder, its files, and `data.crop=face`. Stand-in networks see a bright disc."""

import hashlib
import os
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

import keras_poe as poe
from keras_poe.config import overrides
from keras_poe.data import prepared
from keras_poe.errors import UserError
from keras_poe.runtime.faces import cropping, finder, model_files
from keras_poe.runtime.faces.sampling import warped
from recipes import cli
from tests.gaze.scene import needs_face_models

STORED = Path(__file__).parents[1] / "recipes/stored/format_1/exported"


class DiscNetwork:
    calls = []

    def __init__(self, content, black):
        self.detects, self.size = bool(black), 128 if black else 192

    def __call__(self, frame, square, quick=False):
        self.calls.append("detector" if self.detects else "mesh")
        to_frame = square.to_frame(self.size)
        bright = np.argwhere(warped(frame, to_frame, (self.size,) * 2)[..., 0] > 200)[:, ::-1]
        side = 2 * np.sqrt(len(bright) / np.pi)
        seen, centre = side > self.size / 6, bright.sum(axis=0) / max(len(bright), 1)
        if not self.detects:
            turns = (np.arange(468) - 33) * np.pi / 230  # From 33 on the left to 263 on the right.
            ring = np.c_[centre + 0.5 - side / 2 * np.c_[np.cos(turns), np.sin(turns)], turns]
            return ring, np.array([seen - 0.5]), to_frame[:2]
        logits, boxes = np.full(896, -9.0), np.zeros((1, 896, 16))
        column, row = (centre // 8).astype(int)  # An anchor of the first grid.
        index = 2 * (16 * row + column)
        logits[index] = seen - 0.5
        boxes[0, index, :8] = *(centre + 0.5 - 8 * (centre // 8) - 4), side, side, -1, 0, 1, 0
        return boxes, logits, to_frame[:2]


@pytest.fixture
def discs(monkeypatch):
    monkeypatch.setattr(finder, "_Network", DiscNetwork)
    monkeypatch.setattr(model_files, "read", lambda *_: b"")
    monkeypatch.setattr(cropping, "_finders", [])


def photo(x=None, y=0, radius=0, shade=0, size=(320, 240)):
    image = Image.new("RGB", size, (20, shade, 20))
    if x is not None:
        ImageDraw.Draw(image).circle((x, y), radius, (255, 255 - shade, 255))
    return image


@pytest.mark.parametrize("x, y, radius", [(160, 120, 80), (250, 60, 18), (40, 200, 9)])
def test_large_and_small_faces_are_found(discs, x, y, radius):
    found = finder.FaceFinder().face(photo(x, y, radius, size=(400, 300)))
    assert found == pytest.approx((x, y, 2 * radius + 1, 0), abs=2)


def test_the_detector_runs_only_when_the_face_is_lost(discs):
    faces, points, calls = finder.FaceFinder(), None, []
    for x in (100, 102, 115, 260, None):
        DiscNetwork.calls.clear()
        points = faces.landmarks(np.asarray(photo(x, 120, 40)), points)
        calls.append(list(DiscNetwork.calls))
        assert points is None if x is None else abs(points[:460, 0].mean() - x) < 1
    assert calls[1:3] == [["mesh"], ["mesh", "mesh"]] and "detector" in calls[3]


def test_training_crops_to_faces_and_leaves_out_pictures_without_one(discs, tmp_path):
    images = [photo(60 + 5 * i, 120, 30 + i // 2, shade=i) for i in range(30)]
    images[3] = photo()
    table = pd.DataFrame({"image": images, "age": np.arange(30) % 5})
    changes = {"crop": "face", "image_size": 16, "find_copies": False, "face_models": str(tmp_path)}
    config = overrides.from_arguments(table, {"data": changes}, targets=["age"]).data
    data = prepared.prepare(prepared.read_source(config, table), config, tmp_path)
    pixels = data.examples.read(np.arange(29))["image"]
    assert len(data.examples) == 29 and "Left out 1 image in which no face" in " ".join(data.notes)
    assert (255 - pixels[:, 8, 8, 1]).tolist() == [i for i in range(30) if i != 3]
    assert (pixels[:, 1:-1, 8, 0] > 200).all() and (pixels[:, 0, 0, 0] < 50).all()
    assert data.metadata["preprocessing"]["face"] and str(tmp_path) not in str(data.metadata)
    data.close()
    table["image"] = [photo(shade=i, size=(32, 32)) for i in range(30)]
    with pytest.raises(UserError, match="finds no face in 30 of 30"):
        prepared.prepare(prepared.read_source(config, table), config, tmp_path)


def test_predict_can_crop_for_a_model_of_cropped_faces(discs):
    run, scene = poe.load(STORED / "model.tflite"), photo(250, 70, 40, shade=90)
    table = pd.read_csv(STORED.parent / "photos/labels.csv")[:2]
    found = run.predict(table.assign(image=[scene, photo()]), settings={"data.crop": "face"})
    cropped = scene.crop(cropping.face_box(scene))
    expected = run.predict(table.iloc[[0, 0]].reset_index().assign(image=[cropped, scene])).iloc[
        :, 2
    ]
    assert found.iloc[0, 2] == pytest.approx(expected[0]) != expected[1]
    assert np.isnan(found.iloc[1, 2]) and "has no face" in found["error"][1]


def test_fetch_checks_the_hashes(tmp_path, monkeypatch, capsys):
    real = model_files.FILES
    own = [x._replace(sha256=hashlib.sha256(x.name.encode()).hexdigest()) for x in real]

    def pip(command, **_):
        assert command[2:5] == ["pip", "download", "--no-deps"]
        folder = Path(command[-2].removeprefix("--dest="))
        with zipfile.ZipFile(folder / "mediapipe.whl", "w") as wheel:
            for file in real:
                wheel.writestr(file.member, file.name)
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(subprocess, "run", pip)
    command = ["fetch", f"--face_models={tmp_path}"]
    assert cli.main(command) == 1 and "SHA-256 begins" in capsys.readouterr().err
    assert cli.main([*command, f"--wheel={__file__}"]) == 1 and not os.listdir(tmp_path)
    monkeypatch.setattr(model_files, "FILES", own)
    assert cli.main(command) == 0
    assert model_files.read(own[0], tmp_path) == own[0].name.encode()
    with pytest.raises(UserError, match="is not the face_landmark"):
        model_files.read(model_files.MESH, tmp_path)


@needs_face_models
def test_the_real_models_see_no_face_in_noise():
    noise = np.random.default_rng(0).integers(0, 256, (240, 320, 3), dtype="uint8")
    assert finder.FaceFinder().landmarks(noise) is None
