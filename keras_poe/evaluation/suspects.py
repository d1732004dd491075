"""Labels worth a second look: the training images that the model kept predicting otherwise."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from keras_poe import files
from keras_poe.data.manifest_file import write_csv
from keras_poe.data.prepared import Prepared
from keras_poe.evaluation.bands import Bands
from keras_poe.evaluation.evidence import Suspect

_SHOWN, _THUMBNAIL = 12, 160


def write(folder: Path, data: Prepared, ranks: np.ndarray) -> None:
    """Writes `suspects.csv`, and the pictures of its first rows for the report.

    `ranks`, `(examples, targets)`, holds the mean rank predicted over the course of training.
    """
    values, targets = data.train.values(data.scales), list(data.scales)
    given = [np.where(np.isnan(values[t]), np.nan, data.scales[t].rank(values[t])) for t in targets]
    gaps = np.abs(ranks - np.stack(given, axis=1))
    # In units of each target's usual gap, so that targets compare.
    usual = np.nansum(gaps, axis=0) / np.maximum(np.isfinite(gaps).sum(axis=0), 1)
    scores = gaps / (usual + 1e-9)
    order = np.argsort(-scores.ravel(), kind="stable")[: np.isfinite(scores).sum()]
    rows, columns = np.unravel_index(order, scores.shape)
    labels, suggested = (np.empty(scores.shape, object) for _ in range(2))
    for column, (target, scale) in enumerate(data.scales.items()):
        labels[:, column] = scale.decode(values[target])
        nearest = np.rint(np.nan_to_num(ranks[:, column])).astype(int)
        suggested[:, column] = scale.decode(scale.value(nearest))
    table = {
        "image": data.train.manifest.names[rows],
        "target": np.array(targets, object)[columns],
        "label": labels[rows, columns],
        "suggested": suggested[rows, columns],
        "suspicion": scores[rows, columns].round(2),
    }
    write_csv(folder / "suspects.csv", table)
    shown, pictures = [], []
    for name, target, label, other, _, row in zip(*table.values(), rows[:_SHOWN], strict=False):
        describe = Bands(data.scales[target]).describe
        shown.append([name, target, describe(label), describe(other)])
        image = Image.fromarray(data.train.plain([row])["image"][0])
        image.thumbnail((_THUMBNAIL, _THUMBNAIL))
        pictures.append(np.asarray(image))
    with files.replacing(folder / "suspects.npz") as staged:
        np.savez(staged, rows=json.dumps(shown), pictures=np.array(pictures))


def read(folder: Path) -> list[Suspect]:
    if not (path := folder / "suspects.npz").exists():
        return []
    with np.load(path, allow_pickle=False) as stored:
        rows = zip(json.loads(str(stored["rows"])), stored["pictures"], strict=True)
        return [Suspect._make([*row, picture]) for row, picture in rows]
