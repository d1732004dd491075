"""Checks on the benchmarks' real annotation files, with placeholder images.

They run when KERAS_POE_ANNOTATIONS names a folder laid out as docs/datasets.md describes.
"""

import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow_datasets as tfds
from PIL import Image
from scipy.spatial.transform import Rotation

from tests.builders.fixtures.ages import MORPH_HEADER
from tests.builders.fixtures.gaze import mpii_day
from tests.builders.fixtures.poses import BIWI_CAMERA
from tfds_builders import head_pose, images
from tfds_builders.biwi_head_pose.geometry import read_pose_binary

ROOT = Path(os.environ.get("KERAS_POE_ANNOTATIONS", ""))
PLACEHOLDER = images.jpeg(Image.new("RGB", (8, 8)))

pytestmark = pytest.mark.skipif(Path() == ROOT, reason="KERAS_POE_ANNOTATIONS is not set")


@pytest.fixture
def generate(manual_dir, tmp_path, monkeypatch):
    """Runs a builder on one zip of `files` and returns it and its table, writing no records."""
    manual_dir.mkdir()

    def run(name, archive, files):
        with zipfile.ZipFile(manual_dir / archive, "w") as packed:
            for path, content in files.items():
                packed.writestr(path, content)
        builder, rows = tfds.builder(name, data_dir=tmp_path / "data"), []

        def collect(dl_manager, download_config):
            for split, examples in builder._split_generators(dl_manager).items():
                keyed = dict(examples)
                rows.extend(example | {"split": split, "image": None} for example in keyed.values())
            return []

        monkeypatch.setattr(builder, "_generate_splits", collect)
        config = tfds.download.DownloadConfig(manual_dir=manual_dir)
        builder.download_and_prepare(download_config=config)
        return builder, pd.DataFrame(rows)

    return run


def counts(builder, table, protocol, fold):
    roles = builder.assign(table, protocol, fold)
    return [(roles == role).sum() for role in ("train", "validation", "test")]


def test_adience(generate, manual_dir):
    shutil.copytree(ROOT / "adience", manual_dir / "adience")
    rows = pd.concat(pd.read_csv(path, sep="\t") for path in ROOT.glob("adience/fold_*.txt"))
    name = "aligned/{0.user_id}/landmark_aligned_face.{0.face_id}.{0.original_image}"
    files = {name.format(row): PLACEHOLDER for row in rows.itertuples()}
    builder, table = generate("adience", "aligned.zip", files)
    assert len(table) == 17_393
    assert pd.crosstab(table["split"], table["age_group"]).to_numpy().tolist() == [
        [960, 494, 213, 152, 1646, 554, 219, 139],
        [84, 480, 599, 525, 634, 468, 146, 156],
        [810, 358, 475, 270, 774, 276, 120, 202],
        [151, 238, 497, 468, 894, 493, 104, 118],
        [483, 570, 340, 227, 1056, 502, 241, 257],
    ]
    assert table.groupby("subject")["split"].nunique().max() == 1
    tested = [counts(builder, table, "levi_hassner", fold)[2] for fold in range(5)]
    assert tested == [4305, 3092, 3285, 2963, 3676]


def test_aesthetics(generate, manual_dir):
    path = shutil.copy(ROOT / "aesthetics/beauty-icwsm15-dataset.tsv", manual_dir)
    photos = pd.read_csv(path, sep="\t", dtype=str).iloc[:, 0]
    files = {f"{photo}.jpg": PLACEHOLDER + photo.encode() for photo in photos}
    builder, table = generate("image_aesthetics", "image_aesthetics.zip", files)
    assert pd.crosstab(table["category"], table["score"]).T.to_dict("list") == {
        "nature": [12, 193, 3384, 1041, 51],
        "animals": [10, 154, 1742, 1643, 121],
        "urban": [5, 164, 2340, 999, 131],
        "people": [61, 241, 2061, 1281, 52],
    }
    shares = np.array(counts(builder, table, "all", 0)) / 15_686
    assert shares == pytest.approx([0.75, 0.05, 0.2], abs=0.01)


@pytest.mark.parametrize("published", [True, False])
def test_morph2(published, generate, manual_dir):
    rows = pd.read_csv(ROOT / "morph2/SE/Setting_4.txt", sep="\t")
    if published:
        shutil.copytree(ROOT / "morph2/RS_partial", manual_dir / "lists")
    else:
        rows = rows[:8000]
    lines = [f",,,,W,,,{row.age},,,Album2/{row.filename}" for row in rows.itertuples()]
    files = {f"Album2/{name}": PLACEHOLDER for name in rows["filename"]}
    files["morph_2008_nonCommercial.csv"] = "\n".join([MORPH_HEADER, *lines])
    builder, table = generate("morph2", "morph.zip", files)
    assert dict(table[["name", "age"]].values) == dict(rows[["filename", "age"]].values)
    assert table.groupby("subject")["split"].nunique().max() == 1
    for fold in range(5):
        assert counts(builder, table, "setting_a", fold) == [4394, 0, 1098]
    if published:
        assert (len(table), table["subject"].nunique()) == (55_134, 13_617)
        assert np.ptp(table["split"].value_counts().to_numpy()) < 100


def test_mpii_gaze(generate):
    files = {}
    for path in ROOT.glob("mpiigaze/MPIIGaze/Evaluation Subset/sample list for eye image/*.txt"):
        files[str(path.relative_to(ROOT / "mpiigaze"))] = path.read_bytes()
        lines = pd.read_csv(path, sep="[/ ]", names=["day", "image", "side"], engine="python")
        for day, names in lines.groupby("day")["image"].unique().items():
            files[f"MPIIGaze/Data/Normalized/{path.stem}/{day}.mat"] = mpii_day(list(names), 0)
    builder, table = generate("mpii_gaze", "MPIIGaze.zip", files)
    assert pd.crosstab(table["subject"], table["side"]).to_numpy().tolist() == [[1500, 1500]] * 15
    assert counts(builder, table, "leave_one_out", 13) == [42_000, 0, 3000]


def test_300w_lp(build, manual_dir):
    shutil.copytree(ROOT / "300w_lp", manual_dir)
    example = build("pose_300w_lp").examples["IBUG/IBUG_image_008_1_0.jpg"]
    angles = [example[name] for name in ("yaw", "pitch", "roll")]
    assert angles == pytest.approx([-44.009, -7.584, 3.208], abs=1e-3)
    assert list(example["fsanet_box"]) == [28, 108, 424, 449]
    assert list(head_pose.hopenet_box(example["face_box"], 0.2, 0.4)) == [115, 143, 340, 414]


def test_biwi(generate, manual_dir):
    path = shutil.copy(ROOT / "biwi/biwi_ann.txt", manual_dir)
    rows = pd.read_csv(path, sep=";", skiprows=1, header=None, index_col=0)
    rows.index = rows.index.str.removeprefix("kinect_head_pose_db/")
    expected = rows[[5, 6, 7]] * [-1, 1, 1]  # The list's yaw has the opposite sign.
    for sample in ROOT.glob("biwi/samples/*_pose.bin"):
        listed = expected.loc[f"11/{sample.name.replace('pose.bin', 'rgb.png')}"]
        assert read_pose_binary(sample.read_bytes()).angles == pytest.approx(listed, abs=1e-3)

    # The pose files are not public, so they are rebuilt from the listed angles.
    euler = expected[[6, 5, 7]].to_numpy() * [-1, 1, 1]
    matrices = Rotation.from_euler("XYZ", euler, degrees=True).as_matrix()
    files = {f"hpdb/{sequence:02d}/rgb.cal": BIWI_CAMERA for sequence in range(1, 25)}
    for name, matrix in zip(rows.index, matrices, strict=True):
        files[f"hpdb/{name}"] = PLACEHOLDER
        pose = " ".join(map(str, [*matrix.ravel(), 0, 0, 900]))
        files[f"hpdb/{name.replace('rgb.png', 'pose.txt')}"] = pose
    builder, table = generate("biwi_head_pose", "kinect_head_pose_db.zip", files)
    for protocol in ("fsanet", "hopenet"):
        assert counts(builder, table, protocol, 0) == [0, 0, 13_219]
    crops = np.stack(table["fsanet_box"])
    assert crops.min() > 0 and (crops[:, 2:] < [640, 480]).all()  # So the faces can be recovered.
    assert table["subject"].nunique() == 20
    table = table.set_index("name").loc[rows.index]
    np.testing.assert_allclose(table[["yaw", "pitch", "roll"]], expected, atol=1e-4)
    np.testing.assert_array_equal(np.stack(table["fsanet_box"]), rows[[1, 2, 3, 4]] + [0, 0, 1, 1])
