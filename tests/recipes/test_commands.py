"""A user's way through `train`, `evaluate`, `predict` and `export`, on one finished run."""

import json
import shutil

import keras
import numpy as np
import pytest
from PIL import Image

import keras_poe as poe
from keras_poe.data.run_folder import RunFolder
from recipes import cli
from tests.recipes.photos import GRADES, QUICK, read_rows, start, write_photos

SETTINGS = (
    f"{QUICK},trainer.epochs=12,trainer.learning_rate=0.02,runtime.report=true,runtime.export=true,"
    "evaluation.tolerable_error.level=8,data.units.level=lux"
)


@pytest.fixture(scope="module")
def trained(labels, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    arguments = [
        "train",
        f"--data={labels}",
        "--targets=level,grade",
        f"--grades={','.join(GRADES)}",
        f"--model_dir={folder}",
        f"--params_override={SETTINGS}",
    ]
    process = start(arguments)
    printed = process.communicate()[0]
    assert process.returncode == 0, printed
    return folder, printed, arguments


@pytest.fixture
def run(trained):
    return trained[0]


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_train_learns_and_leaves_its_files(run):
    names = {"config.yaml", "model.keras", "metrics.json", "report.html", "saved_model"}
    assert names | {"model.tflite", "tensorboard"} <= {path.name for path in run.iterdir()}
    for found in metrics(run)["targets"].values():
        assert found["mae"] < 0.4 * found["baseline_mae"]
        assert found["promised_coverage"] == 0.9


def test_train_prints_no_framework_noise(trained):
    printed = trained[1]
    assert "Epoch 12/12" in printed
    assert "level: MAE" in printed
    for noise in ("WARNING", "Warning", "absl", "cuda", "oneDNN", "INFO", "0000 00:", "tf_"):
        assert noise not in printed


def test_the_kept_epoch_has_the_least_validation_error(run):
    training = metrics(run)["training"]
    errors = [row["val_level_mae"] / 90 + row["val_grade_mae"] / 2 for row in training["history"]]
    assert errors[training["best_epoch"] - 1] == pytest.approx(min(errors))


def test_a_finished_run_is_left_alone(trained, capsys):
    run, _, arguments = trained
    before = (run / "model.keras").stat().st_mtime_ns
    assert cli.main(arguments) == 0
    assert "level: MAE" in capsys.readouterr().out
    assert cli.main([*arguments, "--params_override=trainer.seed=1"]) == 1
    assert "`trainer.seed` was 0 and is now 1" in capsys.readouterr().err
    assert (run / "model.keras").stat().st_mtime_ns == before


@pytest.mark.parametrize("names_the_training_file", [False, True])
def test_evaluate_repeats_the_test(run, labels, tmp_path, names_the_training_file):
    data = [f"--data={labels}"] * names_the_training_file
    assert cli.main(["evaluate", f"--model_dir={run}", f"--output_dir={tmp_path}", *data]) == 0
    assert metrics(tmp_path)["examples"] == metrics(run)["examples"]
    for target, found in metrics(run)["targets"].items():
        assert metrics(tmp_path)["targets"][target]["mae"] == pytest.approx(found["mae"])
    assert "lux" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_evaluate_leaves_out_seen_images_and_keeps_the_runs_results(run, labels, tmp_path):
    before = metrics(run)
    shutil.copytree(labels.parent, tmp_path / "copy")
    assert cli.main(["evaluate", f"--model_dir={run}", f"--data={tmp_path}/copy/labels.csv"]) == 0
    (written,) = (run / "evaluations").iterdir()
    assert metrics(written)["examples"] == before["examples"]
    assert metrics(run) == before


def test_predict_agrees_with_the_model_and_the_export(run, tmp_path):
    labels = write_photos(tmp_path, count=11, seed=1)
    arguments = [f"--model_dir={run}", f"--data={labels}", f"--output={tmp_path}/out.csv"]
    assert cli.main(["predict", *arguments]) == 0
    rows = read_rows(tmp_path / "out.csv")
    assert list(rows[0])[:9] == [
        "image",
        *(f"{t}{end}" for t in ("level", "grade") for end in ("", "_std", "_lower", "_upper")),
    ]
    assert [row["image"] for row in rows] == [row["image"] for row in read_rows(labels)]

    prepare = poe.export.load_tflite(run / "model.tflite").preprocessing
    images = np.stack([prepare(tmp_path / row["image"]) for row in rows])
    expected = keras.saving.load_model(run / "model.keras").predict(images, verbose=0)
    exported = poe.export.load_tflite(run / "model.tflite")({"image": images})
    assert [row["grade"] for row in rows] == list(expected["grade"])
    for key in ("level", "level_std", "level_lower", "level_upper"):
        np.testing.assert_allclose([float(row[key]) for row in rows], expected[key], atol=1e-3)
        np.testing.assert_allclose(exported[key], expected[key], atol=1e-2)


def test_predict_marks_unreadable_images_and_keeps_going(run, tmp_path, capsys):
    (tmp_path / "in").mkdir()
    for name in ("=1+1.png", "2.png", "10.png"):
        Image.new("RGB", (20, 20), (90, 128, 40)).save(tmp_path / "in" / name)
    (tmp_path / "in/3.png").write_text("not a picture")
    arguments = [f"--model_dir={run}", f"--data={tmp_path}/in", f"--output={tmp_path}/out.csv"]
    assert cli.main(["predict", *arguments]) == 1
    assert "1 of 4 rows have no prediction" in capsys.readouterr().err
    rows = {row["image"]: row for row in read_rows(tmp_path / "out.csv")}
    assert set(rows) == {"'=1+1.png", "2.png", "3.png", "10.png"}
    assert rows["3.png"]["level"] == "" and rows["3.png"]["error"]
    assert rows["10.png"]["level"] and not rows["10.png"]["error"]


def test_predict_does_not_overwrite_its_input(run, labels, capsys):
    assert (
        cli.main(["predict", f"--model_dir={run}", f"--data={labels}", f"--output={labels}"]) == 1
    )
    assert "would overwrite" in capsys.readouterr().err


def test_export_quantizes(run, tmp_path, capsys):
    small = tmp_path / "small.tflite"
    assert cli.main(["export", f"--model_dir={run}", "--quantize=int8", f"--output={small}"]) == 0
    assert "small.tflite" in capsys.readouterr().out
    details = poe.export.load_tflite(small).interpreter.get_tensor_details()
    assert any(x["dtype"] == np.int8 and len(x["shape"]) == 4 for x in details)
    assert "level_lower" in poe.export.load_tflite(small)(
        {"image": np.zeros((1, 16, 16, 3), "uint8")}
    )


def test_a_student_learns_from_teachers_over_rounds(run, labels, tmp_path):
    settings = (
        f"trainer.distillation.teachers={run},trainer.distillation.rounds=2,data.image_size=12"
    )
    arguments = [f"--data={labels}", "--targets=level", f"--model_dir={tmp_path}"]
    assert cli.main(["train", *arguments, f"--params_override={QUICK},{settings}"]) == 0
    first, last = (metrics(f)["training"]["history"] for f in (tmp_path / "round_1", tmp_path))
    assert 0 < last[-1]["level_teacher_loss"] < first[0]["level_teacher_loss"]


def test_a_teacher_that_saw_the_test_images_is_refused(run, labels, tmp_path, capsys):
    settings = f"trainer.distillation.teachers={run},data.split_seed=1,data.image_size=12"
    arguments = [f"--data={labels}", "--targets=level", f"--model_dir={tmp_path}"]
    assert cli.main(["train", *arguments, f"--params_override={QUICK},{settings}"]) == 1
    assert "of this run's test images" in capsys.readouterr().err


def test_small_jobs_use_the_export_only_while_it_is_current(run, tmp_path, monkeypatch):
    labels, copy = write_photos(tmp_path, count=5, seed=2), shutil.copytree(run, tmp_path / "run")
    assert RunFolder(copy).current_export()
    predict = ["predict", f"--model_dir={copy}", f"--data={labels}"]
    with monkeypatch.context() as patch:
        patch.delattr(RunFolder, "load_model")
        assert cli.main([*predict, f"--output={tmp_path}/lite.csv"]) == 0
    (copy / "model.tflite").write_bytes(b"another file")
    assert cli.main([*predict, f"--output={tmp_path}/keras.csv"]) == 0
    for a, b in zip(*(read_rows(tmp_path / f"{n}.csv") for n in ("lite", "keras")), strict=True):
        for key in ("level_std", "grade_std"):
            assert float(a.pop(key)) == pytest.approx(float(b.pop(key)), abs=1e-2)
        assert a == b
