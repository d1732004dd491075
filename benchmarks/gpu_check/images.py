"""Generated pictures whose label any working network learns within a hundred steps."""

from pathlib import Path

import numpy as np
from PIL import Image

TARGET = "level"
_HELD_OUT = 40


def write(folder: Path, count: int, size: int) -> Path:
    """`count` training images, whose red rises with their label, and some held out."""
    random, rows = np.random.default_rng(0), [f"image,{TARGET},split"]
    folder.mkdir(parents=True)
    for index, split in enumerate(["train"] * count + ["validation", "test"] * _HELD_OUT):
        level = int(random.integers(10))
        blobs = random.normal([30 + 20 * level, 128, 128], 15, (8, 8, 3)).clip(0, 255)
        Image.fromarray(blobs.astype("uint8")).resize((size, size)).save(folder / f"{index}.jpg")
        rows.append(f"{index}.jpg,{level},{split}")
    (folder / "labels.csv").write_text("\n".join(rows), encoding="utf-8")
    return folder / "labels.csv"
