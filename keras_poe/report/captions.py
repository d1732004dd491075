"""A sentence or two on what each plot shows, from a target's summary."""

from __future__ import annotations

from typing import Any

from scipy import stats

from keras_poe.text import correlation, counted, exact, number, percent

Summary = dict[str, Any]


def overall_error(summary: Summary, unit: str) -> str:
    return (
        f"The mean error is {number(summary['mae'], unit)}. Always answering the median label "
        f"would give {number(summary['baseline_mae'], unit)}."
    )


def worst_label(summary: Summary, unit: str) -> str:
    table = summary["error_by_label"]
    rows = zip(table["mae"], table["examples"], table["label"], strict=True)
    mae, count, label = max(row for row in rows if row[1])
    if not mae:
        return "Every prediction is exact."
    return (
        f"The error is largest for “{label}”: {number(mae, unit)} on {counted(count, 'example')}."
    )


def ranking(summary: Summary, unit: str) -> str:
    if summary["spearman"] is None:
        return "Every example has the same std or the same error, so there is nothing to rank."
    mae = summary["deciles"]["mae"]
    warning = " Here a low std is no reason to trust a prediction." * (summary["spearman"] <= 0)
    return (
        f"The error is {number(mae[0], unit)} in the surest group and {number(mae[-1], unit)} "
        f"in the least sure. Kendall's tau is {correlation(summary['kendall_tau'])}.{warning}"
    )


def abstention(summary: Summary, unit: str, max_std: float | None) -> str:
    if max_std is None:
        return f"The surer half has a mean error of {number(summary['surer_half_mae'], unit)}."
    tolerable, mae = summary["tolerable_error"], summary["accepted_mae"]
    goal = "the tolerable error" + ("" if tolerable is None else f" of {number(tolerable, unit)}")
    if max_std < 0:
        return f"No limit on std met {goal} on validation data, so the rule accepts nothing."
    rule = (
        "accepts any std"
        if summary["max_std"] is None
        else f"accepts std ≤ {number(max_std, unit)}"
    )
    start = f"The abstention rule, chosen on validation data for {goal}, {rule}. Here it keeps "
    if mae is None:
        return start + "no predictions."
    exceeded = tolerable is not None and mae > tolerable and number(mae) != number(tolerable)
    verdict = ", which is more than tolerable" if exceeded else ""
    return (
        f"{start}{percent(summary['accepted_share'])} of predictions, with a mean error of "
        f"{number(mae, unit)}{verdict}."
    )


def coverage(summary: Summary, examples: int) -> str:
    promised, actual = summary["promised_coverage"], summary["coverage"]
    if promised is None:
        return f"The intervals hold {percent(actual)} of the labels."
    sentence = f"The {percent(promised)} intervals hold {percent(actual)} of the labels."
    if stats.binom.cdf(round(actual * examples), examples, promised) < 0.025:
        sentence += (
            " That is further short than chance on this split explains: these images may differ "
            "from the calibration images, or those were few."
        )
    return sentence


def width(summary: Summary, unit: str) -> str:
    actual, constant = summary["interval_width"], summary["constant_width"]
    sentence = (
        f"The mean width is {number(actual, unit)}. One width for every image would need "
        f"{number(constant, unit)} to hold at least as many labels"
    )
    if actual is None or not constant or abs(change := actual / constant - 1) < 0.005:
        return f"{sentence}."
    return f"{sentence}, so these are {abs(change):.0%} {'wider' if change > 0 else 'narrower'}."


def blur(share: float, measure: str, radius: float, images: int) -> str:
    return (
        f"A blur of {exact(round(radius, 2))} px raises {measure} for {percent(share)} of "
        f"{counted(images, 'image')}."
    )


def decision(found: Summary) -> str:
    return (
        f"It passes {percent(found['rightly_passed'])} of the {counted(found['met'], 'example')} "
        f"with {found['condition']}, and {percent(found['wrongly_passed'])} of the "
        f"{counted(found['not_met'], 'other')}, where {percent(found['risk'])} is allowed."
    )


def in_order(share: float) -> str:
    return f"{percent(share)} of the steps from one threshold to the next go down."
