"""The plain sentences that open the report."""

import numpy as np

from keras_poe.evaluation.summary import summarize
from tests.report.simulated import bare_evidence, bare_target

LABELS = np.tile(np.arange(10.0), 60)


def findings(predictions=LABELS, lower=LABELS - 1, evidence=None, **more):
    target = bare_target(
        LABELS,
        predictions,
        np.ones(600),
        range(10),
        lower=lower,
        upper=LABELS + 1,
        coverage=0.9,
        **more,
    )
    return " ".join(summarize(bare_evidence({"y": target}, **evidence or {}))["findings"])


def test_a_sound_model_has_none():
    assert findings() == ""


def test_each_fault_is_named():
    assert "worse than a constant guess" in findings(9 - LABELS)
    assert "fall short where the label is 9 (0% of 60" in findings(lower=LABELS + (LABELS == 9))
    site = np.where(np.arange(600) < 40, "north", "south")
    uncovered = findings(lower=LABELS + (site == "north"), evidence={"columns": {"site": site}})
    assert "where site is north (0% of 40" in uncovered and "label is" not in uncovered
    assert "above the tolerable 0.5" in findings(LABELS + 1, max_std=2.0, tolerable_error=0.5)
    assert "Unfamiliar images: 120 of 600" in findings(evidence={"familiar": LABELS > 1})
