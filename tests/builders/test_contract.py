"""What every builder promises."""

import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow_datasets as tfds

from tests.builders.fixtures import WRITERS, write_fixture
from tfds_builders import MissingData

NAMES = [*WRITERS, "rendered_eyes/tiny"]
ONLY_ROLE = {"pose_300w_lp": "train", "imdb_wiki": "train", "biwi_head_pose": "test"}
SPLIT_BY_IMAGE = {"setting_a", "levi_hassner"}

# Each folder of a fixture, the archive that it is downloaded as, and whether that has the folder.
ARCHIVES = {
    "adience": [("aligned", "aligned", "gztar", True)],
    "biwi_head_pose": [("hpdb", "kinect_head_pose_db", "gztar", True)],
    "historical_color": [("HistoricalColor-ECCV2012", "HistoricalColor-ECCV2012-DD", "tar", True)],
    "image_aesthetics": [("image_aesthetics", "image_aesthetics", "zip", False)],
    "imdb_wiki": [("imdb_crop", "imdb_crop", "tar", True), ("wiki_crop", "wiki_crop", "tar", True)],
    "morph2": [("MORPH_nonCommercial", "MORPH_nonCommercial", "zip", True)],
    "mpii_gaze": [("MPIIGaze", "MPIIGaze", "gztar", True)],
    "pointing04": [("HeadPoseImageDatabase", "HeadPoseImageDatabase", "gztar", False)],
    "pose_300w_lp": [("300W_LP", "300W-LP", "zip", True)],
    "utkface": [("UTKFace", "UTKFace", "gztar", True)],
}


@pytest.mark.parametrize("name", NAMES)
def test_examples_have_rgb_images_and_varied_labels(name, built):
    data = built(name)
    for example in data.examples.values():
        assert example["image"].shape[2] == 3
        assert example["subject"]
    for label in data.builder.LABELS:
        assert data.table[label].nunique() >= 4


@pytest.mark.parametrize("name", NAMES)
def test_every_fold_is_usable_and_keeps_subjects_apart(name, built):
    data = built(name)
    shuffled = data.table.sample(frac=1, random_state=0)
    for protocol, folds in data.builder.PROTOCOLS.items():
        for fold in range(folds):
            table = data.roles(protocol, fold)
            again = data.builder.assign(shuffled, protocol, fold)
            assert list(again) == list(table["role"][shuffled.index])
            used = table[table["role"] != ""]
            assert set(used["role"]) <= {"train", "validation", "test"}
            if protocol not in SPLIT_BY_IMAGE:
                assert used.groupby("subject")["role"].nunique().max() == 1
            if name in ONLY_ROLE:
                assert set(used["role"]) == {ONLY_ROLE[name]}
            elif fold == 0:
                train = used[used["role"] == "train"]
                assert len(train) >= 12
                assert train["subject"].nunique() >= 4
                assert (used["role"] == "test").sum() >= 2


@pytest.mark.parametrize("name", ARCHIVES)
def test_an_archive_builds_the_same_as_its_folder(name, built, build, manual_dir):
    write_fixture(name, manual_dir)
    for folder, archive, kind, nested in ARCHIVES[name]:
        root, base = (manual_dir, folder) if nested else (manual_dir / folder, ".")
        shutil.make_archive(manual_dir / archive, kind, root, base)
        shutil.rmtree(manual_dir / folder)
    packed, unpacked = build(name), built(name)
    pd.testing.assert_frame_equal(packed.table, unpacked.table)
    assert packed.skipped == unpacked.skipped
    for key, example in packed.examples.items():
        np.testing.assert_array_equal(example["image"], unpacked.examples[key]["image"])


@pytest.mark.parametrize("name", WRITERS)
def test_absent_data_says_what_to_get_and_where_to_put_it(name, build, manual_dir, monkeypatch):
    def offline(self, url):
        raise ConnectionError("no route")

    monkeypatch.setattr(tfds.download.DownloadManager, "download", offline)
    with pytest.raises(MissingData, match=r"Put .* in manual_dir") as error:
        build(name)
    assert str(manual_dir) in str(error.value)
    assert "http" in str(error.value)


def test_assign_refuses_unknown_protocols_and_folds(built):
    data = built("morph2")
    with pytest.raises(ValueError, match=r"subject_exclusive.*'setting_b'"):
        data.roles("setting_b")
    with pytest.raises(ValueError, match="from 0 to 4"):
        data.roles("setting_a", 5)


def test_default_format_reloads_with_its_table_and_report(built, shared_manual_dir, tmp_path):
    expected = built("image_aesthetics")
    config = tfds.download.DownloadConfig(manual_dir=shared_manual_dir)
    tfds.builder("image_aesthetics", data_dir=tmp_path).download_and_prepare(download_config=config)
    builder = tfds.builder("image_aesthetics", data_dir=tmp_path)
    assert builder.info.metadata["skipped"] == expected.skipped
    pd.testing.assert_frame_equal(
        builder.read_table(), expected.table, check_like=True, check_dtype=False
    )
    for example in builder.as_dataset(split="train"):  # Among them are grey and CMYK files.
        assert example["image"].shape == (48, 40, 3)
