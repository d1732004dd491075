"""Decisions: named yes-or-no outputs, each with a bound on how often it wrongly says yes."""

import dataclasses
import numbers
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_poe.errors import UserError
from keras_poe.risk import examples_to_bound
from keras_poe.runtime import outputs
from keras_poe.scale import Scale
from keras_poe.text import exact, listed, percent

# Each condition's test, and the way in which a label that rounding has moved must lean.
_CONDITIONS = {
    "at_least": (operator.ge, -1),
    "above": (operator.gt, 1),
    "at_most": (operator.le, 1),
    "below": (operator.lt, -1),
}
_EXAMPLE = "{at_least: 18, risk: 0.01}"


@dataclasses.dataclass(frozen=True)
class Decision:
    """An output that is true where a label can be trusted to meet a condition.

    Attributes:
        name: The output's.
        target: Whose label it is about.
        condition: `"at_least"`, `"above"`, `"at_most"` or `"below"`.
        level: What the label is compared with: a number, or a grade's name.
        risk: The largest share, of the examples that do not meet the condition, that may pass.
        limit: An image passes if its predicted chance of not meeting the condition is below this.
        passed_share: The share that passed, of the calibration examples that meet it.
    """

    name: str
    target: str
    condition: str
    level: float | str
    risk: float
    limit: float = 0.0
    passed_share: float = 0.0

    def met(self, values: np.ndarray, scale: Scale) -> np.ndarray:
        """Whether each of a scale's values meets the condition."""
        compare, lean = _CONDITIONS[self.condition]
        return compare(np.asarray(values), scale.measure(self.level) + lean * scale.slack)

    def failing_shares(self, scale: Scale) -> np.ndarray:
        """The share of each level that does not meet the condition: 0 or 1, but in a cut bin."""
        steps = (np.arange(16)[:, None] + 0.5) / 16
        within = scale.lower_bounds + steps * (scale.upper_bounds - scale.lower_bounds)
        return (~self.met(within, scale)).mean(axis=0).astype("float32")

    @property
    def arguments(self) -> dict[str, Any]:
        """What `parse` makes it from."""
        return {"target": self.target, self.condition: self.level, "risk": self.risk}

    def __str__(self) -> str:
        level = self.level if isinstance(self.level, str) else exact(self.level)
        return f"{self.target} {self.condition.replace('_', ' ')} {level}"


class TooFew(UserError):
    """There are not enough calibration examples for a decision's bound."""

    def __init__(self, decision: Decision, count: int) -> None:
        self.name, needed = decision.name, examples_to_bound(decision.risk)
        have = f"There are {count:,}" + ", but of too few subjects" * (count >= needed)
        super().__init__(
            f"The decision `{decision.name}`, at a risk of {percent(decision.risk)}, needs "
            f"{needed:,} independent calibration examples that do not have {decision}. {have}. "
            "Calibrate on more, or allow a higher risk."
        )


def parse(given: Mapping[str, Any] | None, scales: Mapping[str, Scale]) -> list[Decision]:
    """From `{"adult": {"at_least": 18, "risk": 0.01}}`. Of several targets, one is named."""
    if not isinstance(given or {}, Mapping):
        raise UserError(f"`decisions` must map names to the likes of {_EXAMPLE}. Received: {given}")
    return [_parse(name, arguments, scales) for name, arguments in (given or {}).items()]


def _parse(name: str, arguments: Any, scales: Mapping[str, Scale]) -> Decision:
    def wrong(cause: str) -> UserError:
        return UserError(f"The decision `{name}` {cause}. Received: {arguments!r}")

    if not (isinstance(name, str) and name) or name in outputs.reserved(scales):
        raise wrong("needs a name that no other output has")
    given = dict(arguments) if isinstance(arguments, Mapping) else {}
    target, risk = (
        given.pop("target", next(iter(scales)) if len(scales) == 1 else None),
        given.pop("risk", None),
    )
    if len(given) != 1 or not given.keys() <= _CONDITIONS.keys():
        raise wrong(f"needs a `risk` and one of {listed(list(_CONDITIONS))}, as in {_EXAMPLE}")
    if not (isinstance(risk, numbers.Real) and 0 < float(risk) < 1):
        raise wrong("needs a `risk` between 0 and 1: the share of the others that may pass")
    if not (isinstance(target, str) and target in scales):
        raise wrong(f"needs a `target`, one of {listed(list(scales))}")
    ((condition, level),), scale = given.items(), scales[target]
    if scale.names is not None and (level := str(level)) not in scale.names:
        raise wrong(f"must compare with one of the grades {listed(scale.names)}")
    if scale.names is None and not isinstance(level, numbers.Real):
        raise wrong("must compare with a number")
    level = level if isinstance(level, str) else float(level)
    decision = Decision(name, target, condition, level, float(risk))
    if not np.ptp(decision.failing_shares(scale)):
        raise wrong(f"is the same for every label on {scale!r}")
    return decision
