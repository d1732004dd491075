"""Simulated results, in which each example has a noise level that the model roughly knows."""

import numpy as np
from scipy import stats

from keras_poe.evaluation.evidence import Evidence, TargetEvidence

RADII = [0.0, 1.0, 2.0, 4.0]
GRADES = ["healthy", "very low", "low", "high", "very high"]


def bare_target(labels, predictions, std, levels=range(5), **fields):
    arrays = {"labels": labels, "predictions": predictions, "std": std, "levels": list(levels)}
    return TargetEvidence(**{key: np.array(x, "float64") for key, x in arrays.items()}, **fields)


def grey_images(indices):
    """Images whose brightness is their index."""
    return np.broadcast_to(np.uint8(indices)[:, None, None, None], (len(indices), 8, 8, 1))


def bare_evidence(targets, **fields):
    count = len(next(iter(targets.values())).labels)
    names = [f"images/{index:05}.jpg" for index in range(count)]
    defaults = {"title": "A model", "names": names, "read_images": grey_images}
    return Evidence(targets=targets, **defaults | fields)


def full_target(count, levels, seed=0, noise=0.06, **fields):
    rng = np.random.default_rng(seed)
    levels = np.array(levels, "float64")
    low, high = levels[0], levels[-1]

    def snap(values):
        if fields.get("continuous"):
            return values.clip(low, high)
        return levels[np.abs(values[..., None] - levels).argmin(axis=-1)]

    truth = low + (high - low) * rng.beta(1.6, 2.2, count)
    std = noise * (high - low) * rng.lognormal(0, 0.5, count)
    labels, predictions = snap(truth), snap(truth + std * rng.normal(size=count))

    def interval(coverage):
        reach = stats.norm.ppf(0.5 + coverage / 2) * std
        return snap(predictions - reach), snap(predictions + reach)

    curve = []
    for promised in (0.5, 0.6, 0.7, 0.8, 0.9, 0.95):
        lower, upper = interval(promised)
        actual = np.mean((lower <= labels) & (labels <= upper))
        curve.append((promised, actual, np.mean(upper - lower)))
    lower, upper = interval(0.9)
    errors = np.abs(predictions - labels)
    blur_std = std[:100] * (1 + np.outer(RADII, rng.normal(0.3, 0.2, len(std[:100])).clip(-0.1)))
    thresholds = (levels[:-1] + levels[1:]) / 2
    logits = (predictions[:4, None] - thresholds) / std[:4, None]
    return TargetEvidence(
        levels=levels,
        labels=labels,
        predictions=predictions,
        std=std,
        lower=lower,
        upper=upper,
        coverage=0.9,
        coverage_curve=curve,
        metrics={"mae": errors.mean(), "accuracy": np.mean(errors < np.diff(levels).min() / 2)},
        max_std=float(np.quantile(std, 0.6)),
        tolerable_error=0.7 * errors.mean(),
        threshold_logits=logits + rng.normal(0, 0.1, logits.shape),
        biases=np.linspace(3, -3, len(thresholds)),
        blur_std=blur_std,
        blur_error=np.abs(blur_std * rng.normal(size=blur_std.shape)),
        **fields,
    )


def full_evidence(targets, embedded=30, **fields):
    rng = np.random.default_rng(1)
    labels = np.stack([target.labels / np.ptp(target.levels) for target in targets.values()], 1)
    indices = rng.permutation(len(labels))[:embedded]
    embeddings = np.sin(labels[indices] @ rng.normal(0, 3, (len(targets), 512)))
    score = rng.lognormal(0, 0.1, len(labels))
    history = [
        {
            "epoch": epoch,
            "loss": 1 + 30 / epoch,
            **{f"{name}_loss": 14 / epoch + i for i, name in enumerate(targets)},
            "ordinal_loss": 3 / epoch**0.5,
            "vib_loss": 400 + 20 * epoch,
            **{f"{name}_order_loss": max(0, 0.5 - epoch / 10) for name in targets},
            **{f"val_{n}_mae": t.errors.mean() * (0.9 + 1 / epoch) for n, t in targets.items()},
        }
        for epoch in range(1, 9)
    ]
    defaults = {
        "history": history,
        "best_epoch": 8,
        "settings": {"Backbone": "resnet18", "Head": "ordered"},
        "poe_score": score,
        "embeddings": embeddings + rng.normal(0, 0.7, embeddings.shape),
        "embedding_indices": indices,
        "violated_triplets": 0.183,
        "blur_radii": RADII,
        "blur_poe_score": score[:100] * (1 + 0.02 * np.array(RADII)[:, None]),
    }
    return bare_evidence(targets, **defaults | fields)
