from dataclasses import replace

import numpy as np
import pytest
import tensorflow_datasets as tfds

from keras_poe import Scale
from keras_poe.config.experiment import DataConfig
from keras_poe.data.prepared import split
from keras_poe.errors import UserError
from tests.data.samples import load, parts, pixels, prepare
from tfds_builders import Label, MissingData, OrdinalBuilder
from tfds_builders.base import vector


class NoiseSquares(OrdinalBuilder):
    """Example `n` has the pixels of seed `n` and the size `n`."""

    LABELS = {"size": Label("mm", "larger is positive"), "stage": Label("class", "early first")}
    PROTOCOLS = {"fixed": 1, "halves": 2}
    SIZES = {"train": range(24), "test": range(24, 30)}

    def _features(self):
        return {
            "size": np.float32,
            "stage": tfds.features.ClassLabel(names=["young", "old"]),
            "face": tfds.features.Image(),
            "pose": vector(2),
            "box": vector(4),
        }

    def _splits(self):
        return {split: self._generate_examples(sizes) for split, sizes in self.SIZES.items()}

    def _generate_examples(self, sizes):
        for n in sizes:
            labels = {"name": str(n), "subject": f"s{n // 3}", "size": n, "stage": n % 2}
            inputs = {"face": pixels(n + 500), "pose": [n, -n], "box": [-2, 0, 6, 8]}
            yield n, {"image": pixels(n), **labels, **inputs}

    def _assign(self, table, protocol, fold):
        if protocol == "fixed":
            return table["split"]
        return np.where(
            table["size"] % 100 >= 20, "", np.where(table["stage"] == fold, "test", "train")
        )


class OtherSquares(NoiseSquares):
    SIZES = {"train": range(100, 102), "test": range(102, 105)}


class AbsentSquares(NoiseSquares):
    def _splits(self):
        raise MissingData("Get squares.zip.")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("tfds"))
    return DataConfig(builder="noise_squares", tfds_dir=folder, image_size=8)


def test_inputs_labels_and_boxes_stay_together(data, tmp_path):
    prepared = prepare(replace(data, inputs=["face", "pose"], box="box"), tmp_path)
    assert prepared.scales["stage"] == Scale(["young", "old"])
    assert (
        prepared.metadata["units"]["size"] == "mm"
        and prepared.metadata["conventions"]["stage"] == "early first"
    )
    assert sorted(prepared.test.manifest.labels["size"]) == list(range(24, 30))
    assert not set(prepared.train.manifest.subjects) & set(prepared.validation.manifest.subjects)
    for part in parts(prepared):
        batch = part.read(range(len(part)))
        for i, n in enumerate(map(int, part.names)):
            assert (part.manifest.labels["size"][i], part.manifest.labels["stage"][i]) == (n, n % 2)
            assert batch["pose"][i].tolist() == [n, -n]
            assert (batch["face"][i] == pixels(n + 500)).all()
            assert (batch["image"][i] == np.pad(pixels(n), [(0, 0), (2, 0), (0, 0)])[:, :8]).all()


def test_a_protocol_decodes_only_its_rows_and_may_share_subjects(data, tmp_path):
    data = replace(data, protocol="halves", targets=["size"])
    source = load(data, tmp_path)
    assert source.manifest.splits.shape[1] == 2 and (source.records >= 0).sum() == 20
    prepared = split(source, replace(data, fold=1))
    assert sorted(prepared.test.manifest.labels["size"]) == list(range(1, 20, 2))
    assert any("in both training and test" in note for note in prepared.notes)


@pytest.mark.parametrize(
    ("protocol", "expected"), [("", [102, 103, 104]), ("halves", [100, 102, 104])]
)
def test_the_test_set_can_come_from_another_builder(data, tmp_path, protocol, expected):
    prepared = prepare(
        replace(data, test_builder="other_squares", test_protocol=protocol), tmp_path
    )
    sizes = prepared.test.manifest.labels["size"].astype(int)
    assert sorted(sizes) == expected
    assert (prepared.test.read(range(len(sizes)))["image"] == [pixels(n) for n in sizes]).all()
    assert len(prepared.train) + len(prepared.validation) == 24


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"builder": "absent_squares"}, "Get squares.zip"),
        ({"builder": "nothing"}, "There are: .*rendered_eyes"),
        ({"builder": "rendered_eyes/huge"}, "huge"),
        ({"targets": ["sise"]}, "It has: size, stage"),
        ({"box": "pose"}, "It has: box"),
        ({"protocol": "thirds"}, "It has: fixed, halves"),
        ({"fold": 1}, "from 0 to 0"),
    ],
)
def test_refusals(data, tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        load(replace(data, **changes), tmp_path)
