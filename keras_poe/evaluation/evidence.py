"""What a model did on one split: everything that the report and `metrics.json` are made from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from keras_poe.evaluation.bands import scale_of
from keras_poe.evaluation.statistics import check_vectors
from keras_poe.scale import Scale


class DecisionEvidence(NamedTuple):
    """One decision's results on a target's `n` examples."""

    name: str
    condition: str  # In words, such as "age at least 18".
    risk: float
    met: np.ndarray  # Whether each label meets it.
    passed: np.ndarray
    doubt: np.ndarray  # The predicted chance that it does not, by which examples pass.


class Suspect(NamedTuple):
    """A training image whose label may be wrong."""

    name: str
    target: str
    label: str
    suggested: str
    picture: np.ndarray


@dataclass(kw_only=True)
class TargetEvidence:
    """Labels and predictions of one target on `n` examples, all in the target's units.

    On a scale of names, values are ranks.

    Attributes:
        unit: A plural such as `"years"`, or `""`.
        levels: The value of each level, increasing; or the `Scale`.
        level_names: The name of each level, on a scale of names.
        continuous: Whether the levels are the middles of a range's bins.
        labels: Shape `(n,)`. They may lie outside the levels' range.
        predictions: Shape `(n,)`.
        std: The predicted standard deviation, shape `(n,)`.
        lower: The calibrated intervals' lower ends, or `None` if the model is not calibrated.
        upper: Their upper ends. Both ends belong to the interval.
        coverage: The share of labels that the intervals promise to hold.
        coverage_curve: `(promised, actual, mean width)` for a range of promises.
        metrics: Any of `mae`, `macro_mae`, `worst_class_mae`, `accuracy`, `off_by_one_accuracy`,
            `cumulative_score`, `quadratic_kappa` and `ranked_probability_score`. Shares are
            from 0 to 1.
        cumulative_tolerance: The largest error that `cumulative_score` counts as right.
        max_std: The abstention rule accepts predictions with `std <= max_std`. Negative when
            it accepts nothing, `None` without a rule.
        tolerable_error: The mean absolute error that the rule was chosen for.
        decisions: Those about this target.
        threshold_logits: The `K` threshold logits of a few examples, shape `(few, K)`.
        biases: The thresholds' biases, shape `(K,)`.
        blur_std: `std` of `m` images at each of `Evidence.blur_radii`, shape `(radii, m)`.
        blur_error: Their absolute errors, shape `(radii, m)`.
        rows: Which of the `Evidence`'s examples these are, if not all have this target's label.
    """

    unit: str = ""
    levels: np.ndarray | Scale
    level_names: list[str] | None = None
    continuous: bool = False
    labels: np.ndarray
    predictions: np.ndarray
    std: np.ndarray
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    coverage: float | None = None
    coverage_curve: list[tuple[float, float, float]] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    cumulative_tolerance: float = 5.0
    max_std: float | None = None
    tolerable_error: float | None = None
    decisions: list[DecisionEvidence] = field(default_factory=list)
    threshold_logits: np.ndarray | None = None
    biases: np.ndarray | None = None
    blur_std: np.ndarray | None = None
    blur_error: np.ndarray | None = None
    rows: np.ndarray | None = None

    def __post_init__(self) -> None:
        if (self.lower is None) != (self.upper is None):
            raise ValueError("`lower` and `upper` must be given together. Received only one.")
        check_vectors(
            labels=self.labels,
            predictions=self.predictions,
            std=self.std,
            lower=self.lower,
            upper=self.upper,
        )

    @property
    def scale(self) -> Scale:
        return scale_of(self.levels, self.level_names, self.continuous)

    @property
    def errors(self) -> np.ndarray:
        """The absolute error of each prediction."""
        return np.abs(np.subtract(self.predictions, self.labels, dtype="float64"))

    def own(self, values: Any) -> np.ndarray:
        """The part that belongs to this target, of something that every example has."""
        return np.asarray(values) if self.rows is None else np.asarray(values)[self.rows]

    @property
    def finite(self) -> bool:
        """Whether every prediction and `std` is a number, which a diverged model's are not."""
        return bool(np.isfinite(self.errors).all() and np.isfinite(self.std).all())


@dataclass(kw_only=True)
class Evidence:
    """One model's results on the `n` examples of one split.

    Attributes:
        title: The page's heading.
        split: Such as `"test"`.
        names: A name for each example, usually its file.
        targets: Each target's results, by name.
        joint_metrics: Errors over several targets: `angular_error` in degrees, `euclidean_error`.
        history: One row an epoch: `epoch`, `loss`, each `*_loss` term, and `val_T_mae` for each
            target `T`.
        best_epoch: The `epoch` of the row whose weights were kept.
        settings: Facts about the run, shown as a table.
        notes: Sentences shown at the top of the page.
        rendered: Whether the images are drawn by a program rather than photographed.
        read_images: Returns the examples at the given indices, as `uint8` of shape
            `(len(indices), height, width, channels)`.
        poe_score: The unitless harmonic-mean score of Li et al. (2021), shape `(n,)`.
        familiar: Whether each example is familiar, shape `(n,)`.
        subjects: Whose each example is, shape `(n,)`, for sampling errors.
        columns: By name, something that each example has, to compare groups by.
        suspects: The training images whose labels are most likely wrong.
        embeddings: The mean embeddings of at most 1,000 examples, shape `(e, units)`.
        embedding_indices: Which examples those are, shape `(e,)`.
        violated_triplets: The share of triplets whose embeddings break their labels' order.
        blur_radii: Radii of Gaussian blur in pixels, increasing from 0.
        blur_poe_score: `poe_score` of the blurred images, shape `(radii, m)`.
    """

    title: str
    split: str = "test"
    names: list[str]
    targets: dict[str, TargetEvidence]
    joint_metrics: dict[str, float] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int | None = None
    settings: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    rendered: bool = False
    read_images: Callable[[np.ndarray], np.ndarray]
    poe_score: np.ndarray | None = None
    familiar: np.ndarray | None = None
    subjects: np.ndarray | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    suspects: list[Suspect] = field(default_factory=list)
    embeddings: np.ndarray | None = None
    embedding_indices: np.ndarray | None = None
    violated_triplets: float | None = None
    blur_radii: list[float] = field(default_factory=list)
    blur_poe_score: np.ndarray | None = None

    def __post_init__(self) -> None:
        labels = {f"{name}.labels": t.labels for name, t in self.targets.items() if t.rows is None}
        check_vectors(names=np.empty(len(self.names)), poe_score=self.poe_score, **labels)
        if self.embeddings is not None and (
            self.embedding_indices is None or len(self.embedding_indices) != len(self.embeddings)
        ):
            raise ValueError(
                f"`embedding_indices` must have an index for each of the {len(self.embeddings)} "
                f"`embeddings`. Received: embedding_indices={self.embedding_indices}"
            )
