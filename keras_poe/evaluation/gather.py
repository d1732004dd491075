"""Runs a model on a split, and gathers what `metrics.json` and the report are made from."""

import math
from typing import Any

import numpy as np

from keras_poe import decoding, links, metrics
from keras_poe.config.experiment import EvaluationConfig
from keras_poe.damage import blurred
from keras_poe.data.groups import columns_of, subjects_of
from keras_poe.data.store import Examples
from keras_poe.evaluation.calibrating import Prices
from keras_poe.evaluation.evidence import DecisionEvidence, Evidence, TargetEvidence
from keras_poe.evaluation.predictor import Predictor
from keras_poe.evaluation.unfamiliar import Watch
from keras_poe.intervals import Rule
from keras_poe.runtime.arrays import BATCH_SIZE, Arrays, joined
from keras_poe.runtime.outputs import key, unused
from keras_poe.scale import covered

# The radii of Li et al. (2021), Fig. 4, as shares of the image's shorter side.
_BLUR_SHARES = (0.0, 5 / 224, 10 / 224)
_MAX_SAMPLE, _MAX_BLURRED = 400, 96  # Images that are embedded; those that are blurred too.
_MAX_TRIPLET_SAMPLE = 150
_JOINT_METRICS = {"angular_error": metrics.AngularError, "euclidean_error": metrics.EuclideanError}


def run_on(predictor: Predictor, examples: Examples) -> Arrays:
    """Every output that evaluation needs."""
    scales = predictor.schema.scales
    keys = [*predictor.keys, *(key(target, "logits") for target in scales if predictor.model)]
    watch = Watch(predictor.familiar_key)  # The findings tell the whole.
    return joined(
        (watch.add(predictor.run(x)) for x, _ in examples.batches(BATCH_SIZE, scales)), keys
    )


def gather(
    predictor: Predictor,
    examples: Examples,
    result: Arrays,
    config: EvaluationConfig,
    prices: Prices,
    **facts: Any,
) -> Evidence:
    """`result` is from `run_on`, and `facts` are the fields of `Evidence` that describe the run."""
    scales = predictor.schema.scales
    values = {t: x for t, x in examples.values(scales).items() if not np.isnan(x).all()}
    targets = {t: _target(predictor, t, x, result, config, prices) for t, x in values.items()}
    joint, whole = {}, ~np.isnan(list(values.values())).any(axis=0)
    if (name := config.joint_metric) and len(values) == len(scales) and whole.any():
        true, predicted = (np.stack([x[t][whole] for t in scales], 1) for x in (values, result))
        joint[name] = float(_JOINT_METRICS[name]()(true, predicted))
    return Evidence(
        names=examples.names,
        targets=targets,
        joint_metrics=joint,
        read_images=lambda indices: examples.plain(indices)["image"],
        poe_score=result.get(unused("poe_score", scales)),
        familiar=result.get(predictor.familiar_key),
        subjects=subjects_of(examples.manifest),
        columns=columns_of(examples.manifest),
        **facts,
    )


def _target(
    predictor: Predictor,
    target: str,
    values: np.ndarray,
    result: Arrays,
    config: EvaluationConfig,
    prices: Prices,
) -> TargetEvidence:
    scale, found = predictor.schema.scales[target], predictor.calibration.get(target, {})
    rows = np.flatnonzero(~np.isnan(values))

    def own(field: str) -> Any:
        return result[key(target, field)][rows] if key(target, field) in result else None

    def as_labels(values: np.ndarray | None) -> Any:
        return (
            values.astype("float64") + scale.origin
            if scale.origin and values is not None
            else values
        )

    labels, prediction, probabilities = values[rows], own("prediction"), own("probabilities")
    scores = [
        metrics.MeanAbsoluteError(scale),
        metrics.MacroMAE(scale),
        metrics.WorstClassMAE(scale),
        metrics.Accuracy(scale),
        metrics.OffByOneAccuracy(scale),
        metrics.QuadraticKappa(scale),
        metrics.RankedProbabilityScore(scale),
    ]
    # Five years suits age, but is the whole of a scale of five grades.
    if config.cumulative_tolerance < scale.high - scale.low:
        scores.append(metrics.CumulativeScore(scale, config.cumulative_tolerance))
    for score in scores:
        of_distribution = isinstance(score, metrics.RankedProbabilityScore)
        score.update_values(labels, probabilities if of_distribution else prediction)
    curve, rules = [], prices.get(target, [])
    familiar = result.get(predictor.familiar_key, np.ones(len(values), bool))[rows]
    # Rules hold only for the temperature that they were fitted with.
    for stored in rules if rules and found and Rule.of(rules[0]).is_like(Rule.of(found)) else ():
        rule = Rule.of(stored)
        lower, upper = rule.intervals(probabilities, prediction, scale)
        label_range = predictor.label_ranges.get(target)
        lower, upper = map(np.asarray, decoding.opened(lower, upper, scale, label_range, familiar))
        actual = covered(labels, lower, upper, scale.slack).mean()
        curve.append((rule.coverage, float(actual), float(np.mean(upper - lower))))
    decisions = [
        DecisionEvidence(
            x.name,
            str(x),
            x.risk,
            x.met(labels, scale),
            result[x.name][rows],
            np.where(familiar, probabilities @ x.failing_shares(scale), 1.0),
        )
        for x in predictor.decisions
        if x.target == target
    ]
    layer = predictor.model and predictor.model.head_layer(target)
    thresholds = layer and isinstance(links.get(layer.link), links.Thresholds)
    by_prediction = np.argsort(prediction, kind="stable")
    spread_out = by_prediction[np.unique((np.array([0.1, 0.5, 0.9]) * len(labels)).astype(int))]
    return TargetEvidence(
        unit=predictor.units.get(target, ""),
        levels=scale,
        level_names=None if scale.names is None else list(scale.names),
        continuous=scale.edges is not None,
        labels=as_labels(labels),
        predictions=as_labels(prediction),
        std=own("std"),
        lower=as_labels(own("lower")),
        upper=as_labels(own("upper")),
        coverage=found.get("coverage"),
        coverage_curve=curve,
        metrics={score.name: float(score.result()) for score in scores},
        cumulative_tolerance=config.cumulative_tolerance,
        max_std=found.get("max_std"),
        tolerable_error=found.get("tolerable_error"),
        decisions=decisions,
        threshold_logits=own("logits")[spread_out] if thresholds else None,
        biases=np.asarray(layer.bias) if thresholds else None,
        rows=rows if len(rows) < len(values) else None,
    )


def probe(evidence: Evidence, predictor: Predictor, examples: Examples) -> None:
    """Adds what takes further passes over a sample: its embeddings, and its results under blur."""
    model, scales = predictor.model, predictor.schema.scales
    indices = examples.sample(_MAX_SAMPLE)
    sample, score = examples.subset(indices), unused("poe_score", scales)
    values = sample.values(scales)
    radii = [round(share * min(examples.preprocessing.size), 2) for share in _BLUR_SHARES]

    some = sample.subset(np.arange(len(sample))[:_MAX_BLURRED])

    def run(part: Examples, radius: float) -> Arrays:
        batches = (
            batch | {"image": np.stack([blurred(image, radius) for image in batch["image"]])}
            for batch, _ in part.batches(BATCH_SIZE, scales)
        )
        return joined(map(predictor.run, batches), keys)

    keys = [*predictor.keys, *([model.embedding_key] if model else [])]
    clean = run(sample, 0)
    passes = [{k: x[: len(some)] for k, x in clean.items()}, *(run(some, r) for r in radii[1:])]
    evidence.blur_radii = radii
    for name, target in evidence.targets.items():
        known = ~np.isnan(labelled := values[name][: len(some)])
        target.blur_std = np.stack([result[key(name, "std")][known] for result in passes])
        target.blur_error = np.abs(np.stack([r[name] for r in passes]) - labelled)[:, known]
    if score in keys:
        evidence.blur_poe_score = np.stack([result[score] for result in passes])
    if model is None:
        return
    embedding = clean[model.embedding_key]
    if model.embedding is None:  # Points, as Gaussians of one size.
        embedding = np.stack([embedding, np.zeros_like(embedding)], axis=1)
    evidence.embeddings, evidence.embedding_indices = embedding[:, 0], indices
    labels = np.stack([values[t] / (scales[t].high - scales[t].low) for t in evidence.targets], 1)
    rows = np.flatnonzero(~np.isnan(labels).any(axis=1))[:_MAX_TRIPLET_SAMPLE]
    share = (
        model.ordinal_loss.violated_share(labels[rows], embedding[rows]) if len(rows) else math.nan
    )
    evidence.violated_triplets = None if np.isnan(share) else share
