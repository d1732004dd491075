"""Training images as a cheap camera would have taken them."""

import numpy as np

from keras_poe.runtime.preprocessing import Preprocessing


def imitated(
    images: np.ndarray, strength: float, preprocessing: Preprocessing, random: np.random.Generator
) -> np.ndarray:
    """Each of a batch's `uint8` images under a gamma of its own."""
    gamma = np.exp(random.normal(0, 0.3 * strength, (len(images), 1, 1, 1)))
    return (255 * (images / 255) ** gamma).astype("uint8")
