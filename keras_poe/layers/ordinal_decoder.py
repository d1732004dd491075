"""The layer that turns logits into predictions, and holds their calibration."""

import contextlib
import dataclasses
import json
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_poe import calibration, decoding, intervals, risk
from keras_poe.calibration import Calibration
from keras_poe.decisions import Decision
from keras_poe.decoding import check_decoding
from keras_poe.layers.fitted import FittedLayer
from keras_poe.scale import Scale, as_scale
from keras_poe.tensors import Tensor

DECISIONS = "decisions/"


@dataclasses.dataclass(frozen=True)
class _Frozen:
    state: np.ndarray
    tails: np.ndarray
    decisions: Sequence[Decision]


@keras.saving.register_keras_serializable(package="keras_poe")
class OrdinalDecoder(FittedLayer):
    """Decodes a head's logits into the user's units.

    The calibration is a weight, so it is saved, restored and exported with the others. A call
    with `training=True` erases it, because training makes it stale.

    Args:
        scale: The target's `Scale`.
        link: What the logits mean; see `keras_poe.links`.
        decoding: `"median"`, which has the least absolute error; `"mean"`; `"mode"`; or
            `"count"`, the papers' count of passed thresholds.
        label_range: The lowest and the highest training label, if the scale is wider. A model
            gives its last known label for anything beyond, so an interval that reaches one of
            these runs on to the scale's end.

    Call arguments:
        logits: A head's.
        familiar: Booleans `(batch,)`. Where one is false, the interval is the whole scale, and
            nothing is accepted or passed.

    Returns:
        A dict of `prediction`, `std`, `lower`, `upper` and `accepted`, each `(batch,)`, and
        `probabilities`, `(batch, num_levels)`. The bounds are NaN until `calibrate`, and nothing
        is accepted until it is given a tolerable error. Names are given as their ranks.
        Each decision adds `decisions/NAME`.

    Example:

    >>> decoder = OrdinalDecoder(Scale([10, 20, 50]))
    >>> decoder(np.array([[3.0, -2.0]]))["prediction"].numpy()
    array([20.], dtype=float32)
    """

    def __init__(
        self,
        scale: Scale | dict[str, Any],
        link: str = "logit",
        decoding: str = "median",
        label_range: Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        check_decoding(decoding, link)
        self.scale = as_scale(scale)
        self.link = link
        self.decoding = decoding
        self.label_range = None if label_range is None else tuple(label_range)
        self.state = self.add_weight(
            shape=(calibration.SCALARS,),
            initializer="zeros",
            trainable=False,
            name="calibration",
        )
        self.tails = self.fitted_weight("tails", len(self.scale))
        # Decisions add outputs, so they are constants. They hold at one temperature.
        self._decisions = ""
        self._frozen: Any = None
        self.built = True

    @property
    def calibration(self) -> Calibration | None:
        """The current calibration, or `None`."""
        state = self.state.numpy()
        temperature, decisions = self._stored_decisions()
        own = decisions if np.float32(temperature) == state[1] else ()
        return Calibration.from_vectors(state, self.tails.numpy(), own)

    def call(
        self, logits: Tensor, familiar: Tensor = None, training: bool | None = None
    ) -> dict[str, Tensor]:
        if training:
            self.state.assign(ops.zeros(self.state.shape))
        own = self._frozen or _Frozen(
            ops.unstack(self.state), self.tails, self._stored_decisions()[1]
        )
        coverage, temperature, price, tolerable_error, max_std, _ = own.state
        prediction, probabilities = self._decode(logits, ops.where(coverage > 0, temperature, 1.0))
        both = probabilities, prediction, self.scale
        lower, upper = _either(
            price == 0,
            lambda: decoding.plausible(*both, own.tails),
            lambda: decoding.interval(*both, price, coverage / 2),
        )
        lower, upper = decoding.opened(lower, upper, self.scale, self.label_range, familiar)
        std = decoding.std(probabilities, self.scale)
        flags = {"accepted": std <= ops.where(tolerable_error > 0, max_std, -1.0)}
        for decision in own.decisions:
            doubt = ops.sum(probabilities * decision.failing_shares(self.scale), axis=-1)
            flags[DECISIONS + decision.name] = doubt < decision.limit
        if familiar is not None:
            flags = {key: ops.logical_and(flag, familiar) for key, flag in flags.items()}
        blank = ops.where(coverage > 0, 0.0, math.nan)
        return {
            "prediction": prediction,
            "std": std,
            "lower": lower + blank,
            "upper": upper + blank,
            "probabilities": probabilities,
            **flags,
        }

    def fit_calibration(
        self,
        logits: Tensor,
        values: Tensor,
        coverage: float = 0.9,
        tolerable_error: float | None = None,
        coverage_by: Any = "label",
        subjects: Any = None,
        decisions: Sequence[Decision] = (),
    ) -> Calibration:
        """What `calibrate` would store. `values` are numbers, and may lie beyond the scale."""
        logits, values, scale = (
            ops.cast(logits, "float32"),
            np.asarray(values, "float32"),
            self.scale,
        )
        coverage = intervals.reachable_coverage(values, scale, coverage)
        if not ops.all(ops.isfinite(logits)):
            raise ValueError("Cannot calibrate: the model's outputs are not all finite.")
        subjects = risk.numbered(subjects, len(values))
        temperature = calibration.fit_temperature(logits, values, scale, self.link)
        prediction, probabilities = self._decode(logits, temperature)
        rule = intervals.fit(
            probabilities, prediction, values, scale, coverage, coverage_by, subjects
        )
        found = Calibration(coverage, temperature, rule.price, bands=rule.bands)
        if tolerable_error is not None:
            std, errors = (
                np.asarray(decoding.std(probabilities, scale)),
                np.asarray(prediction) - values,
            )
            limit, share = risk.abstention_threshold(
                std, errors, tolerable_error, scale.high - scale.low, subjects
            )
            found = dataclasses.replace(
                found, tolerable_error=tolerable_error, max_std=limit, accepted_share=share
            )
        fitted = [
            calibration.fit_decision(x, probabilities, values, scale, subjects) for x in decisions
        ]
        return Calibration.from_vectors(*found.to_vectors(scale), fitted) or found

    def set_calibration(self, found: Calibration | None) -> None:
        for weight, value in zip((self.state, self.tails), self._vectors(found), strict=True):
            weight.assign(value)
        self._decisions = ""
        if found and found.decisions:
            self._decisions = json.dumps([found.temperature, list(map(vars, found.decisions))])

    @contextlib.contextmanager
    def frozen(self, found: Calibration | None) -> Iterator[None]:
        """Makes calls use `found`, as constants, so that a graph holds only what that needs."""
        before, self._frozen = (
            self._frozen,
            _Frozen(*self._vectors(found), found.decisions if found else ()),
        )
        try:
            yield
        finally:
            self._frozen = before

    def calibrate(
        self,
        logits: Tensor,
        labels: Any,
        coverage: float = 0.9,
        tolerable_error: float | None = None,
        coverage_by: Any = "label",
        subjects: Any = None,
    ) -> Calibration:
        """Calibrates on held-out logits and their labels; see `OrdinalRegressor.calibrate`."""
        values = self.scale.encode(labels)
        found = self.fit_calibration(
            logits, values, coverage, tolerable_error, coverage_by, subjects
        )
        self.set_calibration(found)
        return found

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        if self._decisions:
            store["decisions"] = np.frombuffer(self._decisions.encode(), "uint8")

    def load_own_variables(self, store: Any) -> None:
        super().load_own_variables(store)
        stored = store["decisions"] if "decisions" in list(store.keys()) else []
        self._decisions = np.asarray(stored, "uint8").tobytes().decode()

    def _stored_decisions(self) -> tuple[float, list[Decision]]:
        temperature, decisions = json.loads(self._decisions or "[0, []]")
        return temperature, [Decision(**fields) for fields in decisions]

    def _vectors(self, found: Calibration | None) -> tuple[np.ndarray, np.ndarray]:
        return (found or Calibration(0, 0, 0)).to_vectors(self.scale)

    def _decode(self, logits: Tensor, temperature: Tensor) -> tuple[Tensor, Tensor]:
        return decoding.decode(logits, self.scale, self.link, self.decoding, temperature)

    def compute_output_spec(
        self, logits: Tensor, familiar: Tensor = None, training: bool | None = None
    ) -> dict[str, Any]:
        batch = logits.shape[0]
        return {
            **{key: keras.KerasTensor((batch,)) for key in ("prediction", "std", "lower", "upper")},
            "accepted": keras.KerasTensor((batch,), dtype="bool"),
            "probabilities": keras.KerasTensor((batch, len(self.scale))),
        }

    def get_config(self) -> dict[str, Any]:
        own = {"scale": self.scale.get_config(), "link": self.link, "decoding": self.decoding}
        return {**super().get_config(), **own, "label_range": self.label_range}


def _either(condition: Tensor, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
    """The tensors of one function or the other. If the condition is a constant, only one is run."""
    if isinstance(condition, np.bool_):
        return first() if condition else second()
    return [ops.where(condition, *pair) for pair in zip(first(), second(), strict=True)]
