"""The tables of Guo et al. (2021)."""

from collections.abc import Iterator

from recipes.experiments import order
from recipes.experiments.experiment import Changes, Figure
from recipes.experiments.table import Row, Table

_DATA = {
    "mpii_gaze": ("MPIIGaze", "angular_error"),
    "gaze_capture": ("GazeCapture", "euclidean_error"),
}
_OURS = {"Order regularization": (4.49, 1.73)}

# Each variant's error on the two data sets.
_ABLATIONS = {
    2: (
        "the similar-weights constraint",
        {"Norms of 1": (4.69, 1.79), "One learned norm": (4.61, 1.75), "Free norms": (4.74, 1.80)},
    ),
    3: (
        "the differential-bias constraint",
        {"Stored biases": (4.57, 1.81), "No greatest gap": (4.57, 1.76)},
    ),
    4: (
        "other ways to order the classifiers",
        {"B.Only": (4.66, 1.82), "W.Only": (4.60, 1.75), "Comb.": (4.64, 1.80)},
    ),
}

# Minutes an epoch on one K80: for the ordinal loss, then with order regularization.
_MINUTES = {"fsanet": (4.73, 5.36), "efficientnet": (21.35, 22.21)}


def _options(**options: object) -> Changes:
    return {f"model.layer_options.{name}": value for name, value in options.items()}


def _variants(penalties: dict[str, float]) -> dict[str, Changes]:
    def hinged(head: str, weight: str) -> Changes:
        """A hinge on the logits, at one penalty's weight, in place of both penalties."""
        neither = _options(plane_weight=0.0, gap_weight=0.0)
        return {"model.head": head, "model.second_loss_weight": penalties[weight], **neither}

    return {
        "Norms of 1": _options(planes="unit_norm"),
        "One learned norm": _options(planes="equal_norm"),
        "Free norms": _options(norm_variance_weight=0.0),
        "Stored biases": _options(biases="direct"),
        "No greatest gap": _options(max_gap=None),
        "B.Only": {"model.head": "ordered_bias_only"},
        "W.Only": hinged("ordered_weights_only", "plane_weight"),  # Eq. 12.
        "Comb.": hinged("ordered_combined", "gap_weight"),  # Eq. 11.
        "Order regularization": {},
    }


def _rows(errors: dict[str, tuple[float, float]]) -> Iterator[Row]:
    for column, (data, (title, metric)) in enumerate(_DATA.items()):
        variants = _variants(order.PENALTIES[data])
        for label, scores in (errors | _OURS).items():
            yield Row(
                label, f"or_{data}", {metric: Figure(scores[column])}, [variants[label]], title
            )


def _timed() -> Iterator[Row]:
    summaries = {experiment.name: experiment.summary for experiment in order.BY_DATA["biwi"]}
    for network, both in _MINUTES.items():
        for suffix, minutes in zip(("_baseline", ""), both, strict=True):
            name = f"or_biwi_{network}{suffix}"
            yield Row(summaries[name], name, {"epoch_minutes": Figure(minutes)})


TABLES = (
    *(
        Table(f"or_table_1{letter}", f"OR {order.TITLES[data]}", [*map(Row.of, experiments)])
        for letter, (data, experiments) in zip("abcd", order.BY_DATA.items(), strict=True)
    ),
    *(
        Table(f"or_table_{number}", f"OR Table {number}: {title}", [*_rows(errors)])
        for number, (title, errors) in _ABLATIONS.items()
    ),
    Table("or_running_time", "OR's running time: head pose, published for one K80", [*_timed()]),
)
