"""The report's plots. Each takes plain arrays and returns a figure that a notebook displays.

They leave pyplot's state alone, so nothing needs closing. `name` and `unit` label the axes.
"""

from keras_poe.report.plots.decisions import trade_off
from keras_poe.report.plots.errors import confusion_matrix, error_by_label, predicted_against_true
from keras_poe.report.plots.order import (
    embedding_map,
    project_embeddings,
    threshold_biases,
    threshold_logits,
)
from keras_poe.report.plots.training import loss_curves, validation_curve
from keras_poe.report.plots.uncertainty import (
    error_by_uncertainty,
    interval_coverage,
    interval_examples,
    risk_coverage,
    uncertainty_under_blur,
)

__all__ = [
    "confusion_matrix",
    "embedding_map",
    "error_by_label",
    "error_by_uncertainty",
    "interval_coverage",
    "interval_examples",
    "loss_curves",
    "predicted_against_true",
    "project_embeddings",
    "risk_coverage",
    "threshold_biases",
    "threshold_logits",
    "trade_off",
    "uncertainty_under_blur",
    "validation_curve",
]
