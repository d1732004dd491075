"""A small labelled set of pictures, and ways to run the commands on it."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

ROOT = Path(__file__).parents[2]
GRADES = ["none", "mild", "severe"]
QUICK = (
    "model.backbone=tiny,data.image_size=16,trainer.epochs=2,trainer.batch_size=8,"
    "runtime.precision=float32,runtime.report=false,runtime.export=false"
)
LEARNS = {
    "model.backbone": "tiny",
    "data.image_size": 16,
    "trainer.epochs": 12,
    "trainer.batch_size": 8,
    "trainer.learning_rate": 0.02,
    "runtime.precision": "float32",
    "runtime.report": False,
    "runtime.export": False,
}


def write_photos(folder, count=120, seed=0, size=None, suffix="png", subjects="s", cast=0):
    """`level` is the brightness of red, and `grade` that of blue. Returns the label file."""
    random = np.random.default_rng(seed)
    (folder / "images").mkdir(parents=True)
    rows = [["image", "level", "grade", "subject"]]
    for index in range(count):
        level, grade = index % 10, random.integers(3)
        pixels = random.normal([30 + 20 * level, 128, 40 + 80 * grade], 12, (24, 24, 3))
        image, name = (
            Image.fromarray((pixels + cast).clip(0, 255).astype("uint8")),
            f"images/{index}.{suffix}",
        )
        image.resize(size or image.size).save(folder / name)
        rows.append([name, 10 * level, GRADES[grade], f"{subjects}{index // 6}"])
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / "labels.csv"


def frame_of(labels):
    """A label file as a DataFrame, with whole paths."""
    frame = pd.read_csv(labels)
    return frame.assign(image=[str(labels.parent / name) for name in frame["image"]])


def train_arguments(labels, model_dir, settings=""):
    return [
        "train",
        f"--data={labels}",
        "--targets=level",
        f"--model_dir={model_dir}",
        f"--params_override={QUICK},{settings}",
    ]


def start(arguments, cwd=ROOT, **environment):
    """The command in a process of its own."""
    return subprocess.Popen(
        [sys.executable, "-m", "recipes", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(ROOT), **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
