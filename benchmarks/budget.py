"""The training budget that both sides of the accuracy benchmark keep to.

It needs only the standard library, so that TensorFlow and PyTorch environments can both import it.
"""

from dataclasses import dataclass

BACKBONE = "resnet18.a1_in1k"  # timm's name; KerasHub's is "hf://timm/" and this.
BATCH_SIZE = 32
PEAK_LEARNING_RATE = 1e-3
MAX_SHIFT = 4  # Pixels, along each axis.
SEEDS = (0, 1, 2)


@dataclass(frozen=True)
class Budget:
    """What differs from one data set to another.

    Attributes:
        targets: The levels of each label column, from lowest to highest, in the label's units.
        image_size: Height and width.
        epochs: Passes over the training split.
        mirror: Whether the peer mirrors training images at random, leaving labels unchanged.
        mirror_negates: The targets whose sign a mirrored image would change.
        peer_methods: The peer's strongest methods on this set. The best of them is the baseline.
    """

    targets: dict[str, tuple[int, ...]]
    image_size: tuple[int, int]
    epochs: int
    mirror: bool
    mirror_negates: tuple[str, ...]
    peer_methods: tuple[str, ...]


BUDGETS = {
    "utkface": Budget(
        targets={"age": tuple(range(1, 117))},
        image_size=(64, 64),
        epochs=5,
        mirror=True,
        mirror_negates=(),
        peer_methods=("ranking",),
    ),
    "pointing04": Budget(
        targets={
            "pan": tuple(range(-90, 91, 15)),
            "tilt": (-90, -60, -30, -15, 0, 15, 30, 60, 90),
        },
        image_size=(64, 64),
        epochs=8,
        mirror=False,
        mirror_negates=("pan",),
        peer_methods=("cross_entropy", "triangular"),
    ),
    "bracol": Budget(
        targets={"severity": (0, 1, 2, 3, 4)},
        image_size=(64, 128),
        epochs=8,
        mirror=True,
        mirror_negates=(),
        peer_methods=("corn",),
    ),
}
