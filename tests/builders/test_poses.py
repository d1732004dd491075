import numpy as np
import pytest

from keras_poe.runtime.preprocessing import Preprocessing
from tests.builders.fixtures import write_fixture
from tests.builders.fixtures.files import write
from tfds_builders import MissingData, head_pose


def angles(example):
    return [example[name] for name in ("yaw", "pitch", "roll")]


def test_300w_lp_reads_both_halves(built):
    data = built("pose_300w_lp")
    plain = data.examples["IBUG/IBUG_image_092 _01_1.jpg"]
    flipped = data.examples["IBUG_Flip/IBUG_image_092 _01_1.jpg"]
    assert angles(plain) == pytest.approx([45, -10, 6], abs=1e-4)
    assert angles(flipped) == pytest.approx([-44, -10, -6], abs=1e-4)
    assert (plain["flipped"], flipped["flipped"]) == (False, True)
    assert list(data.table["subject"].value_counts()) == [4] * 8
    assert data.skipped == {
        "angle outside [-99, 99]": 1,
        "image without annotation": 1,
        "unreadable .mat file": 1,
    }


def test_300w_lp_crops(built):
    examples = built("pose_300w_lp").examples.values()
    for example in examples:
        assert list(example["fsanet_box"]) == [28, 108, 424, 449]
        assert list(head_pose.hopenet_box(example["face_box"], 0.2, 0.4)) == [115, 143, 340, 414]
    tops = np.array([example["hopenet_box"][1] for example in examples])
    assert 74 <= tops.min() < 90 < 130 < tops.max() <= 143  # k from 0.4 to 0.2.


def test_300w_lp_squares_span_the_short_side_anywhere_along_the_long_one(built):
    places = []
    for example in built("pose_300w_lp").examples.values():
        (left, top, right, bottom), square = example["hopenet_box"], example["hopenet_square"]
        assert (square[0], square[2], square[3] - square[1]) == (left, right, right - left)
        places.append((square[1] - top) / (bottom - top - right + left))
    assert 0 <= min(places) < 0.2 and 0.8 < max(places) <= 1


def test_hopenet_takes_mtcnns_faces_and_tests_on_their_central_square(build, manual_dir):
    write_fixture("biwi_head_pose", manual_dir)
    write(manual_dir / "biwi_ann.txt", "kinect_head_pose_db/12/frame_00003_rgb.png;260;130;440;346")
    data = build("biwi_head_pose")
    table, example = data.roles("hopenet"), data.examples["12/frame_00003_rgb.png"]
    assert list(table["name"][table["role"] == "test"]) == ["12/frame_00003_rgb.png"]
    assert list(example["face_box"]) == [300, 178, 400, 298]  # Less margins of 40 and 48.
    assert list(example["hopenet_box"]) == [279, 136, 425, 332]
    assert "published" not in data.notes

    # Pixels that hold their own place show what the network sees: 146 either way, at the centre.
    columns, rows = np.meshgrid(np.arange(640) - 250, np.arange(480) - 130)
    places = np.dstack([columns, rows, rows]).clip(0, 255).astype("uint8")
    seen = Preprocessing((224, 224), (240, 240))(places, example["hopenet_square"])
    corners = seen[[0, -1], [0, -1], :2] + np.array([250, 130])
    np.testing.assert_allclose(corners, [[279, 161], [424, 306]], atol=1)


def test_biwi_angles_subjects_and_projected_boxes(built):
    data = built("biwi_head_pose")
    example = data.examples["12/frame_00003_rgb.png"]
    assert angles(example) == pytest.approx([9.327468, -0.404924, -6.394386], abs=1e-5)
    for box, tolerance in [("face_box", 0.01), ("fsanet_box", 1.5)]:
        assert example[box].reshape(2, 2).mean(0) == pytest.approx([336.03, 233.92], abs=tolerance)
    binary = data.examples["11/frame_00005_rgb.png"]
    assert angles(binary) == pytest.approx([19.1479, 26.4547, 6.1573])
    assert data.table["subject"].value_counts().to_dict() == {"01": 3, "03": 6, "11": 3, "12": 3}
    assert data.skipped == {"image without annotation": 1, "listed image not found": 1}
    assert data.notes.count("not the published protocol") == 2


def test_biwi_takes_frames_and_boxes_from_files(build, manual_dir):
    write_fixture("biwi_head_pose", manual_dir)
    listed = "kinect_head_pose_db/12/frame_00003_rgb.png;260;130;413;328;-9.33;-0.4;-6.39"
    write(manual_dir / "biwi_ann.txt", f"#;image;tl_x;tl_y;br_x;br_y;yaw;pitch;roll;\n{listed}\n")
    write(manual_dir / "biwi_faces.csv", "name,x0,y0,x1,y1\n01/frame_00004_rgb.png,10,20,111,121\n")
    data = build("biwi_head_pose")
    for protocol, name, box in [
        ("fsanet", "12/frame_00003_rgb.png", [260, 130, 414, 329]),
        ("hopenet", "01/frame_00004_rgb.png", [-11, -15, 136, 149]),
    ]:
        table = data.roles(protocol)
        assert list(table["name"][table["role"] == "test"]) == [name]
        assert list(data.examples[name][f"{protocol}_box"]) == box
    assert data.examples["12/frame_00003_rgb.png"]["yaw"] > 0  # The list's yaw is not used.
    assert "published" not in data.notes

    write(manual_dir / "biwi_faces.csv", "name,x0,y0,x1,y1\n01/frame_00004_rgb.png,10,20,x,121\n")
    with pytest.raises(MissingData, match=r"biwi_faces\.csv, line 2"):
        build("biwi_head_pose")


def test_pointing04_reads_tilt_before_pan_and_crops_the_face(built):
    data = built("pointing04")
    example = data.examples["person02101+15-45.jpg"]
    assert [example[key] for key in ("tilt", "pan", "subject", "series")] == [15, -45, "p02", 1]
    assert example["image"].shape == (140, 140, 3)
    assert len(data.table) == 40
    assert data.skipped == {"copy in Front/": 1}


def test_pointing04_keeps_a_photo_without_a_box_whole(build, manual_dir):
    write_fixture("pointing04", manual_dir)
    next(manual_dir.rglob("person01100-90+0.txt")).unlink()
    data = build("pointing04")
    assert data.examples["person01100-90+0.jpg"]["image"].shape == (288, 384, 3)
    assert "1 photos have no face box" in data.notes
