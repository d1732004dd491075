import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_poe import text
from keras_poe.evaluation.bands import Bands, scale_of
from keras_poe.evaluation.summary import summarize
from tests.report.simulated import bare_evidence, bare_target, full_evidence, full_target

quick = settings(derandomize=True, deadline=None, max_examples=40)
rows = st.lists(st.tuples(*[st.integers(0, 4)] * 3), min_size=1, max_size=40)


def summary_of(target, **fields):
    summary = summarize(bare_evidence({"y": target}, **fields))
    return json.loads(json.dumps(summary, allow_nan=False))["targets"]["y"]


def test_hand_worked_example():
    # The errors are 0, 1, 0, 3.
    target = bare_target(
        [0, 1, 2, 4],
        [0, 2, 2, 1],
        [0.1, 0.2, 0.3, 0.4],
        lower=np.array([0, 1, 2, 0]),
        upper=np.array([0, 2, 3, 3]),
        coverage=0.9,
        coverage_curve=[(0.9, 0.75, 1.25), (0.5, 0.5, 0.0)],
        max_std=0.3,
        blur_std=np.array([[1, 1, 1, 1], [9, 9, 9, 9], [2, 1, 0, 3]]),
        biases=np.array([2.0, 1.0, 1.0, 0.0]),
    )
    summary = summary_of(target, poe_score=-target.std, blur_radii=[0, 1, 2])
    expected = {
        "mae": 1,
        "baseline_mae": 1.25,
        "coverage": 0.75,
        "promised_coverage": 0.9,
        "interval_width": 1.25,
        "constant_width": 2,
        "spearman": 3 / (5 * 4.5) ** 0.5,
        "poe_score_spearman": -3 / (5 * 4.5) ** 0.5,
        "kendall_tau": (4 - 1) / (6 * 5) ** 0.5,
        "surer_half_mae": 0.5,
        "blur_raises_std": 0.5,
        "accepted_share": 0.75,
        "accepted_mae": 1 / 3,
        "biases_in_order": 2 / 3,
    }
    assert {key: summary[key] for key in expected} == pytest.approx(expected)
    assert summary["error_by_label"]["mae"] == [0, 1, 0, None, 3]
    assert np.argwhere(summary["confusion"]["counts"]).tolist() == [[0, 0], [1, 2], [2, 2], [4, 1]]
    assert summary["risk_coverage"]["best_mae"] == pytest.approx([0, 0, 1 / 3, 1])
    assert summary["coverage_curve"]["promised"] == [0.5, 0.9]


def test_what_does_not_apply_is_none_under_the_same_keys():
    bare = summary_of(bare_target([1], [1], [0], coverage=0.9, max_std=-1.0))
    full = summarize(full_evidence({"y": full_target(20, range(5))}))["targets"]["y"]
    assert set(full) - set(bare) == {"accuracy"}
    assert bare["accepted_share"] == 0
    for key in ("coverage", "promised_coverage", "spearman", "kendall_tau", "accepted_mae", "blur"):
        assert bare[key] is None


def test_constant_std_ranks_nothing_even_in_sorted_data():
    summary = summary_of(bare_target(np.linspace(0, 4, 103), np.zeros(103), np.ones(103)))
    assert summary["surer_half_mae"] == pytest.approx(2)
    assert summary["kendall_tau"] is None
    assert summary["risk_coverage"]["accepted_share"] == [1]


def test_a_label_on_a_float32_bound_is_covered():
    bound = np.float32([0.1, 0.7])
    target = bare_target([0.1, 0.7], [0.1, 0.7], [1, 1], lower=bound, upper=bound)
    assert summary_of(target)["coverage"] == 1


def test_a_diverged_model_has_no_statistics():
    target = bare_target([0, 1], [np.nan, 1], [1, 2], metrics={"accuracy": np.float32("nan")})
    assert {key: x for key, x in summary_of(target).items() if x} == {"examples": 2}


@quick
@given(rows)
def test_against_brute_force(rows):
    labels, predictions, std = np.transpose(rows)
    errors = abs(labels - predictions)
    summary = summary_of(
        bare_target(labels, predictions, std, lower=predictions - std, upper=predictions + std)
    )
    covered = np.sum(errors <= std)
    assert summary["constant_width"] == min(w for w in range(9) if sum(errors <= w / 2) >= covered)
    curve, deciles = summary["risk_coverage"], summary["deciles"]
    assert curve["mae"] == pytest.approx([errors[std <= t].mean() for t in curve["max_std"]])
    assert np.dot(deciles["mae"], deciles["examples"]) == pytest.approx(errors.sum())


@quick
@given(rows)
def test_the_order_of_examples_has_no_effect(rows):
    first, second = (summary_of(bare_target(*np.transpose(r))) for r in (rows, sorted(rows)))
    for key in ("spearman", "kendall_tau", "surer_half_mae"):
        assert first[key] == pytest.approx(second[key])
    for table in ("deciles", "risk_coverage"):
        assert first[table]["mae"] == pytest.approx(second[table]["mae"])


@pytest.mark.parametrize(
    ("levels", "labels", "expected"),
    [
        (Bands(scale_of(range(101))), [0, 9, 10, 100], ["0 to 9", "0 to 9", "10 to 19", "100"]),
        (Bands(scale_of([1, 2, 10])), [-3, 2, 10, 11], ["below 1", "2", "10", "above 10"]),
        (
            Bands(scale_of([1, 3], continuous=True)),
            [0, 2, 4, 5],
            ["0 to 2", "2 to 4", "2 to 4", "above 4"],
        ),
        (Bands(scale_of([0, 1], ["no", "yes"])), [1, 0], ["yes", "no"]),
        (Bands(scale_of([0.125, 0.3])), np.float32([0.125, 0.3]), ["0.125", "0.3"]),
    ],
)
def test_groups_of_labels(levels, labels, expected):
    groups, names = levels.group(np.array(labels))
    assert [names[group] for group in groups] == expected


def test_numbers_as_text():
    shown = [text.number(x) for x in (6.0912, -0.18249, 12345.6, 0, 1e-7, None)]
    assert shown == ["6.09", "−0.182", "12,346", "0", "1.00e−07", "n/a"]
    assert [text.percent(x) for x in (0.9, 0.8925001, 1)] == ["90%", "89.3%", "100%"]
    assert text.correlation(-0.001) == "0.00"


def test_mismatched_evidence_is_refused():
    with pytest.raises(ValueError, match=r"'predictions': \(2, 1\)"):
        bare_target([0, 1], [[0], [1]], [1, 1])
    with pytest.raises(ValueError, match="at least 1"):
        bare_target([], [], [])
    with pytest.raises(ValueError, match="together"):
        bare_target([0], [0], [1], lower=np.zeros(1))
    targets = {"y": bare_target([0], [0], [1])}
    with pytest.raises(ValueError, match=r"'names': \(2,\)"):
        bare_evidence(targets, names=["a", "b"])
    with pytest.raises(ValueError, match="embedding_indices"):
        bare_evidence(targets, embeddings=np.zeros((1, 3)))


def test_the_summary_loads_no_heavy_library():
    code = "import sys, keras_poe.evaluation.summary; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "sklearn", "tensorflow", "keras"} & set(loaded)
