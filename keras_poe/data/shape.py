"""What a preset needs to know of the data, found before it is decoded or split."""

import contextlib
from typing import Any

import numpy as np

from keras_poe.config.experiment import DataConfig
from keras_poe.config.presets import Shape
from keras_poe.data.manifest import SPLITS, Manifest
from keras_poe.data.opening import open_table
from keras_poe.errors import UserError
from keras_poe.runtime.images import open_image

_SAMPLE = 21


def shape_of(manifest: Manifest, config: DataConfig) -> Shape:
    """The splits that are still to be held out are estimated from their shares."""
    train, validation, test = ((manifest.splits[:, 0] == split).sum() for split in SPLITS)
    shares = 0 if validation else config.validation_share, 0 if test else config.test_share
    train = min(round(train * (1 - sum(shares))), config.max_examples or train)
    if config.unlabelled:
        train += len(open_table(config.unlabelled, config, labelled=False))
    rows = np.flatnonzero(manifest.splits[:, 0] == "train")
    levels = [int(np.isfinite(np.unique(x[rows])).sum()) for x in manifest.labels.values()]
    size = _typical_size(manifest, rows, square=bool(config.crop))
    return Shape(int(train), *size, max(levels, default=0))


def _typical_size(manifest: Manifest, rows: np.ndarray, square: bool) -> tuple[float, float]:
    # By name, so that the order of the rows changes nothing.
    rows = rows[np.argsort(manifest.names[rows].astype(str), kind="stable")]
    sizes = []
    for inputs in manifest.read(np.sort(rows[:: 1 + len(rows) // _SAMPLE])):
        picture: Any = inputs["image"]
        if picture.box is not None:
            sizes.append((picture.box[3] - picture.box[1], picture.box[2] - picture.box[0]))
            continue
        with contextlib.suppress(UserError):  # Decoding reports every image that is bad.
            image: Any = open_image(picture.content)
            sizes.append(image.shape[:2] if isinstance(image, np.ndarray) else image.size[::-1])
    height, width = np.median([size for size in sizes if min(size) > 0] or [(1, 1)], axis=0)
    return (min(height, width),) * 2 if square else (height, width)
