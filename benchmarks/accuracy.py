"""Our method alone: the peer with the same backbone, image size, epochs and mirroring."""

import dataclasses
import statistics

from benchmarks.budget import BUDGETS, SEEDS, equal_choices
from benchmarks.common import Row, Setup, spread


def errors(setup: Setup) -> list[Row]:
    rows = []
    for name, budget in BUDGETS.items():
        choices = equal_choices(name)
        best = choices[setup.best_peer(choices)]
        ours = [setup.train(f"{name}-{s}", setup.budget_config(name, s))[1] for s in SEEDS]
        peers = [setup.peer_run(dataclasses.replace(best, seed=seed)) for seed in SEEDS]
        for target in budget.targets:
            own = [metrics["targets"][target]["mae"] for metrics in ours]
            peer = [found["test"][target] for found in peers]
            rows.append(
                {
                    "Target": f"`{name}` {target}",
                    "Test MAE": spread(own),
                    "Peer": spread(peer),
                    "Peer's method and rate": f"{best.method}, {best.rate:g}",
                    "Ratio": statistics.mean(own) / statistics.mean(peer),
                }
            )
    return rows
