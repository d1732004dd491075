"""Default settings against the peer, at the same budget: error, uncertainty and training time."""

import contextlib
import statistics
import time
from typing import Any

from benchmarks.budget import BUDGETS, SEEDS
from benchmarks.common import Row, Setup
from keras_poe.config import overrides
from keras_poe.training.checkpoint import Checkpoints
from keras_poe.training.hardware import choose
from keras_poe.training.loop import Loop
from keras_poe.training.model import build_model
from keras_poe.training.start import set_first_weights

# Our schedules for the race, as shares of the budget's epochs. The first to get there counts.
_SHARES = (0.4, 0.6, 1.0)


def ours(setup: Setup, name: str, seed: int) -> dict[str, Any]:
    return setup.train(f"{name}-{seed}", setup.budget_config(name, seed))[1]["targets"]


def errors(setup: Setup) -> list[Row]:
    rows = []
    for name, budget in BUDGETS.items():
        for target in budget.targets:
            own = [ours(setup, name, seed)[target]["mae"] for seed in SEEDS]
            peers = {
                method: [
                    setup.peer_run(name, method, seed)["test"][target]["mae"] for seed in SEEDS
                ]
                for method in budget.peer_methods
            }
            best = min(peers, key=lambda method: statistics.mean(peers[method]))
            rows.append(
                {
                    "Target": f"{name} {target}",
                    "Test MAE": _spread(own),
                    "Peer": _spread(peers[best]),
                    "Peer's method": best,
                    "Ratio": statistics.mean(own) / statistics.mean(peers[best]),
                }
            )
    return rows


def uncertainty(setup: Setup) -> list[Row]:
    measures = {
        "Coverage": lambda r: r["coverage"],
        "Width / constant width": lambda r: r["interval_width"] / (r["constant_width"] or 1),
        "Spearman, `T_std`": lambda r: r["spearman"],
        "Spearman, `poe_score`": lambda r: r["poe_score_spearman"],
        "Surer half's MAE / MAE": lambda r: r["surer_half_mae"] / r["mae"],
        "Blur raises `T_std`": lambda r: r["blur_raises_std"],
        "Blur raises `poe_score`": lambda r: r["blur_raises_poe_score"],
    }
    return [
        {"Target": f"{name} {target}"}
        | {
            title: statistics.mean(measure(ours(setup, name, seed)[target]) for seed in SEEDS)
            for title, measure in measures.items()
        }
        for name, budget in BUDGETS.items()
        for target in budget.targets
    ]


def time_to_accuracy(setup: Setup) -> list[Row]:
    """Seconds from files to the peer's final validation MAE, summed over a set's targets."""
    rows = []
    for name, budget in BUDGETS.items():
        peer = setup.peer_run(name, budget.peer_methods[0], seed=0, folder="peer-timed")
        goal = sum(found["mae"] for found in peer["validation"].values())
        for share in _SHARES:
            epochs = round(share * budget.epochs)
            error, seconds = _race(setup, name, epochs, goal)
            if error <= goal:
                break
        rows.append(
            {
                "Set": name,
                "Peer's MAE": goal,
                "Peer's seconds": peer["training_seconds"],
                "Our schedule": f"{epochs} epochs",
                "Our MAE": error,
                "Our seconds": seconds,
                "Ratio": seconds / peer["training_seconds"] if error <= goal else "not reached",
            }
        )
    return rows


def _race(setup: Setup, name: str, epochs: int, goal: float) -> tuple[float, float]:
    """The error and time at the first epoch that reaches `goal`, or else at the best one."""
    config = overrides.override(setup.budget_config(name), {"trainer.epochs": epochs})
    hardware, started, marks = choose(config), time.perf_counter(), []

    def mark(row: dict[str, float]) -> None:
        error = sum(value for key, value in row.items() if key.startswith("val_"))
        marks.append((error, time.perf_counter() - started))

    with contextlib.closing(setup.prepare(config)) as data:
        model = build_model(config, data, hardware.policy, pretrained=True)
        set_first_weights(model, config.model, data)
        Loop(model, data, config, hardware, Checkpoints(setup.output_dir, writes=False)).run(mark)
    return next((found for found in marks if found[0] <= goal), min(marks))


def _spread(values: list[float]) -> str:
    return f"{statistics.mean(values):.3g} ± {statistics.stdev(values):.2g}"
