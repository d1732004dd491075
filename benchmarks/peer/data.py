"""Labelled images held in memory, and their augmentation."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor

from benchmarks.budget import MAX_SHIFT, Budget

MEAN = 255 * torch.tensor(IMAGENET_DEFAULT_MEAN)
STD = 255 * torch.tensor(IMAGENET_DEFAULT_STD)


def load_split(label_file: Path, split: str, budget: Budget) -> tuple[Tensor, Tensor]:
    """Images as uint8 `(n, height, width, 3)`, and the ranks of their labels `(n, targets)`."""
    table = pd.read_csv(label_file)
    table = table[table["split"] == split]
    if table.empty:
        raise ValueError(f"{label_file} has no rows whose `split` is {split!r}.")
    ranks = []
    for target, levels in budget.targets.items():
        wrong = table[target][~table[target].isin(levels)]
        if len(wrong):
            raise ValueError(
                f"{label_file}, row {wrong.index[0] + 2}: `{target}` is {wrong.iloc[0]}, "
                "which is not one of its levels in benchmarks/budget.py."
            )
        ranks.append(np.searchsorted(levels, table[target]))

    def decode(name: str) -> np.ndarray:
        size = budget.image_size[::-1]
        with Image.open(label_file.parent / name) as image:
            return np.asarray(image.convert("RGB").resize(size, Image.Resampling.BILINEAR))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        images = np.stack(list(pool.map(decode, table["image"])))
    return torch.from_numpy(images), torch.from_numpy(np.stack(ranks, axis=1))


def augment(images: Tensor, mirror: bool) -> Tensor:
    """Shifts each image of a batch by its own offset, repeating edges, and mirrors about half."""
    count, height, width, _ = images.shape
    down, right = torch.randint(-MAX_SHIFT, MAX_SHIFT + 1, (2, count, 1))
    rows = (torch.arange(height) + down).clamp(0, height - 1)
    columns = (torch.arange(width) + right).clamp(0, width - 1)
    if mirror:
        columns = torch.where(torch.rand(count, 1) < 0.5, columns.flip(1), columns)
    return images[torch.arange(count)[:, None, None], rows[:, :, None], columns[:, None, :]]


def normalize(images: Tensor) -> Tensor:
    """The backbone's input: float32 `(n, 3, height, width)`, stored channels last."""
    return ((images - MEAN) / STD).permute(0, 3, 1, 2)
