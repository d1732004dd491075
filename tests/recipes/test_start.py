"""A head that is carried over to a wider scale."""

import numpy as np
import pytest

import keras_poe as poe
from keras_poe.training.start import carry_head
from tests.library.support import head, labels_on, normal, regressor


@pytest.mark.parametrize(
    "method", ["hybrid", "ordered", "corn", "stick_breaking", "cumulative_logit"]
)
def test_a_widened_head_starts_with_the_parents_predictions(method):
    old, new, inputs = poe.Scale.range(10, 70, 10), poe.Scale.range(0, 90, 10), normal(64, 4)
    parent, child = (
        regressor({"y": scale}, head=head(method, decoding="mean")) for scale in (old, new)
    )
    parent(inputs), child(inputs)
    labels = labels_on(old, 300)
    parent.initialize_biases({"y": labels})
    (kernel,) = (x for x in parent.head_layer("y").weights if x.ndim == 2)
    kernel.assign(2 * normal(*kernel.shape, seed=1))
    expected = np.asarray(parent(inputs)["y"])
    assert np.abs(child(inputs)["y"] - expected).mean() > 5
    carry_head(parent, child, "y", np.append(labels, [0, 90]))
    assert np.abs(child(inputs)["y"] - expected).mean() < 2.5  # A quarter of a level.
