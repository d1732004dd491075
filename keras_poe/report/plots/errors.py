"""Where the predictions go wrong."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from keras_poe.evaluation import groups
from keras_poe.evaluation.bands import Bands, scale_of
from keras_poe.evaluation.statistics import vectors
from keras_poe.report.plots import canvas
from keras_poe.scale import Scale


def predicted_against_true(
    labels: ArrayLike,
    predictions: ArrayLike,
    *,
    name: str = "value",
    unit: str = "",
    level_names: Sequence[str] | None = None,
) -> Figure:
    """A dot an example, fainter the more there are."""
    labels, predictions = vectors(labels=labels, predictions=predictions)
    figure, axes = canvas.new_plot(
        canvas.value_label(name, unit, level_names, "True"),
        canvas.value_label(name, unit, level_names, "Predicted"),
    )
    ends = [min(labels.min(), predictions.min()), max(labels.max(), predictions.max())]
    axes.plot(ends, ends, color=canvas.INK, linewidth=1, linestyle="--", label="exact", zorder=3)
    axes.plot(
        labels,
        predictions,
        "o",
        color=canvas.BLUE,
        markersize=5 if len(labels) < 3000 else 3,
        markeredgewidth=0,
        alpha=float(np.clip(12 / np.sqrt(len(labels)), 0.04, 0.8)),
        rasterized=True,
    )
    canvas.name_ticks(axes.xaxis, level_names)
    canvas.name_ticks(axes.yaxis, level_names)
    canvas.finish(axes)
    canvas.slant_x_ticks(axes)
    return figure


def confusion_matrix(
    labels: ArrayLike,
    predictions: ArrayLike,
    levels: ArrayLike | Scale,
    *,
    name: str = "value",
    unit: str = "",
    level_names: Sequence[str] | None = None,
) -> Figure:
    """Counts by true and predicted level, shaded by their share of the row.

    More than 15 levels are grouped with their neighbours.
    """
    labels, predictions = vectors(labels=labels, predictions=predictions)
    table = Bands(scale_of(levels, level_names)).confusion(labels, predictions)
    counts = table["counts"]
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    figure, axes = canvas.new_plot(
        canvas.value_label(name, unit, level_names, "Predicted"),
        canvas.value_label(name, unit, level_names, "True"),
    )
    axes.grid(False)
    rows, columns = (np.arange(size + 1) - 0.5 for size in counts.shape)
    axes.pcolormesh(columns, rows, shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", lw=0.5)
    axes.invert_yaxis()
    canvas.name_ticks(axes.xaxis, table["predicted"], limit=len(columns))
    canvas.name_ticks(axes.yaxis, table["true"], limit=len(rows))
    canvas.finish(axes)
    canvas.slant_x_ticks(axes)
    cell_points = 72 * canvas.WIDTH * axes.get_position().width / counts.shape[1]
    size = min(10, 1.4 * cell_points / len(str(counts.max())), 130 / counts.shape[0])
    for row, column in np.argwhere(counts):
        color = "white" if shares[row, column] > 0.6 else canvas.INK
        axes.text(
            column, row, str(counts[row, column]), ha="center", va="center", size=size, color=color
        )
    return figure


def error_by_label(
    labels: ArrayLike,
    predictions: ArrayLike,
    levels: ArrayLike | Scale,
    *,
    name: str = "value",
    unit: str = "",
    level_names: Sequence[str] | None = None,
    continuous: bool = False,
) -> Figure:
    """The mean error and number of examples at each level, or run of levels if there are many."""
    labels, predictions = vectors(labels=labels, predictions=predictions)
    errors = np.abs(predictions - labels)
    table = groups.table(Bands(scale_of(levels, level_names, continuous)).group(labels), errors)
    rows = np.arange(len(table["label"]))
    figure, axes = canvas.new_plot(
        canvas.error_label(unit), canvas.value_label(name, unit, level_names, "True")
    )
    axes.barh(rows, np.nan_to_num(table["mae"]), height=0.7, color=canvas.BLUE)
    axes.axvline(errors.mean(), color=canvas.INK, linewidth=1, linestyle="--", label="all examples")
    axes.grid(False, axis="y")
    axes.set(xlim=(0, None if errors.any() else 1), ylim=(len(rows) - 0.4, -0.6))
    canvas.name_ticks(axes.yaxis, table["label"], limit=len(rows), characters=24)
    sizes = [f"n = {count:,}" for count in table["examples"]]
    for row, size in enumerate(sizes):
        axes.text(
            1.02,
            row,
            size,
            transform=axes.get_yaxis_transform(),
            va="center",
            size=canvas.FONT_SIZE - 1,
            color=canvas.GREY,
        )
    canvas.margins(axes, right=0.1 + canvas.text_width(sizes))
    canvas.finish(axes)
    canvas.slant_x_ticks(axes)
    return figure
