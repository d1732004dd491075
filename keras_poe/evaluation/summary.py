"""The numbers of `metrics.json`. Nothing here loads matplotlib."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from keras_poe.evaluation import statistics
from keras_poe.evaluation.bands import Bands
from keras_poe.evaluation.evidence import Evidence, TargetEvidence
from keras_poe.scale import covered

_NUMBERS = (
    "baseline_mae",
    "coverage",
    "promised_coverage",
    "interval_width",
    "constant_width",
    "spearman",
    "poe_score_spearman",
    "kendall_tau",
    "poe_score_kendall_tau",
    "surer_half_mae",
    "blur_raises_std",
    "blur_raises_poe_score",
    "max_std",
    "tolerable_error",
    "accepted_share",
    "accepted_mae",
    "logits_in_order",
    "biases_in_order",
)
_TABLES = (
    "error_by_label",
    "confusion",
    "deciles",
    "poe_score_deciles",
    "risk_coverage",
    "coverage_curve",
    "blur",
    "threshold_logits",
    "biases",
)


def summarize(evidence: Evidence) -> dict[str, Any]:
    """The report's numbers, and the tables behind its plots, in JSON's own types.

    What is undefined, or does not apply to the model, is `None`.
    """
    return _plain(
        {
            "examples": len(evidence.names),
            "targets": {name: _target(t, evidence) for name, t in evidence.targets.items()},
            **evidence.joint_metrics,
            "violated_triplets": evidence.violated_triplets,
        }
    )


def _target(target: TargetEvidence, evidence: Evidence) -> dict[str, Any]:
    # Without a metric of that name, the headline error still has to be there.
    summary: dict[str, Any] = {"mae": target.errors.mean(), **target.metrics}
    summary |= {"unit": target.unit, "examples": len(target.labels)}
    summary |= {key: summary.get(key) for key in _NUMBERS + _TABLES}
    if target.finite:
        summary |= _errors(target) | _intervals(target) | _abstention(target)
        summary |= _ranking(target, evidence) | _blur(target, evidence) | _thresholds(target)
    return summary


def _errors(target: TargetEvidence) -> dict[str, Any]:
    levels = Bands(target.scale)
    labels = np.asarray(target.labels, "float64")
    return {
        "baseline_mae": np.abs(labels - np.median(labels)).mean(),
        "error_by_label": levels.error_by_label(labels, target.errors),
        "confusion": levels.confusion(labels, target.predictions) if levels.few else None,
    }


def _intervals(target: TargetEvidence) -> dict[str, Any]:
    if target.lower is None or target.upper is None:
        return {}
    held = covered(target.labels, target.lower, target.upper, target.scale.slack)
    columns = zip(*sorted(target.coverage_curve), strict=True)
    return {
        "coverage": held.mean(),
        "promised_coverage": target.coverage,
        "interval_width": np.subtract(target.upper, target.lower, dtype="float64").mean(),
        "constant_width": statistics.constant_width(target.errors, int(held.sum())),
        "coverage_curve": dict(zip(("promised", "actual", "width"), columns, strict=False)) or None,
    }


def _abstention(target: TargetEvidence) -> dict[str, Any]:
    if target.max_std is None:
        return {}
    accepted = statistics.at_most(target.std, target.max_std)
    return {
        "max_std": target.max_std,
        "tolerable_error": target.tolerable_error,
        "accepted_share": accepted.mean(),
        "accepted_mae": target.errors[accepted].mean() if accepted.any() else None,
    }


def _ranking(target: TargetEvidence, evidence: Evidence) -> dict[str, Any]:
    errors = target.errors
    summary: dict[str, Any] = {
        "surer_half_mae": statistics.surer_half_mae(target.std, errors),
        "risk_coverage": statistics.risk_coverage(target.std, errors),
    }
    score = None if evidence.poe_score is None else target.own(evidence.poe_score)
    for prefix, uncertainty in (("", target.std), ("poe_score_", score)):
        if uncertainty is not None and np.isfinite(uncertainty).all():
            deciles = statistics.deciles(uncertainty, errors)
            summary[f"{prefix}spearman"] = statistics.spearman(uncertainty, errors)
            summary[f"{prefix}kendall_tau"] = statistics.kendall_tau(deciles["mae"])
            summary[f"{prefix}deciles"] = deciles
    return summary


def _blur(target: TargetEvidence, evidence: Evidence) -> dict[str, Any]:
    summary: dict[str, Any] = {}
    table: dict[str, Any] = {}
    for name, values in (("std", target.blur_std), ("poe_score", evidence.blur_poe_score)):
        if values is not None and values.size:
            summary[f"blur_raises_{name}"] = statistics.share_raised(values)
            table[f"median_{name}"] = np.median(values, axis=1)
    if target.blur_error is not None and target.blur_error.size:
        table["mae"] = target.blur_error.mean(axis=1)
    return summary | {"blur": {"radius": evidence.blur_radii, **table} if table else None}


def _thresholds(target: TargetEvidence) -> dict[str, Any]:
    logits, biases = target.threshold_logits, target.biases
    return {
        "threshold_logits": logits,
        "biases": biases,
        "logits_in_order": None if logits is None else statistics.share_in_order(logits),
        "biases_in_order": None if biases is None else statistics.share_in_order(biases),
    }


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
