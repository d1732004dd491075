"""Labelled images held in memory, and their augmentation."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor

from benchmarks import subsets
from benchmarks.budget import BUDGETS, MAX_SHIFT, PeerRun

MEAN = 255 * torch.tensor(IMAGENET_DEFAULT_MEAN)
STD = 255 * torch.tensor(IMAGENET_DEFAULT_STD)


def load_split(label_file: Path, split: str, run: PeerRun, device: str) -> tuple[Tensor, Tensor]:
    """Images as uint8 `(n, height, width, 3)`, and the ranks of their labels `(n, targets)`."""
    table, budget = subsets.read(label_file, run.examples, run.seed), BUDGETS[run.set]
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
        size = run.height * budget.image_size[1] // budget.image_size[0], run.height
        with Image.open(label_file.parent / name) as image:
            return np.asarray(image.convert("RGB").resize(size, Image.Resampling.BILINEAR))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        images = np.stack(list(pool.map(decode, table["image"])))
    return torch.tensor(images, device=device), torch.tensor(np.stack(ranks, 1), device=device)


def augment(images: Tensor, mirrored: Tensor) -> Tensor:
    """Shifts each image of a batch by its own offset, repeating edges, and mirrors some."""
    count, height, width, _ = images.shape
    down, right = torch.randint(-MAX_SHIFT, MAX_SHIFT + 1, (2, count, 1))
    rows = (torch.arange(height) + down).clamp(0, height - 1)
    columns = (torch.arange(width) + right).clamp(0, width - 1)
    columns = torch.where(mirrored[:, None], columns.flip(1), columns)
    return images[torch.arange(count)[:, None, None], rows[:, :, None], columns[:, None, :]]


def normalize(images: Tensor) -> Tensor:
    """The backbone's input: float32 `(n, 3, height, width)`, stored channels last."""
    return ((images - MEAN.to(images.device)) / STD.to(images.device)).permute(0, 3, 1, 2)
