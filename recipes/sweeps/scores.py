"""The scores of single runs, and their mean and deviation over a row's runs."""

from __future__ import annotations

import dataclasses
import itertools
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from recipes.experiments.experiment import Figure

JOINT = ("angular_error", "euclidean_error")

Scores = dict[str, float]


@dataclasses.dataclass
class Outcome:
    """One run.

    Attributes:
        scores: By `metric/target`, and by `metric` for the mean over targets or a joint metric.
            It is empty if the run diverged.
        units: By target.
        notes: What the data's source says of itself.
    """

    path: Path
    scores: Scores
    units: dict[str, str]
    notes: Sequence[str]

    @classmethod
    def of(cls, path: Path, metrics: Mapping[str, Any] | None, notes: Sequence[str]) -> Outcome:
        """`metrics` is the content of `metrics.json`, which a diverged run lacks."""
        if metrics is None or any(found["mae"] is None for found in metrics["targets"].values()):
            return cls(path, {}, {}, notes)
        targets = {target: _numbers(found) for target, found in metrics["targets"].items()}
        scores = _numbers({key: metrics.get(key) for key in (*JOINT, "violated_triplets")})
        scores |= _timing(metrics.get("training", {}).get("history", []))
        scores |= mean_scores(list(targets.values()))
        for target, numbers in targets.items():
            scores |= {f"{metric}/{target}": number for metric, number in numbers.items()}
        units = {target: found["unit"] for target, found in metrics["targets"].items()}
        return cls(path, scores, units, notes)


Outcomes = dict[Path, list[Outcome]]  # By variant, in one order of folds and seeds.


def mean_scores(parts: Sequence[Scores]) -> Scores:
    """The mean of each score that all parts have."""
    return {key: statistics.fmean(part[key] for part in parts) for key in _shared(parts)}


def summarize(runs: Sequence[Scores]) -> dict[str, Figure]:
    """The mean and sample deviation of each score that all runs have."""
    return {
        key: Figure(mean, statistics.stdev(run[key] for run in runs) if len(runs) > 1 else None)
        for key, mean in mean_scores(runs).items()
    }


def _timing(history: Sequence[Mapping[str, float]]) -> Scores:
    """An epoch's median time. The first also traces, so it counts only if it is alone."""
    ends = [row["seconds"] for row in history]
    spans = [end - start for start, end in itertools.pairwise(ends)] or ends
    return {"epoch_minutes": statistics.median(spans) / 60} if spans else {}


def _shared(parts: Sequence[Scores]) -> list[str]:
    return [key for key in parts[0] if all(key in part for part in parts)] if parts else []


def _numbers(found: Mapping[str, Any]) -> Scores:
    return {key: value for key, value in found.items() if isinstance(value, int | float)}
