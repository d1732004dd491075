"""Times DINOv2-small in timm: a training step, and a forward pass. Prints JSON.

python -m benchmarks.peer.transformer --image_size 112 --precision float32
"""

import argparse
import json

import timm
import torch
from torch import nn

from benchmarks.budget import BATCH_SIZE
from benchmarks.peer.speed import median_seconds

_FROZEN_BLOCKS = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image_size", type=int, required=True)
    parser.add_argument("--precision", choices=("float32", "bfloat16"), required=True)
    parser.set_defaults(warmup=1, steps=3)
    args = parser.parse_args()
    model = timm.create_model("vit_small_patch14_dinov2", img_size=args.image_size, num_classes=100)
    model.requires_grad_(False)
    for part in (model.blocks[_FROZEN_BLOCKS:], model.norm, model.head):
        part.requires_grad_(True)
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], fused=True)
    images = torch.randn(BATCH_SIZE, 3, args.image_size, args.image_size)

    def forward() -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=args.precision == "bfloat16"):
            return model(images)

    def step() -> None:
        loss = nn.functional.cross_entropy(forward(), torch.randint(100, (BATCH_SIZE,)))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    seconds = {"step": median_seconds(step, args)}
    model.eval()
    with torch.inference_mode():
        seconds["forward"] = median_seconds(forward, args)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
