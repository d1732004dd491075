import shutil
import sys

import pandas as pd
import pytest

from tests.builders.fixtures import write_fixture
from tests.builders.fixtures.scenes import FIRST_PHOTO
from tfds_builders import Elpv, HistoricalColor, MissingData


def test_aesthetics_scores_are_medians_rounded_down(built):
    data = built("image_aesthetics")
    scores = [data.examples[f"{FIRST_PHOTO + index}.jpg"]["score"] for index in range(6)]
    assert scores == [0, 1, 2, 3, 4, 2]
    assert data.skipped == {
        "placeholder: the same file as another photo's": 2,
        "unreadable image": 1,
        "listed image not found": 1,
    }


def test_aesthetics_roles_depend_on_the_photo_alone(built):
    data = built("image_aesthetics")
    whole, animals = data.roles("all", 1), data.roles("animals", 1)
    chosen = whole["category"] == "animals"
    assert chosen.sum() == 24
    assert list(animals["role"]) == list(whole["role"].where(chosen, ""))
    assert list(data.builder.assign(data.table[::2], "all", 1)) == list(whole["role"][::2])
    assert list(whole["role"]) != list(data.roles("all", 2)["role"])


def test_aesthetics_with_the_zipped_table_alone_asks_for_photos(build, manual_dir):
    write_fixture("image_aesthetics", manual_dir)
    shutil.rmtree(manual_dir / "image_aesthetics")
    table = manual_dir / "beauty-icwsm15-dataset.tsv"
    shutil.make_archive(table, "zip", manual_dir, table.name)
    table.unlink()
    with pytest.raises(MissingData, match=r"100 listed image not found.*Flickr"):
        build("image_aesthetics")


def test_historical_color_labels_are_the_folders(built):
    data = built("historical_color")
    assert list(data.table["name"].str[:4].astype(int)) == list(1930 + 10 * data.table["decade"])
    assert len(data.table) == 65
    assert data.skipped == {"hidden file": 1}


def test_historical_color_takes_210_5_and_50_of_each_decade(tmp_path):
    table = pd.DataFrame({"name": [f"{i}.jpg" for i in range(1325)], "decade": [*range(5)] * 265})
    builder = HistoricalColor(data_dir=tmp_path)
    repeats = [builder.assign(table, "random", repeat) for repeat in range(10)]
    for roles in repeats:
        counts = pd.crosstab(table["decade"], roles)[["train", "validation", "test"]]
        assert (counts == [210, 5, 50]).all(axis=None)
    assert len({tuple(roles) for roles in repeats}) == 10


def test_elpv_is_split_evenly_within_each_grade(tmp_path):
    builder = Elpv(data_dir=tmp_path)
    builder.download_and_prepare()
    table = builder.read_table().set_index("name")
    assert table["grade"].value_counts(sort=False).to_dict() == {0: 1508, 1: 295, 2: 106, 3: 715}
    assert table.loc["cell0001.png", ["grade", "cell_type"]].tolist() == [3, "mono"]
    shares = pd.crosstab(table["grade"], table["split"], normalize="index")
    assert (abs(shares[["train", "validation", "test"]] - [0.7, 0.1, 0.2]) < 0.015).all(axis=None)


def test_elpv_names_its_missing_package(build, monkeypatch):
    monkeypatch.setitem(sys.modules, "elpv_dataset", None)
    with pytest.raises(MissingData, match="pip install elpv-dataset"):
        build("elpv")
