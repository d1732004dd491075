"""What follows the first training, on utkface: `model.fit`, more labels, and a new camera."""

import shutil
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
from PIL import Image

import keras_poe as poe
from benchmarks.budget import BUDGETS
from benchmarks.common import Row, Setup

_EPOCHS = BUDGETS["utkface"].epochs
_SETTINGS = {
    "model.backbone": "resnet18",
    "data.image_size": 64,
    "data.mirror": True,
    "trainer.epochs": _EPOCHS,
}
_CAST = np.array([0.3, 1.0, 2.2])  # A factor for each channel.


def own_fit(setup: Setup) -> list[Row]:
    """The example in docs/python.md against `train`, at one budget."""
    trained = setup.train("utkface-0", setup.budget_config("utkface"))[1]["targets"]["age"]["mae"]
    keras.utils.set_random_seed(0)
    data = poe.datasets(setup.labels("utkface"), "age", _SETTINGS)
    backbone = poe.build_backbone("resnet18", data.shapes, statistics=data.statistics)
    model = poe.OrdinalRegressor(backbone, data.scales, metadata=data.metadata)
    model.initialize_biases(data.labels)
    model.compile(poe.default_optimizer("resnet18", steps=_EPOCHS * len(data.train)))
    model.fit(data.train, epochs=_EPOCHS, verbose=0)
    model.calibrate(data.validation)
    own = model.evaluate(data.test, verbose=0, return_dict=True)["age_mae"]
    return [{"Test MAE: `train`": trained, "`model.fit`": own, "Ratio": own / trained}]


def more_labels(setup: Setup) -> list[Row]:
    table = _faces(setup).drop(columns="split")
    lean = {"runtime.report": False, "runtime.export": False}
    runs = setup.output_dir / "runs"
    parent = poe.train(table[:2400], "age", runs / "first-2400", _SETTINGS | lean)
    child = poe.train(
        table[:2600], "age", runs / "then-2600", {"model.start_from": parent.path} | lean
    )
    return [
        {
            "Images": count,
            "Test images": run.metrics["examples"],
            "Test MAE": _age(run.metrics)["mae"],
        }
        for count, run in ((2400, parent), (2600, child))
    ]


def new_camera(setup: Setup) -> list[Row]:
    """The int8 file's coverage of test images with a colour cast."""
    first = setup.train("utkface-0", setup.budget_config("utkface"))[0].path
    shutil.rmtree(folder := setup.output_dir / "runs" / "new-camera", ignore_errors=True)
    run, table = poe.load(shutil.copytree(first, folder)), _faces(setup)
    validation, test = (_with_cast(table[table["split"] == x]) for x in ("validation", "test"))

    def measure(name: str, path: Path) -> Row:
        found = poe.load(path).predict(test)
        held = found["age_label"].between(found["age_lower"], found["age_upper"])
        width = (found["age_upper"] - found["age_lower"]).mean()
        return {"Calibrated on": name, "Coverage": float(held.mean()), "Width": float(width)}

    before = measure("the first camera", run.export("int8").path)
    run.calibrate(validation)
    return [before, measure("800 images with the cast", folder / "model.tflite")]


def _faces(setup: Setup) -> pd.DataFrame:
    table = pd.read_csv(setup.labels("utkface"))
    return table.assign(image=[setup.labels("utkface").parent / name for name in table["image"]])


def _with_cast(table: pd.DataFrame) -> pd.DataFrame:
    cast = [
        (np.asarray(Image.open(path)) * _CAST).clip(0, 255).astype("uint8")
        for path in table["image"]
    ]
    return table.drop(columns="split").assign(image=cast)


def _age(metrics: dict[str, Any]) -> dict[str, Any]:
    return metrics["targets"]["age"]
