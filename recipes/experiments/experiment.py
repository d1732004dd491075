"""A named experiment: changes to the default config, and what its authors measured."""

import dataclasses
from collections.abc import Mapping
from typing import Any


@dataclasses.dataclass(frozen=True)
class Experiment:
    """
    Attributes:
        summary: One line for `keras-poe list`.
        changes: Settings by dotted key.
    """

    name: str
    summary: str
    changes: Mapping[str, Any]
