"""The values that are black and white in a data set's images of more than 8 bits."""

import numpy as np

_USUAL_WHITES = (1.0, 255.0, 1023.0, 4095.0, 16383.0, 65535.0)


def spread(pixels: np.ndarray) -> tuple[float, ...]:
    """The least value, the ends of all but a thousandth on either side, and the greatest."""
    some = pixels[:: 1 + len(pixels) // 256, :: 1 + pixels.shape[1] // 256]
    bulk = np.quantile(some, [0.001, 0.999], method="nearest")
    return float(pixels.min()), float(bulk[0]), float(bulk[1]), float(pixels.max())


def black_and_white(spreads: np.ndarray) -> tuple[float, float] | None:
    """From each training image's `spread`, which is NaN for one of 8 bits."""
    spreads = spreads[~np.isnan(spreads[:, 0])]
    if not len(spreads):
        return None
    # A few odd images, or hot pixels in all, must not take the shades from the rest.
    least, low = np.quantile(spreads[:, :2], 0.01, axis=0, method="higher")
    high, most = np.quantile(spreads[:, 2:], 0.99, axis=0, method="lower")
    if 0 < 4 * (high - low) < most - least:
        least, most = low, high
    for white in _USUAL_WHITES:
        if least >= 0 and most <= white and most - least >= white / 2:
            return 0.0, white
    return float(least), float(most if most > least else least + 1)
