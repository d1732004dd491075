"""Whole runs on labels and inputs that are awkward."""

import os

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import keras_poe as poe
from keras_poe.training.loop import Loop
from recipes import cli
from tests.recipes.photos import GRADES, LEARNS, frame_of, read_rows, train_arguments, write_photos

pytestmark = pytest.mark.usefixtures("without_coverage_curve")


@pytest.fixture
def table(labels):
    return frame_of(labels)


def test_a_row_trains_the_targets_that_it_has(table, tmp_path):
    table.loc[table.index % 3 == 0, "level"] = np.nan
    table.loc[table.index % 3 == 1, "grade"] = None
    settings = LEARNS | {"runtime.report": True, "runtime.export": True}
    run = poe.train(table, ["level", "grade"], tmp_path, settings, grades=GRADES)
    examples = pd.read_csv(tmp_path / "examples.csv")
    assert len(examples) == len(table)
    for target, found in run.metrics["targets"].items():
        assert found["examples"] == examples[target][examples["split"] == "test"].count()
        assert found["mae"] < 0.5 * found["baseline_mae"]
    assert run.export("int8").calibration.keys() == {"level", "grade"}


def test_further_inputs_of_every_kind_are_standardised(table, tmp_path):
    random = np.random.default_rng(0)
    table = table.assign(
        weight=1e6 + 1e4 * random.integers(0, 5, len(table)),
        male=random.random(len(table)) < 0.5,
        site=random.choice(["North", "south"], len(table)),
        flat=7.5,
    )
    table["y"] = (table["weight"] - 1e6) / 1e4 + 5 * table["male"] + 10 * (table["site"] == "south")
    settings = LEARNS | {"data.inputs": ["weight", "male", "site", "flat"], "runtime.export": True}
    run = poe.train(
        table, "y", tmp_path, settings | {"model.backbone": "eye_net", "trainer.epochs": 30}
    )
    found = run.evaluate()["targets"]["y"]
    assert found["mae"] < 0.4 * found["baseline_mae"]
    changed = table.assign(flat=-900, male=table["male"].map({True: "Yes", False: "no"}))
    np.testing.assert_array_equal(run.predict(changed)["y_std"], run.predict(table)["y_std"])
    assert "not one of north, south" in run.predict(table.assign(site="east"))["error"][0]


def test_large_labels_are_exact(table, tmp_path):
    table["day"] = 20240101 + table["level"] // 10
    settings = LEARNS | {"runtime.export": True, "runtime.report": True}
    run = poe.train(table, "day", tmp_path, settings)
    found = run.predict(table)
    assert (found["day"] % 2).nunique() == 2 and (found["day"] - table["day"]).abs().mean() < 1
    assert run.metrics["targets"]["day"]["error_by_label"]["label"][0] == "20240101"
    assert run.export("int8").calibration["day"].coverage == 0.9


def test_a_long_tail_gets_bins_that_follow_it(table, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.05, len(table))
    table["price"] = (10 * np.exp(table["level"] / 10 + noise)).round(2)
    run = poe.train(
        table, "price", tmp_path, LEARNS | {"trainer.epochs": 25, "runtime.export": True}
    )
    cheap = run.predict(table[table["level"] < 30])
    assert (cheap["price"] / cheap["price_label"]).between(0.2, 5).mean() > 0.8


def test_twelve_bits_keep_their_shades(table, tmp_path):
    reds = [np.asarray(Image.open(path))[..., 0] for path in table["image"]]
    for index, red in enumerate(reds):
        Image.fromarray(red.astype("uint16") * 16).save(tmp_path / f"{index}.png")
    table["image"] = [tmp_path / f"{index}.png" for index in table.index]
    run = poe.train(table, "level", tmp_path / "run", LEARNS | {"runtime.export": True})
    prepare = poe.export.load_tflite(run.path / "model.tflite").preprocessing
    np.testing.assert_allclose(prepare(table["image"][3]).astype(int), prepare(reds[3]), atol=1)
    assert "black to white" in run.predict([reds[9].astype("uint16") * 257])["error"][0]


def test_odd_names_survive(tmp_path):
    labels = write_photos(tmp_path, 60)
    table = frame_of(labels).drop(columns="subject")
    table["error"] = table.pop("grade").map(dict(zip(GRADES, ["-", "+", "++"], strict=True)))
    odd = os.fsdecode(os.fsencode(tmp_path / "images") + b"/caf\xe9.png")
    os.rename(table["image"][0], odd)
    table["image"] = pd.Series([odd, *table["image"][1:]], dtype=object)
    settings = LEARNS | {"runtime.report": True}
    poe.train(table, "error", tmp_path / "run", settings, grades=["-", "+", "++"])
    flags = [
        f"--model_dir={tmp_path}/run",
        f"--data={tmp_path}/images",
        f"--output={tmp_path}/o.csv",
    ]
    assert cli.main(["predict", *flags]) == 0
    content = (tmp_path / "o.csv").read_bytes()
    assert b"caf\xe9.png," in content
    (tmp_path / "o.csv").write_text(content.decode("latin-1"), "utf-8")
    rows = read_rows(tmp_path / "o.csv")
    assert {row["error"] for row in rows} == {"-", "+", "++"} and not any(r["error_"] for r in rows)


def test_after_running_out_of_memory_a_smaller_size_reuses_the_folder(
    labels, tmp_path, monkeypatch, capsys
):
    with monkeypatch.context() as patch:
        patch.setattr(Loop, "_train_epoch", lambda *_: np.empty(2**50))
        assert cli.main(train_arguments(labels, tmp_path)) == 1
    assert "not enough memory" in capsys.readouterr().err
    assert cli.main(train_arguments(labels, tmp_path, "data.image_size=8")) == 0
