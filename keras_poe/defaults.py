"""The defaults of heads and embeddings, for the library and the settings alike."""

import dataclasses
from typing import Any


@dataclasses.dataclass(frozen=True)
class HeadOptions:
    """The arguments of `Head`, which documents them."""

    method: str = "hybrid"
    objective: str = "marginal"
    sampling: str = "auto"
    num_samples: int = 50
    dropout: float = 0.0
    decoding: str = "median"
    soft_labels: Any = None
    class_weights: Any = None
    loss_weight: float | None = None
    second_loss_weight: float | None = None
    layer_options: dict[str, Any] = dataclasses.field(default_factory=dict)
    loss_options: dict[str, Any] = dataclasses.field(default_factory=dict)


ORDINAL_WEIGHT = 1e-4
VIB_WEIGHT = 1e-5
