"""Small data sets on disk."""

import numpy as np
from PIL import Image

from keras_poe.config.experiment import DataConfig
from keras_poe.data import labels, prepared
from recipes.data_flags import read_builder


def pixels(seed, size=(8, 8)):
    return np.random.default_rng(seed).integers(0, 256, (*size, 3), dtype="uint8")


def save(path, seed, size=(8, 8)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels(seed, size)).save(path)


def label_file(folder, seeds=None, **columns):
    """Writes `0.png`, `1.png`, ... and a label file for them, and returns its path."""
    count = len(next(iter(columns.values())))
    for index, seed in enumerate(range(count) if seeds is None else seeds):
        save(folder / f"{index}.png", seed)
    columns = {"image": [f"{index}.png" for index in range(count)], **columns}
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    (folder / "labels.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return folder / "labels.csv"


def config(path, **settings):
    return DataConfig(path=str(path), **{"image_size": 8, **settings})


def read_labels(data):
    return labels.read_labels(data.path, data)


def load(data, scratch):
    return prepared.load(prepared.read_source(data, None, read_builder), data, scratch)


def prepare(data, scratch):
    return prepared.split(load(data, scratch), data)


def parts(data):
    return data.train, data.validation, data.test
