"""The README's examples run, and the docs' links lead somewhere."""

import re
import shlex
import shutil

import numpy as np
import pytest

from tests.recipes.photos import QUICK, ROOT, read_rows, start, write_photos

README = (ROOT / "README.md").read_text("utf-8")


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (block,) = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    names = {}
    exec(block, names)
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
