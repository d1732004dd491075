"""What each preset decides, and their runs from end to end."""

import logging
import os

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_poe as poe
from keras_poe.backbones.networks import mobilenet_v4, resnet, transformer
from keras_poe.config import checks, overrides, presets
from keras_poe.config.experiment import ExperimentConfig, as_size
from keras_poe.config.presets import Shape
from keras_poe.data.prepared import read_source
from keras_poe.data.run_folder import RunFolder
from keras_poe.data.shape import shape_of
from keras_poe.training.checkpoint import Checkpoints
from tests.library.support import quick
from tests.recipes.photos import LEARNS, frame_of, write_photos

PHOTOS = Shape(1000, 480, 640, 100)


def applied(shape=PHOTOS, **changes):
    return presets.applied(overrides.override(ExperimentConfig(), changes), shape)


@quick
@given(
    st.sampled_from(["accurate", "fast", "phone"]),
    st.integers(1, 10**7),
    st.integers(1, 5000),
    st.floats(0.1, 10),
    st.integers(2, 40),
)
def test_any_data_gets_valid_settings_and_keeps_its_shape(preset, count, height, aspect, levels):
    config = applied(Shape(count, height, height * aspect, levels), preset=preset)
    checks.check(config)
    rows, columns = as_size(config.data.image_size)
    assert columns / rows == pytest.approx(min(max(aspect, 0.25), 4), rel=0.3)
    fewer = applied(Shape(1 + count // 10, height, height * aspect, levels), preset=preset)
    assert fewer.trainer.epochs >= config.trainer.epochs >= 1


def test_the_default_is_a_transformer_unless_the_pictures_are_tiny():
    assert (applied().preset, applied().model.backbone) == ("accurate", "dinov2_small")
    assert applied(Shape(1000, 36, 60, 5)).model.backbone == "resnet18"
    assert applied(data={"image_size": 128}).model.backbone == "resnet18"


def test_only_pictures_with_detail_to_spare_get_more_patches():
    sizes = [applied(Shape(300, x, x, 5)).data.image_size for x in (90, 200, 280, 4000)]
    assert [as_size(size)[0] for size in sizes] == [112, 112, 140, 154]


def test_a_frozen_backbone_keeps_the_augmentation_that_lets_it_be_cached():
    assert applied(model={"frozen": 1}).augment == ExperimentConfig().augment != applied().augment


def test_heads_start_without_ridge_if_there_are_steps_enough_to_learn_each_level():
    grades = Shape(300, 480, 640, 5)
    for free in (applied(grades), applied(Shape(5600, 200, 200, 100))):
        assert (free.model.ridge_start, free.trainer.head_rate_factor) == (False, 10)
    for config in (
        applied(grades._replace(levels=23)),
        applied(grades._replace(train=100)),
        applied(grades, preset="fast"),
        applied(grades, trainer={"epochs": 3}),
        applied(grades, trainer={"minutes": 1}),
        applied(grades, model={"frozen": 1}),
        applied(grades, model={"ridge_start": True}),
    ):
        assert (config.model.ridge_start, config.trainer.head_rate_factor) == (True, 2)


def test_levels_are_counted_on_known_training_labels(tmp_path):
    table = frame_of(write_photos(tmp_path, 8)).drop(columns="subject")
    table["level"], table["other"] = [1, 1, 2, 3, None, None, 8, 9], [0, 1] * 4
    table["split"] = ["train"] * 6 + ["validation", "test"]
    config = overrides.override(ExperimentConfig(), {"data.targets": ["level", "other"]}).data
    assert shape_of(read_source(config, table, None), config).levels == 3


def test_fast_is_accurate_with_fewer_steps():
    fast, accurate = applied(preset="fast"), applied()
    assert fast.model == accurate.model and 3 * fast.trainer.epochs <= accurate.trainer.epochs


def test_what_is_given_stays():
    assert applied(trainer={"epochs": 77}).trainer.epochs == 77
    own = applied(model={"backbone": "resnet50"})
    assert (own.preset, own.trainer) == ("", ExperimentConfig().trainer)
    assert applied(preset="fast", model={"backbone": "resnet50"}).model.backbone == "resnet50"


@pytest.fixture
def shallow(monkeypatch, without_coverage_curve):
    """The first blocks of each pretrained network."""
    stages = resnet._resnet
    monkeypatch.setattr(resnet, "_resnet", lambda x, branch, depths: stages(x, branch, (1,)))
    monkeypatch.setattr(transformer, "_BLOCKS", 1)
    monkeypatch.setattr(mobilenet_v4, "_STAGES", {2: (96, [(5, 192, 5)]), 3: (128, [(3, 576, 3)])})


def test_phone_learns_from_accurate_and_unlabelled_images(shallow, tmp_path, monkeypatch, caplog):
    """With KERAS_POE_ALL_EXPERIMENTS set, it is also stopped and resumed, on two replicas."""
    thorough = bool(os.environ.get("KERAS_POE_ALL_EXPERIMENTS"))
    table = frame_of(write_photos(tmp_path / "labelled", 90, size=(90, 90)))
    more = frame_of(write_photos(tmp_path / "more", 12, seed=1, subjects="u"))
    pd.concat([table, more])[["image"]].to_csv(tmp_path / "unlabelled.csv", index=False)
    settings = {
        "data.unlabelled": str(tmp_path / "unlabelled.csv"),
        "trainer": {"epochs": 2, "batch_size": 64},
        "runtime": {"cpu_devices": 1 + thorough, "report": False, "precision": "float32"},
    }
    save, stops = Checkpoints.save, ["teacher"]

    def save_and_stop(self, *arguments):
        save(self, *arguments)
        if self.folder.parent.name in stops:
            stops.clear()
            raise KeyboardInterrupt

    if thorough:
        monkeypatch.setattr(Checkpoints, "save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            poe.train(table, "level", tmp_path / "run", settings, preset="phone")
    with caplog.at_level(logging.INFO):
        run = poe.train(table, "level", tmp_path / "run", settings, preset="phone")
    devices = "2 CPU replicas" if thorough else "the CPU"
    assert f"dinov2_small on {devices}, float32{', from step' * thorough}" in caplog.text
    assert f"mobilenet_v4 on {devices}" in caplog.text
    teacher = poe.load(run.path / "teacher")
    held_out = pd.read_csv(run.path / "examples.csv").query("split in ['validation', 'test']")
    assert f"Left out {len(held_out)} others" in caplog.text
    tested = [pd.read_csv(x.path / "predictions.csv")["image"].tolist() for x in (run, teacher)]
    assert tested[0] == tested[1]
    assert teacher.metrics["targets"]["level"]["mae"] < 12  # A constant's is 25.
    assert RunFolder(run.path).current_export() == "int8"
    assert poe.load(run.path / "model.tflite").predict(more)["familiar"].dtype == bool


@pytest.mark.skipif(not os.environ.get("KERAS_POE_ALL_EXPERIMENTS"), reason="It takes minutes.")
def test_fast_resumes_on_two_replicas_and_exports(shallow, tmp_path, monkeypatch, caplog):
    table = frame_of(write_photos(tmp_path, 90, size=(90, 90)))
    settings = {"runtime": {"cpu_devices": 2, "checkpoint_seconds": 0, "precision": "float32"}}
    save = Checkpoints.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoints, "save", save_and_stop)
        poe.train(table, "level", tmp_path / "run", settings, preset="fast")
    with caplog.at_level(logging.INFO):
        run = poe.train(table, "level", tmp_path / "run", settings, preset="fast")
    assert "dinov2_small on 2 CPU replicas, float32, from step" in caplog.text
    assert run.metrics["targets"]["level"]["mae"] < 12  # A constant's is 25.
    assert all(map(RunFolder(run.path).current_export, ["saved_model", "model.tflite"]))
    graph = (run.path / "saved_model/saved_model.pb").read_bytes()
    assert b"_XlaMustCompile" not in graph


def test_a_run_names_wrong_labels_keeps_its_decisions_and_warns_of_other_pictures(tmp_path, caplog):
    table = frame_of(write_photos(tmp_path, 300)).drop(columns="subject")
    table["split"] = ["train"] * 150 + ["validation"] * 100 + ["test"] * 50
    table.loc[[0, 19, 41], "level"] = [70, 10, 80]
    decisions = {"evaluation.decisions": {"high": {"at_least": 50, "risk": 0.1}}}
    run = poe.train(table, "level", tmp_path / "run", LEARNS | decisions)
    assert set(pd.read_csv(run.path / "suspects.csv")["image"][:3]) == {
        *table["image"][[0, 19, 41]]
    }
    found = pd.read_csv(run.path / "predictions.csv")
    assert (found["high"] == (found["level_label"] >= 50)).mean() > 0.8
    with caplog.at_level(logging.WARNING):
        others = run.predict(write_photos(tmp_path / "dark", 20, cast=-200))
    assert "Unfamiliar images: 20 of 20" in caplog.text and not others["high"].any()
    strict = {"evaluation.decisions": {"high": {"at_least": 50, "risk": 0.001}}}
    with pytest.raises(poe.UserError, match="needs 2,302 independent"):
        poe.train(table, "level", tmp_path / "strict", LEARNS | strict)
