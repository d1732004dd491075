"""Label files as they are shipped: the columns, the names, and what is wrong without a word."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from keras_poe.data import labels
from keras_poe.data.cells import from_text_cell, read_numbers, text_cell
from keras_poe.data.outliers import outliers
from keras_poe.errors import UserError
from tests.data.samples import config, label_file, load, parts, pixels, prepare, read_labels, save

ROWS = [("7", 1.5), ("8", 30), ("9", 7)]


@pytest.fixture
def folder(tmp_path):
    for name, _ in ROWS:
        save(tmp_path / f"pictures/large/{name}.png", int(name))
    return tmp_path


def lines(header, form):
    return header + "".join(form.format(*row) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    "text",
    [
        lines("id,age\n", "{},{}"),
        lines("id,age\n", "{}.0,{}"),
        lines("File name,age,,\n", "{}.PNG,{},,"),
        lines("age;photo\n", "{1};large/{0}").replace("1.5", "1,5"),
        lines("Ages of the sample\n\nfilename\tage\n", "{}.png\t{}"),
        lines(",age\n", "{}.png,{}"),
        lines("", "{}.png {}"),
        lines("# name age\n", "  pictures/large/{}.png    {} "),
        lines("", "{},{}"),
        lines("image,path,age\n", "x{0},{0}.png,{1}"),
        lines("path,age\n", "C:\\Users\\me\\pictures\\large\\{}.png,{}"),
    ],
)
def test_images_are_found_however_they_are_named(folder, text):
    (folder / "labels.txt").write_text(text)
    source = load(config(folder / "labels.txt", targets=["age"]), folder)
    assert source.manifest.labels["age"].tolist() == [1.5, 30, 7]
    np.testing.assert_array_equal(source.read([0, 1, 2])["image"], [pixels(n) for n in (7, 8, 9)])


def test_a_list_without_a_header_keeps_a_first_row_whose_file_is_missing(folder):
    (folder / "list.txt").write_text(lines("6.png 4\n", "{}.png {}"))
    with pytest.raises(UserError, match=r'row 1: "6.png" does not exist'):
        load(config(folder / "list.txt"), folder)


def test_a_workbook_is_read_as_its_csv_is(folder):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the sheet beside this one"])
    sheet = book.create_sheet()
    for row in [["Title"], [], ["id", "share"], *([int(n), x / 100] for n, x in ROWS)]:
        sheet.append(row)
    for cell in sheet["B"]:
        cell.number_format = "0%"
    book.save(folder / "labels.xlsx")
    manifest = read_labels(config(folder / "labels.xlsx"))
    assert manifest.labels["share"].tolist() == [1.5, 30, 7] and manifest.units == {"share": "%"}
    assert manifest.places.tolist() == [4, 5, 6]


def test_a_name_that_matches_two_files_is_refused_with_both(folder):
    save(folder / "pictures/small/8.png", 0)
    (folder / "labels.csv").write_text(lines("id,age\n", "{},{}"))
    with pytest.raises(UserError, match=r"row 3: .*large/8.png.* and .*small/8.png"):
        load(config(folder / "labels.csv"), folder)
    assert (
        len(load(config(folder / "labels.csv", image_dir=f"{folder}/pictures/large"), folder)) == 3
    )


def test_a_name_in_one_folder_is_not_taken_from_another(folder):
    (folder / "labels.csv").write_text(lines("image,age\n", "small/{}.png,{}"))
    with pytest.raises(UserError, match="3 problems"):
        load(config(folder / "labels.csv"), folder)


@pytest.mark.parametrize("name", ["patient_id", "PatientID", "Person", "subject no.", "lesion_id"])
def test_a_column_that_names_people_is_the_subject(tmp_path, name):
    people = [f"{n // 6}{'.0' * (n % 2)}" for n in range(60)]
    path = label_file(tmp_path, y=range(60), patient_age=range(60), **{name: people})
    data = prepare(config(path, targets=["y"]), tmp_path)
    assert all(len(part) % 6 == 0 for part in parts(data))
    assert sum(len(set(part.manifest.labels["y"] // 6)) for part in parts(data)) == 10
    assert f"subjects from `{name}`" in data.describe()[0]


@pytest.mark.parametrize(
    ("columns", "role"),
    [
        ({"patient": "ab", "person_id": "cd"}, "subject"),
        ({"set": ["train", "test"], "usage": ["Training", "val"]}, "split"),
    ],
)
def test_two_columns_that_could_be_it_are_both_named(tmp_path, columns, role):
    path, (first, second) = label_file(tmp_path, y=[1, 2], **columns), columns
    with pytest.raises(UserError, match=f"`{first}` and `{second}` could each be the {role}"):
        read_labels(config(path, targets=["y"]))
    assert second in read_labels(config(path, targets=["y"], columns={role: second})).reading


@pytest.mark.parametrize(
    "column", [{"set": ["Training", "valid", "training"]}, {"is_valid": [False, True, False]}]
)
def test_a_column_of_split_words_is_the_split(tmp_path, column):
    manifest = read_labels(config(label_file(tmp_path, y=range(3), **column)))
    assert manifest.splits[:, 0].tolist() == ["train", "validation", "train"]


@pytest.mark.parametrize(
    ("form", "sides", "settings"),
    [
        ("{}_{}.png", ("left", "right"), {}),
        ("{1}/{0}.png", ("Left", "Right"), {}),
        ("knee{}{}.png", "LR", {}),
        ("p{}-visit{}.png", "12", {"subject_pattern": r"p(\d+)"}),
    ],
)
def test_names_can_tell_the_subject(tmp_path, form, sides, settings):
    names = [form.format(n // 2, sides[n % 2]) for n in range(40)]
    for seed, name in enumerate(names):
        save(tmp_path / name, seed)
    pd.DataFrame({"image": names, "y": range(40)}).to_csv(tmp_path / "l.csv", index=False)
    data = prepare(config(tmp_path / "l.csv", **settings), tmp_path)
    assert sum(len(set(part.manifest.labels["y"] // 2)) for part in parts(data)) == 20


def test_merged_cells_are_refused_beside_a_split_column_too(tmp_path):
    path = label_file(
        tmp_path, y=range(4), subject=["a", "", "b", ""], split=["", "", "test", "test"]
    )
    with pytest.raises(UserError, match="row 3: `subject` is empty"):
        load(config(path), tmp_path)


def test_missing_values_are_skipped_and_counted(tmp_path):
    path = label_file(tmp_path, y=[1, "NA", "n/a", "NaN", "?", "null", "#N/A", "-1.0", 2])
    manifest = read_labels(config(path, missing_values=["-1"]))
    assert not manifest.problems and manifest.notes[0].startswith("Skipped 7 rows with no label")


def test_grades_match_in_any_spelling_and_come_before_missing_values(tmp_path):
    path = label_file(tmp_path, y=["0.0", "NA", "01", "?"])
    manifest = read_labels(config(path, grades=["NA", "0", "1"]))
    np.testing.assert_array_equal(manifest.labels["y"], [1, 0, 2, np.nan])


def test_an_ordered_categorical_column_gives_its_grades():
    grades = pd.Categorical(["high", "low"], ["low", "mid", "high"], ordered=True)
    frame = pd.DataFrame({"image": [pixels(0), pixels(1)], "y": grades})
    assert labels.read_labels(frame, config("")).labels["y"].tolist() == [2, 0]


@pytest.mark.parametrize(
    ("usual", "far"),
    [
        (range(1, 100), [2500]),
        (range(1, 100), [-999, 999, 2500]),
        (range(4), [999] * 30),
        (range(4), [9] * 5),
        (range(2), [99]),
        (np.linspace(0, 1, 50), [-9999] * 3),
    ],
)
def test_far_labels_are_outliers(usual, far):
    values = np.array([*usual] * 20 + far, float)
    assert values[outliers(values)].tolist() == far


@pytest.mark.parametrize("tail", ["lognormal", "pareto", "geometric", "doses"])
def test_a_long_tail_is_not(tail):
    def draw(random):
        return {
            "lognormal": random.lognormal(0, 2, 1000),
            "pareto": random.pareto(1, 1000),
            "geometric": random.geometric(0.3, 1000),
            "doses": random.choice([0, 1, 10, 100, 1000], 1000),
        }[tail].astype(float)

    assert sum(outliers(draw(np.random.default_rng(seed))).any() for seed in range(200)) <= 2


def test_an_outlier_stops_the_run_and_can_be_kept(tmp_path):
    path = label_file(tmp_path, y=[2500, *range(30)])
    with pytest.raises(UserError, match=r"row 2: .*missing_values.*allow_outliers=y"):
        load(config(path), tmp_path)
    assert len(load(config(path, allow_outliers=["y"]), tmp_path)) == 31


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected", "unit"),
    [
        (["1.250"] * 9 + ["1,5"], ",", [1.25] * 9 + [np.nan], ""),
        (["1,250"] * 9 + ["1.5"], ";", [1.25] * 9 + [np.nan], ""),
        (["1.250"] * 9 + ["1.000.000"], ",", [1.25] * 9 + [np.nan], ""),
        (["25%", "7.5 %", "0"], ",", [25, 7.5, 0], "%"),
        (["25%", "30%", "0.3"], ",", [25, 30, np.nan], "%"),
        (["−30°", "15º"], ",", [-30, 15], "°"),
        (["$1,000", "$950", "-$3.50"], ",", [1000, 950, -3.5], "$"),
        (["1.000 €", "950 €"], ";", [1000, 950], "€"),
        (["2 kg", "3kg", "500 g"], ",", [2, 3, np.nan], "kg"),
        (["12", "13", "14 months"], ",", [12, 13, np.nan], ""),
        (["1e3", "2"], ",", [1000, 2], ""),
    ],
)
def test_units_and_odd_cells(cells, delimiter, expected, unit):
    found = read_numbers(cells, delimiter)
    np.testing.assert_array_equal(found.values, expected)
    assert (found.unit, list(found.problems)) == (unit, np.flatnonzero(np.isnan(expected)).tolist())


def test_valid_utf_8_is_utf_8(tmp_path):
    path = label_file(tmp_path, y=["1250.5", "30", "x", "4000", "7"])
    path.write_bytes(path.read_bytes().replace(b"x", "−12.25".encode()))
    assert read_labels(config(path)).labels["y"][2] == -12.25


def test_problems_are_capped_and_grouped(tmp_path):
    rows = "".join(f"{n}.png,{'oops' if n == 900 else 1}\n" for n in range(1000))
    (tmp_path / "labels.csv").write_text(f"image,y\n{rows}")
    with pytest.raises(UserError) as error:
        load(config(tmp_path / "labels.csv"), tmp_path)
    message = str(error.value)
    assert len(message.splitlines()) == 9 and "995 more" in message and "oops" in message


@pytest.mark.parametrize("text", ["=A1", "'=A1", "-15", "-", "++", "-a", "'a", "@x", "+1+1"])
def test_a_text_cell_reads_back(text):
    assert from_text_cell(text_cell(text)) == text
    assert (text_cell(text) == text) == (text in ("-15", "-", "++", "'a"))
