"""A small labelled set of pictures, and ways to run the commands on it."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parents[2]
GRADES = ["none", "mild", "severe"]
QUICK = (
    "model.backbone=tiny,data.image_size=16,trainer.epochs=2,trainer.batch_size=8,"
    "runtime.precision=float32,runtime.report=false,runtime.export=false"
)


def write_photos(folder, count=120, seed=0):
    """`level` is the brightness of red, and `grade` that of blue. Returns the label file."""
    random = np.random.default_rng(seed)
    (folder / "images").mkdir(parents=True)
    rows = [["image", "level", "grade", "subject"]]
    for index in range(count):
        level, grade = index % 10, random.integers(3)
        pixels = random.normal([30 + 20 * level, 128, 40 + 80 * grade], 12, (24, 24, 3))
        Image.fromarray(pixels.clip(0, 255).astype("uint8")).save(folder / f"images/{index}.png")
        rows.append([f"images/{index}.png", 10 * level, GRADES[grade], f"s{index // 6}"])
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / "labels.csv"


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
