"""`model.start_from`: more labels for a finished run, or its backbone for another data set."""

import shutil

import numpy as np
import pandas as pd
import pytest

import keras_poe as poe
from tests.recipes.photos import LEARNS, frame_of, write_photos

pytestmark = pytest.mark.usefixtures("without_coverage_curve")


@pytest.fixture(scope="module")
def life(tmp_path_factory):
    """A run on 180 photos with levels up to 70, and a table of 60 more that reach 90."""
    folder = tmp_path_factory.mktemp("parent")
    table = frame_of(write_photos(folder / "photos", 300)).drop(columns="subject")
    first = table[table["level"] <= 70][:180]
    return poe.train(first, "level", folder / "run", LEARNS), first, table.drop(first.index)[-60:]


def splits(run):
    return pd.read_csv(run.path / "examples.csv").set_index("image")["split"]


@pytest.mark.parametrize("only_the_new", [False, True])
def test_more_labels_keep_the_splits_and_widen_the_scale(life, tmp_path, capsys, only_the_new):
    parent, first, more = life
    table = more if only_the_new else pd.concat([first, more]).sample(frac=1, random_state=0)
    run = poe.train(
        table,
        model_dir=tmp_path,
        settings={
            "model.start_from": parent.path,
            "runtime.export": False,
            "runtime.report": False,
        },
    )
    assert splits(run)[first["image"]].tolist() == splits(parent).tolist()
    assert set(splits(run)[more["image"]]) == {"train"}
    assert run.model.scales["level"] == poe.Scale.range(0, 90, 10)
    before = parent.metrics["targets"]["level"]["mae"]
    assert run.metrics["parent"]["targets"]["level"]["mae"] == pytest.approx(before)
    assert f"(before: {before:.4g}, on the same images)" in capsys.readouterr().out


def test_a_wider_run_starts_with_the_parents_predictions(life, tmp_path):
    parent, first, more = life
    still = {"model.start_from": parent.path, "trainer.learning_rate": 0, "trainer.epochs": 1}
    wider = pd.concat([first, more[more["level"] == 90][:2]])
    child = poe.train(wider, "level", tmp_path, LEARNS | still)
    assert len(child.model.scales["level"]) > len(parent.model.scales["level"])
    moved = child.predict(first)["level"] - parent.predict(first)["level"]
    assert moved.abs().mean() < 4


def test_another_data_set_gets_the_backbone_alone(life, tmp_path):
    parent, labels = life[0], write_photos(tmp_path / "other", seed=7)
    settings = LEARNS | {
        "model.start_from": parent.path,
        "trainer": {"learning_rate": 0, "epochs": 1},
    }
    run = poe.train(
        frame_of(labels).eval("level = level / 10"), "level", tmp_path / "run", settings
    )
    assert run.model.scales["level"] == poe.Scale.range(0, 9) and "parent" not in run.metrics
    np.testing.assert_array_equal(run.model.get_weights()[0], parent.model.get_weights()[0])


def test_a_teacher_is_refused_at_another_size_and_path(life, tmp_path):
    teacher, first, _ = life
    moved = [
        shutil.copy(path, tmp_path / f"other_{n}.png") for n, path in enumerate(first["image"])
    ]
    settings = LEARNS | {"data.image_size": 12, "data.split_seed": 1}
    settings["trainer.distillation.teachers"] = teacher.path
    with pytest.raises(poe.UserError, match="of this run's test images"):
        poe.train(first.assign(image=moved), "level", tmp_path / "run", settings)


def test_a_student_passes_on_what_its_teacher_saw(life, tmp_path):
    teacher, first, _ = life
    other = frame_of(write_photos(tmp_path / "other", seed=8))
    settings = LEARNS | {"trainer.distillation.teachers": teacher.path, "trainer.epochs": 1}
    student = poe.train(other, "level", tmp_path / "student", settings)
    assert student.evaluate(first)["examples"] == (splits(teacher) != "train").sum()
