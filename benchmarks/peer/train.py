"""Trains the PyTorch peer on one data set at the shared budget, and writes its scores as JSON.

    python -m benchmarks.peer.train --data_dir D --set utkface --method ranking --output F.json

`training_seconds` runs from reading the label file to the last step, so it includes decoding the
training images. It leaves out imports, scoring, and loading the weights (`model_load_seconds`).
"""

import argparse
import json
import math
import time
from pathlib import Path
from typing import Any

import timm
import torch
from scipy import stats
from torch import Tensor, nn

from benchmarks.budget import BACKBONE, BATCH_SIZE, BUDGETS, PEAK_LEARNING_RATE, Budget
from benchmarks.peer.data import augment, load_split, normalize
from benchmarks.peer.environment import versions
from benchmarks.peer.methods import METHODS, Method, median_and_spread


class Model(nn.Module):
    """The pretrained backbone with a linear head per target, on uint8 images."""

    def __init__(self, budget: Budget, method: Method) -> None:
        super().__init__()
        self.widths = [len(levels) - method.per_threshold for levels in budget.targets.values()]
        self.network = timm.create_model(BACKBONE, pretrained=True, num_classes=sum(self.widths))
        self.network.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return self.network(normalize(images)).split(self.widths, dim=1)


def fit(model: Model, images: Tensor, ranks: Tensor, budget: Budget, method: Method) -> None:
    """Fine-tunes the whole model with Adam and PyTorch's stock one-cycle schedule."""
    losses = [method.make_loss(len(levels)) for levels in budget.targets.values()]
    # Whole batches only: a remainder of a few images would disturb batch normalization.
    steps = len(images) // BATCH_SIZE
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, PEAK_LEARNING_RATE, epochs=budget.epochs, steps_per_epoch=steps
    )
    model.train()
    for _ in range(budget.epochs):
        for batch in torch.randperm(len(images)).split(BATCH_SIZE)[:steps]:
            logits = model(augment(images[batch], budget.mirror))
            terms = [loss(logits[i], ranks[batch, i]) for i, loss in enumerate(losses)]
            optimizer.zero_grad()
            torch.stack(terms).sum().backward()
            optimizer.step()
            schedule.step()


@torch.inference_mode()
def score(
    model: Model, images: Tensor, ranks: Tensor, budget: Budget, method: Method
) -> dict[str, dict[str, float | None]]:
    """Per target: the median's MAE, and Spearman's correlation of the spread with its error."""
    model.eval()
    batches = [model(batch) for batch in images.split(BATCH_SIZE)]
    scores = {}
    for i, (target, levels) in enumerate(budget.targets.items()):
        logits = torch.cat([batch[i] for batch in batches]).double()
        median, spread = median_and_spread(method.survival(logits), levels)
        errors = (median - torch.tensor(levels)[ranks[:, i]]).abs()
        spearman = float(stats.spearmanr(spread.numpy(), errors.numpy()).statistic)
        scores[target] = {
            "mae": errors.mean().item(),
            "spearman": None if math.isnan(spearman) else spearman,
        }
    return scores


def run(data_dir: Path, set_name: str, method_name: str, seed: int) -> dict[str, Any]:
    """Trains one model, and returns its scores, its timings and what it ran on."""
    budget, method = BUDGETS[set_name], METHODS[method_name]
    label_file = data_dir / set_name / "labels.csv"
    held_out = {split: load_split(label_file, split, budget) for split in ("validation", "test")}
    torch.manual_seed(seed)
    started = time.perf_counter()
    model = Model(budget, method)
    loaded, cpu_loaded = time.perf_counter(), time.process_time()
    fit(model, *load_split(label_file, "train", budget), budget, method)
    trained, cpu_trained = time.perf_counter(), time.process_time()
    return {
        "set": set_name,
        "method": method_name,
        "seed": seed,
        **{split: score(model, *data, budget, method) for split, data in held_out.items()},
        "training_seconds": trained - loaded,
        "training_cpu_seconds": cpu_trained - cpu_loaded,
        "model_load_seconds": loaded - started,
        "threads": torch.get_num_threads(),
        "versions": versions(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True, help="holds <set>/labels.csv")
    parser.add_argument("--set", choices=BUDGETS, required=True)
    parser.add_argument("--method", choices=METHODS, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, required=True, help="the JSON file to write")
    args = parser.parse_args()
    args.output.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(run(args.data_dir, args.set, args.method, args.seed), indent=2)
    args.output.write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
