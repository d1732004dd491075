import dataclasses
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from keras_poe.runtime.faces.finder import FaceFinder
from keras_poe.runtime.gaze import GazeTracker
from tests.builders.fixtures import write_fixture
from tests.builders.fixtures.gaze import BLUE, RED
from tests.gaze.scene import CAMERA, DotReader, Scene
from tfds_builders import MissingData
from tfds_builders.columbia_gaze import columbia_gaze_dataset_builder
from tfds_builders.rendered_eyes.render import render
from tfds_builders.rendered_eyes.scene import draw_shots, draw_subject


@pytest.mark.parametrize(
    "name, sign, bright", [("p00/day01/0069.jpg", 1, 0), ("p00/day02/0001.jpg", -1, 59)]
)
def test_mpii_gaze_mirrors_right_eyes(name, sign, bright, built):
    example = built("mpii_gaze").examples[name]
    found = [example["gaze_pitch"], example["gaze_yaw"], *example["head_pose"]]
    assert found == pytest.approx([-11.537, sign * 5.858, -5.691, sign * 11.497], abs=1e-3)
    assert example["image"][0, :, 0].argmax() == bright


def test_mpii_gaze_keeps_repeated_lines_and_leaves_one_person_out(built):
    data = built("mpii_gaze")
    table = data.roles("leave_one_out", 13)
    assert list(table["subject"][table["role"] == "test"]) == ["p13"] * 5
    assert (table["role"] == "train").sum() == 14 * 4
    assert data.skipped == {"listed image not found": 1}


def test_mpii_gaze_names_a_missing_list(build, manual_dir):
    write_fixture("mpii_gaze", manual_dir)
    next(manual_dir.rglob("sample*/p07.txt")).unlink()
    with pytest.raises(MissingData, match=r"eye image/p07\.txt"):
        build("mpii_gaze")


def test_gaze_capture_crops_and_grid(built):
    example = built("gaze_capture").examples["00002/frames/00000.jpg"]
    assert [example["x"], example["y"]] == pytest.approx([1.064, -6.0055])
    assert example["image"].shape == (80, 80, 3)
    luma = np.array([0.299, 0.587, 0.114])  # JPEG keeps it sharp: a pixel's shift adds over 3.
    for eye, color in [("left_eye", RED), ("right_eye", BLUE)]:
        assert example[eye].shape == (20, 20, 3)
        assert example[eye].mean((0, 1)) @ luma == pytest.approx(color @ luma, abs=2)
    grid = np.zeros((25, 25))
    grid[19:, 5:18] = 1
    np.testing.assert_array_equal(example["face_grid"], grid.ravel())


def test_gaze_capture_protocols_and_report(built):
    data = built("gaze_capture")
    phones = data.roles("iphone_portrait")["role"].value_counts().to_dict()
    assert phones == {"train": 15, "validation": 3, "test": 3, "": 11}
    everything = data.roles("all")["role"].value_counts().to_dict()
    assert everything == {"train": 24, "validation": 4, "test": 4}
    assert data.skipped == {
        "face or eyes not detected": 8,
        "recording with missing or malformed JSON": 1,
    }


@pytest.mark.parametrize("outer", [False, True])
def test_gaze_capture_streams_packed_recordings(outer, built, build, manual_dir):
    write_fixture("gaze_capture", manual_dir)
    root = manual_dir / "gazecapture"
    for folder in list(root.iterdir()):
        shutil.make_archive(folder, "gztar", root, folder.name)
        shutil.rmtree(folder)
    (root / "00020.tar.gz").write_bytes((root / "00002.tar.gz").read_bytes()[:-200])
    if outer:
        shutil.make_archive(root, "tar", root)
        shutil.rmtree(root)
    packed, unpacked = build("gaze_capture"), built("gaze_capture")
    pd.testing.assert_frame_equal(packed.table, unpacked.table)
    assert packed.skipped == unpacked.skipped | {"damaged recording": 1}


def test_rendered_eyes_are_seeded_and_in_range(built, build):
    first, second = built("rendered_eyes/tiny"), build("rendered_eyes/tiny")
    pd.testing.assert_frame_equal(first.table, second.table)
    np.testing.assert_array_equal(*(d.examples["s003_001.png"]["image"] for d in (first, second)))
    assert len(first.table) == 200
    assert (first.table[["gaze_pitch", "gaze_yaw"]].abs() <= [25, 35]).all(axis=None)


def iris_center(gaze_angles=(0, 0), head_pose=(0, 0), closure=0.0):
    """The (row, column) of what a change of the iris's shade changes, or None if it is hidden."""
    person, shots = draw_subject(np.random.default_rng(0)), draw_shots(np.random.default_rng(0), 1)
    wide = {"kappa": np.zeros(2), "upper_lid": 10, "lower_lid": 10, "rim": None}
    person = dataclasses.replace(person, eyeball=np.array([0, 0, 8.0]), **wide)
    clean = {"gaze": gaze_angles, "head_pose": head_pose, "closure": closure, "shift": (0, 0)}
    clean |= {"blur": 0.4, "glint": 0, "zoom": 1, "lid_shadow": 0}
    shots = dataclasses.replace(shots, **{k: np.array([x], float) for k, x in clean.items()})
    dark, light = (
        render(dataclasses.replace(person, iris=shade), shots, np.random.default_rng(0))[0]
        for shade in (0.0, 0.9)
    )
    iris = np.argwhere(light > dark + 30.0)
    return iris.mean(0) - [17.5, 29.5] if len(iris) else None


def test_rendered_iris_follows_the_sign_conventions():
    # 9.5 mm * sin(20 degrees) * 1.6 pixels/mm is 5.2 pixels, and a depth of 8 mm gives 4.4. Up
    # and down, both are 3.5 mm shorter.
    assert iris_center() == pytest.approx([0, 0], abs=0.5)
    assert iris_center((20, 0)) == pytest.approx([-3.3, 0], abs=1)
    assert iris_center((0, 20)) == pytest.approx([0, -5.2], abs=1)
    assert iris_center(head_pose=(0, 20)) == pytest.approx([0, 4.4], abs=1)
    assert iris_center(head_pose=(20, 0)) == pytest.approx([2.5, 0], abs=1)
    assert iris_center(closure=1.0) is None


def test_some_rendered_eyes_are_ambiguous():
    shots = draw_shots(np.random.default_rng(0), 5000)
    assert 0.05 < np.mean((shots.closure > 0.8) | (shots.blur > 3)) < 0.09


def test_columbia_gaze_cuts_the_trackers_patches_and_labels_what_they_show(
    build, manual_dir, monkeypatch
):
    # Each photograph's first pixel tells the stand-in for the face models which it is.
    shots = {"0001_2m_-15P_10V_-10H": 5, "0002_2m_30P_-10V_15H": -8, "0003_2m_0P_0V_5H": 0}
    scenes = {}
    for index, (stem, roll) in enumerate(shots.items()):
        turn, up, right = (int(part[:-1]) for part in stem.split("_")[2:])
        scenes[index] = scene = Scene((up, -right), (0, -turn, roll), (0, 0, 600))
        frame = scene.frame
        frame[0, 0] = index
        (folder := manual_dir / "Columbia Gaze Data Set" / stem[:4]).mkdir(parents=True)
        Image.fromarray(frame).save(folder / f"{stem}.jpg", "PNG")
    Image.new("RGB", (64, 48), "white").save(folder / "0003_2m_0P_0V_0H.jpg")
    Image.new("RGB", (64, 48)).save(folder / "sheet.jpg")
    shutil.make_archive(
        manual_dir / "columbia_gaze_data_set", "zip", manual_dir, folder.parent.name
    )
    shutil.rmtree(folder.parent)

    def landmarks(_, photo):
        return getattr(scenes.get(photo.getpixel((0, 0))[0]), "landmarks", None)

    monkeypatch.setattr(FaceFinder, "__init__", lambda _: None)
    monkeypatch.setattr(FaceFinder, "landmarks", landmarks)
    monkeypatch.setattr(columbia_gaze_dataset_builder, "Camera", lambda *_: CAMERA)
    data = build("columbia_gaze")
    assert data.skipped == {"no face found": 1, "unrecognised file name": 1}
    for stem, scene, split in zip(
        shots, scenes.values(), ("test", "validation", "train"), strict=True
    ):
        seen = GazeTracker(DotReader(), camera=CAMERA).estimate(scene.frame, scene.landmarks)
        for eye, side in zip(seen.eyes, "RL", strict=True):
            example = data.examples[f"{stem}_{side}.png"]
            assert example["split"] == split and (example["image"][..., 0] == eye.patch).all()
            labels = [example["gaze_pitch"], example["gaze_yaw"]]
            assert labels == pytest.approx(eye.angles.value, abs=1)
            assert example["head_pose"] == pytest.approx([0, eye.view.head_pose[1]], abs=1e-3)
