"""The README's command with each preset, beside the best of the peer's networks and rates."""

import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import keras_poe as poe
from benchmarks import subsets
from benchmarks.budget import BUDGETS, FEW, SEEDS, PeerRun, peer_choices
from benchmarks.common import Row, Setup, spread, timed_command
from keras_poe import files

Case = tuple[str, int, int]  # A set, its number of training images or 0 for all, and a seed.


def errors(setup: Setup) -> list[Row]:
    """Test MAE, as a mean over a set's targets."""
    rows = []
    for title, cases in _groups():
        peers = [peer_for(setup, *case) for case in cases]
        found = {"Peer": [_mean(setup.peer_run(peer)["test"]) for peer in peers]}
        for preset in ("accurate", "fast", "phone"):
            found[f"`{preset}`"] = [result(setup, preset, *case)["test"] for case in cases]
        peer, accurate, _, phone = map(statistics.mean, found.values())
        coverage = [result(setup, "accurate", *case)["coverage"] for case in cases]
        rows.append(
            title
            | {"Peer's network and rate": f"{peers[0].network}, {peers[0].rate:g}"}
            | {name: spread(values) for name, values in found.items()}
            | {"`accurate` / peer": accurate / peer, "`phone` / `accurate`": phone / accurate}
            | {"Coverage, `accurate`": statistics.mean(coverage)}
        )
    return rows


def times(setup: Setup) -> list[Row]:
    """Means over the seeds. Seconds run from a command's start to the end of its last epoch."""
    return [
        title | pd.DataFrame([_times(setup, case) for case in cases]).mean().to_dict()
        for title, cases in _groups()
    ]


def _times(setup: Setup, case: Case) -> Row:
    peer = setup.peer_run(peer_for(setup, *case), timed=True)
    accurate, fast, phone = (result(setup, x, *case) for x in ("accurate", "fast", "phone"))
    return {
        "Peer, s": peer["training_seconds"],
        "`fast`, s": fast["training_seconds"],
        "Ratio": fast["training_seconds"] / peer["training_seconds"],
        "Validation MAE: peer": _mean(peer["validation"]),
        "`fast`": fast["validation"],
        "`accurate`, s": accurate["training_seconds"],
        "With its test, report and exports": accurate["seconds"],
        "`phone`, MB": phone["megabytes"],
        "ms": phone["milliseconds"],
    }


def peer_for(setup: Setup, name: str, examples: int, seed: int) -> PeerRun:
    """Its network and rate are chosen on validation, with few images."""
    return peer_choices(name, examples, seed)[setup.best_peer(peer_choices(name, FEW))]


def folder_of(setup: Setup, preset: str, name: str, examples: int, seed: int) -> Path:
    return setup.output_dir / "runs" / f"{preset}-{name}-{examples or 'all'}-{seed}"


def result(setup: Setup, preset: str, name: str, examples: int, seed: int) -> dict[str, Any]:
    """A run's figures. `phone` is given the teacher that it would train, and scored as int8."""
    folder = folder_of(setup, preset, name, examples, seed)
    if (path := folder.with_suffix(".json")).exists():
        return files.read_json(path)
    table, targets = subsets.read(setup.labels(name), examples, seed), list(BUDGETS[name].targets)
    folder.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(labels := folder.with_suffix(".csv"), index=False)
    images, settings = setup.labels(name).parent, [f"trainer.seed={seed}"]
    if preset == "phone":
        result(setup, "accurate", name, examples, seed)
        teacher = folder_of(setup, "accurate", name, examples, seed)
        settings.append(f"trainer.distillation.teachers={teacher}")
    command = [sys.executable, "-m", "recipes.train", f"--data={labels}", f"--image_dir={images}"]
    command += [f"--targets={','.join(targets)}", f"--model_dir={folder}", f"--preset={preset}"]
    found = timed_command([*command, f"--params_override={','.join(settings)}"])
    tested = poe.load(folder).metrics["targets"].values()
    found |= {"test": _mean_of(tested, "mae"), "coverage": _mean_of(tested, "coverage")}
    if preset != "accurate":
        lite, split = folder / "model.tflite", "test" if preset == "phone" else "validation"
        rows = table[table["split"] == split]
        predicted: pd.DataFrame = poe.load(lite).predict(rows, image_dir=images)
        found[split] = float(np.abs(predicted[targets].to_numpy(float) - rows[targets]).mean(None))
        runner = poe.export.load_tflite(lite)
        image = np.zeros((1, *runner.preprocessing.size, 3), "uint8")
        found["milliseconds"] = runner.latency_ms(image, seconds=0.5)
        found["megabytes"] = lite.stat().st_size / 1e6
    files.write_json(path, found)
    return found


def _groups() -> Iterator[tuple[Row, list[Case]]]:
    for name in BUDGETS:
        for examples, seeds in ((FEW, SEEDS), (0, SEEDS[:1])):
            title = {"Set": f"`{name}`", "Images": examples or "All"}
            yield title, [(name, examples, seed) for seed in seeds]


def _mean(by_target: dict[str, float]) -> float:
    return statistics.mean(by_target.values())


def _mean_of(targets: Any, key: str) -> float:
    return statistics.mean(found[key] for found in targets)
