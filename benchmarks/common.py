"""What the benchmarks share: their folders, our runs, the peer's process, and timing."""

import dataclasses
import json
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from benchmarks.budget import BATCH_SIZE, BUDGETS
from keras_poe import files
from keras_poe.config import overrides
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.data import prepared
from keras_poe.data.run_folder import RunFolder
from keras_poe.run import render
from keras_poe.training import session
from recipes.data_flags import read_builder

ROOT = Path(__file__).parents[1]
Row = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Setup:
    data_dir: Path
    output_dir: Path
    peer_python: str

    def labels(self, name: str) -> Path:
        return self.data_dir / name / "labels.csv"

    def budget_config(self, name: str, seed: int = 0) -> ExperimentConfig:
        """The default settings, at a data set's budget."""
        budget = BUDGETS[name]
        return configure(
            {
                "data.path": str(self.labels(name)),
                "data.targets": list(budget.targets),
                "data.image_size": budget.image_size,
                "data.mirror": True,
                "data.mirror_negates": budget.mirror_negates,
                "trainer": {"epochs": budget.epochs, "batch_size": BATCH_SIZE, "seed": seed},
                "runtime.export": False,
            }
        )

    def prepare(self, config: ExperimentConfig) -> prepared.Prepared:
        manifest = prepared.read_source(config.data, None, read_builder)
        return prepared.prepare(manifest, config.data, self.output_dir)

    def train(self, name: str, config: ExperimentConfig) -> tuple[RunFolder, dict[str, Any]]:
        """A finished run and its metrics. One from an earlier call is used as it is."""
        folder = RunFolder(self.output_dir / "runs" / name)
        if not folder.finished:
            session.train(config, folder, render, None, read_builder)
        return folder, files.read_json(folder / "metrics.json")

    def peer(self, module: str, *arguments: object) -> dict[str, Any]:
        command = [self.peer_python, "-m", f"benchmarks.peer.{module}", *map(str, arguments)]
        return json.loads(
            subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
        )

    def peer_run(self, name: str, method: str, seed: int, folder: str = "peer") -> dict[str, Any]:
        """The results of the peer's training. Those from an earlier call are used as they are."""
        path = self.output_dir / folder / f"{name}-{method}-{seed}.json"
        if not path.exists():
            settings = {"data_dir": self.data_dir, "set": name, "method": method, "seed": seed}
            self.peer("train", f"--output={path}", *(f"--{k}={v}" for k, v in settings.items()))
        return files.read_json(path)


def configure(*changes: Mapping[str, Any]) -> ExperimentConfig:
    config = ExperimentConfig()
    for change in changes:
        config = overrides.override(config, change)
    return config


def seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def median_seconds(calls: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Each call's median time after two to warm up. They take turns, so drift affects all alike."""

    def turn() -> dict[str, float]:
        return {name: seconds(call) for name, call in calls.items()}

    for _ in range(2):
        turn()
    return median_of_turns(turn, repeats)


def median_of_turns(turn: Callable[[], dict[str, float]], turns: int = 3) -> dict[str, float]:
    """Each figure's median over turns that measure both sides, since a machine's speed drifts."""
    found = [turn() for _ in range(turns)]
    return {name: statistics.median(figures[name] for figures in found) for name in found[0]}
