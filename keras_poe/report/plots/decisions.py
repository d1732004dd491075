"""What a decision gains and risks."""

from __future__ import annotations

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from keras_poe.evaluation.statistics import vectors
from keras_poe.report.plots import canvas


def trade_off(
    wrongly_passed: ArrayLike,
    rightly_passed: ArrayLike,
    *,
    risk: float,
    chosen: tuple[float, float] | None = None,
) -> Figure:
    """The share passed of those that meet a condition, against that of those that do not."""
    wrong, right = vectors(wrongly_passed=wrongly_passed, rightly_passed=rightly_passed)
    figure, axes = canvas.new_plot("Wrongly passed", "Rightly passed")
    axes.plot(wrong, right, color=canvas.BLUE, label="other limits")
    axes.axvline(risk, color=canvas.RED, linewidth=1, label="allowed risk")
    if chosen is not None:
        axes.plot(*chosen, "o", color=canvas.RED, markersize=8, label="chosen", clip_on=False)
    reach = max(5 * risk, 0.1, 1.2 * chosen[0] if chosen else 0)
    axes.set(xlim=(0, min(1, reach)), ylim=(0, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    canvas.finish(axes)
    return figure
