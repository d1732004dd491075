"""Whether the model has learnt the order of the labels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from keras_poe.evaluation.statistics import varies, vectors
from keras_poe.report.plots import canvas

MIN_EMBEDDINGS = 5


def can_project(embeddings: np.ndarray) -> bool:
    return embeddings.ndim == 2 and len(embeddings) >= MIN_EMBEDDINGS and varies(embeddings)


def project_embeddings(embeddings: ArrayLike) -> np.ndarray:
    """A seeded t-SNE of the first 30 principal components, shape `(n, 2)`."""
    rows = np.asarray(embeddings, "float64")
    if not can_project(rows):
        raise ValueError(
            f"`embeddings` must be at least {MIN_EMBEDDINGS} finite rows that are not all the "
            f"same. Received: shape={rows.shape}"
        )
    # t-SNE works in float32, where a large offset or a tiny spread would merge the points.
    rows = rows - rows.mean(axis=0)
    rows /= np.abs(rows).max()
    components = PCA(min(30, *rows.shape), svd_solver="randomized", random_state=0)
    # On so few points, more threads mostly wait for each other, and longest on a busy machine.
    with threadpool_limits(1):
        reduced = components.fit_transform(rows)
        start = np.pad(reduced, [(0, 0), (0, 1)])[:, :2]
        return TSNE(
            perplexity=min(100, (len(rows) - 1) / 3),
            init=1e-4 * start / start[:, 0].std(),
            max_iter=400,
            angle=0.8,
            random_state=0,
        ).fit_transform(reduced)


def embedding_map(
    points: ArrayLike,
    labels: ArrayLike,
    *,
    name: str = "value",
    unit: str = "",
    level_names: Sequence[str] | None = None,
) -> Figure:
    """The `points` of `project_embeddings`, coloured by label. Li et al. (2021), Figs. 5, 6."""
    points = np.asarray(points)
    if points.shape[1:] != (2,):
        raise ValueError(
            "`points` must have shape (n, 2): pass embeddings through `project_embeddings`. "
            f"Received: shape={points.shape}"
        )
    x, y, colors = vectors(x=points[:, 0], y=points[:, 1], labels=labels)
    figure, axes = canvas.new_plot("t-SNE 1 (no unit)", "t-SNE 2 (no unit)")
    dots = axes.scatter(x, y, c=colors, s=18, cmap="viridis", linewidths=0, rasterized=True)
    if level_names is not None:
        dots.set_clim(0, len(level_names) - 1)
    axes.set(xticks=[], yticks=[])
    bar = figure.colorbar(dots, cax=axes.inset_axes((1.03, 0, 0.04, 1)))
    bar.set_label(canvas.value_label(name, unit, level_names, "True"), color=canvas.INK)
    bar.ax.tick_params(labelsize=canvas.FONT_SIZE, labelcolor=canvas.INK)
    canvas.plain_ticks(bar.ax.yaxis)
    canvas.name_ticks(bar.ax.yaxis, level_names)
    width = canvas.text_width([label.get_text() for label in bar.ax.get_yticklabels()])
    canvas.margins(axes, left=0.3, bottom=0.3, right=0.66 + width)
    return figure


def threshold_logits(logits: ArrayLike) -> Figure:
    """A line for each row of `logits`, shape `(few, thresholds)`. Guo et al. (2021), Fig. 2."""
    figure, axes = _threshold_plot(np.atleast_2d(logits), "Logit (log-odds)")
    axes.axhline(0, color=canvas.GREY, linewidth=1, zorder=1)
    return figure


def threshold_biases(biases: ArrayLike) -> Figure:
    """Each threshold's bias. Guo et al. (2021), Fig. 3."""
    return _threshold_plot(np.stack(vectors(biases=biases)), "Bias (log-odds)")[0]


def _threshold_plot(rows: np.ndarray, ylabel: str) -> tuple[Figure, Axes]:
    figure, axes = canvas.new_plot("Threshold, from lowest to highest", ylabel)
    x = np.arange(1, rows.shape[1] + 1)
    # Red is kept for the steps that are out of order.
    axes.set_prop_cycle(color=[color for color in canvas.COLORS if color != canvas.RED])
    axes.plot(x, rows.T, marker="o" if len(x) <= 20 else "", markersize=4, linewidth=1.3)
    row, step = np.nonzero(np.diff(rows) >= 0)
    if len(row):
        y = rows[row, step + 1]
        axes.plot(x[step + 1], y, "x", color=canvas.RED, markersize=4, label="out of order")
    canvas.whole_ticks(axes.xaxis)
    canvas.finish(axes)
    return figure, axes
