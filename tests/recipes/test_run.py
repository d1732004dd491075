"""A model's whole life from Python: train, predict, evaluate, calibrate and export."""

import json
import os
import shutil
import subprocess
import sys
import threading

import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import keras_poe as poe
from keras_poe.evaluation.predictions import as_frame
from keras_poe.export import check
from recipes import cli
from tests.recipes.photos import GRADES, LEARNS, ROOT, frame_of, read_rows, write_photos


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """On JPEG files much larger than the model's input, which is cropped from a larger size."""
    folder = tmp_path_factory.mktemp("life")
    table = frame_of(write_photos(folder / "photos", 240, size=(60, 90), suffix="jpg"))
    settings = LEARNS | {"data.resize": 18, "runtime.export": True, "evaluation.tolerable_error": 9}
    return poe.train(table, "level", folder / "run", settings), table


@pytest.fixture
def run(trained, tmp_path):
    return poe.load(shutil.copytree(trained[0].path, tmp_path / "run"))


def new_photos(folder, count, seed, **options):
    return frame_of(write_photos(folder, count, seed, subjects=f"new{seed}_", **options))


def test_the_run_keeps_its_manifest_and_predictions(trained):
    run, table = trained
    examples = pd.read_csv(run.path / "examples.csv")
    assert examples["image"].tolist() == table["image"].tolist()
    assert (examples.groupby("subject")["split"].nunique() == 1).all()
    assert examples["level"].tolist() == table["level"].tolist()
    found = pd.read_csv(run.path / "predictions.csv")
    assert found["image"].tolist() == examples["image"][examples["split"] == "test"].tolist()
    assert set(found["grade"]) <= set(GRADES) and found["subject"].notna().all()
    error = (found["level"] - found["level_label"]).abs().mean()
    assert error == pytest.approx(run.metrics["targets"]["level"]["mae"]) and error < 8


@pytest.mark.parametrize("name", ["", "model.tflite", "model.keras"])
def test_paths_images_and_arrays_give_the_commands_numbers(trained, tmp_path, name):
    run, table = trained
    paths = table["image"][:6].tolist()
    pd.DataFrame({"image": paths}).to_csv(tmp_path / "list.csv", index=False)
    flags = [f"--model_dir={run.path}", f"--data={tmp_path}/list.csv", f"--output={tmp_path}/o.csv"]
    assert cli.main(["predict", *flags]) == 0
    expected = pd.read_csv(tmp_path / "o.csv").drop(columns=["image", "error"])
    alone = shutil.copy(run.path / name, tmp_path) if name else run.path
    arrays = [np.asarray(Image.open(path)) for path in paths]
    for images in (
        paths,
        tmp_path / "list.csv",
        [Image.open(path) for path in paths],
        arrays,
        np.stack(arrays),
        [keras.utils.img_to_array(keras.utils.load_img(path)) for path in paths],
        [array / 255 for array in arrays],
        pd.DataFrame({"photo": arrays}),
    ):
        found = poe.load(alone).predict(images)
        assert found["error"].isna().all()
        found = found.drop(columns=["image", "error"])
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-3)
    assert len(poe.load(alone).predict(arrays[0])) == 1


def test_an_export_predicts_without_tensorflow(trained):
    run, table = trained
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['tensorflow', 'keras', 'wrapt', 'scipy']))\n"
        "import keras_poe as poe\n"
        f"print(poe.load(r'{run.path}/model.tflite').predict([r'{table['image'][9]}'])['level'][0])"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert float(done.stdout) == run.predict(table[9:10])["level"][9], done.stderr


def test_predict_carries_columns_the_index_and_probabilities(trained):
    run, table = trained
    given = table[5:8].assign(error="mine", image=[*table["image"][5:7], "gone.jpg"])
    found = run.predict(given, probabilities=True)
    assert found.index.tolist() == [5, 6, 7]
    assert found["level_label"].tolist() == [50, 60, 70] and set(found["error_"]) == {"mine"}
    chances = found[[f"level_probability_{level}" for level in range(0, 100, 10)]]
    np.testing.assert_allclose(chances.sum(axis=1, skipna=False), [1, 1, np.nan], atol=1e-4)
    assert "does not exist" in found["error"][7] and np.isnan(found["level"][7])


def test_evaluate_leaves_out_new_photos_of_training_subjects(run, tmp_path):
    examples = pd.read_csv(run.path / "examples.csv")
    table = frame_of(write_photos(tmp_path / "more", 240, seed=5))  # The same subjects.
    assert run.evaluate(table)["examples"] == (examples["split"] == "test").sum()


def test_evaluate_leaves_out_resized_copies(run, trained, tmp_path):
    examples = pd.read_csv(run.path / "examples.csv")
    copies = [Image.open(path).resize((120, 80)) for path in examples["image"]]
    metrics = run.evaluate(pd.DataFrame({"image": copies, "level": examples["level"]}))
    assert metrics["examples"] == (examples["split"] == "test").sum()


def test_evaluate_takes_an_export(run, tmp_path):
    own = run.metrics
    found = poe.load(run.path / "model.tflite").evaluate()
    for key in ("mae", "coverage", "interval_width", "accepted_share"):
        assert found["targets"]["level"][key] == pytest.approx(own["targets"]["level"][key])
    assert run.metrics == own
    alone = poe.load(shutil.copy(run.path / "model.tflite", tmp_path))
    with pytest.raises(poe.UserError, match="labelled images"):
        alone.evaluate()
    assert alone.evaluate(new_photos(tmp_path / "new", 12, 1), tmp_path / "out")["examples"] == 12


def test_every_later_export_carries_the_new_cameras_calibration(run, tmp_path):
    def coverage(path):
        found = poe.load(path).predict(test)
        return found["level_label"].between(found["level_lower"], found["level_upper"]).mean()

    run.export("int8", run.path / "early.tflite")
    test = new_photos(tmp_path / "test", 400, 1, cast=(35, 0, 0))
    assert coverage(run.path / "early.tflite") < 0.6
    camera = new_photos(tmp_path / "camera", 300, 2, cast=(35, 0, 0))
    camera["image"] = [Image.open(path) for path in camera["image"]]
    assert run.calibrate(camera)["level"].tolerable_error == 9
    shutil.rmtree(tmp_path / "camera")
    late = poe.load(run.path).export("int8", tmp_path / "late.tflite")
    for path in (run.path, run.path / "model.tflite", run.path / "early.tflite", late):
        assert coverage(path) > 0.85
    assert poe.export.load_tflite(run.path / "early.tflite").metadata["precision"] == "int8"

    temperature = run.model.calibration["level"].temperature
    assert cli.main(["calibrate", f"--model_dir={run.path}", "--coverage=0.8"]) == 0
    assert cli.main(["calibrate", f"--model_dir={run.path}", "--tolerable_error=level=20"]) == 0
    saved = json.loads((run.path / "saved_model/assets.extra/metadata.json").read_text())
    found = saved["targets"]["level"]["calibration"]
    assert (found["coverage"], found["tolerable_error"]) == (0.8, 20)
    assert found["temperature"] == pytest.approx(temperature)
    assert run.metrics["targets"]["level"]["promised_coverage"] == 0.8


def test_a_calibration_from_outside_is_never_lost(run, trained):
    table = trained[1][:50]
    run.model.calibrate(np.stack(list(map(run.preprocessing, table["image"]))), table["level"], 0.5)
    run.model.save(run.path / "model.keras")
    with pytest.raises(poe.UserError, match="calibrated outside"):
        poe.load(run.path).export("int8")
    assert poe.load(run.path).export("float16").calibration["level"].coverage == 0.5


def test_training_images_cannot_calibrate(run, trained):
    examples = pd.read_csv(run.path / "examples.csv")
    before = run.model.calibration
    with pytest.raises(poe.UserError, match="trained on all of these"):
        run.calibrate(examples[examples["split"] == "train"][["image", "level"]])
    assert run.calibrate(trained[1]) == before  # Its validation split is all that is used.


def test_only_int8_needs_the_data_and_each_command_reads_only_its_own(tmp_path):
    labels = write_photos(tmp_path / "photos")
    run = poe.train(labels, "level", tmp_path / "run", LEARNS | {"trainer.epochs": 2})
    moved = shutil.move(labels.parent, tmp_path / "moved")
    assert run.export().precision == "float32"
    with pytest.raises(poe.UserError, match="If they have moved"):
        run.export("int8")
    assert run.export("int8", table=moved / "labels.csv").precision == "int8"
    for row in read_rows(run.path / "examples.csv"):
        if row["split"] != "test":
            (moved / row["image"]).unlink()
    before = run.metrics["targets"]["level"]["mae"]
    assert run.evaluate(image_dir=moved)["targets"]["level"]["mae"] == before


def test_a_run_in_its_datas_folder_leaves_the_images_alone(tmp_path):
    labels = write_photos(tmp_path, 60)
    before = sorted(os.listdir(tmp_path / "images"))
    assert poe.train(labels, "level", tmp_path, LEARNS | {"trainer.epochs": 1}).evaluate()[
        "examples"
    ]
    assert sorted(os.listdir(tmp_path / "images")) == before


def test_train_makes_what_a_finished_run_lacks(run, trained):
    settings = LEARNS | {"data.resize": 18, "runtime.export": True, "evaluation.tolerable_error": 9}
    names = ["metrics.json", "predictions.csv", "examples.csv", "model.tflite"]
    before = {name: (run.path / name).read_bytes() for name in names[1:3]}
    for name in names:
        (run.path / name).unlink()
    shutil.rmtree(run.path / "saved_model")
    poe.train(trained[1], "level", run.path, settings | {"runtime.report": True})
    assert {*names, "saved_model", "report.html"} <= set(os.listdir(run.path))
    assert {name: (run.path / name).read_bytes() for name in before} == before
    (run.path / "model.keras").unlink()
    with pytest.raises(poe.UserError, match="cannot be made again"):
        poe.train(trained[1], "level", run.path, settings)


def test_a_refused_export_leaves_a_run_that_can_be_used(tmp_path, monkeypatch):
    table = frame_of(write_photos(tmp_path / "photos"))
    with monkeypatch.context() as patch, pytest.raises(poe.UserError, match="otherwise finished"):
        patch.setitem(check.MEAN_TOLERANCES, "float32", -1)
        poe.train(table, "level", tmp_path / "run", LEARNS | {"runtime.export": True})
    run = poe.load(tmp_path / "run")
    assert (run.predict(table)["level"] - table["level"].astype(float)).abs().mean() < 8
    assert run.export("float16", tmp_path / "m.tflite").precision == "float16"


def test_boxes_are_cropped_in_training_and_prediction(tmp_path):
    table = frame_of(write_photos(tmp_path / "photos"))
    crops, scenes = [np.asarray(Image.open(path)) for path in table["image"]], []
    for index, crop in enumerate(crops):
        scenes.append(np.random.default_rng(index).integers(0, 256, (60, 60, 3), "uint8"))
        scenes[-1][index % 30 : index % 30 + 24, 5:29] = crop
    tops = np.arange(len(table)) % 30
    boxed = table.assign(image=scenes, x0=5, y0=tops, x1=29, y1=tops + 24)
    settings = LEARNS | {"data.columns.box": ["x0", "y0", "x1", "y1"], "runtime.export": True}
    run = poe.train(boxed, "level", tmp_path / "run", settings)
    assert run.evaluate()["targets"]["level"]["mae"] < 8
    for model in (run, poe.load(shutil.copy(run.path / "model.tflite", tmp_path))):
        np.testing.assert_allclose(
            model.predict(boxed)["level_std"], model.predict(crops)["level_std"]
        )
        with pytest.raises(poe.UserError, match="cropped to the box"):
            model.predict(boxed.drop(columns="x0"))


def test_outputs_replace_only_their_own_kind(run, trained, tmp_path, capsys):
    image, model = trained[1]["image"][0], f"--model_dir={run.path}"
    (tmp_path / "labels.csv").write_text("image,age\na.jpg,3\n")
    (tmp_path / "metrics.json").write_text('{"mine": 1}')
    for path in (tmp_path / "labels.csv", run.path / "model.keras", run.path / "examples.csv"):
        before = path.read_bytes()
        assert cli.main(["predict", model, f"--data={image}", f"--output={path}"]) == 1
        assert cli.main(["export", model, f"--output={path}"]) == 1
        assert path.read_bytes() == before
    assert cli.main(["evaluate", model, f"--output_dir={tmp_path}"]) == 1
    assert capsys.readouterr().err.count("would overwrite") == 7

    (tmp_path / "link.csv").symlink_to(tmp_path / "real.csv")
    os.mkfifo(tmp_path / "pipe")
    piped = []
    reader = threading.Thread(target=lambda: piped.append((tmp_path / "pipe").read_text()))
    reader.start()
    for name in ("link.csv", "link.csv", "pipe", os.devnull):
        assert cli.main(["predict", model, f"--data={image}", f"--output={tmp_path / name}"]) == 0
    reader.join()
    assert (tmp_path / "link.csv").is_symlink() and (tmp_path / "pipe").is_fifo()
    assert piped == [(tmp_path / "real.csv").read_text()]


@pytest.mark.parametrize("name", ["run.json", "config.yaml", "examples.csv", "examples.npz"])
@pytest.mark.parametrize(
    "content", [b"", b"[1]", b'{"a": 1}', b"\xff\0{", b'{"format_version": 2}']
)
def test_a_damaged_file_is_named(run, name, content, capsys):
    (run.path / name).write_bytes(content)
    assert cli.main(["evaluate", f"--model_dir={run.path}"]) == 1
    assert name.partition(".")[0] in capsys.readouterr().err


def test_a_closed_pipe_gives_no_traceback():
    read, write = os.pipe()
    os.close(read)
    command = [sys.executable, "-m", "recipes", "list"]
    done = subprocess.run(command, cwd=ROOT, stdout=write, stderr=subprocess.PIPE, text=True)
    os.close(write)
    assert (done.returncode, done.stderr) == (141, "")


def test_datasets_give_fit_the_pipelines_parts(trained, tmp_path):
    data = poe.datasets(trained[1], "level", {"data.image_size": 16, "trainer.batch_size": 8})
    first, second = ([labels["level"].numpy() for _, labels in data.train] for _ in range(2))
    assert len(first) == len(data.train) == 21 and not np.array_equal(first, second)
    backbone = poe.build_backbone("tiny", data.shapes)
    model = poe.OrdinalRegressor(backbone, data.scales, metadata=data.metadata)
    model.compile(poe.default_optimizer("tiny", 12 * 21, {"trainer.learning_rate": 0.02}))
    model.fit(data.train, validation_data=data.validation, epochs=12, verbose=0)
    model.calibrate(data.validation)
    assert model.evaluate(data.test, verbose=0, return_dict=True)["level_mae"] < 8
    model.save(tmp_path / "own.keras")
    assert poe.load(tmp_path / "own.keras").predict(trained[1][:3])["level_upper"].notna().all()


def test_a_frames_bounds_equal_the_decimal_labels_that_they_stand_for():
    levels = [0.1, 0.3, 0.7]
    columns = {key: np.float32(levels) for key in ("y", "y_std", "y_lower", "y_upper")}
    frame = as_frame({"image": np.array(list("abc"), object)} | columns)
    assert frame["y_lower"].tolist() == frame["y_upper"].tolist() == levels
