"""`train --experiment=gaze`, then `gaze` and `predict --personalize` with its export."""

import subprocess
import sys

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import keras_poe as poe
from keras_poe.runtime.faces.finder import FaceFinder
from keras_poe.runtime.gaze import GazeTracker
from keras_poe.runtime.runner import read_metadata
from recipes import cli
from tests.gaze.scene import CAMERA, DotReader, Scene
from tests.recipes.photos import ROOT

ANGLES = [(pitch, yaw) for pitch in (-10, 0, 10) for yaw in (-15, 0, 15)]
POINTS = [f"{axis}_{index}" for index in range(6) for axis in "xy"]
INTRINSICS = f"--intrinsics={CAMERA.fx},{CAMERA.fy},{CAMERA.cx},{CAMERA.cy}"
# Only what the install for devices in docs/gaze.md brings, with those packages' own needs.
ON_A_DEVICE = """
import sys
ALLOWED = {*sys.stdlib_module_names, *'''keras_poe recipes numpy PIL ai_edge_litert absl bs4
    soupsieve tqdm flatbuffers google ml_dtypes typing_extensions backports'''.split()}
class Absent:
    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] not in ALLOWED:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
from recipes import cli
sys.exit(cli.main(sys.argv[1:]))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Patches of dots with a model trained on them, and nine frames."""
    folder, rng = tmp_path_factory.mktemp("gaze"), np.random.default_rng(0)
    tracker, rows = GazeTracker(DotReader(), camera=CAMERA), []
    for index in range(70):
        gaze = rng.uniform(-20, 20, 2)
        scene = Scene(gaze)
        for eye in tracker.estimate(scene.frame, scene.landmarks).eyes:
            Image.fromarray(eye.patch).save(folder / (name := f"{index}_{eye.view.side}.png"))
            rows.append([name, *eye.angles.value, *eye.view.head_pose, eye.view.side])
    columns = ["image", "gaze_pitch", "gaze_yaw", "head_pose_0", "head_pose_1", "side"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "labels.csv", index=False)
    quick = "model.backbone=tiny,trainer.epochs=15,trainer.batch_size=20,augment.camera=0.1"
    quick += ",runtime.report=false,data.find_copies=false"
    arguments = [f"--data={folder}/labels.csv", f"--model_dir={folder}/run"]
    assert cli.main(["train", "--experiment=gaze", *arguments, f"--params_override={quick}"]) == 0
    rows = []
    for index, angles in enumerate(ANGLES):
        Image.fromarray(Scene(angles).frame).save(folder / f"frame{index}.bmp")
        rows.append([f"frame{index}.bmp", *angles, *Scene().landmarks.ravel()])
    pd.DataFrame(rows, columns=columns[:3] + POINTS).to_csv(folder / "frames.csv", index=False)
    return folder


def gaze(folder, output, *flags):
    return ["gaze", f"--model_dir={folder}/run", f"--output={output}", INTRINSICS, *flags]


def assert_follows(found):
    """Most frames have an answer, and it is near the truth."""
    errors = (found[["gaze_pitch", "gaze_yaw"]] - np.array(ANGLES)).dropna()
    assert len(errors) >= 6 and errors.abs().mean(axis=None) < 5


def test_the_recipe_keeps_its_data_settings_for_a_label_file(folder):
    run = poe.load(folder / "run")
    assert run.preprocessing == poe.Preprocessing((36, 60), equalize=True)
    assert run.metrics["angular_error"] < 10
    ranges = read_metadata(run.path / "model.tflite")["label_ranges"]
    assert ranges["gaze_yaw"] == pytest.approx([-22, 22], abs=8)


@pytest.mark.parametrize("model", ["run", "run/model.tflite"])
def test_an_interval_that_reaches_the_last_training_label_runs_to_the_scales_end(folder, model):
    low, high = read_metadata(folder / "run/model.tflite")["label_ranges"]["gaze_yaw"]
    found = poe.load(folder / model).predict(folder / "labels.csv").query("familiar")
    lower, upper = found["gaze_yaw_lower"], found["gaze_yaw_upper"]
    assert set(lower[lower <= low]) == {-40} and set(upper[upper >= high]) == {40}
    assert ((lower > low) & (upper < high)).mean() > 0.3


def test_the_coverage_curve_describes_the_intervals_that_are_given(folder):
    curve = poe.load(folder / "run").metrics["targets"]["gaze_yaw"]["coverage_curve"]
    found = pd.read_csv(folder / "run/predictions.csv")
    width = (found["gaze_yaw_upper"] - found["gaze_yaw_lower"]).mean()
    assert curve["width"][curve["promised"].index(0.9)] == pytest.approx(width, rel=1e-3)


def test_pictures_on_a_device_without_tensorflow(folder, tmp_path):
    command = gaze(folder, tmp_path / "out.csv", f"--data={folder}/frames.csv")
    done = subprocess.run(
        [sys.executable, "-c", ON_A_DEVICE, *command], cwd=ROOT, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert_follows(found := pd.read_csv(tmp_path / "out.csv"))
    assert found["origin_z"].mean() == pytest.approx(450, abs=1)
    drawn = np.asarray(Image.open(tmp_path / "out_annotated/frame8.png"), int)[40:]
    x = np.nonzero(drawn[..., 2] > drawn[..., 0] + 20)[1]
    assert found["reason"].notna()[8] or x.mean() < 300  # It looks to the picture's left.
    assert cli.main(command) == 0  # Its own outputs may be replaced.


def test_a_video_and_a_camera(folder, tmp_path, monkeypatch):
    writer = cv2.VideoWriter(f"{tmp_path}/in.avi", cv2.VideoWriter_fourcc(*"FFV1"), 2, (640, 480))
    for frame in [*(Scene(angles).frame for angles in ANGLES), Scene().frame * 0]:
        writer.write(frame)
    writer.release()
    monkeypatch.setattr(FaceFinder, "__init__", lambda *_: None)
    monkeypatch.setattr(
        FaceFinder, "landmarks", lambda _, frame, *more: Scene().landmarks if frame.any() else None
    )
    assert cli.main(gaze(folder, tmp_path / "out.csv", f"--data={tmp_path}/in.avi")) == 0
    found = pd.read_csv(tmp_path / "out.csv")
    assert_follows(found[:9])
    assert found["reason"][9] == "no face" and found["seconds"].tolist() == [
        x / 2 for x in range(10)
    ]
    assert cv2.VideoCapture(f"{tmp_path}/out_annotated.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 10
    over = gaze(folder, tmp_path / "out.csv", f"--data={tmp_path}/in.avi")
    assert cli.main([*over, f"--annotated={tmp_path}/in.avi"]) == 1
    recording = cv2.VideoCapture(f"{tmp_path}/in.avi")
    monkeypatch.setattr(cv2, "VideoCapture", lambda number: recording)
    assert cli.main(gaze(folder, tmp_path / "live.csv", "--camera=0", "--frames=3")) == 0
    assert len(pd.read_csv(tmp_path / "live.csv")) == 3


def test_gaze_gives_points_on_a_screen(folder, tmp_path):
    table = pd.read_csv(folder / "frames.csv")
    table["screen_x"], table["screen_y"] = 800 + 40 * table["gaze_yaw"], -40 * table["gaze_pitch"]
    table.to_csv(folder / "screen.csv", index=False)
    flags = [f"--data={folder}/frames.csv", f"--personalize={folder}/screen.csv", "--noannotate"]
    assert cli.main(gaze(folder, tmp_path / "out.csv", *flags)) == 0
    errors = pd.read_csv(tmp_path / "out.csv")[["screen_x", "screen_y"]] - table.iloc[:, -2:]
    assert errors.abs().mean(axis=None) < 150


@pytest.mark.parametrize(
    "change, flags, message",
    [
        (None, ["--camera=0"], "either --data or --camera"),
        (None, ["--intrinsics=1,2"], "fx,fy,cx,cy"),
        (None, ["--data={}/absent.mp4"], "absent.mp4 does not exist"),
        (None, ["--data={}/run/run.json"], "cannot be opened as a video"),
        (None, ["--output={}/labels.csv"], "not a file of gazes"),
        (("x_2", "left"), [], 'row 3: `x_2` is "left"'),
        (("y_4", ""), [], 'row 3: "frame1.bmp" has no `y_4`'),
        (("image", "gone.png"), [], 'row 3: "gone.png" does not exist'),
        (("gaze_yaw", ""), ["--personalize={}/wrong.csv"], "has no `gaze_yaw`"),
    ],
)
def test_mistakes_get_a_message(folder, tmp_path, capsys, change, flags, message):
    table = pd.read_csv(folder / "frames.csv", dtype=str)
    if change:
        table.loc[1, change[0]] = change[1]
    table.to_csv(folder / "wrong.csv", index=False)
    flags = [f"--data={folder}/wrong.csv", "--noannotate", *(x.format(folder) for x in flags)]
    assert cli.main(gaze(folder, tmp_path / "out.csv", *flags)) == 1
    assert message in capsys.readouterr().err


def test_predict_personalises_each_eye_by_its_own_samples(folder, tmp_path):
    table, run = pd.read_csv(folder / "labels.csv"), poe.load(folder / "run")
    table["gaze_yaw"] += np.where(table["side"] == "left", 5, -5)
    table[:30].drop(columns="gaze_pitch").to_csv(folder / "samples.csv", index=False)
    flags = [f"--data={folder}/labels.csv", f"--personalize={folder}/samples.csv"]
    assert (
        cli.main(["predict", f"--model_dir={run.path}", f"--output={tmp_path}/a.csv", *flags]) == 0
    )
    found, plain = pd.read_csv(tmp_path / "a.csv"), run.predict(table, image_dir=folder)
    before, after = ((x["gaze_yaw"] - table["gaze_yaw"]).abs().mean() for x in (plain, found))
    assert after < 0.7 * before and list(found) == list(plain)
    assert table["gaze_yaw"].between(found["gaze_yaw_lower"], found["gaze_yaw_upper"]).mean() > 0.8
    np.testing.assert_allclose(found["gaze_pitch"], plain["gaze_pitch"], atol=1e-4)

    table["screen_x"], table["screen_y"] = 40 * table["gaze_yaw"], 40 * table["gaze_pitch"]
    found = run.predict(table, image_dir=folder, personalize=table[:30])
    assert (found["screen_x"] - found["screen_x_label"]).abs().mean() < 40 * after * 1.3
    for samples, images, message in [
        (table[:9].drop(columns=["gaze_pitch", "gaze_yaw", "screen_x"]), table, "samples' labels"),
        (table[:30], table.drop(columns="side"), "several values of `side`"),
        (table[:30].assign(subject="a"), table.assign(subject="b"), "no usable sample"),
        (table[:9].assign(image="gone.png"), table, '"gone.png" does not exist'),
    ]:
        with pytest.raises(poe.UserError, match=message):
            run.predict(images, image_dir=folder, personalize=samples)
