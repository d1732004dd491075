"""Scales: conversions, checks and configs."""

import json

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from keras_poe import Scale
from tests.library.support import GRADES, close, quick

starts, steps = st.integers(-3000, 3000), st.sampled_from([0.1, 0.25, 1, 7])
counts = st.integers(2, 200)
scales = st.one_of(
    st.builds(lambda low, step, n: Scale.range(low, low + n * step, step), starts, steps, counts),
    st.builds(lambda low, step, n: Scale.bins(low, low + 50 * step, n), starts, steps, counts),
    st.lists(starts, min_size=2, unique=True).map(sorted).map(Scale),
    st.lists(st.text("aé /", min_size=1), min_size=2, unique=True).map(Scale),
)


@quick
@given(scales)
def test_round_trips(scale):
    values, ranks = scale.encode(scale.names or scale.values), np.arange(len(scale))
    for form in (values, tf.constant(values)):
        np.testing.assert_array_equal(scale.rank(form), ranks)
    np.testing.assert_array_equal(scale.encode(scale.decode(scale.value(ranks))), values)
    assert Scale.from_config(json.loads(json.dumps(scale.get_config()))) == scale


def test_a_label_on_an_edge_belongs_to_the_bin_above():
    scale = Scale.bins(0, 1, 10)
    assert scale.rank(scale.encode([0, 0.29, 0.3, 0.7, 1])).tolist() == [0, 2, 3, 7, 9]


def test_balanced_weights_with_an_absent_level():
    close(GRADES.balanced_weights(["none"] * 3 + ["severe"])[::2], [2 / 3, 2])


@pytest.mark.parametrize(
    ("scale", "labels", "shown"),
    [
        (GRADES, ["none", "Mild"], "'Mild'"),
        (GRADES, ["none", None], "None"),
        (GRADES, [0, 3], "3"),
        (Scale([1, 2, 5]), [1, 3], "3"),
        (Scale.bins(0, 1, 4), [1, 1.01], "1.01"),
        (Scale.range(0, 9), [0, np.inf], "inf"),
        (Scale.range(0, 9), [0, np.nan], "nan"),
    ],
)
def test_a_wrong_label_is_named(scale, labels, shown):
    with pytest.raises(ValueError, match=f"`age` is {shown} at index 1"):
        scale.encode(labels, "age")
    if None not in labels:
        check = tf.function(lambda y: scale.encode_tensor(y, "age"), autograph=False)
        with pytest.raises(tf.errors.InvalidArgumentError, match=shown.strip("'") + r"\]"):
            check(tf.constant(labels))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Scale([1]),
        lambda: Scale([2, 1]),
        lambda: Scale([1, np.nan]),
        lambda: Scale(["a", "a"]),
        lambda: Scale(["a", 1]),
        lambda: Scale({"a", "b"}),
        lambda: Scale("abc"),
        lambda: Scale([0, 1e9, 1e9 + 1]),
        lambda: Scale(range(10**12)),
        lambda: Scale.range(0, 1e12),
        lambda: Scale.range(0, 10, 3),
        lambda: Scale.range(0, 10, 0),
        lambda: Scale.bins(1, 0, 4),
        lambda: Scale.bins(0, 1, 2.5),
        lambda: Scale.bins(0, 1, np.inf),
        lambda: GRADES.encode(np.eye(3)),
    ],
)
def test_mistakes_are_refused(make):
    with pytest.raises(ValueError, match="Received"):
        make()
