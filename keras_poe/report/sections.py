"""The page's sections of plots: which apply to a model, and how to read each."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from keras_poe.evaluation.evidence import Evidence, TargetEvidence
from keras_poe.evaluation.statistics import share_raised, subset
from keras_poe.report import captions, plots
from keras_poe.report.captions import Summary
from keras_poe.report.embed import figure_address
from keras_poe.report.plots.order import MIN_EMBEDDINGS, can_project
from keras_poe.text import counted, percent

MAX_EMBEDDINGS = 500


class Panel:
    """A plot, a line on how to read it, and what it shows for this model."""

    def __init__(self, title: str, figure: Figure, guide: str, finding: str = "") -> None:
        self.title = title
        self.image = figure_address(figure)
        self.guide = guide
        self.finding = finding


@dataclass
class Section:
    anchor: str
    title: str
    panels: list[Panel]
    remarks: list[str]


Targets = list[tuple[str, TargetEvidence, Summary]]
Content = Iterator[Panel | str]


def sections(evidence: Evidence, summary: Summary) -> Iterator[Section]:
    """The sections that have something to show or to say."""
    targets = [(n, t, summary["targets"][n]) for n, t in evidence.targets.items() if t.finite]
    for anchor, title, content in (
        ("training", "Learning curves", _training(evidence)),
        ("errors", "Errors", _errors(targets)),
        ("uncertainty", "Uncertainty against error", _uncertainty(evidence, targets)),
        ("intervals", "Intervals", _intervals(targets)),
        ("decisions", "Decisions", _decisions(targets)),
        ("blur", "Uncertainty under blur", _blur(evidence, targets)),
        ("embeddings", "Embeddings", _embeddings(evidence, targets)),
        ("thresholds", "Thresholds", _thresholds(targets)),
    ):
        if items := list(content):
            panels = [item for item in items if isinstance(item, Panel)]
            yield Section(anchor, title, panels, [item for item in items if isinstance(item, str)])


def _axis(name: str, target: TargetEvidence) -> dict[str, Any]:
    return {"name": name, "unit": target.unit, "level_names": target.level_names}


def _training(evidence: Evidence) -> Content:
    history, best = evidence.history, evidence.best_epoch
    if not history:
        yield "There is no training history for this model."
        return
    yield Panel(
        "Training loss",
        plots.loss_curves(history, best_epoch=best),
        "The total should fall and level off. It is the sum of the terms, whose sizes follow "
        "their weights, so read the trend of each.",
    )
    for name, target in evidence.targets.items():
        if any(math.isfinite(row.get(f"val_{name}_mae", math.nan)) for row in history):
            yield Panel(
                f"{name}: validation error",
                plots.validation_curve(history, name, unit=target.unit, best_epoch=best),
                "If it is still falling at the end, train for longer. If it rises while the loss "
                "falls, the model is overfitting.",
                "" if best is None else f"The weights of epoch {best} were kept.",
            )


def _errors(targets: Targets) -> Content:
    for name, target, summary in targets:
        pair, axis = (target.labels, target.predictions), _axis(name, target)
        overall = captions.overall_error(summary, target.unit)
        if summary["confusion"]:
            yield Panel(
                f"{name}: confusion matrix",
                plots.confusion_matrix(*pair, target.levels, **axis),
                "Each cell counts examples, and is darker the larger its share of the row. Right "
                "answers lie on the diagonal.",
                overall,
            )
        else:
            yield Panel(
                f"{name}: predicted against true",
                plots.predicted_against_true(*pair, **axis),
                "Each dot is an example. Those above the dashed line are predicted too high, and "
                "those below it too low.",
                overall,
            )
        yield Panel(
            f"{name}: error by label",
            plots.error_by_label(*pair, target.levels, continuous=target.continuous, **axis),
            "Long bars are the labels that the model handles worst. n counts the examples: a bar "
            "with few is mostly noise.",
            captions.worst_label(summary, target.unit),
        )


def _uncertainty(evidence: Evidence, targets: Targets) -> Content:
    for name, target, summary in targets:
        pair, unit = (target.std, target.errors), target.unit
        score = target.own(evidence.poe_score) if summary["poe_score_deciles"] else None
        yield Panel(
            f"{name}: error by uncertainty decile",
            plots.error_by_uncertainty(*pair, poe_score=score, unit=unit),
            "Examples are sorted by uncertainty into ten equal groups. A useful uncertainty gives "
            "a rising line. Tau is 1 if it always rises and −1 if it always falls.",
            captions.ranking(summary, unit),
        )
        yield Panel(
            f"{name}: risk against coverage",
            plots.risk_coverage(
                *pair, max_std=target.max_std, tolerable_error=target.tolerable_error, unit=unit
            ),
            "Pick the error that you can tolerate, and read off the share of predictions that you "
            "could keep. The lower the blue line, the more it pays to abstain.",
            captions.abstention(summary, unit, target.max_std),
        )


def _intervals(targets: Targets) -> Content:
    if any(target.lower is not None for _, target, _ in targets):
        yield (
            "Intervals promise to hold a share of the labels: their coverage. That holds for "
            "images like those used for calibration. Unfamiliar images get the whole scale."
        )
    for name, target, summary in targets:
        if target.lower is None or target.upper is None:
            yield f"{name}: the model is not calibrated, so no intervals are shown."
            continue
        examples = len(target.labels)
        points = [point[:2] for point in target.coverage_curve]
        if target.coverage is not None and all(abs(p - target.coverage) > 1e-6 for p, _ in points):
            points.append((target.coverage, summary["coverage"]))
        if points:
            yield Panel(
                f"{name}: promised against actual coverage",
                plots.interval_coverage(*zip(*points, strict=True), examples=examples),
                "On or above the dashed line, the promise is kept. The grey band is how far "
                "chance alone moves the result on this many examples, 95 times in 100. "
                "Intervals of whole levels often hold more than promised.",
                captions.coverage(summary, examples),
            )
        yield Panel(
            f"{name}: a sample of intervals",
            plots.interval_examples(
                target.labels, target.predictions, target.lower, target.upper, **_axis(name, target)
            ),
            "Each bar is the interval of an example drawn at random. It should be short for an "
            "easy image and long for a hard one. A cross is a label that it missed.",
            captions.width(summary, target.unit),
        )


def _decisions(targets: Targets) -> Content:
    for _, _, summary in targets:
        for name, found in summary["decisions"].items():
            if (curve := found["trade_off"]) is None:
                yield f"{name}: there is no curve, as every label here is on one side."
                continue
            chosen = found["wrongly_passed"], found["rightly_passed"]
            yield Panel(
                f"{name}: {found['condition']}",
                plots.trade_off(
                    curve["wrongly_passed"],
                    curve["rightly_passed"],
                    risk=found["risk"],
                    chosen=chosen,
                ),
                "A looser limit passes more images, rightly and wrongly. The dot should lie left "
                "of the red line; the fewer the calibration examples, the further left it is put.",
                captions.decision(found),
            )


def _blur(evidence: Evidence, targets: Targets) -> Content:
    if radii := evidence.blur_radii:
        yield "By default the variance is taught on blur, so this is a check, and no test of it."
    for name, target, summary in targets:
        if target.blur_std is not None and (share := summary["blur_raises_std"]) is not None:
            yield Panel(
                f"{name}: std under blur",
                plots.uncertainty_under_blur(
                    radii, target.blur_std, target.blur_error, unit=target.unit
                ),
                "The same images, blurred more and more. Std should rise with the error. Where "
                "only the error rises, the model is sure and wrong.",
                captions.blur(share, "std", radii[-1], target.blur_std.shape[1]),
            )
    scores = evidence.blur_poe_score
    if scores is not None and (share := share_raised(scores)) >= 0:
        yield Panel(
            "POE score under blur",
            plots.uncertainty_under_blur(radii, scores, name="POE score", unit="no unit"),
            "The score rises if the embedding's variance responds to the loss of detail.",
            captions.blur(share, "the score", radii[-1], scores.shape[1]),
        )


def _embeddings(evidence: Evidence, targets: Targets) -> Content:
    if evidence.violated_triplets is not None and evidence.violated_triplets >= 0:
        yield (
            f"Violated triplets: {percent(evidence.violated_triplets)}. Take an image and two "
            "others: the one with the nearer label should have the nearer embedding, and this is "
            "how often it does not. Perfect order gives 0%, and random embeddings about 50%."
        )
    if evidence.embeddings is None or evidence.embedding_indices is None:
        return
    rows = subset(len(evidence.embeddings), MAX_EMBEDDINGS)
    if not can_project(evidence.embeddings[rows]):
        yield f"There is no t-SNE map: it needs {MIN_EMBEDDINGS} or more embeddings that differ."
        return
    points = plots.project_embeddings(evidence.embeddings[rows])
    for name, target, _ in targets:
        labels = np.full(len(evidence.names), np.nan)
        labels[target.own(range(len(labels)))] = target.labels
        labels = labels[evidence.embedding_indices][rows]
        yield Panel(
            f"{name}: t-SNE of {counted(len(rows), 'embedding')}",
            plots.embedding_map(points, labels, **_axis(name, target)),
            "Nearby dots are images that the model finds alike. Colour changes smoothly if it has "
            "learnt the order. The gaps between clusters mean little.",
        )


def _thresholds(targets: Targets) -> Content:
    for name, target, summary in targets:
        if target.threshold_logits is not None and summary["logits_in_order"] is not None:
            yield Panel(
                f"{name}: threshold logits",
                plots.threshold_logits(target.threshold_logits),
                "Each line is one image's answers to “is the label above this threshold?”. It "
                "should only fall, and crosses zero near the prediction.",
                captions.in_order(summary["logits_in_order"]),
            )
        if target.biases is not None and summary["biases_in_order"] is not None:
            yield Panel(
                f"{name}: threshold biases",
                plots.threshold_biases(target.biases),
                "Order regularization makes these fall steadily. Where the line is flat, the "
                "biases do not tell neighbouring levels apart.",
                captions.in_order(summary["biases_in_order"]),
            )
        if target.threshold_logits is None:
            yield (
                f"{name}: this head has no threshold logits, so none can be out of order. "
                "The ranking and ordered heads have them."
            )
        elif len(target.levels) == 2:
            yield f"{name}: two levels have one threshold, so there is no order to show."
