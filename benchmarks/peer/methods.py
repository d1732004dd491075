"""The peer's ordinal methods: each is a loss, and a way to read its logits."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from dlordinal.losses import CORNLoss
from torch import Tensor, nn

Loss = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Method:
    """One way to train and read a linear head.

    Attributes:
        make_loss: From the number of levels, a loss on `(logits, ranks)`.
        survival: From logits, P(rank > k) for each threshold k, in decreasing order.
        per_threshold: Whether the head has a logit per threshold, rather than one per level.
    """

    make_loss: Callable[[int], Loss]
    survival: Callable[[Tensor], Tensor]
    per_threshold: bool


def ranking_loss(logits: Tensor, ranks: Tensor) -> Tensor:
    """Binary cross-entropy of "the rank is above k", summed over thresholds."""
    above = (ranks[:, None] > torch.arange(logits.shape[1])).float()
    total = nn.functional.binary_cross_entropy_with_logits(logits, above, reduction="sum")
    return total / len(ranks)


def softmax_survival(logits: Tensor) -> Tensor:
    return 1 - logits.softmax(1).cumsum(1)[:, :-1]


def ranking_survival(logits: Tensor) -> Tensor:
    # Sorting makes a valid distribution, and keeps the count of thresholds above one half.
    return logits.sigmoid().sort(1, descending=True).values


def corn_survival(logits: Tensor) -> Tensor:
    return logits.sigmoid().cumprod(1)


METHODS = {
    "cross_entropy": Method(lambda _: nn.CrossEntropyLoss(), softmax_survival, per_threshold=False),
    "ranking": Method(lambda _: ranking_loss, ranking_survival, per_threshold=True),
    "corn": Method(CORNLoss, corn_survival, per_threshold=True),
}
