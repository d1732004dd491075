"""Personal calibration, on simulated people."""

import numpy as np
import pytest
from scipy import stats

from keras_poe.errors import UserError
from keras_poe.runtime.personal import Correction, Estimate, Screen, student_quantile


def claiming(values, std):
    values = np.asarray(values, float)
    return Estimate(values, np.full_like(values, std), values - 1.645 * std, values + 1.645 * std)


def simulate(samples, offset, noise, claimed=None):
    """The error before and after, the coverage, and the width as a share of what it was."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(150):
        predicted = rng.uniform(-15, 15, samples + 30)
        true = predicted + rng.normal(0, offset) + rng.normal(0, noise, len(predicted))
        seen, new = claiming(predicted, claimed or np.hypot(offset, noise)), slice(samples, None)
        found = Correction.fit(seen.at(slice(samples)), true[:samples])(seen.at(new))
        held = (found.lower <= true[new]) & (true[new] <= found.upper)
        width = (found.upper - found.lower) / (seen.upper - seen.lower)[new]
        rows.append([abs(predicted - true)[new], abs(found.value - true[new]), held, width])
    return np.mean(rows, axis=(0, 2))


@pytest.mark.parametrize("freedom", [1, 2, 7, 40, 3000])
def test_students_quantile(freedom):
    for coverage in (0.5, 0.9, 0.99):
        expected = stats.t.ppf((1 + coverage) / 2, freedom)
        assert student_quantile(coverage, freedom) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("samples", [1, 3, 9])
@pytest.mark.parametrize("offset", [0.0, 2.0, 5.0])
def test_it_helps_and_its_intervals_hold(samples, offset):
    before, after, coverage, width = simulate(samples, offset, noise=3.0)
    assert coverage > 0.87
    assert after < {0.0: 1.12, 2.0: 1.0, 5.0: 0.8}[offset] * before
    assert width < (0.85 if (samples, offset) == (9, 5.0) else 1.3)


def test_samples_widen_the_intervals_of_a_model_that_is_too_sure():
    *_, coverage, width = simulate(20, offset=2.0, noise=4.0, claimed=2.0)
    assert coverage > 0.83 and width > 1.6


def test_a_wrong_label_does_not_pull_and_a_large_shared_offset_does():
    seen, new = claiming(np.linspace(-10, 10, 9), 2.0), claiming([0.0], 2.0)
    assert abs(Correction.fit(seen, seen.value + 60 * np.eye(9)[2])(new).value[0]) < 0.3
    assert abs(Correction.fit(seen.at([4]), [60])(new).value[0]) < 1
    assert Correction.fit(seen, seen.value + 10)(new).value[0] > 8


def test_an_uncalibrated_model_gets_no_interval():
    seen = Estimate.of({"age": [30.0], "age_std": [4.0]}, "age")
    found = Correction.fit(seen, [35])(seen)
    assert found.value[0] == pytest.approx(32) and np.isnan([found.lower, found.upper]).all()


def test_a_side_that_runs_to_the_scales_end_stays_open_and_widens_nothing_else():
    plain = claiming([-8, -9, -10], 2.0)
    opened = plain._replace(lower=np.full(3, -30.0))
    wanted, found = (Correction.fit(x, [-6, -8, -7], 0.9, (-30, 30))(x) for x in (plain, opened))
    np.testing.assert_allclose([found.value, found.upper], [wanted.value, wanted.upper])
    assert (found.lower == -30).all() and (wanted.lower > -15).all()


def test_a_screens_intervals_hold():
    rng, held = np.random.default_rng(0), []
    for _ in range(300):
        looks = rng.uniform(-20, 20, (27, 2))
        points = looks @ [[3, -30], [-40, 2]] + 500 + rng.normal(0, [50, 20], (27, 2))
        found = Screen.fit(looks[:7], points[:7])(looks[7:])
        held.append((found.lower <= points[7:]) & (points[7:] <= found.upper))
    assert np.mean(held, axis=(0, 1)) == pytest.approx([0.9, 0.9], abs=0.03)


def test_mistakes_get_a_message():
    looks = np.random.default_rng(0).normal(size=(6, 2))
    with pytest.raises(UserError, match="one line"):
        Screen.fit(looks, [(x, 2 * x) for x in range(6)])
    with pytest.raises(UserError, match="hardly differs"):
        Screen.fit(looks * 0, looks)
    with pytest.raises(UserError, match="one number for each"):
        Correction.fit(claiming([1, 2], 1.0), [1])
    with pytest.raises(UserError, match="finite label"):
        Correction.fit(claiming([1], 1.0), [np.nan])
