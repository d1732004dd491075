"""What the model predicts for each training example over the course of training.

A wrong label is learnt last, if at all, so this shows it even when the final model has it by
heart (Pleiss et al. 2020).
"""

from typing import Any

import numpy as np

from keras_poe.training.batches import TrainingBatches
from keras_poe.training.checkpoint import Progress


def record(
    progress: Progress, batches: TrainingBatches, step: int, ranks: np.ndarray, epochs: int
) -> None:
    """Adds a step's `RANKS`."""
    if progress.rank_sums is None:
        count = sum(map(len, batches.parts))
        progress.rank_sums = np.zeros((count, len(batches.scales) + 1), "float32")
    indices, mirrored, flipped = batches.drawn(step)
    # Scales that training negates are symmetric.
    columns = [
        np.where(batches.signs(t, mirrored, flipped) > 0, own, scale.num_thresholds - own)
        for (t, scale), own in zip(batches.scales.items(), ranks.T, strict=True)
    ]
    # At first the model knows nothing, and at last it knows the labels.
    done = (step + 0.5) / (epochs * batches.steps_per_epoch)
    sums = np.stack([*columns, np.ones(len(indices))], axis=1)
    progress.rank_sums[indices] += done * (1 - done) * sums


def mean_ranks(progress: Progress) -> np.ndarray:
    """`(examples, targets)`; NaN for an example that no step drew."""
    sums: Any = progress.rank_sums
    return sums[:, :-1] / np.where(sums[:, -1:] > 0, sums[:, -1:], np.nan)
