"""What a release stored opens in every later one, and predicts the same.

`stored/format_1` is never regenerated. A new format gets a new folder, from `write`.
"""

import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest

import keras_poe as poe
from keras_poe.data.run_folder import FORMAT_VERSION
from recipes import cli
from tests.recipes.photos import QUICK, read_rows, write_photos

STORED = Path(__file__).parent / "stored"
FORMATS = [STORED / f"format_{version}" for version in range(1, FORMAT_VERSION + 1)]
ROWS = np.linspace(-2, 2, 9, dtype="float32").reshape(3, 3)


def predict_command(run, scratch):
    labels = write_photos(scratch / "new", count=3, seed=1)
    arguments = [f"--model_dir={run}", f"--data={labels}", f"--output={scratch}/out.csv"]
    assert cli.main(["predict", *arguments]) == 0
    return read_rows(scratch / "out.csv")


@pytest.mark.parametrize("stored", FORMATS)
@pytest.mark.parametrize("name", ["every_head", "paper_embedding", "no_embedding"])
def test_a_stored_model_predicts_the_same(stored, name):
    expected = json.loads((stored / "expected.json").read_text())[name]
    found = keras.saving.load_model(stored / f"{name}.keras").predict_on_batch(ROWS)
    assert set(expected) <= set(found)
    for key, values in expected.items():
        if found[key].dtype.kind == "f":
            np.testing.assert_allclose(found[key], values, atol=1e-3, err_msg=key)
        else:
            assert found[key].tolist() == values


@pytest.mark.parametrize("stored", FORMATS)
def test_a_stored_run_predicts_the_same_and_evaluates(stored, tmp_path):
    run = shutil.copytree(stored / "run", tmp_path / "run")
    expected = json.loads((stored / "expected.json").read_text())["run"]
    for found, row in zip(predict_command(run, tmp_path), expected, strict=True):
        assert float(found.pop("level_std")) == pytest.approx(float(row.pop("level_std")), abs=1e-2)
        assert row.items() <= found.items()
    assert cli.main(["evaluate", f"--model_dir={run}", f"--data={tmp_path}/new/labels.csv"]) == 0


@pytest.fixture
def released(tmp_path, monkeypatch):
    """Runs of release 0.1.0 on JPEG files, with columns and rows that are now read differently."""
    shutil.copytree(STORED / "format_1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return pd.read_csv("exported.csv").drop(columns="error")


def assert_predicts(path, expected):
    found = poe.load(path).predict("photos/labels.csv")[expected.columns]
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=0.02)


def test_a_format_1_run_and_its_export_have_a_whole_life(released):
    before = json.loads(Path("exported/metrics.json").read_text())
    for path in ("exported", "exported/model.tflite"):
        assert_predicts(path, released)
        found = poe.load(path).evaluate()
        assert found["examples"] == before["examples"]
        assert found["targets"]["level"]["mae"] == pytest.approx(before["targets"]["level"]["mae"])
    run = poe.load("exported")
    assert run.export("int8", "small.tflite").calibration["level"].coverage == 0.9
    assert_predicts(run.export(output="new.tflite"), released)
    assert run.calibrate(coverage=0.8)["grade"].coverage == 0.8
    assert cli.main(["train", "--config_file=exported/config.yaml", "--model_dir=exported"]) == 0
    assert len(read_rows(Path("exported/examples.csv"))) == 28 + 9 + 7


def test_an_interrupted_format_1_run_ends_as_it_would_have(released, capsys):
    assert (
        cli.main(["train", "--config_file=interrupted/config.yaml", "--model_dir=interrupted"]) == 0
    )
    assert "from step 9" in capsys.readouterr().err
    assert_predicts("interrupted", released.loc[:, ~released.columns.str.endswith(("wer", "per"))])
    # Intervals from so few examples now allow for bad luck.
    found = poe.load("interrupted").predict("photos/labels.csv")
    assert (found["level_lower"] <= released["level_lower"]).all()
    assert (found["level_upper"] >= released["level_upper"]).all()


def test_a_format_1_run_knows_its_images_after_its_label_file_has_gone(released):
    Path("photos/labels.csv").rename("photos/other.csv")
    unnamed = {"data.columns.subject": None}
    assert poe.load("exported").evaluate("photos/other.csv", settings=unnamed)["examples"] == 7 + 4
    settings = unnamed | {"model.start_from": "exported", "runtime.report": False}
    child = poe.train(
        "photos/other.csv", model_dir="child", settings=settings | {"runtime.export": False}
    )
    assert "parent" in child.metrics and 7 <= child.metrics["examples"] <= 7 + 4


def write(folder):
    """Stores today's format. Call it with a scratch folder as the working directory."""
    folder.mkdir(parents=True)
    keras.utils.set_random_seed(0)
    x = np.random.default_rng(0).normal(size=(60, 3)).astype("float32")
    scales = [poe.Scale.range(0, 3), poe.Scale.bins(0, 3, 4), poe.Scale(["a", "b", "c", "d"])]
    paper = poe.layers.GaussianEmbedding(4, noise="normalized")
    expected = {}
    for name, methods, embedding in (
        ("every_head", list(poe.heads.METHODS), "default"),
        ("paper_embedding", ["ordered"], paper),
        ("no_embedding", ["ranking"], None),
    ):
        backbone = keras.Sequential([keras.Input((3,)), keras.layers.Dense(4, "tanh")])
        targets = {f"{method}!": scales[index % 3] for index, method in enumerate(methods)}
        model = poe.OrdinalRegressor(backbone, targets, {t: t[:-1] for t in targets}, embedding)
        labels = dict.fromkeys(targets, np.digitize(x[:, 0], [-0.7, 0, 0.7]))
        model.compile(keras.optimizers.Adam(0.1))
        model.fit(x, labels, epochs=10, verbose=0)
        model.calibrate(x, labels, coverage=0.8, tolerable_error=0.5)
        if name == "every_head":  # Without its optimizer, which would treble the file.
            weights, model = model.get_weights(), model.from_config(model.get_config())
            model.set_weights(weights)
        model.save(folder / f"{name}.keras")
        expected[name] = {k: v.tolist() for k, v in model.predict_on_batch(ROWS).items()}
    write_photos(Path("photos"))
    arguments = ["--data=photos/labels.csv", "--targets=level", f"--model_dir={folder}/run"]
    assert cli.main(["train", *arguments, f"--params_override={QUICK},trainer.epochs=6"]) == 0
    expected["run"] = predict_command(folder / "run", Path())
    config = folder / "run/config.yaml"
    config.write_text(config.read_text().replace(f"{Path.cwd()}/", ""))
    shutil.rmtree(folder / "run/tensorboard")
    (folder / "run/.lock").unlink(missing_ok=True)
    (folder / "expected.json").write_text(json.dumps(expected))
