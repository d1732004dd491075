"""Seeded splits that depend on names alone: not on row order, nor on a library's version."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd


def uniform(keys: Iterable[str], seed: str) -> np.ndarray:
    """Maps each key to its own fixed number in [0, 1)."""
    digests = (hashlib.sha256(f"{seed}/{key}".encode()).digest() for key in keys)
    return np.array([int.from_bytes(digest[:6]) / 2**48 for digest in digests])


def quantiles(keys: pd.Series, seed: str, strata: pd.Series | None = None) -> np.ndarray:
    """Shuffles distinct keys and spreads them evenly over (0, 1), within each stratum."""
    draws = pd.Series(uniform(keys, seed))
    groups = draws.groupby(np.zeros(len(keys)) if strata is None else strata.to_numpy())
    return ((groups.rank() - 0.5) / groups.transform("size")).to_numpy()


def cut(positions: np.ndarray, test: float, validation: float = 0.0) -> np.ndarray:
    """Turns positions in [0, 1) into split names with the given shares."""
    return np.select(
        [positions < test, positions < test + validation], ["test", "validation"], "train"
    )


def hold_out(table: pd.DataFrame, split: str) -> np.ndarray:
    """Tests on one TFDS split and trains on the others."""
    return np.where(table["split"] == split, "test", "train")
