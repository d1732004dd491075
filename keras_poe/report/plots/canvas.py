"""The figure, colours, margins and labels that the plots share."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from keras_poe.text import exact

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9")
BLUE, RED, GREEN, ORANGE, PINK, SKY = COLORS
INK, GREY, LIGHT = "#1f2933", "#6b7480", "#e4e7eb"

# Inches. Fixed margins save a layout pass, which would draw each plot twice.
WIDTH, HEIGHT = 4.9, 3.7
_CHARACTER, _LEGEND_ROW = 0.074, 0.19
FONT_SIZE = 9


class Plot(Figure):
    """A figure that a notebook displays without pyplot's inline backend."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=120)
        return buffer.getvalue()


def new_plot(xlabel: str, ylabel: str) -> tuple[Plot, Axes]:
    figure = Plot(figsize=(WIDTH, HEIGHT), constrained_layout=False)
    axes = figure.add_subplot()
    margins(axes, left=0.72, right=0.2, bottom=0.52, top=0.12)
    axes.set_xlabel(xlabel, color=INK)
    axes.set_ylabel(ylabel, color=INK)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(color=GREY, labelcolor=INK, labelsize=FONT_SIZE)
    axes.grid(color=LIGHT, linewidth=0.7)
    axes.set_axisbelow(True)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
        plain_ticks(axis)
    return figure, axes


def margins(axes: Axes, **inches: float) -> None:
    """Sets the space to the `left`, `right`, `bottom` or `top` of the axes."""
    shares = {
        side: size / (WIDTH if side in ("left", "right") else HEIGHT)
        for side, size in inches.items()
    }
    axes.figure.subplots_adjust(
        **{side: 1 - share if side in ("right", "top") else share for side, share in shares.items()}
    )


def plain_ticks(axis: Axis) -> None:
    """Whole tick labels, with no offset or multiplier to overlook in a corner."""
    axis.set_major_formatter(lambda value, _: exact(round(value, 12)))


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def start_at_zero(axes: Axes) -> None:
    axes.update_datalim([(0, 0)], updatex=False)
    axes.autoscale(axis="y")
    # Errors that are all zero would otherwise leave an axis as tall as a rounding error.
    axes.set_ylim(0, None if axes.dataLim.y1 > 1e-12 else 1)


def finish(axes: Axes) -> None:
    """Fits the margins, and puts any legend above the plot, where it hides nothing."""
    ticks = axes.yaxis.get_major_formatter().format_ticks(list(axes.yaxis.get_majorticklocs()))
    margins(axes, left=max(0.62, 0.42 + text_width(ticks)))
    handles, labels = axes.get_legend_handles_labels()
    if not handles:
        return
    columns = max(1, min(len(labels), int((WIDTH - 0.1) / (text_width(labels) + 0.35))))
    margins(axes, top=0.16 + _LEGEND_ROW * min(8, math.ceil(len(labels) / columns)))
    axes.figure.legend(
        handles,
        labels,
        loc="upper center",
        ncols=columns,
        fontsize=FONT_SIZE,
        labelcolor=INK,
        frameon=False,
        borderaxespad=0,
        handlelength=1.6,
        handletextpad=0.5,
        columnspacing=1.2,
        labelspacing=0.4,
    )


def text_width(labels: Sequence[str]) -> float:
    """Roughly the inches that the longest label takes."""
    return _CHARACTER * max(map(len, labels), default=0)


def literal(text: str, limit: int = 18) -> str:
    """A user's text, cut to `limit` characters, that matplotlib will not read as mathematics."""
    text = "".join(character if character.isprintable() else " " for character in str(text))
    if len(text) > limit:
        # Names often share their start or their end, so both are kept.
        tail = (limit - 1) // 2
        text = f"{text[: limit - 1 - tail]}…{text[-tail:]}"
    return text.replace("$", r"\$")


def with_unit(label: str, unit: str) -> str:
    return f"{label} ({literal(unit)})" if unit else label


def error_label(unit: str) -> str:
    return with_unit("Mean absolute error", unit)


def value_label(name: str, unit: str, level_names: Sequence[str] | None, prefix: str = "") -> str:
    label = f"{prefix} {literal(name, 22)}".strip()
    return with_unit(label, unit) if level_names is None else label


def name_ticks(
    axis: Axis, level_names: Sequence[str] | None, limit: int = 8, characters: int = 18
) -> None:
    """Labels an axis of ranks with at most `limit` of their names."""
    if level_names is not None:
        ranks = range(0, len(level_names), math.ceil(len(level_names) / limit))
        axis.set_ticks(ranks, [literal(level_names[rank], characters) for rank in ranks])


def slant_x_ticks(axes: Axes) -> None:
    """Slants the x axis's labels if they would touch."""
    labels = [label.get_text() for label in axes.get_xticklabels()]
    if (text_width(labels) + 0.02) * len(labels) > axes.get_position().width * WIDTH:
        for label in axes.get_xticklabels():
            label.set(rotation=45, horizontalalignment="right", rotation_mode="anchor")
        margins(axes, bottom=0.46 + 0.71 * text_width(labels))
