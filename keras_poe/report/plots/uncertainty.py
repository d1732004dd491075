"""Whether the uncertainty can be trusted."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike
from scipy import stats

from keras_poe import text
from keras_poe.evaluation import statistics
from keras_poe.evaluation.statistics import vectors
from keras_poe.report.plots import canvas
from keras_poe.scale import covered

INTERVAL_EXAMPLES = 50


def error_by_uncertainty(
    std: ArrayLike, errors: ArrayLike, *, poe_score: ArrayLike | None = None, unit: str = ""
) -> Figure:
    """The mean absolute error of each decile, with Kendall's tau. Li et al. (2021), Fig. 3."""
    figure, axes = canvas.new_plot(
        "Uncertainty decile, from surest to least sure", canvas.error_label(unit)
    )
    for label, given, style in (
        ("std", std, {"color": canvas.BLUE, "marker": "o", "zorder": 3}),
        ("POE score", poe_score, {"color": canvas.ORANGE, "marker": "s", "linestyle": "--"}),
    ):
        if given is not None:
            mae = statistics.deciles(*vectors(uncertainty=given, errors=errors))["mae"]
            tau = statistics.kendall_tau(mae)
            label = f"by {label}" + ("" if np.isnan(tau) else f", tau {text.correlation(tau)}")
            groups = np.arange(1, len(mae) + 1)
            axes.plot(groups, mae, markersize=5, label=label, clip_on=False)[0].set(**style)
    axes.set_xticks(groups)
    if len(groups) < 10:
        axes.set_xlabel("Example, from surest to least sure")
    canvas.start_at_zero(axes)
    canvas.finish(axes)
    return figure


def risk_coverage(
    std: ArrayLike,
    errors: ArrayLike,
    *,
    max_std: float | None = None,
    tolerable_error: float | None = None,
    unit: str = "",
) -> Figure:
    """The error of the accepted predictions against their share, accepting the surest first.

    A dot marks the rule `std <= max_std`, if it accepts any.
    """
    std, errors = vectors(std=std, errors=errors)
    curve = statistics.risk_coverage(std, errors)
    shares = curve["accepted_share"]
    figure, axes = canvas.new_plot("Share of predictions accepted", canvas.error_label(unit))
    marker = "o" if len(shares) < 15 else ""
    axes.plot(shares, curve["mae"], color=canvas.BLUE, marker=marker, label="surest first")
    axes.plot(shares, curve["best_mae"], color=canvas.GREY, linestyle=":", label="best possible")
    axes.axhline(errors.mean(), color=canvas.GREY, linewidth=1, linestyle="--", label="at random")
    if tolerable_error is not None:
        axes.axhline(tolerable_error, color=canvas.RED, linewidth=1, label="tolerable error")
    if max_std is not None and (accepted := statistics.at_most(std, max_std)).any():
        point = accepted.mean(), errors[accepted].mean()
        axes.plot(*point, "o", color=canvas.RED, markersize=8, label="chosen limit", clip_on=False)
    axes.set_xlim(0, 1.02)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    canvas.start_at_zero(axes)
    canvas.finish(axes)
    return figure


def interval_coverage(
    promised: ArrayLike, actual: ArrayLike, *, examples: int | None = None
) -> Figure:
    """The share of labels inside their intervals against the share promised.

    Given the number of `examples`, a band holds 95% of the results of an exact promise.
    """
    promised, actual = vectors(promised=promised, actual=actual)
    order = np.argsort(promised)
    figure, axes = canvas.new_plot("Promised coverage", "Actual coverage")
    start = max(0.0, min(promised.min(), actual.min()) - 0.05)
    axes.plot(promised[order], actual[order], "o-", color=canvas.BLUE, label="measured", zorder=3)
    axes.plot([start, 1], [start, 1], "--", color=canvas.INK, linewidth=1, label="as promised")
    if examples:
        grid = np.linspace(start, 1, 60)
        low, high = np.divide(stats.binom.interval(0.95, examples, grid), examples)
        axes.fill_between(
            grid, low, high, color=canvas.GREY, alpha=0.2, lw=0, label="within chance"
        )
    axes.set(xlim=(start, 1.01), ylim=(start, 1.01))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    canvas.finish(axes)
    return figure


def interval_examples(
    labels: ArrayLike,
    predictions: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    name: str = "value",
    unit: str = "",
    level_names: Sequence[str] | None = None,
) -> Figure:
    """The intervals and labels of up to 50 examples drawn at random, in order of prediction."""
    table = np.stack(vectors(labels=labels, predictions=predictions, lower=lower, upper=upper))
    table = table[:, statistics.subset(table.shape[1], INTERVAL_EXAMPLES)]
    true, _, low, high = table[:, np.lexsort(table[:0:-1])]
    x = np.arange(1, len(true) + 1)
    inside = covered(true, low, high, slack=1e-5 * np.ptp(table))
    figure, axes = canvas.new_plot(
        "Example, in order of prediction", canvas.value_label(name, unit, level_names)
    )
    axes.vlines(x, low, high, color=canvas.SKY, linewidth=3, label="interval")
    # The caps keep an interval of a single level visible.
    axes.plot(np.tile(x, 2), np.r_[low, high], "s", color=canvas.SKY, markersize=3.5)
    axes.plot(x[inside], true[inside], "o", color=canvas.INK, markersize=2.5, label="label inside")
    axes.plot(x[~inside], true[~inside], "x", color=canvas.RED, mew=1.6, label="label outside")
    axes.grid(False, axis="x")
    canvas.whole_ticks(axes.xaxis)
    canvas.name_ticks(axes.yaxis, level_names)
    canvas.finish(axes)
    return figure


def uncertainty_under_blur(
    radii: ArrayLike,
    uncertainty: ArrayLike,
    errors: ArrayLike | None = None,
    *,
    name: str = "std",
    unit: str = "",
) -> Figure:
    """The spread of an uncertainty at each blur radius. Li et al. (2021), Fig. 4.

    `uncertainty` and the absolute `errors` have shape `(radii, images)`, and share a unit.
    """
    x, values = np.asarray(radii, "float64"), np.asarray(uncertainty, "float64")
    if values.ndim != 2 or values.shape[:1] != x.shape or not values.size:
        raise ValueError(
            "`uncertainty` must have shape (radii, images). "
            f"Received: shape={values.shape} for {x.size} radii"
        )
    name = canvas.literal(name)
    label = name if errors is None else f"{name} and error"
    figure, axes = canvas.new_plot("Blur radius (pixels)", canvas.with_unit(label, unit))
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9], axis=1)
    axes.plot(x, median, "o-", color=canvas.BLUE, label=f"median {name}")
    axes.fill_between(x, low, high, color=canvas.BLUE, alpha=0.15, lw=0, label="middle 80%")
    if errors is not None:
        mae = np.asarray(errors).mean(axis=1)
        axes.plot(x, mae, "s--", color=canvas.RED, markersize=5, label="mean error")
        canvas.start_at_zero(axes)
    canvas.finish(axes)
    return figure
