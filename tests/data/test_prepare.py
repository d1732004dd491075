import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_poe import Scale
from keras_poe.data.labels import read_images
from keras_poe.data.manifest import SPLITS, Manifest, Schema
from keras_poe.data.prepared import preprocessing_of, split
from keras_poe.data.source import stream
from keras_poe.data.splits import plan
from keras_poe.data.stored import held_out
from keras_poe.errors import UserError
from tests.data.samples import config, label_file, load, parts, pixels, prepare, save


def test_split_by_image_is_stratified_seeded_and_keeps_labels_with_images(tmp_path):
    grades = [0] * 60 + [1] * 20 + [2] * 20
    data = config(label_file(tmp_path, y=grades), units={"y": "mm"})
    prepared = prepare(data, tmp_path / "scratch")
    assert [len(part) for part in parts(prepared)] == [70, 15, 15]
    assert prepared.metadata["units"] == {"y": "mm"}
    assert not list((tmp_path / "scratch").iterdir())
    for part in parts(prepared):
        assert np.bincount(part.manifest.labels["y"].astype(int)).tolist() in (
            [42, 14, 14],
            [9, 3, 3],
        )
        seeds = [int(Path(name).stem) for name in part.names]
        assert part.manifest.labels["y"].tolist() == [grades[seed] for seed in seeds]
        with ThreadPoolExecutor(4) as pool:
            batches = pool.map(part.read, np.arange(len(part))[:, None])
        np.testing.assert_array_equal([b["image"][0] for b in batches], [pixels(s) for s in seeds])
    subset = prepared.train.subset([5, 2])
    assert subset.names == [prepared.train.names[5], prepared.train.names[2]]
    np.testing.assert_array_equal(subset.read([1])["image"], prepared.train.read([2])["image"])
    assert subset.read([])["image"].shape == (0, 8, 8, 3)
    assert prepare(data, tmp_path).test.names == prepared.test.names
    assert prepare(replace(data, split_seed=1), tmp_path).test.names != prepared.test.names


def planned(sizes, by_subject, seed=0):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    count = len(groups)
    subjects = groups.astype(str).astype(object) if by_subject else np.full(count, "", object)
    splits, blank = np.full((count, 1), "train", object), np.full(count, "", object)
    listing = Manifest("x", blank, blank, subjects, splits, {}, {}, {"y": groups % 3})
    images = np.arange(count) if by_subject else groups
    return groups, plan(listing, config("x", split_seed=seed), 0, images).splits


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.integers(1, 30), min_size=3, max_size=25), st.booleans(), st.integers(0, 9))
def test_no_group_is_divided_and_no_split_is_empty(sizes, by_subject, seed):
    groups, splits = planned(sizes, by_subject, seed)
    assert set(splits) == set(SPLITS)
    assert len(set(zip(groups, splits, strict=True))) == len(sizes)


@pytest.mark.parametrize(("sizes", "by_subject"), [([1] * 24, False), ([2] * 15, True)])
def test_validation_gets_nine_examples_where_it_can(sizes, by_subject):
    assert (planned(sizes, by_subject)[1] == "validation").sum() in (9, 10)


def test_the_least_data_that_can_be_split():
    groups, splits = planned([10, 10], by_subject=True)
    assert len(set(groups[splits == "test"])) == 1 and (splits == "test").sum() == 10
    assert set(splits) == set(SPLITS)
    with pytest.raises(UserError, match="1 distinct subject"):
        planned([20], by_subject=True)
    with pytest.raises(UserError, match="too little data"):
        planned([1, 1], by_subject=False)


def test_a_missing_split_is_carved_from_training_by_subject(tmp_path):
    subjects = [i // 5 for i in range(40)]
    path = label_file(tmp_path, y=range(40), subject=subjects, split=[""] * 35 + ["test"] * 5)
    train, validation, test = (
        set(p.manifest.subjects) for p in parts(prepare(config(path), tmp_path))
    )
    assert test == {"7"} and len(validation) == 2 and len(train - validation) == 5


def test_copies_of_held_out_images_are_left_out_and_counted(tmp_path):
    splits = ["train"] * 4 + ["val"] * 2 + ["test"]
    path = label_file(tmp_path, seeds=[0, 1, 8, 9, 8, 9, 9], y=range(7), split=splits)
    prepared = prepare(config(path), tmp_path)
    assert [part.names for part in parts(prepared)] == [["0.png", "1.png"], ["4.png"], ["6.png"]]
    assert "Left 2 images out of training" in prepared.notes[2]
    assert "Left 1 image out of validation" in prepared.notes[1]


def test_copies_stay_on_one_side_of_a_split_by_image(tmp_path):
    data = prepare(config(label_file(tmp_path, seeds=list(range(15)) * 2, y=range(30))), tmp_path)
    sides = [set(part.manifest.labels["y"] % 15) for part in parts(data)]
    assert sum(map(len, sides)) == 15
    # Dropping copies afterwards would also keep the sides apart, but lose training images.
    assert len(data.train) == 2 * len(sides[0]) and not any("Left" in x for x in data.notes)


@pytest.mark.parametrize("subjects", [[i // 3 for i in range(30)], [""] * 30])
def test_folds_test_each_example_once_and_decode_once(tmp_path, subjects):
    path = label_file(tmp_path / "d", y=range(30), subject=subjects, split=["train", "test"] * 15)
    data = config(path, folds=5)
    source = load(data, tmp_path)
    shutil.rmtree(tmp_path / "d")
    folds = [split(source, replace(data, fold=fold)) for fold in range(5)]
    assert sorted(y for fold in folds for y in fold.test.manifest.labels["y"]) == list(range(30))
    assert len({fold.fingerprint for fold in folds}) == 5
    for fold in folds:
        assert len(fold.test) == 6 and sum(map(len, parts(fold))) == 30
        seen = [subject for part in parts(fold) for subject in set(part.manifest.subjects) - {""}]
        assert len(seen) == len(set(seen))


def test_max_examples_decodes_only_what_it_keeps(tmp_path):
    data = config(label_file(tmp_path, y=[0, 1, 2, 3] * 10), max_examples=2)
    first = prepare(data, tmp_path)
    assert [len(part) for part in parts(first)] == [2, 2, 2]
    assert first.scales == {"y": Scale.range(0, 3)}
    kept = {name for part in parts(first) for name in part.names}
    for path in tmp_path.glob("*.png"):
        if path.name not in kept:
            path.unlink()
    assert prepare(data, tmp_path).fingerprint == first.fingerprint


def test_the_fingerprint_follows_pixels_labels_vectors_and_split(tmp_path):
    def fingerprint(folder, **changes):
        columns = {"y": [0, 1, 0, 1], "v_0": [0] * 4, "split": ["train", "train", "val", "test"]}
        path = label_file(tmp_path / folder, **columns | changes)
        return prepare(config(path, inputs=["v"]), tmp_path).fingerprint

    assert fingerprint("a") == fingerprint("moved")
    changes = [{}, {"seeds": [0, 1, 2, 9]}, {"y": [0, 1, 1, 1]}, {"v_0": [0, 0, 0, 1]}]
    changes.append({"split": ["train", "train", "test", "val"]})
    assert len({fingerprint("a", **change) for change in changes}) == 5


def test_a_full_disk_gives_one_message(tmp_path, monkeypatch):
    class Full(tempfile.SpooledTemporaryFile):
        def write(self, _):
            raise OSError(28, "No space left on device")

    data = config(label_file(tmp_path, y=range(3)))
    monkeypatch.setattr(tempfile, "TemporaryFile", Full)
    with pytest.raises(UserError, match="No space left"):
        load(data, tmp_path)


def test_pixels_that_do_not_fit_are_decoded_at_each_read(tmp_path, monkeypatch):
    data = config(label_file(tmp_path, y=range(9)))
    expected = load(data, tmp_path).read([7, 0, 7, 3])["image"]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    examples = load(data, tmp_path)
    np.testing.assert_array_equal(examples.read([7, 0, 7, 3])["image"], expected)
    (tmp_path / examples.names[3]).write_text("no picture")
    with pytest.raises(UserError, match="has changed"):
        examples.read([3])


def schema_for(data, scales=None, **shapes):
    preprocessing = preprocessing_of(data)
    return Schema(scales or {}, {"image": (*preprocessing.size, 3), **shapes}, preprocessing)


def streamed(source, data, size, **shapes):
    schema = schema_for(data, **shapes)
    return list(stream(read_images(source, data, schema), schema.preprocessing, size))


@pytest.mark.parametrize(("marks", "ranks"), [(["train", "test"], [0]), (["train", "val"], [1, 0])])
def test_evaluation_uses_the_test_rows_or_else_all(tmp_path, marks, ranks):
    path = label_file(tmp_path, rot=["Bad", "ok"], other=[1, 2], split=marks)
    data = config(path, folds=3, max_examples=1)
    schema = schema_for(data, {"rot": Scale(["ok", "bad"])})
    examples, notes = held_out(path, data, schema, "test", None)
    assert examples.manifest.labels["rot"].tolist() == ranks
    assert notes[0].startswith(f"Using {len(ranks)} of 2")


def test_prediction_sees_the_pixels_that_evaluation_sees(tmp_path):
    data = config(label_file(tmp_path, y=range(5)), image_size=[4, 6], resize=[7, 11])
    examples, _ = held_out(
        data.path, data, schema_for(data, {"y": Scale.range(0, 4)}), "test", None
    )
    expected = examples.plain(range(5))["image"].copy()
    (tmp_path / "3.png").write_text("damaged")
    expected[3] = 0
    batches, problems = zip(*streamed(data.path, data, 3), strict=True)
    np.testing.assert_array_equal(np.concatenate([x["image"] for x in batches]), expected)
    assert problems[0] == [""] * 3 and "is not a JPEG" in problems[1][0] and not problems[1][1]


def test_inputs_from_a_folder_or_one_image(tmp_path):
    data = config("")
    with pytest.raises(UserError, match="no images"):
        streamed(tmp_path, data, 4)
    with pytest.raises(UserError, match="no such file"):
        streamed(tmp_path / "gone.png", data, 4)
    for name in ["a10.png", "A2.JPG", "b/1.png", "._a.png", ".hidden/a.png"]:
        save(tmp_path / name, 0)
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    names = read_images(tmp_path, data, schema_for(data)).names
    assert names.tolist() == ["A2.JPG", "a10.png", "b/1.png"]
    [(batch, _)] = streamed(tmp_path / "b" / "1.png", data, 4)
    assert (batch["image"] == pixels(0)).all()


def test_further_inputs_come_from_columns(tmp_path):
    path = label_file(tmp_path, face=["1.png", "0.png"], pose_0=[1.5, 2], pose_1=[-3, "x"])
    [(batch, problems)] = streamed(path, config(path), 2, face=(8, 8, 3), pose=(2,))
    assert batch["pose"].dtype == "float32" and batch["pose"].tolist() == [[1.5, -3], [0, 0]]
    np.testing.assert_array_equal([batch["image"][0], batch["face"][0]], [pixels(0), pixels(1)])
    assert problems == ["", '`pose_1` is "x", not a number']
    with pytest.raises(UserError, match="`pose_0` to `pose_2`"):
        streamed(path, config(path), 2, pose=(3,))
    with pytest.raises(UserError, match="pass a CSV"):
        streamed(tmp_path, config(path), 2, pose=(2,))
