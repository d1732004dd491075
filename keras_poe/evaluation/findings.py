"""What is wrong with a model, in plain sentences, from the numbers of `metrics.json`."""

from collections.abc import Iterator
from typing import Any

from scipy import stats

from keras_poe.evaluation import unfamiliar
from keras_poe.text import counted, listed, number, percent

Summary = dict[str, Any]
_CHANCE = 0.01  # A shortfall counts if chance alone would give it less often than this.


def findings(summary: Summary) -> list[str]:
    found = []
    if (share := summary["familiar_share"]) is not None:
        examples = summary["examples"]
        found += unfamiliar.advice(round((1 - share) * examples), examples)
    for name, target in summary["targets"].items():
        if target["mae"] is not None:
            for check in (_error, _coverage, _tolerance, _decisions):
                found += [f"{name}: {sentence}" for sentence in check(target)]
    return found


def _error(target: Summary) -> Iterator[str]:
    mae, constant = target["mae"], target["baseline_mae"]
    if constant and mae > 0.95 * constant:
        verdict = "worse than" if mae > 1.01 * constant else "hardly better than"
        yield (
            f"the model is {verdict} a constant guess, with a mean error of "
            f"{number(mae, target['unit'])} against {number(constant)}. Do not rely on it for "
            "images like these."
        )


def _coverage(target: Summary) -> Iterator[str]:
    if (promised := target["promised_coverage"]) is None:
        return

    def is_short(actual: float | None, count: int, error: float | None, allowed: float) -> bool:
        """`allowed` is a share of the misses, since calibration has a sampling error too."""
        if actual is None or actual >= promised - allowed * (1 - promised):
            return False
        # Examples that share subjects are worth fewer.
        worth = min(count, round(actual * (1 - actual) / error**2) + 1) if error else count
        return stats.binom.cdf(round(actual * worth), worth, promised) < _CHANCE

    intervals = f"the {percent(promised)} intervals"
    if is_short(target["coverage"], target["examples"], target["coverage_standard_error"], 0.2):
        yield (
            f"{intervals} cover only {percent(target['coverage'])} of the labels. Run `calibrate` "
            "on more images like these."
        )
    for column, table in {"the label": target["error_by_label"], **target["groups"]}.items():
        keys = ("label", "coverage", "examples", "coverage_standard_error")
        rows = zip(*(table[key] for key in keys), strict=True)
        if short := [
            f"{label} ({percent(actual)} of {counted(count, 'example')})"
            for label, actual, count, error in rows
            if is_short(actual, count, error, 0.5)
        ]:
            yield f"{intervals} fall short where {column} is {listed(short, 5)}."


def _tolerance(target: Summary) -> Iterator[str]:
    tolerable, mae, unit = target["tolerable_error"], target["accepted_mae"], target["unit"]
    if tolerable is None:
        return
    if (target["max_std"] or 0) < 0:
        yield (
            "no prediction is accepted, as the calibration examples cannot show a mean error "
            f"within {number(tolerable, unit)} for any. Use more of them, or tolerate more."
        )
    elif mae is not None and mae > tolerable and number(mae) != number(tolerable):
        yield (
            f"the accepted predictions have a mean error of {number(mae, unit)}, above the "
            f"tolerable {number(tolerable)}."
        )


def _decisions(target: Summary) -> Iterator[str]:
    for name, found in target["decisions"].items():
        if (found["wrongly_passed"] or 0) > found["risk"]:
            yield (
                f"the decision `{name}` passes {percent(found['wrongly_passed'])} of the "
                f"{counted(found['not_met'], 'example')} that it should not, above its risk of "
                f"{percent(found['risk'])}."
            )
