"""Gaze on real eyes, the tracker's geometry and speed, and face crops. See docs/gaze.md."""

import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

import keras_poe as poe
from benchmarks.common import Row, Setup, configure
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.runtime.faces import model_files
from keras_poe.runtime.faces.finder import FaceFinder
from keras_poe.runtime.gaze import Camera, GazeTracker
from keras_poe.runtime.gaze.angles import to_direction
from keras_poe.runtime.gaze.head import fit_head
from keras_poe.runtime.gaze.patches import eye_views
from keras_poe.runtime.gaze.results import TARGETS
from recipes import experiments
from recipes.fetch import fetch

SEEDS = (0, 1, 2)
_SETS = ("columbia_gaze", "webcam_gaze")
_DRAWS = 3  # Of the personal samples, for each seed.
# One frame of MPIIGaze, with its camera, its authors' landmarks and their patch.
_FRAME, _PATCH = "frame_day01_0087.jpg", "images/day01_0087_L.jpg"
_CAMERA = Camera(994.735, 998.166, 624.663, 364.087)
_LANDMARKS = np.array(
    [(551, 408), (603, 405), (698, 398), (755, 393), (603, 566), (724, 557)], float
)
_IRIS = model_files.ModelFile(
    "mediapipe/modules/iris_landmark/iris_landmark.tflite",
    "d1744d2a09c25f501d39eba4faff47e53ecca8852c5ce19bce8eeac39357521f",
)


def config_of(setup: Setup, name: str, seed: int = 0) -> ExperimentConfig:
    own = {"data.path": str(setup.labels("columbia_gaze"))} if name == "gaze" else {}
    return configure(
        experiments.get(name).changes, own, {"trainer.seed": seed, "runtime.report": False}
    )


def accuracy(setup: Setup) -> list[Row]:
    rows = []
    for data in _SETS:
        angles = _test_rows(setup, data)[list(TARGETS)]
        named = {"Recipe": "The labels' median", "Data": data, "Samples an eye": 0}
        rows.append(named | {"Error": _error(angles, angles.median())})
    for name in ("gaze", "rendered_eyes"):
        runs = [poe.load(_model(setup, name, seed)) for seed in SEEDS]
        for data in _SETS:
            table, folder = _test_rows(setup, data), setup.labels(data).parent
            for count in (0, 1, 9):
                scores = pd.DataFrame(
                    personal_scores(run, table, folder, count, _DRAWS * seed + draw)
                    for seed, run in enumerate(runs)
                    for draw in range(_DRAWS if count else 1)
                )
                seeds = scores["Error"].to_numpy().reshape(len(runs), -1).mean(axis=1)
                named = {"Recipe": name, "Data": data, "Samples an eye": count}
                each = {"By seed": ", ".join(f"{x:.2f}" for x in seeds)}
                rows.append(named | scores.mean().to_dict() | each)
    return rows


def personal_scores(run: Any, table: pd.DataFrame, folder: Path, count: int, seed: int) -> Row:
    """The scores on the rest of `table`, after `count` random samples of each eye."""
    samples = table.groupby(["subject", "side"]).sample(count, random_state=seed)
    rest = table.drop(samples.index)
    found = run.predict(rest, image_dir=folder, personalize=samples if count else None)
    row = {"Error": _error(rest, found)}
    for target in TARGETS:
        lower, upper, name = found[f"{target}_lower"], found[f"{target}_upper"], target[5:]
        row[f"Coverage, {name}"] = rest[target].between(lower, upper).mean()
        row[f"Width, {name}"] = (upper - lower).mean()
    return row | {"Familiar": np.mean(found.get("familiar", True))}


def _error(true: Any, predicted: Any) -> float:
    """The mean angle between two tables' gazes."""
    first, second = (to_direction(x[list(TARGETS)].to_numpy(float)) for x in (true, predicted))
    return np.degrees(np.arccos((first * second).sum(axis=-1).clip(-1, 1))).mean()


def geometry(setup: Setup) -> list[Row]:
    folder, finder = setup.labels("webcam_gaze").parent, FaceFinder(_face_models(setup))
    frame, official = (
        Image.open(folder / _FRAME),
        np.asarray(Image.open(folder / _PATCH).convert("L")),
    )
    labels = pd.read_csv(folder / "labels.csv", index_col="image").loc[_PATCH]
    pose, found = labels[["head_pose_0", "head_pose_1"]].to_numpy(float), {}
    for name, landmarks in (("authors'", _LANDMARKS), ("own", finder.landmarks(frame))):
        head = None if landmarks is None else fit_head(landmarks, _CAMERA)
        assert head is not None
        view = eye_views(head, _CAMERA)[1]
        found[f"Patch correlation, {name} landmarks"] = np.corrcoef(
            view.patch(frame).ravel(), official.ravel()
        )[0, 1]
        cosine = to_direction(view.head_pose) @ to_direction(pose)
        found[f"Head pose error, {name} landmarks"] = np.degrees(np.arccos(cosine))

    table, yaws = _test_rows(setup, "pointing04").query("abs(pan) <= 45"), []
    camera = Camera(500, 500, 63.5, 63.5)  # The faces are small crops from far away.
    for name in table["image"]:
        landmarks = finder.landmarks(
            Image.open(setup.labels("pointing04").parent / name).convert("RGB")
        )
        head = None if landmarks is None else fit_head(landmarks, camera)
        yaws.append(head.angles[1] if head else np.nan)
    table = table.assign(yaw=yaws)
    found[f"pointing04: share of {len(table)} faces found"] = table["yaw"].notna().mean()
    for tilt in (30, 90):
        part = table[table["tilt"].abs() <= tilt].dropna()
        found[f"Yaw against pan, tilt within {tilt}: MAE"] = (
            (part["yaw"] - part["pan"]).abs().mean()
        )
        found[f"Yaw against pan, tilt within {tilt}: slope"] = np.polyfit(
            part["pan"], part["yaw"], 1
        )[0]
    return [{"Measure": name, "Value": float(value)} for name, value in found.items()]


def speed(setup: Setup) -> list[Row]:
    """CPU time by turns, against just running MediaPipe's mesh, and its iris model twice."""
    folder, model = _face_models(setup), _model(setup, "gaze", 0)
    still, networks = Image.open(setup.labels("webcam_gaze").parent / _FRAME), []
    for file in (model_files.MESH, _IRIS, _IRIS):
        network = Interpreter(model_content=model_files.read(file, folder), num_threads=1)
        network.allocate_tensors()
        (given,) = network.get_input_details()
        pixels = np.asarray(still.resize(tuple(given["shape"][1:3])), "float32") / 255
        network.set_tensor(given["index"], pixels[None])
        networks.append(network)
    rng, rows = np.random.default_rng(0), []
    for name, sway, shake in (("Still", 0, 0), ("Swaying", 40, 0), ("Shaking", 0, 4)):
        tracker, ours, theirs, answered = GazeTracker(model, folder, _CAMERA), [], [], []
        for index in range(181):
            phase = 2 * np.pi * index / 90
            x, y = rng.normal((sway * np.cos(phase), -60), shake)
            moved = still.rotate(
                sway / 10 * np.sin(phase), Image.Resampling.BILINEAR, translate=(x, y)
            )
            noise = rng.integers(-3, 4, (still.height, still.width, 1), "int16")
            frame = (np.asarray(moved) + noise).clip(0, 255).astype("uint8")
            start = time.thread_time()
            answered.append(bool(tracker.track(frame, index / 30)))
            middle = time.thread_time()
            for network in networks:
                network.invoke()
            ours.append(middle - start)
            theirs.append(time.thread_time() - middle)
        own, peer = (1e3 * statistics.mean(x[1:]) for x in (ours, theirs))
        row = {"Face": name, "Ours, ms": own, "MediaPipe's, ms": peer, "Share": own / peer}
        rows.append(row | {"First frame, ms": 1e3 * ours[0], "Answered": statistics.mean(answered)})
    return rows


def face_crop(setup: Setup) -> list[Row]:
    """An age model of aligned faces, on those faces within photographs of leaves."""
    run = poe.load(setup.train("utkface-0", setup.budget_config("utkface"))[0].path)
    table, rng = _test_rows(setup, "utkface")[:500], np.random.default_rng(0)
    faces = [Image.open(setup.labels("utkface").parent / name) for name in table["image"]]
    leaves, scenes = sorted(setup.labels("bracol").parent.glob("images/*")), []
    for face, leaf in zip(faces, leaves, strict=False):
        scene, side = Image.open(leaf).resize((640, 480)), int(rng.integers(100, 300))
        scene.paste(
            face.resize((side, side)), tuple(rng.integers((640 - side, 480 - side)).tolist())
        )
        scenes.append(scene)
    cropping, rows = {"data.crop": "face", "data.face_models": str(_face_models(setup))}, []
    for name, images, more in (
        ("Aligned faces", faces, None),
        ("Scenes", scenes, None),
        ("Scenes, `data.crop=face`", scenes, cropping),
    ):
        errors = abs(run.predict(images, settings=more)["age"] - table["age"].to_numpy())
        rows.append({"Pictures": name, "MAE": errors.mean(), "Answered": errors.notna().mean()})
    return rows


def _model(setup: Setup, name: str, seed: int) -> Path:
    return setup.train(f"{name}-{seed}", config_of(setup, name, seed))[0] / "model.tflite"


def _test_rows(setup: Setup, name: str) -> pd.DataFrame:
    return pd.read_csv(setup.labels(name)).query("split == 'test'")


def _face_models(setup: Setup) -> Path:
    fetch(folder := setup.output_dir / "face_models", (*model_files.FILES, _IRIS))
    return folder
