"""What the benchmarks share: their folders, our runs, the peer's process, and timing."""

import dataclasses
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from benchmarks.budget import BATCH_SIZE, BUDGETS, PeerRun
from keras_poe import files
from keras_poe.config import overrides
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.data import prepared
from keras_poe.data.run_folder import RunFolder
from keras_poe.run import render
from keras_poe.training import session
from keras_poe.training.hardware import choose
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
        """ResNet-18 with its default settings, at a data set's budget."""
        budget = BUDGETS[name]
        return configure(
            {
                "data.path": str(self.labels(name)),
                "data.targets": list(budget.targets),
                "data.image_size": budget.image_size,
                "model.backbone": "resnet18",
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

    def peer_run(self, run: PeerRun, timed: bool = False) -> dict[str, Any]:
        """The peer's results, in our precision. Those from an earlier call are used as they are.

        A `timed` run is on the CPU, as ours are.
        """
        again = timed and self.peer_run(run)["device"] != "cpu"
        path = self.output_dir / "peer" / f"{run.name}{'-timed' * again}.json"
        if not path.exists():
            policy = choose(configure({"model.backbone": run.network})).policy
            command = [self.peer_python, "-m", "benchmarks.peer.train", f"--output={path}"]
            command += [f"--data_dir={self.data_dir}", f"--run={json.dumps(vars(run))}"]
            command.append(f"--precision={policy.removeprefix('mixed_')}")
            times = timed_command(command, on_cpu=again)
            files.write_json(path, files.read_json(path) | times)
        return files.read_json(path)

    def best_peer(self, choices: list[PeerRun]) -> int:
        """The index of the one with the least validation error."""
        errors = [sum(self.peer_run(run)["validation"].values()) for run in choices]
        return errors.index(min(errors))


def timed_command(command: list[str], on_cpu: bool = True) -> dict[str, float]:
    """Seconds from a command's start to its last line about an epoch, and to its end."""
    started, trained, lines = time.perf_counter(), 0.0, []
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env=os.environ | ({"CUDA_VISIBLE_DEVICES": ""} if on_cpu else {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        for line in process.stdout or ():
            lines.append(line)
            trained = time.perf_counter() - started if line.startswith("Epoch") else trained
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{''.join(lines[-20:])}")
    return {"training_seconds": trained, "seconds": time.perf_counter() - started}


def spread(values: list[float]) -> str:
    mean = f"{statistics.mean(values):.3g}"
    return f"{mean} ± {statistics.stdev(values):.2g}" if len(values) > 1 else mean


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
