"""The README's examples run, and the docs' links lead somewhere."""

import functools
import re
import shlex
import shutil

import numpy as np
import pytest

import keras_poe as poe
from tests.recipes.photos import QUICK, ROOT, frame_of, read_rows, start, write_photos

README = (ROOT / "README.md").read_text("utf-8")


def blocks(page):
    return re.findall(r"```python\n(.*?)```", page, re.DOTALL)


def test_three_lines_go_from_a_dataframe_to_predictions(tmp_path, monkeypatch):
    """With every default, but for the size of the images and the number of epochs."""
    monkeypatch.chdir(tmp_path)
    small = {"data.image_size": 32, "trainer.epochs": 1}
    monkeypatch.setattr(poe, "train", functools.partial(poe.train, settings=small), raising=False)
    names = {"table": frame_of(write_photos(tmp_path, 60)).rename(columns={"level": "age"})}
    shutil.copytree(tmp_path / "images", tmp_path / "new_photos")
    assert len(blocks(README)[0].strip().split("\n")) == 4  # With an empty one.
    exec(blocks(README)[0], names)
    assert list(names["ages"])[:5] == ["image", "age", "age_std", "age_lower", "age_upper"]
    assert len(names["ages"].dropna(subset="age_upper")) == 60


def test_the_fit_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    block = blocks((ROOT / "docs/python.md").read_text("utf-8"))[1].replace("resnet18", "tiny")
    table = frame_of(write_photos(tmp_path, 60)).rename(columns={"level": "age"})
    exec(block, {"poe": poe, "table": table})
    assert poe.load("age.keras").predict(table)["age_upper"].notna().all()


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks(README)[1], names)
    out, ages = names["out"], names["ages"][1500:]
    assert np.mean((out["age_lower"] <= ages) & (ages <= out["age_upper"])) > 0.85
    assert np.abs(out["age"] - ages).mean() < 8


def test_the_commands_run(tmp_path):
    labels = write_photos(tmp_path, count=60)
    labels.write_text(labels.read_text().replace("level", "age"))
    shutil.copytree(tmp_path / "images", tmp_path / "new_photos")
    commands = re.findall(r"^keras-poe (.*?)(?:#.*)?$", README, re.MULTILINE)
    assert [command.split()[0] for command in commands] == ["train", "predict"]
    for command, more in zip(commands, ([f"--params_override={QUICK}"], []), strict=True):
        process = start([*shlex.split(command), *more], cwd=tmp_path)
        printed = process.communicate()[0]
        assert process.returncode == 0, printed
    assert len(read_rows(tmp_path / "ages.csv")) == 60


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))])
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
