"""Heads as data: each method is a link, a linear layer and its losses."""

import dataclasses
import difflib
from typing import Any

import keras

from keras_poe import links, losses
from keras_poe import soft_labels as soft
from keras_poe.decoding import check_decoding
from keras_poe.defaults import HeadOptions
from keras_poe.layers import GaussianDense, OrderedBiasDense, OrdinalDecoder
from keras_poe.losses.base import LogitLoss
from keras_poe.scale import Scale

_CROSSENTROPIES = (losses.OrdinalCrossentropy, losses.ClassCrossentropy)


@dataclasses.dataclass(frozen=True)
class Method:
    link: str
    loss: type[LogitLoss] = losses.ClassCrossentropy
    ordered: dict[str, Any] | None = None  # Arguments of an `OrderedBiasDense`, if it has one.
    soft_labels: soft.SoftLabels | None = None
    second_loss: tuple[str, type[LogitLoss], float] | None = None  # Name, loss and weight.
    initial_variance: float = 1.0  # Of the kernel, as a multiple of Glorot's.


def _thresholds(ordered: dict[str, Any] | None = None, **more: Any) -> Method:
    return Method("logit", losses.OrdinalCrossentropy, ordered, **more)


_UNPENALIZED = {"plane_weight": 0.0, "gap_weight": 0.0}
_CUMULATIVE = {**_UNPENALIZED, "planes": "shared", "biases": "positive_gaps"}

METHODS = {
    "regression": Method(
        "normal", losses.SquaredError, second_loss=("spread", losses.SpreadLoss, 1.0)
    ),
    "classification": Method("softmax"),
    "ranking": _thresholds(),
    "ordered": _thresholds({}),
    "ordered_bias_only": _thresholds({"planes": "shared"}),
    "ordered_weights_only": _thresholds(
        {**_UNPENALIZED, "biases": "none"}, second_loss=("order", losses.LogitOrderLoss, 0.5)
    ),
    "ordered_combined": _thresholds(
        {**_UNPENALIZED, "biases": "direct"}, second_loss=("order", losses.LogitOrderLoss, 0.01)
    ),
    "coral": _thresholds({**_UNPENALIZED, "planes": "shared", "biases": "direct"}),
    "corn": Method("conditional"),
    "cumulative_logit": Method("logit", ordered=_CUMULATIVE),
    "cumulative_probit": Method("probit", ordered=_CUMULATIVE),
    "cumulative_cloglog": Method("cloglog", ordered=_CUMULATIVE),
    "stick_breaking": Method("stick_breaking"),
    "binomial": Method("binomial"),
    "poisson": Method("poisson"),
    "sord": Method("softmax", soft_labels=soft.SoftLabels("sord")),
    "mean_variance": Method("softmax", losses.MeanVarianceLoss),
    "earth_movers": Method("softmax", losses.EarthMoversLoss),
    "weighted_kappa": Method("softmax", losses.WeightedKappaLoss),
    "class_distance": Method("softmax", losses.ClassDistanceLoss),
    "softmax_ranking": Method("softmax", losses.OrdinalCrossentropy),
    # Thresholds charge for distance, and levels reward being exact where that is possible.
    "hybrid": Method(
        "softmax",
        losses.OrdinalCrossentropy,
        second_loss=("level", losses.ClassCrossentropy, 0.5),
        initial_variance=1e-2,
    ),
}


@keras.saving.register_keras_serializable(package="keras_poe")
@dataclasses.dataclass(frozen=True)
class Head(HeadOptions):
    """How an `OrdinalRegressor` predicts one target. A method's name stands for `Head(name)`.

    Args:
        method: A name in `keras_poe.heads.METHODS`.
        objective: With an embedding, `"marginal"` or the paper's `"expected"`; see
            `GaussianDense`, which also takes `sampling`, `num_samples` and `dropout`.
        decoding: `"median"`, `"mean"`, `"mode"` or `"count"`; see `OrdinalDecoder`.
        soft_labels: A `SoftLabels` or its kind, for methods that train by cross-entropy.
        class_weights: A weight for each level; see `Scale.balanced_weights`.
        loss_weight: The weight of the main loss. The papers' is 1. The default makes it about
            as large on any scale.
        second_loss_weight: The weight of the level loss of `"hybrid"`, the spread loss of
            `"regression"`, or the hinge of `"ordered_weights_only"` and `"ordered_combined"`.
        layer_options: Further arguments of the layer, such as `OrderedBiasDense`'s `max_gap`.
        loss_options: Further arguments of the loss, such as `ClassDistanceLoss`'s `power`.

    Example:

    >>> head = Head("ordered", objective="expected", layer_options={"max_gap": None})
    >>> head.make_layer(Scale.range(0, 10)).units
    10
    """

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            nearest = difflib.get_close_matches(str(self.method), METHODS, n=1, cutoff=0)[0]
            raise ValueError(
                f"`head` must be one of {list(METHODS)}. "
                f"Received: head={self.method!r}. Did you mean {nearest!r}?"
            )
        check_decoding(self.decoding, self.link)
        if soft.get(self.soft_labels) and METHODS[self.method].loss not in _CROSSENTROPIES:
            raise ValueError(f"The {self.method} head takes no `soft_labels`.")

    @property
    def link(self) -> str:
        return METHODS[self.method].link

    def make_layer(self, scale: Scale, **kwargs: Any) -> GaussianDense:
        ordered, second = METHODS[self.method].ordered, METHODS[self.method].second_loss
        # A hinge between logits depends on their covariance, which the link's own draws ignore.
        joint = self.sampling == "auto" and second and second[1] is losses.LogitOrderLoss
        options = {
            "link": self.link,
            "objective": self.objective,
            "sampling": "joint" if joint else self.sampling,
            "num_samples": self.num_samples,
            "dropout": self.dropout,
            "kernel_initializer": keras.initializers.VarianceScaling(
                METHODS[self.method].initial_variance, "fan_avg", "uniform"
            ),
            **(ordered or {}),
            **self.layer_options,
            **kwargs,
        }
        layer = GaussianDense if ordered is None else OrderedBiasDense
        return layer(links.get(self.link).num_logits(scale), **options)

    def make_decoder(self, scale: Scale, **kwargs: Any) -> OrdinalDecoder:
        return OrdinalDecoder(scale, self.link, self.decoding, **kwargs)

    def make_losses(self, scale: Scale) -> dict[str, tuple[float, LogitLoss]]:
        """The weight and loss of each term, by the end of its logged name."""
        method = METHODS[self.method]

        def make(loss: type[LogitLoss], **options: Any) -> LogitLoss:
            if loss in _CROSSENTROPIES:
                options["soft_labels"] = self.soft_labels or method.soft_labels
            return loss(scale, link=self.link, class_weights=self.class_weights, **options)

        weight = self.loss_weight
        if weight is None:
            weight = default_weight(method.loss, scale)
        terms = {"loss": (weight, make(method.loss, **self.loss_options))}
        if method.second_loss is not None:
            name, loss, weight = method.second_loss
            weight = weight if self.second_loss_weight is None else self.second_loss_weight
            terms[f"{name}_loss"] = (weight, make(loss))
        return terms

    def get_config(self) -> dict[str, Any]:
        weights = self.class_weights
        listed = None if weights is None else [float(weight) for weight in weights]
        return {**dataclasses.asdict(self), "class_weights": listed}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Head":
        return cls(**config)


def get(identifier: Head | str) -> Head:
    return identifier if isinstance(identifier, Head) else Head(identifier)


def default_weight(loss: type[LogitLoss], scale: Scale) -> float:
    """Takes out a loss's units, so that targets weigh alike and penalties keep their strength."""
    if loss is losses.SquaredError:
        return links.NORMAL.unit(scale) ** -2
    if loss in (losses.OrdinalCrossentropy, losses.EarthMoversLoss):
        return min(1.0, 8 / scale.num_thresholds)
    return 1.0
