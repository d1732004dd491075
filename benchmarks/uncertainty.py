"""Whether a model knows when it does not know. ResNet-18 at its budget, and the default preset."""

import functools
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

import keras_poe as poe
from benchmarks import gaze, presets
from benchmarks.budget import BUDGETS, SEEDS
from benchmarks.common import Row, Setup
from keras_poe import calibration, decisions
from keras_poe.config import overrides

_IMAGES = 128  # Of each kind of foreign or damaged picture.
_AGE_CUTS = (4, 13, 20, 30, 40, 60)
_SPLITS, _PLANTED = 200, 20


def _compressed(image: np.ndarray) -> np.ndarray:
    Image.fromarray(image).save(stream := io.BytesIO(), "JPEG", quality=5)
    return np.asarray(Image.open(stream))


def _pixelated(image: np.ndarray) -> np.ndarray:
    picture = Image.fromarray(image)
    blocks = picture.reduce(len(image) // 8)
    return np.asarray(blocks.resize(picture.size, Image.Resampling.NEAREST))


# None of these is among `keras_poe.damage.KINDS`, or any augmentation.
_DAMAGE: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Turned 90°": lambda x: np.asarray(Image.fromarray(np.rot90(x)).resize(x.shape[1::-1])),
    "JPEG, quality 5": _compressed,
    "Pixelated": _pixelated,
    "Overexposed": lambda x: np.minimum(2.5 * x, 255).astype("uint8"),
    "Channels swapped": lambda x: x[..., ::-1],
}


def scores(setup: Setup) -> list[Row]:
    measures = {
        "Coverage": lambda r: r["coverage"],
        "Width / constant width": lambda r: r["interval_width"] / (r["constant_width"] or 1),
        "Spearman with error: `T_std`": lambda r: r["spearman"],
        "`poe_score`": lambda r: r["poe_score_spearman"],
        "Surer half's MAE / MAE": lambda r: r["surer_half_mae"] / r["mae"],
    }

    def measure(run: Any, _: str) -> Row:
        targets = run.metrics["targets"].values()
        return {k: np.mean([take(x) for x in targets]) for k, take in measures.items()}

    return _table(setup, measure)


def familiarity(setup: Setup) -> list[Row]:
    """The share of a model's own test images that is familiar; of all others, unfamiliar."""

    def measure(run: Any, name: str) -> Row:
        others = {f"`{x}`": _pixels(setup, run, x) for x in (*BUDGETS, "columbia_gaze")}
        shape, random = others[f"`{name}`"].shape, np.random.default_rng(0)
        others["Noise"] = random.integers(0, 256, shape, "uint8")
        colors = random.integers(0, 256, (_IMAGES, 1, 1, 3), "uint8")
        others["Flat"] = np.broadcast_to(colors, shape)
        return {"Own, familiar": run.metrics["familiar_share"]} | {
            title: np.nan if title == f"`{name}`" else 1 - _predict(run, x)["familiar"].mean()
            for title, x in others.items()
        }

    return _table(setup, measure)


def cost(setup: Setup) -> list[Row]:
    """A TFLite file with `familiar`, against one without."""
    runs = {
        "resnet18": setup.train("utkface-0", setup.budget_config("utkface"))[0],
        "eye_net": setup.train("gaze-0", gaze.config_of(setup, "gaze"))[0],
    }
    rows = []
    for name, folder in runs.items():
        model, paths = folder.load_model(), [setup.output_dir / f"{x}.tflite" for x in "ab"]
        inputs = {k: np.ones((1, *x.shape[1:]), "float32") for k, x in model.backbone.input.items()}
        for path in paths:
            poe.export.tflite(model, path, inputs, verbose=False)
            model.familiarity.set_known(None)
        runners = [poe.export.load_tflite(path) for path in paths]
        times = [[runner.latency_ms(inputs) for runner in runners] for _ in range(9)]
        (own, plain), (size, bare) = np.median(times, 0), (x.stat().st_size for x in paths)
        added = {"Added size": size / bare - 1, "Added latency": own / plain - 1}
        rows.append({"Network": f"`{name}`", "ms": own} | added)
    return rows


def damage(setup: Setup) -> list[Row]:
    """The share of images for which each score rises."""

    def measure(run: Any, name: str) -> Row:
        clean, row = _pixels(setup, run, name), {}
        before = _predict(run, clean)
        for title, change in _DAMAGE.items():
            after = _predict(run, np.stack([change(image) for image in clean]))
            rises = {
                key: np.mean(after[key] > before[key]) for key in before if after[key].ndim == 1
            }
            row[f"{title}: `poe_score`"] = rises["poe_score"]
            row[f"{title}: `T_std`"] = np.mean([rises[f"{t}_std"] for t in run.model.targets])
        return row

    return _table(setup, measure)


def ages(setup: Setup) -> list[Row]:
    """Coverage in bands, and "at least 18" at 5% over random halves of the test images."""

    def measure(run: Any, name: str) -> Row:
        table = _test_rows(setup, name)
        found = _predict(run, _pixels(setup, run, name, len(table)))
        labels, scale = table["age"].to_numpy(), run.model.scales["age"]
        held = pd.Series((found["age_lower"] <= labels) & (labels <= found["age_upper"]))
        bands = held.groupby(np.digitize(labels, _AGE_CUTS)).mean()
        (adult,) = decisions.parse({"adult": {"at_least": 18, "risk": 0.05}}, run.model.scales)
        probabilities, random = found["age_probabilities"], np.random.default_rng(0)
        doubt, passed = probabilities @ adult.failing_shares(scale), []
        for _ in range(_SPLITS):
            own, rest = np.array_split(random.permutation(len(labels)), 2)
            fitted = calibration.fit_decision(adult, probabilities[own], labels[own], scale, own)
            passes = pd.Series((doubt < fitted.limit) & found["familiar"])[rest]
            passed.append(passes.groupby(labels[rest] >= 18).mean().tolist())
        minors, adults = np.transpose(passed)
        return {
            **{f"From {cut}": x for cut, x in zip((1, *_AGE_CUTS), bands, strict=True)},
            "Minors passed": minors.mean(),
            "Splits within 5%": np.mean(minors <= 0.05),
            "Adults passed": adults.mean(),
        }

    return _table(setup, measure, ("utkface",))


def suspects(setup: Setup) -> list[Row]:
    cases = [*(("resnet18", seed) for seed in SEEDS), ("accurate", 0)]
    return [
        {"Model": f"`{model}`", "Seed": seed, "Planted, of the first 20": found(setup, model, seed)}
        for model, seed in cases
    ]


def found(setup: Setup, model: str, seed: int) -> int:
    """How many of the first suspects are labels planted in `bracol`, two or more grades off."""
    table = pd.read_csv(setup.labels("bracol"))
    table = table.drop(table.index[table["split"] != "train"][100:])  # They play no part.
    random, budget = np.random.default_rng(100 + seed), setup.budget_config("bracol", seed)
    planted = random.choice(table.index[table["split"] == "train"], _PLANTED, replace=False)
    for row in planted:
        far = [grade for grade in range(5) if abs(grade - table.loc[row, "severity"]) >= 2]
        table.loc[row, "severity"] = random.choice(far)
    settings = {"runtime.export": False, "runtime.report": False} | {
        key: value
        for key, value in overrides.settings(budget)
        if model == "resnet18" and key in budget.given - {"data.path", "data.targets"}
    }
    folder = setup.output_dir / "runs" / f"planted-{model}-{seed}"
    poe.train(table, "severity", folder, settings, image_dir=setup.labels("bracol").parent)
    return int(
        pd.read_csv(folder / "suspects.csv")["image"][:_PLANTED].isin(table["image"][planted]).sum()
    )


def _table(
    setup: Setup, measure: Callable[[Any, str], Row], names: tuple[str, ...] = tuple(BUDGETS)
) -> list[Row]:
    """A row for each set and model, with means over its seeds."""
    return [
        {"Set": f"`{name}`", "Model": f"`{model}`"}
        | pd.DataFrame(measure(_load(folder), name) for folder in folders).mean().to_dict()
        for name in names
        for model, folders in _models(setup, name)
    ]


def _models(setup: Setup, name: str) -> Iterator[tuple[str, list[Path]]]:
    trained = (setup.train(f"{name}-{seed}", setup.budget_config(name, seed)) for seed in SEEDS)
    yield "resnet18", [folder.path for folder, _ in trained]
    presets.result(setup, "accurate", name, 0, 0)
    yield "accurate", [presets.folder_of(setup, "accurate", name, 0, 0)]


_load = functools.cache(poe.load)


def _test_rows(setup: Setup, name: str) -> pd.DataFrame:
    return pd.read_csv(setup.labels(name)).query("split == 'test'").sample(frac=1, random_state=0)


def _pixels(setup: Setup, run: Any, name: str, count: int = _IMAGES) -> np.ndarray:
    images = _test_rows(setup, name)["image"][:count]
    return np.stack([run.preprocessing(setup.labels(name).parent / image) for image in images])


def _predict(run: Any, images: np.ndarray) -> dict[str, np.ndarray]:
    return run.model.predict({"image": images}, verbose=0)
