import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_poe import Scale
from keras_poe.data.scales import infer_scale
from keras_poe.errors import UserError
from tests.data.samples import config, label_file, prepare

TILTS = [-90, -60, -30, -15, 0, 15, 30, 60, 90]
SPLIT = ["train"] * 3 + ["val", "test"]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([*range(1, 90), 95, 116] * 3, Scale.range(1, 116)),
        ([21, 35, 36, 70], Scale.range(21, 70)),
        ([0, 1, 3, 4] * 5, Scale.range(0, 4)),
        ([x for x in range(-90, 91, 15) if x != 30] * 3, Scale.range(-90, 90, 15)),
        ([0.1, 0.2, 0.3, 0.5] * 3, Scale.range(0.1, 0.5, 0.1)),
        (TILTS * 3, Scale(TILTS)),
        ([1, 2, 10] * 3, Scale([1, 2, 10])),
        ([0, 0.33, 0.67, 1] * 3, Scale([0, 0.33, 0.67, 1])),
        (np.linspace(0.03, 9.96, 200) ** 2, Scale.bins(0, 100, 64)),
        (range(1000, 3001), Scale.bins(1000, 3000, 64)),
    ],
)
def test_inference(labels, expected):
    assert infer_scale(np.array(labels, "float64")) == expected


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.integers(-3000, 3000), min_size=2, max_size=30, unique=True),
    st.sampled_from([1, 0.1, 0.25, 1 / 3, 1e-8, 1e4]),
    st.integers(1, 2),
    st.booleans(),
)
def test_an_inferred_scale_holds_its_labels(whole, unit, repeats, symmetric):
    labels = np.array(whole * repeats) * unit
    scale = infer_scale(labels, symmetric)
    assert len(scale) <= 128
    assert scale.contains(np.append(labels, -labels) if symmetric else labels).all()


def test_held_out_labels_do_not_shape_the_scale_and_keep_their_value(tmp_path):
    prepared = prepare(config(label_file(tmp_path, y=[1, 2, 3, 2, 9], split=SPLIT)), tmp_path)
    assert prepared.scales == {"y": Scale.range(1, 3)}
    assert prepared.test.manifest.labels["y"].tolist() == [9]
    assert any("1 test label off its scale" in note for note in prepared.notes)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"scales": {"y": {"low": 0, "high": 10}}}, Scale.range(0, 10)),
        ({"scales": {"y": {"count": 4}}}, Scale.bins(1, 3, 4)),
        ({"scales": {"y": {"levels": [1, 2, 3, 7]}}}, Scale([1, 2, 3, 7])),
        ({"scales": {"y": {"levels": ["3", "2", "1"]}}}, Scale(["3", "2", "1"])),
        ({"grades": ["3", "2", "1", "0"]}, Scale(["3", "2", "1", "0"])),
        ({"mirror": True, "mirror_negates": ["y"]}, Scale.range(-3, 3)),
        ({"mirror_negates": ["y"]}, Scale.range(1, 3)),
        ({"scales": {"y": {"low": 0, "high": 2}}}, "row 4: `y` is 3"),
        ({"scales": {"y": {"low": 0}}}, "Expected {levels}"),
        ({"scales": {"y": {"low": 3, "high": 0}}}, "cannot make a scale for `y`"),
        ({"scales": {"y": {"low": 0, "high": 3}}, "mirror": True, "mirror_negates": ["y"]}, "symm"),
    ],
)
def test_settings(tmp_path, options, expected):
    data = config(label_file(tmp_path, y=[1, 2, 3, 2, 1], split=SPLIT), **options)
    if isinstance(expected, Scale):
        assert prepare(data, tmp_path).scales == {"y": expected}
    else:
        with pytest.raises(UserError, match=expected):
            prepare(data, tmp_path)


def test_one_training_value_is_refused(tmp_path):
    with pytest.raises(UserError, match="Every training label is 4"):
        prepare(config(label_file(tmp_path, y=[4, 4, 4, 2, 1], split=SPLIT)), tmp_path)


def test_no_inner_edge_of_a_long_tail_lies_on_a_repeated_label():
    ages = np.random.default_rng(0).gamma(3, 10, 1000).round().clip(1, 110)
    labels = (100 * np.exp(ages / 12)).round(2)
    edges = infer_scale(labels).edges[1:-1]
    assert (edges < np.median(labels)).sum() > 10
    assert np.abs(edges[edges < 5000, None] / np.unique(labels) - 1).min() > 0.01
