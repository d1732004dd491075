"""The data sets, and the training budgets of the accuracy benchmarks.

It needs only the standard library, so that TensorFlow and PyTorch environments can both import it.
"""

from dataclasses import dataclass

BATCH_SIZE = 32
MAX_SHIFT = 4  # Pixels, along each axis.
SEEDS = (0, 1, 2)
FEW = 300  # Training images.


@dataclass(frozen=True)
class Budget:
    """What differs from one data set to another.

    Attributes:
        targets: The levels of each label column, from lowest to highest, in the label's units.
        image_size: Height and width, where both sides train ResNet-18 alike.
        epochs: Passes over the training split, there.
        mirror_negates: The targets whose sign a mirrored image would change.
        method: The peer's strongest method on this set, with ResNet-18.
        transformer_epochs: The peer's for DINOv2: on `FEW` images, and on all.
    """

    targets: dict[str, tuple[int, ...]]
    image_size: tuple[int, int]
    epochs: int
    mirror_negates: tuple[str, ...]
    method: str
    transformer_epochs: tuple[int, int]


BUDGETS = {
    "utkface": Budget({"age": tuple(range(1, 117))}, (64, 64), 5, (), "ranking", (8, 3)),
    "pointing04": Budget(
        {"pan": tuple(range(-90, 91, 15)), "tilt": (-90, -60, -30, -15, 0, 15, 30, 60, 90)},
        (64, 64),
        8,
        ("pan",),
        "cross_entropy",
        (8, 5),
    ),
    "bracol": Budget({"severity": (0, 1, 2, 3, 4)}, (64, 128), 8, (), "corn", (6, 5)),
}


@dataclass(frozen=True)
class PeerRun:
    """One training of the peer. `examples` of 0 are all; `seed` also draws them."""

    set: str
    network: str
    method: str
    height: int
    epochs: int
    rate: float
    mirror: bool
    examples: int = 0
    seed: int = 0

    @property
    def name(self) -> str:
        return "-".join(map(str, vars(self).values()))


RATES = {"resnet18": (1e-3, 3e-3, 1e-2), "dinov2_small": (5e-5, 1e-4, 2e-4)}


def peer_choices(name: str, examples: int, seed: int = 0) -> list[PeerRun]:
    """What the presets are measured against. Like them, it mirrors nothing."""
    budget = BUDGETS[name]
    recipes = {
        "dinov2_small": ("ranking", budget.transformer_epochs[not examples]),
        "resnet18": (budget.method, 20 if examples else 10),
    }
    return [
        PeerRun(name, network, method, 112, epochs, rate, False, examples, seed)
        for network, (method, epochs) in recipes.items()
        for rate in RATES[network]
    ]


def equal_choices(name: str) -> list[PeerRun]:
    """The peer with our backbone, image size, epochs and mirroring."""
    budget = BUDGETS[name]
    return [
        PeerRun(name, "resnet18", budget.method, budget.image_size[0], budget.epochs, rate, True)
        for rate in RATES["resnet18"]
    ]
