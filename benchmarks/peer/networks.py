"""The peer's pretrained networks, each with a linear head for every target."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from benchmarks.peer.data import normalize

_FROZEN_BLOCKS, _BLOCK_DECAY, _HEAD_FACTOR = 4, 0.85, 10


class Network(nn.Module):
    """It takes uint8 images. `groups` are its trained parameters, each with its share of a rate."""

    def __init__(self, name: str, size: tuple[int, int], widths: list[int]) -> None:
        super().__init__()
        self.widths, self.is_transformer = widths, name == "dinov2_small"
        self.batch_size = 16 if self.is_transformer else 32
        if not self.is_transformer:
            self.body = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)
            self.body.to(memory_format=torch.channels_last)
            self.head = nn.Linear(self.body.num_features, sum(widths))
            self.groups: list[tuple[Any, float]] = [(list(self.parameters()), 1.0)]
            return
        self.body = timm.create_model(
            "vit_small_patch14_dinov2.lvd142m", pretrained=True, num_classes=0, img_size=size
        )
        self.head = nn.Linear(2 * self.body.num_features, sum(widths))
        self.body.requires_grad_(False)
        trained = [self.body.norm, *self.body.blocks[_FROZEN_BLOCKS:][::-1]]
        self.groups = [
            (list(part.requires_grad_().parameters()), _BLOCK_DECAY ** max(depth - 1, 0))
            for depth, part in enumerate(trained)
        ]
        self.groups.append((list(self.head.parameters()), _HEAD_FACTOR))

    def forward(self, images: Tensor, bfloat16: bool) -> tuple[Tensor, ...]:
        with torch.autocast(images.device.type, torch.bfloat16, enabled=bfloat16):
            if self.is_transformer:
                tokens = self.body.forward_features(normalize(images))
                features = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
            else:
                features = self.body(normalize(images))
        return self.head(features.float()).split(self.widths, dim=1)
