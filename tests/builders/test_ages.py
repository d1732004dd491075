import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.builders.fixtures import write_fixture
from tests.builders.fixtures.files import write
from tfds_builders import MissingData
from tfds_builders.imdb_wiki.imdb_wiki_dataset_builder import ages


def names(table, role):
    return set(table["name"][table["role"] == role])


def test_morph2_labels_and_report(built):
    data = built("morph2")
    example = data.examples["009056_01F20.JPG"]
    assert [example[key] for key in ("age", "subject", "gender", "race")] == [
        20,
        "009056",
        "F",
        "W",
    ]
    assert len(data.table) == 40
    assert data.skipped == {"hidden file": 1, "listed image not found": 1, "unreadable image": 1}
    assert "unaligned" in data.notes
    assert "not a published split" in data.notes


@pytest.mark.parametrize("protocol, races", [("subject_exclusive", "BW"), ("setting_a", "W")])
def test_morph2_tests_each_photo_once(protocol, races, built):
    data = built("morph2")
    tested = [name for fold in range(5) for name in names(data.roles(protocol, fold), "test")]
    assert sorted(tested) == sorted(data.table["name"][data.table["race"].isin(list(races))])


def test_morph2_follows_published_lists(build, manual_dir):
    write_fixture("morph2", manual_dir)
    for fold in range(5):
        for role, name in [("train", "009055_0M16.JPG"), ("test", "009056_01F20.JPG")]:
            text = f",race,gender,age,filename,database\r\n7,0,1,16,{name},morph\r\n"
            if fold == 0:
                text = f"race gender age filename database\r\n0 1 16 {name} morph\r\n"
            write(manual_dir / f"RS_partial/Setting_1_fold{fold}_{role}.txt", text)
    data = build("morph2")
    for fold in (0, 4):
        assert names(data.roles("setting_a", fold), "train") == {"009055_0M16.JPG"}
        assert names(data.roles("setting_a", fold), "test") == {"009056_01F20.JPG"}
    (manual_dir / "RS_partial/Setting_1_fold3_test.txt").unlink()
    with pytest.raises(MissingData, match=r"fold3_test\.txt is missing"):
        build("morph2")


def test_morph2_draws_folds_from_a_list_of_photos(build, manual_dir):
    write_fixture("morph2", manual_dir)
    listed = sorted(path.name for path in manual_dir.rglob("0090[56]*_0[MF]*.JPG"))[:10]
    write(manual_dir / "morph_setting1.list", "".join(f"{name} {name[-6:-4]}\n" for name in listed))
    table = build("morph2").roles("setting_a", 3)
    assert names(table, "train") | names(table, "test") == set(listed)
    assert len(names(table, "test")) == 2


def test_morph2_aligns_by_landmarks_and_ignores_shifted_ages(build, manual_dir):
    write_fixture("morph2", manual_dir)
    root = manual_dir / "MORPH_nonCommercial"
    write(root / "morph_2008_nonCommercial.csv", ",id_num,race,age\n009055_0m16.jpg,9055,W,0\n")
    # A face lying on its side: the template turned a quarter clockwise, in a 100-pixel square.
    photo = Image.new("RGB", (100, 100))
    photo.paste((255, 0, 0), (55, 34, 61, 40))
    photo.paste((0, 0, 255), (55, 60, 61, 66))
    photo.save(root / "Album2/009055_0M16.JPG", quality=100, subsampling=0)
    write(manual_dir / "morph2_landmarks.csv", "009055_0M16.JPG,58,37,58,63,43,50,30,39.5,30,60.5")
    data = build("morph2")
    example = data.examples["009055_0M16.JPG"]
    np.testing.assert_allclose(
        example["image"][107, [95, 161]], [[255, 0, 0], [0, 0, 255]], atol=20
    )
    assert (example["age"], example["race"]) == (16, "W")
    assert "1 ages in" in data.notes
    assert "1 of 41 photos have landmarks" in data.notes


def test_morph2_without_races_has_no_setting_a(build, manual_dir):
    write_fixture("morph2", manual_dir)
    (manual_dir / "MORPH_nonCommercial/morph_2008_nonCommercial.csv").unlink()
    data = build("morph2")
    assert len(data.table) == 40
    with pytest.raises(MissingData, match="no photo for setting A"):
        data.roles("setting_a")


def test_adience_labels_and_report(built):
    data = built("adience")
    classes = data.table.groupby("split")["age_group"].agg(sorted)
    assert classes["fold0"] == [0, 1, 2, 3, 4, 4, 5, 6, 7]
    assert classes["fold3"] == list(range(8))
    misspelt = data.examples["30601250@N03/landmark_aligned_face.7.1000_67c7d20df9_o.jpg"]
    assert (misspelt["age_group"], misspelt["subject"], misspelt["gender"]) == (4, "7", "")
    assert data.skipped == {
        "repeated row": 1,
        "age is not one of the eight groups": 3,
        "listed image not found": 1,
    }
    for protocol in data.builder.PROTOCOLS:
        table = data.roles(protocol, 2)
        assert list(table["role"] == "test") == list(table["split"] == "fold2")


def test_adience_takes_coarse_faces_and_published_lists(build, manual_dir):
    write_fixture("adience", manual_dir)
    for path in list(manual_dir.glob("aligned/*/*")):
        path.rename(path.with_name(path.name.replace("landmark", "coarse_tilt")))
    shutil.move(manual_dir / "aligned", manual_dir / "faces")
    face = "30601251@N03/{}_aligned_face.10.101{}_67c7d20df9_o.jpg"
    for fold in range(5):
        for role, photos in {"train": [0, 1], "val": [1], "test": []}.items():
            text = "".join(f"{face.format('landmark', photo)} {photo}\n" for photo in photos)
            write(manual_dir / f"lists/test_fold_is_{fold}/age_{role}.txt", text)
    data = build("adience")
    table = data.roles("levi_hassner")
    assert names(table, "train") == {face.format("coarse_tilt", 0)}
    assert names(table, "validation") == {face.format("coarse_tilt", 1)}
    assert "coarsely aligned" in data.notes


def test_imdb_wiki_filters_and_joins_people(built):
    data = built("imdb_wiki")
    # Born on 30 June 1991 and on 30 July 1986, photographed in 2009.
    assert data.examples["wiki_crop/00/10000200_1981-5-5_2009.jpg"]["age"] == 18
    assert data.examples["imdb_crop/01/nm0000001_rm1075631616_1981-5-5_2009.jpg"]["age"] == 22
    sizes = data.table["subject"].value_counts()
    assert (sizes["person 0"], sizes["wiki/10000210"], sizes.sum()) == (4, 1, 24)
    assert data.skipped == {
        "no face found": 2,
        "face score below 1": 2,
        "second face": 2,
        "age outside 0 to 100": 4,
        "unknown gender": 2,
        "image too small": 2,
        "unreadable image": 2,
    }


@settings(derandomize=True, deadline=None)
@given(st.dates(), st.integers(1900, 2015))
def test_imdb_wiki_ages_agree_with_the_calendar(born, year):
    found = ages(np.array([born.toordinal() + 366.0]), np.array([float(year)]))
    assert found == [year - born.year - (born.month >= 7)]


def test_utkface_reads_odd_names_and_keeps_copies_together(built):
    data = built("utkface")
    for name, expected in {
        "7_1_3_20170116174525103.jpg": [7, "F", "indian"],
        "61_1_20170109142408075.jpg": [61, "F", ""],
        "53__0_20170116184028385.jpg": [53, "", "white"],
        "24_0_1_20170116220224657 .jpg": [24, "M", "black"],
        "55_0_0_20170116232725357jpg": [55, "M", "white"],
    }.items():
        example = data.examples[f"{name}.chip.jpg"]
        assert [example[key] for key in ("age", "gender", "race")] == expected
    copies = data.table[data.table["age"] <= 2]
    assert (len(copies), copies["split"].nunique()) == (7, 1)
    assert data.skipped == {"unrecognised file name": 1}
    assert "Built 50 examples, where a complete copy gives 23,708" in data.notes
