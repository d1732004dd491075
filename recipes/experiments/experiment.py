"""A named experiment: changes to the default config, and what its authors measured."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

Changes = Mapping[str, Any]  # Settings by dotted key.


class Figure(NamedTuple):
    """A score, with its deviation over runs where that is known."""

    mean: float
    deviation: float | None = None


def percent(mean: float, deviation: float | None = None) -> Figure:
    """A published percentage as a share, which is what `metrics.json` holds."""
    return Figure(round(mean / 100, 6), deviation and round(deviation / 100, 6))


@dataclasses.dataclass(frozen=True)
class Experiment:
    """
    Attributes:
        summary: One line for `keras-poe list`.
        changes: Settings by dotted key.
        group: Its heading in `keras-poe list`, which names the paper's table.
        published: The paper's scores, by `metric` or `metric/target`.
        pretraining: The experiment whose run `model.start_from` is to name.
    """

    name: str
    summary: str
    changes: Changes
    group: str = "On the default settings"
    published: Mapping[str, Figure] = dataclasses.field(default_factory=dict)
    pretraining: str = ""
