"""The numbers at the top of the page."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from keras_poe.evaluation.evidence import Evidence, TargetEvidence
from keras_poe.text import MISSING, correlation, exact, number, percent

_Format = Callable[[float, TargetEvidence], str]
_FORMATS: dict[str, _Format] = {
    "error": lambda value, target: number(value, target.unit),
    "share": lambda value, _: percent(value),
    "correlation": lambda value, _: correlation(value),
    "number": lambda value, _: number(value),
    "within": lambda value, t: f"{percent(value)} (≤\N{NBSP}{exact(t.cumulative_tolerance)})",
}

# Key, format, title, meaning.
_ERRORS = (
    ("mae", "error", "Mean absolute error (MAE)", "The mean distance from prediction to label."),
    ("baseline_mae", "error", "MAE of a constant guess", "Always answering the median label."),
    ("correlation", "correlation", "Correlation", "Of predictions with labels (Pearson)."),
    ("macro_mae", "error", "Macro MAE", "Each level counts the same, however rare."),
    ("worst_class_mae", "error", "Worst-level MAE", "The single level with the largest error."),
    ("accuracy", "share", "Accuracy", "Predictions at the right level, or in the right bin."),
    ("off_by_one_accuracy", "share", "Off-by-one accuracy", "At most one level or bin away."),
    ("cumulative_score", "within", "Cumulative score", "Errors up to the size in brackets."),
    ("quadratic_kappa", "correlation", "Quadratic kappa", "Agreement: 1 is perfect, 0 is chance."),
    (
        "ranked_probability_score",
        "number",
        "Ranked probability score",
        "The error of the probabilities: 0 is perfect.",
    ),
)
_UNCERTAINTY = (
    ("coverage", "share", "Interval coverage", "Labels that lie inside their interval."),
    ("interval_width", "error", "Mean interval width", "Narrower is better, at equal coverage."),
    ("constant_width", "error", "Constant width", "What one width for all images would need."),
    ("spearman", "correlation", "Std against error", "Spearman: 0 or less is useless."),
    ("poe_score_spearman", "correlation", "POE score against error", "Spearman, as for std."),
    ("surer_half_mae", "error", "MAE of the surer half", "The predictions with the lowest std."),
    ("accepted_share", "share", "Accepted", "Predictions that the abstention rule keeps."),
    ("accepted_mae", "error", "MAE of the accepted", "The error of those predictions."),
)
_JOINT = {
    "angular_error": ("Angular error", "degrees", "between predicted and true direction"),
    "euclidean_error": ("Euclidean error", "", "over all targets, in their unit"),
}


@dataclass
class Card:
    title: str
    value: str
    detail: str


@dataclass
class Row:
    title: str
    meaning: str
    cells: list[str]


def target_cards(target: TargetEvidence, summary: dict[str, Any]) -> list[Card]:
    """How wrong the model is, whether its intervals hold, and whether it knows when it is wrong."""
    if not target.finite:
        return [Card("Mean absolute error", MISSING, "some predictions are not numbers")]
    if summary["coverage"] is None:
        intervals = Card("Interval coverage", "Not calibrated", "so no intervals are shown")
    else:
        promised = summary["promised_coverage"]
        detail = "" if promised is None else f"{percent(promised)} promised; "
        detail += f"mean width {number(summary['interval_width'], target.unit)}"
        intervals = Card("Interval coverage", percent(summary["coverage"]), detail)
    return [
        Card(
            "Mean absolute error",
            number(summary["mae"], target.unit),
            f"a constant guess gives {number(summary['baseline_mae'], target.unit)}",
        ),
        intervals,
        Card(
            "Error of the surer half",
            number(summary["surer_half_mae"], target.unit),
            f"rank correlation of std with error: {correlation(summary['spearman'])}",
        ),
    ]


def joint_cards(evidence: Evidence) -> list[Card]:
    cards = []
    if evidence.familiar is not None:
        share = percent(evidence.familiar.mean())
        cards.append(Card("Familiar images", share, "like those of training or calibration"))
    for key, value in evidence.joint_metrics.items():
        title, unit, detail = _JOINT.get(key, (key, "", ""))
        cards.append(Card(title, number(value, unit), detail))
    return cards


def tables(evidence: Evidence, summary: dict[str, Any]) -> dict[str, list[Row]]:
    """A row for each metric that some target has, with a cell a target."""
    result: dict[str, list[Row]] = {}
    for heading, metrics in (("Error", _ERRORS), ("Uncertainty", _UNCERTAINTY)):
        for key, kind, title, meaning in metrics:
            values = [summary["targets"][name].get(key) for name in evidence.targets]
            if any(value is not None for value in values):
                cells = [
                    MISSING if value is None else _FORMATS[kind](value, target)
                    for value, target in zip(values, evidence.targets.values(), strict=True)
                ]
                result.setdefault(heading, []).append(Row(title, meaning, cells))
    return result
