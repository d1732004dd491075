"""The rows that both sides of a benchmark train on."""

from pathlib import Path

import numpy as np
import pandas as pd


def read(label_file: Path, examples: int, seed: int) -> pd.DataFrame:
    """The label file with `examples` random training rows, or with all for 0."""
    table = pd.read_csv(label_file)
    training = np.random.default_rng(seed).permutation(table.index[table["split"] == "train"])
    return table.drop(training[examples or len(training) :])
