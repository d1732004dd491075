"""Learning curves, from rows such as `{"epoch": 1, "loss": 2.3, "val_age_mae": 7.1}`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from keras_poe.report.plots import canvas

History = Sequence[Mapping[str, float]]


def loss_curves(history: History, *, best_epoch: int | None = None) -> Figure:
    """The training `loss` and each `*_loss` term, on a log scale if their sizes differ widely."""
    keys = dict.fromkeys(key for row in history for key in row)
    terms = [key for key in keys if key.endswith("_loss") and not key.startswith("val_")]
    figure, axes = canvas.new_plot("Epoch", "Loss (no unit)")
    if "loss" in keys:
        _curve(axes, history, "loss", color=canvas.INK, linewidth=2.4, label="total")
    for index, term in enumerate(terms):
        lap, color = divmod(index, len(canvas.COLORS))
        # A legend leaves out labels that start with an underscore.
        label = canvas.literal(f" {term}" if term.startswith("_") else term, 24)
        style = ("--", ":", "-.")[lap % 3]
        _curve(axes, history, term, color=canvas.COLORS[color], linestyle=style, label=label)

    sizes = np.abs([row.get(key, math.nan) for row in history for key in ("loss", *terms)])
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if sizes.size and sizes.max() > 50 * sizes.min():
        # Linear near zero, because penalties reach it and likelihoods can pass it.
        smallest = 10.0 ** math.floor(math.log10(max(sizes.min(), 1e-5 * sizes.max())))
        axes.set_yscale("symlog", linthresh=smallest)
        axes.set_ylabel("Loss (no unit, log scale)")
        axes.autoscale_view()
        canvas.plain_ticks(axes.yaxis)
    _finish(axes, best_epoch)
    return figure


def validation_curve(
    history: History, name: str, *, unit: str = "", best_epoch: int | None = None
) -> Figure:
    """The validation error of the target `name`, which rows hold as `val_{name}_mae`."""
    key = f"val_{name}_mae"
    if not any(key in row for row in history):
        raise ValueError(f"No row of `history` has {key!r}. Received: name={name!r}")
    figure, axes = canvas.new_plot("Epoch", canvas.error_label(unit))
    _curve(axes, history, key, color=canvas.BLUE, label=f"{canvas.literal(name)}, validation")
    canvas.start_at_zero(axes)
    _finish(axes, best_epoch)
    return figure


def _curve(axes: Axes, history: History, key: str, **style: Any) -> None:
    points = [(row.get("epoch", i), row[key]) for i, row in enumerate(history, 1) if key in row]
    axes.plot(*np.transpose(points), marker="o" if len(points) <= 30 else "", markersize=3, **style)


def _finish(axes: Axes, best_epoch: int | None) -> None:
    if best_epoch is not None:
        axes.axvline(best_epoch, color=canvas.GREY, linestyle=":", label="weights kept")
    canvas.whole_ticks(axes.xaxis)
    canvas.finish(axes)
