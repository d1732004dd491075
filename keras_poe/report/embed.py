"""Figures and images as `data:` addresses, which keep the page in one file."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure
from PIL import Image

THUMBNAIL_SIZE = 224


@contextmanager
def page_style() -> Iterator[None]:
    """Draws the same plots whatever the user's matplotlibrc says, with text left to the browser."""
    settings = {
        "svg.fonttype": "none",
        "svg.hashsalt": "report",
        "font.sans-serif": ["DejaVu Sans", "Verdana"],
    }
    with style.context(["default", settings]), warnings.catch_warnings():
        # The browser has fonts for the scripts that matplotlib's lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def figure_address(figure: Figure) -> str:
    buffer = io.BytesIO()
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(buffer, format="svg", dpi=150, metadata=metadata)
    return _address("svg+xml", buffer)


def image_address(pixels: np.ndarray) -> str:
    """A thumbnail of a `uint8` image, grey or RGB."""
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).convert("RGB")
    image.thumbnail((THUMBNAIL_SIZE, THUMBNAIL_SIZE))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85, subsampling=0, optimize=True)
    return _address("jpeg", buffer)


def _address(kind: str, buffer: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
