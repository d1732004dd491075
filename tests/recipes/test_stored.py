"""What a release stored opens in every later one, and predicts the same.

`stored/format_1` is never regenerated. A new format gets a new folder, from `write`.
"""

import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_poe as poe
from recipes import cli
from recipes.run_folder import FORMAT_VERSION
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
