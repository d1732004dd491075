"""Trains the PyTorch peer once, on a GPU if there is one, and writes its scores as JSON.

    python -m benchmarks.peer.train --data_dir D --run JSON --precision bfloat16 --output F.json

JSON holds the fields of a `PeerRun`. A line that starts with "Epoch" ends each epoch.
"""

import argparse
import json
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.budget import BUDGETS, PeerRun
from benchmarks.peer.data import augment, load_split
from benchmarks.peer.methods import METHODS
from benchmarks.peer.networks import Network


def fit(model: Network, images: Tensor, ranks: Tensor, run: PeerRun, bfloat16: bool) -> None:
    """AdamW, with PyTorch's stock one-cycle schedule. The last weights are kept."""
    budget = BUDGETS[run.set]
    losses = [METHODS[run.method].make_loss(len(levels)) for levels in budget.targets.values()]
    # Whole batches only: a remainder of a few images would disturb batch normalization.
    steps = len(images) // model.batch_size
    optimizer = torch.optim.AdamW([{"params": group} for group, _ in model.groups], fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, [run.rate * share for _, share in model.groups], run.epochs * steps
    )
    model.train()
    for epoch in range(run.epochs):
        for batch in torch.randperm(len(images)).split(model.batch_size)[:steps]:
            mirrored = (torch.rand(len(batch)) < 0.5) & run.mirror
            logits, terms = model(augment(images[batch], mirrored), bfloat16), []
            for i, (target, levels) in enumerate(budget.targets.items()):
                own, negated = ranks[batch, i], mirrored & (target in budget.mirror_negates)
                terms.append(losses[i](logits[i], torch.where(negated, len(levels) - 1 - own, own)))
            optimizer.zero_grad()
            torch.stack(terms).sum().backward()
            optimizer.step()
            schedule.step()
        print(f"Epoch {epoch + 1}", flush=True)


@torch.inference_mode()
def score(
    model: Network, images: Tensor, ranks: Tensor, run: PeerRun, bfloat16: bool
) -> dict[str, float]:
    """By target, the MAE of the predicted median."""
    model.eval()
    batches, errors = [model(batch, bfloat16) for batch in images.split(32)], {}
    for i, (target, levels) in enumerate(BUDGETS[run.set].targets.items()):
        survival = METHODS[run.method].survival(torch.cat([x[i] for x in batches]).double())
        values = torch.tensor(levels, dtype=torch.float64)
        errors[target] = (values[(survival > 0.5).sum(1)] - values[ranks[:, i]]).abs().mean().item()
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True, help="holds <set>/labels.csv")
    parser.add_argument("--run", type=json.loads, required=True)
    parser.add_argument("--precision", choices=("float32", "bfloat16"), required=True)
    parser.add_argument("--output", type=Path, required=True, help="the JSON file to write")
    args = parser.parse_args()
    run, bfloat16 = PeerRun(**args.run), args.precision == "bfloat16"
    device = "cuda" if torch.cuda.is_available() else "cpu"
    label_file = args.data_dir / run.set / "labels.csv"
    images, ranks = load_split(label_file, "train", run, device)
    torch.manual_seed(run.seed)
    fewer = METHODS[run.method].per_threshold
    widths = [len(levels) - fewer for levels in BUDGETS[run.set].targets.values()]
    model = Network(run.network, (images.shape[1], images.shape[2]), widths).to(device)
    with torch.device(device):
        fit(model, images, ranks, run, bfloat16)
        scores = {
            split: score(model, *load_split(label_file, split, run, device), run, bfloat16)
            for split in ("validation", "test")
        }
    args.output.parent.mkdir(parents=True, exist_ok=True)
    args.output.write_text(json.dumps(scores | {"device": device}) + "\n")


if __name__ == "__main__":
    main()
