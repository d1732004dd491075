"""Runs a model on a split, and gathers what the report and `metrics.json` are made from."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import keras_poe as poe
from keras_poe import calibration, links, metrics
from keras_poe.models.outputs import key
from recipes.config.experiment import ExperimentConfig
from recipes.data import Examples, as_size
from recipes.evaluation.calibrate import Prices
from recipes.report.evidence import Evidence, TargetEvidence
from recipes.training.augment import blurred
from recipes.training.batches import Batch, plain_batches, read_plain
from recipes.training.inference import collect

_BLUR_SHARES = (0.0, 0.025, 0.05, 0.1)  # Radii, as shares of the image's shorter side.
_MAX_SAMPLE = 400  # Images that are blurred and embedded.
_MAX_TRIPLET_SAMPLE = 150
_JOINT_METRICS = {"angular_error": metrics.AngularError, "euclidean_error": metrics.EuclideanError}


def gather(
    model: poe.OrdinalRegressor,
    examples: Examples,
    config: ExperimentConfig,
    prices: Prices,
    **facts: Any,
) -> Evidence:
    """`facts` are the fields of `Evidence` that describe the run."""
    keys = [*model.prediction_keys, *(key(target, "logits") for target in model.targets)]
    result = collect(model.run_batch, plain_batches(examples, config), keys)
    targets = {
        t: _target(model, t, examples.labels[t], result, config, prices) for t in model.targets
    }
    joint = {}
    if name := config.evaluation.joint_metric:
        true, predicted = (np.stack([x[t] for t in targets], 1) for x in (examples.labels, result))
        joint[name] = float(_JOINT_METRICS[name]()(true, predicted))
    evidence = Evidence(
        names=examples.names,
        targets=targets,
        joint_metrics=joint,
        read_images=lambda indices: read_plain(examples, indices, config)["image"],
        poe_score=result[model.score_key] if model.embedding else None,
        **facts,
    )
    if config.runtime.report:
        _probe(evidence, model, examples, config)
    return evidence


def _target(
    model: poe.OrdinalRegressor,
    target: str,
    labels: np.ndarray,
    result: dict[str, np.ndarray],
    config: ExperimentConfig,
    prices: Prices,
) -> TargetEvidence:
    scale, layer, found = (
        model.scales[target],
        model.head_layer(target),
        model.calibration.get(target),
    )
    prediction, probabilities = result[target], result[key(target, "probabilities")]
    # Five years suits age, but is the whole of a scale of five grades.
    tolerance = config.evaluation.cumulative_tolerance
    scores = [
        metrics.MeanAbsoluteError(scale),
        metrics.MacroMAE(scale),
        metrics.WorstClassMAE(scale),
        metrics.Accuracy(scale),
        metrics.OffByOneAccuracy(scale),
        metrics.QuadraticKappa(scale),
        metrics.RankedProbabilityScore(scale),
        *(
            [metrics.CumulativeScore(scale, tolerance)]
            if tolerance < scale.high - scale.low
            else []
        ),
    ]
    for score in scores:
        of_distribution = isinstance(score, metrics.RankedProbabilityScore)
        score.update_values(labels, probabilities if of_distribution else prediction)
    curve = []
    for coverage, price in prices.get(target, []):
        lower, upper = calibration.intervals(probabilities, prediction, scale, price, coverage)
        actual = calibration.covered(labels, lower, upper, scale).mean()
        curve.append((coverage, float(actual), float(np.mean(upper - lower))))
    thresholds = isinstance(links.get(layer.link), links.Thresholds)
    by_prediction = np.argsort(prediction, kind="stable")
    spread_out = by_prediction[np.unique((np.array([0.1, 0.5, 0.9]) * len(labels)).astype(int))]
    return TargetEvidence(
        unit=model.metadata.get("units", {}).get(target, ""),
        levels=scale.values,
        level_names=None if scale.names is None else list(scale.names),
        continuous=scale.edges is not None,
        labels=labels,
        predictions=prediction,
        std=result[key(target, "std")],
        lower=result[key(target, "lower")] if found else None,
        upper=result[key(target, "upper")] if found else None,
        coverage=found.coverage if found else None,
        coverage_curve=curve,
        metrics={score.name: float(score.result()) for score in scores},
        cumulative_tolerance=tolerance,
        max_std=found.max_std if found else None,
        tolerable_error=found.tolerable_error if found else None,
        threshold_logits=result[key(target, "logits")][spread_out] if thresholds else None,
        biases=np.asarray(layer.bias) if thresholds else None,
    )


def _probe(
    evidence: Evidence, model: poe.OrdinalRegressor, examples: Examples, config: ExperimentConfig
) -> None:
    """Adds what takes further passes over a sample: its embeddings, and its results under blur."""
    indices = np.random.default_rng(0).permutation(len(examples))[:_MAX_SAMPLE]
    sample = examples.subset(indices)
    radii = [round(share * min(as_size(config.data.image_size)), 2) for share in _BLUR_SHARES]

    def batches(radius: float) -> Iterator[Batch]:
        for batch in plain_batches(sample, config):
            yield batch | {"image": np.stack([blurred(image, radius) for image in batch["image"]])}

    keys = [*model.prediction_keys, model.embedding_key]
    passes = [collect(model.run_batch, batches(radius), keys) for radius in radii]
    evidence.blur_radii = radii
    for name, target in evidence.targets.items():
        target.blur_std = np.stack([result[key(name, "std")] for result in passes])
        target.blur_error = np.abs(np.stack([r[name] for r in passes]) - sample.labels[name])
    embedding, measure = passes[0][model.embedding_key], model.ordinal_loss
    if model.embedding is None:  # Points, as Gaussians of one size.
        embedding = np.stack([embedding, np.zeros_like(embedding)], axis=1)
    else:
        evidence.blur_poe_score = np.stack([result[model.score_key] for result in passes])
    evidence.embeddings, evidence.embedding_indices = embedding[:, 0], indices
    labels = np.stack(
        [sample.labels[t] / (s.high - s.low) for t, s in model.scales.items()], axis=1
    )
    share = measure.violated_share(labels[:_MAX_TRIPLET_SAMPLE], embedding[:_MAX_TRIPLET_SAMPLE])
    evidence.violated_triplets = None if np.isnan(share) else share
