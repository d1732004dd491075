"""The runs that a machine's devices allow."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

PRECISIONS = ("float32", "mixed_bfloat16", "mixed_float16")
STEPS = 20  # In an epoch.
EPOCHS = 5


class Load(NamedTuple):
    """What each replica trains, so that more replicas do more work in a step."""

    backbone: str
    image_size: int
    batch_size: int
    learning_rate: float


LOADS = {"GPU": Load("resnet18", 128, 64, 3e-3), "CPU": Load("tiny", 32, 16, 1e-2)}


@dataclasses.dataclass(frozen=True)
class Case:
    """One training run."""

    strategy: str
    kind: str  # A key of `LOADS`.
    replicas: int
    precision: str
    xla: bool = False

    @property
    def name(self) -> str:
        return f"{self.strategy}-{self.replicas}{self.kind}-{self.precision}{'-xla' * self.xla}"

    @property
    def batch_size(self) -> int:
        return LOADS[self.kind].batch_size * self.replicas

    @property
    def hardware(self) -> str:
        """What the run must record, unless it fell back to something else."""
        several = f"{self.replicas} {self.kind} replicas"
        devices = several if self.replicas > 1 else f"the {self.kind}"
        return f"{devices}, {self.precision}{', XLA' * self.xla}"

    @property
    def settings(self) -> dict[str, Any]:
        load, splits_cpu = LOADS[self.kind], (self.strategy, self.kind) == ("mirrored", "CPU")
        return {
            "data": {"image_size": load.image_size, "find_copies": False},
            "model": {"backbone": load.backbone, "pretrained": False},
            "trainer.epochs": EPOCHS,
            "trainer.batch_size": self.batch_size,
            "trainer.learning_rate": load.learning_rate,
            "evaluation.tolerable_error": 1.0,
            "runtime": {"precision": self.precision, "xla": self.xla},
            "runtime.distribution_strategy": self.strategy,
            "runtime.cpu_devices": self.replicas if splits_cpu else 1,
            "runtime.report": False,
            "runtime.export": False,
        }


class Group(NamedTuple):
    """Cases that share their processes: one for each entry of `visible`, which lists its GPUs."""

    cases: list[Case]
    visible: list[str]


def groups(gpus: Sequence[str]) -> list[Group]:
    """With fewer than two `gpus`, the replicas are on the CPU."""

    def cases(strategy: str, kind: str, replicas: int, xla: bool = False) -> list[Case]:
        return [Case(strategy, kind, replicas, precision, xla) for precision in PRECISIONS]

    kind, half = "GPU" if gpus else "CPU", len(gpus) // 2
    single = cases("one_device", kind, 1) + cases("one_device", kind, 1, xla=True)
    if gpus:  # On one GPU, `mirrored` must give way to XLA.
        single.append(Case("mirrored", kind, 1, "float32", xla=True))
    if half:
        halves = [",".join(gpus[:half]), ",".join(gpus[half : 2 * half])]
        several = [
            Group(cases("mirrored", "GPU", len(gpus)), [",".join(gpus)]),
            Group(cases("multi_worker_mirrored", "GPU", 2 * half), halves),
        ]
    else:
        several = [
            Group(cases("mirrored", "CPU", 2), [""]),
            Group(cases("multi_worker_mirrored", "CPU", 2), ["", ""]),
        ]
    return [Group(single, ["".join(gpus[:1])]), *several]
