"""The numbers of `metrics.json`. Nothing here loads matplotlib."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from keras_poe import risk
from keras_poe.data.groups import Grouping, by_columns
from keras_poe.evaluation import groups, statistics
from keras_poe.evaluation.bands import Bands
from keras_poe.evaluation.evidence import DecisionEvidence, Evidence, TargetEvidence
from keras_poe.evaluation.findings import findings
from keras_poe.scale import covered

_NUMBERS = (
    "mae_standard_error",
    "baseline_mae",
    "correlation",
    "coverage",
    "coverage_standard_error",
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
    subjects = risk.numbered(evidence.subjects, len(evidence.names))
    columns = by_columns(evidence.columns)
    summary = _plain(
        {
            "examples": len(evidence.names),
            "familiar_share": None if evidence.familiar is None else evidence.familiar.mean(),
            "targets": {
                name: _target(target, evidence, target.own(subjects), columns)
                for name, target in evidence.targets.items()
            },
            **evidence.joint_metrics,
            "violated_triplets": evidence.violated_triplets,
        }
    )
    return {"findings": findings(summary), **summary}


def _target(
    target: TargetEvidence, evidence: Evidence, subjects: np.ndarray, columns: dict[str, Grouping]
) -> dict[str, Any]:
    # Without a metric of that name, the headline error still has to be there.
    summary: dict[str, Any] = {"mae": target.errors.mean(), **target.metrics}
    summary |= {"unit": target.unit, "examples": len(target.labels)}
    summary |= {key: summary.get(key) for key in _NUMBERS + _TABLES}
    summary |= {"groups": {}, "decisions": {}}
    if target.finite:
        summary |= _errors(target, subjects, columns) | _intervals(target, subjects)
        summary |= _abstention(target, evidence)
        summary["decisions"] = {x.name: _decision(x) for x in target.decisions}
        summary |= _ranking(target, evidence) | _blur(target, evidence) | _thresholds(target)
    return summary


def _errors(
    target: TargetEvidence, subjects: np.ndarray, columns: dict[str, Grouping]
) -> dict[str, Any]:
    levels, errors = Bands(target.scale), target.errors
    labels, held = np.asarray(target.labels, "float64"), _held(target)
    return {
        "mae_standard_error": risk.standard_error(errors, subjects),
        "baseline_mae": np.abs(labels - np.median(labels)).mean(),
        "correlation": statistics.pearson(labels, np.asarray(target.predictions, "float64")),
        "error_by_label": groups.table(levels.group(labels), errors, held, subjects),
        "groups": {
            name: groups.table((target.own(members), names), errors, held, subjects)
            for name, (members, names) in columns.items()
        },
        "confusion": levels.confusion(labels, target.predictions) if levels.few else None,
    }


def _held(target: TargetEvidence) -> np.ndarray | None:
    if target.lower is None or target.upper is None:
        return None
    return covered(target.labels, target.lower, target.upper, target.scale.slack)


def _intervals(target: TargetEvidence, subjects: np.ndarray) -> dict[str, Any]:
    if (held := _held(target)) is None:
        return {}
    width = np.asarray(target.upper, "float64") - np.asarray(target.lower, "float64")
    columns = zip(*sorted(target.coverage_curve), strict=True)
    return {
        "coverage": held.mean(),
        "coverage_standard_error": risk.standard_error(held.astype("float64"), subjects),
        "promised_coverage": target.coverage,
        "interval_width": width.mean(),
        "constant_width": statistics.constant_width(target.errors, int(held.sum())),
        "coverage_curve": dict(zip(("promised", "actual", "width"), columns, strict=False)) or None,
    }


def _abstention(target: TargetEvidence, evidence: Evidence) -> dict[str, Any]:
    if target.max_std is None:
        return {}
    accepted = statistics.at_most(target.std, target.max_std)
    if evidence.familiar is not None:
        accepted &= target.own(evidence.familiar)
    return {
        "max_std": target.max_std,
        "tolerable_error": target.tolerable_error,
        "accepted_share": accepted.mean(),
        "accepted_mae": target.errors[accepted].mean() if accepted.any() else None,
    }


def _decision(decision: DecisionEvidence) -> dict[str, Any]:
    met, passed = decision.met, decision.passed
    both = met.any() and not met.all()
    return {
        "condition": decision.condition,
        "risk": decision.risk,
        "met": met.sum(),
        "not_met": (~met).sum(),
        "rightly_passed": passed[met].mean() if met.any() else None,
        "wrongly_passed": None if met.all() else passed[~met].mean(),
        "trade_off": statistics.trade_off(decision.doubt, met) if both else None,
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
