import subprocess
import sys
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_poe.data.cells import read_numbers, text_cell
from keras_poe.errors import UserError
from tests.data.samples import config, label_file, load, pixels, read_labels, save

CLEAN = "image,size,split\nim/café.png,1.5,train\nim/b.png,-2,validation\nim/c.png,1200.25,test\n"
FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace("1.5", "1,5").replace("1200.", "1.200,"),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("1200.25", '"1200,25"'),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "typographic numbers": CLEAN.replace("-2", "−\uff12").replace("1200", "1\u00a0200"),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "header case": CLEAN.replace("image,size,split", " Image , SIZE,Split "),
    "split case": CLEAN.replace("train", " Train ").replace("test", "TEST"),
    "val": CLEAN.replace("validation", "val"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "title": "Image,,\nSizes; measured, in mm\n\n" + CLEAN,
    "repeated header": CLEAN.replace("im/c.png", "image,size,split\nim/c.png"),
    "backslashes": CLEAN.replace("/", "\\"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "path case": CLEAN.replace("im/b.png", "IM/B.PNG"),
    "system files": CLEAN + "im/._b.png,1,train\nim/.DS_Store,1,train\n",
}


def write(folder, content):
    path = folder / "labels.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(tmp_path, form):
    for seed, name in enumerate(["café", "b", "c"]):
        save(tmp_path / "im" / f"{name}.png", seed)
    source = load(config(write(tmp_path, FORMS[form]), targets=["size"]), tmp_path)
    used = np.flatnonzero(source.records >= 0)
    examples = source.subset(used)
    assert source.manifest.splits[used, 0].tolist() == ["train", "validation", "test"]
    assert examples.manifest.labels["size"].tolist() == [1.5, -2, 1200.25]
    np.testing.assert_array_equal(examples.read([0, 1, 2])["image"], [pixels(i) for i in range(3)])


def test_all_problems_are_listed_with_their_spreadsheet_rows(tmp_path):
    save(tmp_path / "a.png", 0)
    (tmp_path / "bad.png").write_text("not an image")
    rows = ["Title", "image,age", "a.png,1", "", "gone.png,2", "bad.png,3", "a.png,unknown"]
    rows += ["a.png,1,5", ",4", "skipped.png,", "a.png,NaN!", "a.png,1e99"]
    with pytest.raises(UserError) as error:
        load(config(write(tmp_path, "\n".join(rows))), tmp_path)
    expected = [
        "7 problems",
        'row 5: "gone.png" does not exist',
        'row 6: "bad.png" is not a JPEG',
        'row 7: `age` is "unknown", not a number',
        "row 8: it has more cells",
        "row 9: `image` is empty",
        'row 11: `age` is "NaN!"',
        'row 12: `age` is "1e99"',
        "Fix these rows",
    ]
    for line, part in zip(str(error.value).splitlines(), expected, strict=True):
        assert part in line


def test_an_empty_label_skips_its_row(tmp_path):
    listing = read_labels(config(label_file(tmp_path, age=[1, "", 3])))
    assert listing.splits[:, 0].tolist() == ["train", "", "train"]
    assert listing.notes == ["Skipped 1 row with no label: 3."]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "It is empty"),
        ("file,age\na.png,1", {}, 'no column that names image files .* starts with "file,age"'),
        ("image,age\n", {}, "no rows"),
        ("image\na.png", {}, "no column of labels"),
        ("image,age\na.png,", {}, "no usable row"),
        ("image,pan,tilt,subject\na.png,1,2,x", {}, "labels: pan, tilt. Choose"),
        (
            "image,pan\na.png,1",
            {"targets": ["pen"]},
            "no column `pen`. Its columns are: image, pan",
        ),
        ("image,age,Age\na.png,1,2", {"targets": ["age"]}, "2 columns named"),
        ('image,age,note\na.png,1,"oh\nb.png,2,', {"targets": ["age"]}, "row 2: a quote"),
        (b"PK\x03\x04\x14\x00\x00\x00image", {}, "not a CSV text file"),
        ("image,rot\na.png,mild\nb.png,bad", {}, "mild, bad. Give their order"),
        ("image,rot\na.png,mild", {"grades": ["mild", "Mild"]}, "each named once"),
        ("image,rot\na.png,mold", {"grades": ["mild", "bad"]}, "row 2: .* not one of the grades"),
        ("image,age,split\na.png,1,tset", {}, 'row 2: `split` is "tset"'),
        ("image,age,split\na.png,1,train\nb.png,1,", {}, 'row 3: `split` is ""'),
        ("image,age,split\na.png,1,train\n./a.png,1,test", {}, "row 3: the file .* at row 2"),
        ("image,age,subject,split\na,1,P1,train\nb,1,p1,val", {}, "row 3: the subject .* row 2"),
        ("image,age,subject\na,1,p1\nb,1,", {}, "row 3: `subject` is empty"),
        ("image,age\na.png,1", {"scales": {"aeg": {"count": 5}}}, "`aeg`, which is not a target"),
        ("image,age\na.png,1", {"test_share": 0.9}, "add up to less than 1"),
        ("image,age\na.png,1", {"folds": 3, "fold": 3}, "from 0 to 2"),
        ("image,age\na.png,1", {"resize": 4}, "cannot be larger"),
    ],
)
def test_refusals_name_the_cause(tmp_path, content, options, message):
    with pytest.raises(UserError, match=message):
        load(config(write(tmp_path, content), **options), tmp_path)


def test_grades_follow_the_stated_order_and_only_apply_to_names(tmp_path):
    path = label_file(tmp_path, rot=["HIGH ", "low", " Mid"], age=[3, 1, 2])
    listing = read_labels(config(path, targets=["Rot", "age"], grades=["low", "mid", "high"]))
    assert listing.labels["Rot"].tolist() == [2, 0, 1]
    assert listing.labels["age"].tolist() == [3, 1, 2]
    assert listing.grades == {"Rot": ("low", "mid", "high")}


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (["1.234"], ",", 1.234),
        (["1,234"], ";", 1.234),
        (["1,234", "2.5"], ",", 1234),
        (["1.234", "2,5"], ";", 1234),
        (["1.234", "0.125"], ";", 1.234),
        (["1,234", "1,234,567"], ",", 1234),
        (["1,234", "7"], ",", np.nan),
        (["1.234", "7"], ";", np.nan),
        (["1.234", "1,5", "2.5"], ",", 1.234),
    ],
)
def test_three_digits_after_a_mark_follow_the_column_or_are_refused(cells, delimiter, expected):
    values, problems, _ = read_numbers(cells, delimiter)
    np.testing.assert_equal(values[0], expected)
    assert ("could be 1234 or 1.2340" in problems.get(0, "")) == np.isnan(expected)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=5))
def test_numbers_survive_either_decimal_mark(numbers):
    assert read_numbers([repr(x) for x in numbers])[0].tolist() == numbers
    assert read_numbers([repr(x).replace(".", ",") for x in numbers], ";")[0].tolist() == numbers


@pytest.mark.parametrize("top", ["", "Train/"])
def test_a_folder_for_each_grade(tmp_path, top):
    for seed, name in enumerate(["10/a.PNG", "2/deep/b.png", "1/c.png", "loose.png"]):
        save(tmp_path / f"{top}{name}", seed)
    for junk in ["1/.DS_Store", "1/._c.png", "1/notes.txt"]:
        (tmp_path / f"{top}{junk}").write_text("junk")
    listing = load(config(tmp_path), tmp_path).manifest
    assert listing.names.tolist() == [
        f"{top}{name}" for name in ["1/c.png", "2/deep/b.png", "10/a.PNG"]
    ]
    assert listing.labels["grade"].tolist() == [1, 2, 10]
    assert bool(listing.split_by) == bool(top)
    assert listing.notes == [
        f"Skipped 1 file not named as images: {top}1/notes.txt.",
        "Skipped 1 image outside the grades' folders.",
    ]


def test_named_folders_need_their_order(tmp_path):
    for seed, name in enumerate(["train/ripe/a.png", "val/green/b.png"]):
        save(tmp_path / name, seed)
    with pytest.raises(UserError, match="--grades"):
        read_labels(config(tmp_path))
    listing = read_labels(config(tmp_path, targets=["stage"], grades=["green", "ripe"]))
    assert listing.labels["stage"].tolist() == [1, 0]
    assert listing.splits[:, 0].tolist() == ["train", "validation"]


def test_a_folder_with_a_label_file_points_to_it(tmp_path):
    with pytest.raises(UserError, match=r"pass --data=.*labels\.csv"):
        read_labels(config(label_file(tmp_path, age=[1]).parent))


def test_formulas_stay_text():
    assert [text_cell(f"{start}A1") for start in "=+-@\t\r"] == [f"'{s}A1" for s in "=+-@\t\r"]
    assert text_cell("a=1.png") == "a=1.png"


def test_importing_does_not_load_tensorflow():
    code = "import sys, keras_poe.run; assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("alias", ["im/../im/a.png", "folder_link/a.png", "file_link.png"])
def test_one_file_under_two_names_cannot_be_in_two_splits(tmp_path, alias):
    save(tmp_path / "im/a.png", 0)
    (tmp_path / "folder_link").symlink_to(tmp_path / "im")
    (tmp_path / "file_link.png").symlink_to(tmp_path / "im/a.png")
    path = tmp_path / "labels.csv"
    path.write_text(f"image,size,split\nim/a.png,1,train\n{alias},2,test\n")
    ((row, cause),) = read_labels(config(path)).problems
    assert row == 1 and "is in test here and in train" in cause
