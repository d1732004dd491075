"""Each promise on simulated data, where the truth is known, and beside MAPIE."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mapie.regression import SplitConformalRegressor
from mapie.risk_control import BinaryClassificationController
from scipy import special, stats
from sklearn.linear_model import LinearRegression, Ridge

import keras_poe as poe
from keras_poe import calibration, decisions, intervals, ridge, risk
from tests.library.support import GRADES, close, normal, quick

AGES = poe.Scale.range(0, 60)
(ADULT,) = decisions.parse({"adult": {"at_least": 18, "risk": 0.05}}, {"age": AGES})


def simulate(count, seed, noise=5.0):
    """Mostly middling labels, and their exact posteriors, which therefore shun the ends."""
    random, prior = np.random.default_rng(seed), stats.norm.pdf(AGES.values, 30, 9)
    labels = random.choice(AGES.values, count, p=prior / prior.sum())
    seen = random.normal(labels, noise)
    posterior = special.softmax(stats.norm.logpdf(seen[:, None], AGES.values, 5) + np.log(prior), 1)
    return posterior.astype("float32"), (posterior.cumsum(1) < 0.5).sum(1).astype("float32"), labels


def held_by(rule, probabilities, predictions, labels):
    lower, upper = map(np.asarray, rule.intervals(probabilities, predictions, AGES))
    return (lower <= labels) & (labels <= upper)


def test_the_default_covers_the_ends_of_the_scale_where_the_average_does_not():
    own, new = simulate(3000, 0), simulate(20_000, 1)
    ends = np.abs(new[2] - 30) >= 14
    by_label, on_average = (
        held_by(intervals.fit(*own, AGES, 0.9, by), *new) for by in ("label", "average")
    )
    assert on_average.mean() == pytest.approx(0.9, abs=0.015) and on_average[ends].mean() < 0.82
    assert by_label[ends].mean() > 0.87 and 0.89 < by_label.mean() < 0.92


def test_each_group_is_covered():
    def sites(count, seed):
        parts = simulate(4 * count, seed), simulate(count, seed + 1, noise=9)
        return [np.concatenate(x) for x in zip(*parts, strict=True)], np.arange(5 * count) // count

    (own, site), (new, new_site) = sites(500, 0), sites(4000, 2)
    for by, low, high in (("average", 0.6, 0.8), (site == 4, 0.87, 0.93)):
        assert low < held_by(intervals.fit(*own, AGES, 0.9, by), *new)[new_site == 4].mean() < high


def test_few_subjects_get_wider_intervals():
    """Most of the error is a person's own offset, so eight people are worth few examples."""
    scale, random, covered = poe.Scale.bins(-20, 20, 80), np.random.default_rng(0), {}
    bell = special.softmax(-0.5 * (scale.values / 2.2) ** 2).astype("float32")
    probabilities, people = np.tile(bell, (800, 1)), np.arange(800) // 100
    for _ in range(14):
        labels = (random.normal(0, 2, 8)[people] + random.normal(0, 1, 800)).astype("float32")
        for name, subjects in (("told", people), ("not", None)):
            rule = intervals.fit(probabilities, 0 * labels, labels, scale, 0.9, "average", subjects)
            ends = np.ravel(rule.intervals(probabilities[:1], np.zeros(1, "float32"), scale))
            covered.setdefault(name, []).append(np.diff(stats.norm.cdf(ends, 0, 5**0.5))[0])
    assert np.mean(covered["told"]) > 0.9 > np.mean(covered["not"])


def test_a_constant_spread_gives_mapies_interval():
    scale, random = poe.Scale.bins(-12, 12, 480), np.random.default_rng(0)
    x = random.uniform(-3, 3, (1000, 1)).astype("float32")
    labels = x[:, 0] + random.standard_t(8, 1000).astype("float32")
    peer = SplitConformalRegressor(LinearRegression().fit(x, x[:, 0]), 0.9, prefit=True)
    expected = peer.conformalize(x, labels).predict_interval(x)[1][:, :, 0]
    probabilities = special.softmax(-0.5 * (scale.values - x) ** 2, axis=1).astype("float32")
    rule = intervals.fit(probabilities, x[:, 0], labels, scale, 0.9, "average")
    found = np.transpose(rule.intervals(probabilities, x[:, 0], scale))
    np.testing.assert_allclose(found, expected, atol=0.06)  # A bin is 0.05 wide.


def test_a_decision_keeps_its_risk_and_passes_as_many_as_mapie():
    probabilities, _, labels = simulate(60_000, 0)
    doubt, minor = probabilities @ ADULT.failing_shares(AGES), labels < 18
    limits = [
        calibration.fit_decision(ADULT, probabilities[rows], labels[rows], AGES, rows).limit
        for rows in np.random.default_rng(0).integers(len(labels), size=(200, 2000))
    ]
    passed = np.array([np.mean(doubt[minor] < limit) for limit in limits])
    assert np.mean(passed <= 0.05) >= 0.87 and passed.mean() > 0.02

    rows = np.arange(4000)
    peer = BinaryClassificationController(lambda x: np.c_[x, 1 - x], "fpr", 0.05)
    theirs = peer.calibrate(doubt[rows], ~minor[rows]).predict(doubt)
    limit = calibration.fit_decision(ADULT, probabilities[rows], labels[rows], AGES, rows).limit
    assert 0.5 < theirs[~minor].mean() <= np.mean(doubt[~minor] < limit)


def test_too_few_examples_for_a_decision_say_how_many():
    probabilities, labels = simulate(45, 0)[0], np.full(45, 10)
    assert 0.95**45 < 0.1 < 0.95**44
    calibration.fit_decision(ADULT, probabilities, labels, AGES, np.arange(45))
    with pytest.raises(poe.UserError, match=r"needs 45 independent .* There are 44\."):
        calibration.fit_decision(ADULT, probabilities[1:], labels[1:], AGES, np.arange(44))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"at_least": "mild"}, [1, 0, 0]),
        ({"above": "mild"}, [1, 1, 0]),
        ({"at_most": "mild"}, [0, 0, 1]),
        ({"below": "mild"}, [0, 1, 1]),
        ({"at_least": "none"}, "the same for every label"),
        ({"at_least": 1}, "one of the grades"),
        ({"over": "mild"}, "needs a `risk` and one of"),
        ({"above": "mild", "risk": 5}, "between 0 and 1"),
        ({"above": "mild", "target": "z"}, "needs a `target`"),
    ],
)
def test_conditions(arguments, expected):
    asked = {"ill": {"risk": 0.1} | arguments}
    if isinstance(expected, str):
        with pytest.raises(poe.UserError, match=expected):
            decisions.parse(asked, {"y": GRADES})
    else:
        close(decisions.parse(asked, {"y": GRADES})[0].failing_shares(GRADES), expected)


def test_the_tolerable_error_is_a_bound():
    """An error is 1 with the chance `std`, so accepting up to a limit has half of it as error."""
    random, errors = np.random.default_rng(0), []
    for _ in range(200):
        std = random.random(3000)
        errors.append(risk.abstention_threshold(std, random.random(3000) < std, 0.2, 1)[0] / 2)
    assert np.mean(np.array(errors) > 0.2) <= 0.1 and np.median(errors) > 0.1


@quick
@given(st.lists(st.integers(0, 20), min_size=1, max_size=400))
def test_every_band_has_enough_examples(ranks):
    firsts = intervals.bands(np.array(ranks), 0.9)
    counts = np.bincount(np.searchsorted(firsts, ranks, side="right") - 1)
    assert firsts[0] == 0 and (len(firsts) == 1 or counts.min() >= 29)


def test_the_standard_error_counts_subjects():
    means = np.array([1.0, 2.0, 6.0])
    close(risk.standard_error(means.repeat(50), np.arange(150) // 50), stats.sem(means))


def test_ridge_is_scikit_learns_with_each_example_left_out():
    x = normal(30, 50).astype("float64")
    y = 3 + x[:, :20].sum(axis=1) + normal(30, seed=1)
    found = ridge.fit(x, y)
    residuals = y - x @ found.weights - found.intercept
    peer = Ridge((x.T @ residuals)[0] / found.weights[0])  # The penalty that these weights imply.
    close(found.weights, peer.fit(x, y).coef_)
    close(found.left_out[0], peer.fit(x[1:], y[1:]).predict(x[:1])[0])
