import dataclasses
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.builders.fixtures import write_fixture
from tests.builders.fixtures.gaze import BLUE, RED
from tfds_builders import MissingData, gaze
from tfds_builders.rendered_eyes.render import render
from tfds_builders.rendered_eyes.scene import draw_shots, draw_subject


@settings(derandomize=True, deadline=None)
@given(st.floats(-89, 89), st.floats(-179, 179))
def test_angles_survive_a_round_trip(pitch, yaw):
    angles = np.array([[pitch, yaw]])
    np.testing.assert_allclose(gaze.to_angles(gaze.to_direction(angles)), angles, atol=1e-9)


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
    """The (row, column) of a pure blue iris in a clean picture, or None if it is hidden."""
    rng = np.random.default_rng(0)
    subject = dataclasses.replace(
        draw_subject(rng), iris=np.array([0, 0, 1.0]), kappa=np.zeros(2), upper_lid=9, lower_lid=9
    )
    clean = {"gaze": gaze_angles, "head_pose": head_pose, "closure": closure, "shift": (0, 0)}
    clean |= {"blur": 0.4, "noise": 0, "glint": 0, "exposure": 1, "zoom": 1}
    shots = dataclasses.replace(
        draw_shots(rng, 1), **{name: np.array([value], float) for name, value in clean.items()}
    )
    picture = render(subject, shots, rng)[0].astype(int)
    iris = np.argwhere(picture[..., 2] > picture[..., 0] + 40)
    return iris.mean(0) - [17.5, 29.5] if len(iris) else None


def test_rendered_iris_follows_the_sign_conventions():
    # 10.5 mm * sin(20 degrees) * 1.6 pixels/mm is 5.7 pixels; a 7 mm depth gives 3.8.
    assert iris_center() == pytest.approx([0, 0], abs=0.5)
    assert iris_center((20, 0)) == pytest.approx([-5.7, 0], abs=1)
    assert iris_center((0, 20)) == pytest.approx([0, -5.7], abs=1)
    assert iris_center(head_pose=(0, 20)) == pytest.approx([0, 3.8], abs=1)
    assert iris_center(closure=1.0) is None


def test_about_an_eighth_of_rendered_eyes_are_ambiguous():
    shots = draw_shots(np.random.default_rng(0), 5000)
    assert 0.10 < np.mean((shots.closure > 0.8) | (shots.blur > 3)) < 0.15
