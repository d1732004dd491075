"""Copies, repeated rows, and the promise that nothing lies in two splits."""

import io

import numpy as np
import pandas as pd
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image

from keras_poe import Preprocessing
from keras_poe.data import copies, prepared
from keras_poe.data.manifest import Schema, objects
from keras_poe.data.seen import Seen
from keras_poe.errors import UserError
from tests.data.samples import config, label_file, prepare


def scene(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (7, 7, 3), "uint8")).resize(
        (90, 90)
    )


def copy_of(image, side, quality):
    file = io.BytesIO()
    image.resize((side, side)).save(file, "JPEG", quality=quality)
    return file.getvalue()


def groups(images):
    prepare = Preprocessing((32, 32))
    thumbnails = [list(copies.thumbnail(Image.fromarray(prepare(image)))) for image in images]
    return copies.find_copies(objects(list(map(str, range(len(images))))), np.uint8(thumbnails))


def test_resized_and_recompressed_copies_are_found():
    forms = [(90, 95), (90, 60), (200, 75), (60, 85)]
    found = groups([copy_of(scene(seed), *form) for seed in range(50) for form in forms])
    assert found.tolist() == np.repeat(range(50), 4).tolist()


def test_aligned_pictures_that_differ_in_a_detail_are_not_merged():
    def eye(offset):
        pixels = np.array(scene(0))
        pixels[35:55, 30 + offset : 50 + offset] = 0
        return pixels

    tinted = [
        np.clip(np.array(scene(0)) + np.array([n, 0, -n]), 0, 255).astype("uint8") for n in (0, 10)
    ]
    flat = [np.full((9, 9), level, "uint8") for level in (100, 101)]
    assert len(set(groups([*map(eye, range(0, 12, 2)), *tinted, *flat]))) == 10


def test_pictures_that_only_look_alike_can_be_kept_apart(tmp_path):
    frame = pd.DataFrame(
        {"image": [copy_of(scene(0), 60 + n, 90) for n in range(30)], "y": range(30)}
    )
    data = config("", image_size=32, find_copies=False)
    assert len(prepared.prepare(prepared.read_source(data, frame), data, tmp_path).examples) == 30


def test_repeated_rows_are_one_test_example_and_disagreements_are_shown(tmp_path):
    splits = ["train"] * 3 + ["val"] + ["test"] * 3
    path = label_file(tmp_path, seeds=[0, 0, 1, 2, 3, 3, 3], y=[0, 0, 9, 4, 2, 8, 3], split=splits)
    data = prepare(config(path), tmp_path)
    assert len(data.train) == 3 and data.test.manifest.labels["y"].tolist() == [3]
    assert "The labels of 1 image disagree: 4.png (2, 3, 8)." in data.notes


SCENES = [[copy_of(scene(n), *form) for form in [(90, 90), (70, 80)]] for n in range(60)]
ROW = st.tuples(st.integers(0, 59), st.integers(0, 1), st.integers(0, 14))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    rows=st.lists(ROW, min_size=40, max_size=70),
    columns=st.lists(st.sets(st.sampled_from(["patient_id", "set"])), min_size=1, max_size=3),
    folds=st.sampled_from([0, 3]),
    seed=st.integers(0, 2),
)
def test_no_subject_file_or_copy_lies_in_two_splits(tmp_path_factory, rows, columns, folds, seed):
    """Each set of `columns` is a run that continues the last, on more rows in another order."""
    rows = [
        (n, form, n % 15 if index % 9 else person) for index, (n, form, person) in enumerate(rows)
    ]
    whole = pd.DataFrame(rows, columns=["scene", "form", "person"])
    whole["image"], whole["y"] = [SCENES[n][form] for n, form, _ in rows], whole["scene"] % 5
    whole["patient_id"] = [f"{x}{'.0' * (n % 2)}" for n, x in enumerate(whole["person"])]
    whole["set"] = np.where(whole["person"] < 3, "test", "train")
    parent, trained, history = None, set(), []
    for number, names in enumerate(columns):
        frame = whole[: 30 + 20 * number].sample(frac=1, random_state=number)
        data = config(
            "",
            image_size=32,
            targets=["y"],
            folds=folds,
            fold=seed % max(1, folds),
            split_seed=seed + number,
        )
        manifest = prepared.read_source(data, frame[["image", "y", *sorted(names)]])
        try:
            found = prepared.prepare(manifest, data, tmp_path_factory.getbasetemp(), parent)
        except UserError:  # Too few subjects or images are left for a split.
            assume(number)
            return
        used = whole.loc[list(found.examples.manifest.places)].assign(
            split=found.examples.manifest.splits[:, 0]
        )
        shared = any("share one subject" in note for note in found.notes)
        assert used.groupby("scene")["split"].nunique().max() == 1
        assert (
            "patient_id" not in names
            or shared
            or used.groupby("person")["split"].nunique().max() == 1
        )
        assert not trained & set(used["scene"][used["split"] != "train"])
        trained |= set(used["scene"][used["split"] == "train"])
        history.append(Seen.of(found.examples.manifest))
        schema = Schema(found.scales, found.examples.shapes, found.examples.preprocessing)
        parent = prepared.Parent(schema, {}, lambda _: Seen.joined(history))
