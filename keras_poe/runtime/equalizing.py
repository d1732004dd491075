"""Histogram equalisation, which takes a picture's exposure and gamma out of it."""

import numpy as np


def equalized(grey: np.ndarray) -> np.ndarray:
    """Each `uint8` picture of `(..., height, width)` with its shades spread evenly over 0 to 255.

    The darkest shade becomes 0, as in OpenCV's `equalizeHist`, which MPIIGaze's patches went
    through. A picture of one shade stays as it is.
    """
    flat = grey.reshape(-1, grey.shape[-2] * grey.shape[-1])
    places = flat + 256 * np.arange(len(flat))[:, None]
    counts = np.bincount(places.ravel(), minlength=256 * len(flat)).reshape(-1, 256)
    above = counts.cumsum(axis=1) - counts[np.arange(len(flat)), flat.min(axis=1), None]
    total = above[:, -1:]
    shades = np.where(total > 0, np.rint(above * (255 / np.maximum(total, 1))), np.arange(256))
    return shades.clip(0).astype("uint8").take(places).reshape(grey.shape)
