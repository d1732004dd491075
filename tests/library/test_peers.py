"""The other methods, against values recorded from dlordinal and coral-pytorch."""

import json
import pathlib

import numpy as np
import pytest
from scipy import special, stats

import keras_poe as poe
from keras_poe import decoding, links, losses
from tests.library import support
from tests.library.support import FIVE, close

PEER = json.loads(pathlib.Path(__file__).with_name("peer_values.json").read_text())
Y, LOGITS, THRESHOLD_LOGITS, SCORES, WEIGHTS = (
    np.float32(PEER["inputs"][key])
    for key in ("labels", "logits", "threshold_logits", "scores", "class_weights")
)
RANKS = Y.astype(int)


def cases(group, *names, **wanted):
    """Recorded cases, less those whose parameters differ from `wanted`."""
    return [
        pytest.param(name, case["parameters"], case, id=f"{name}{case['parameters']}")
        for name in names
        for case in PEER[group][name]
        if all(case["parameters"].get(key, value) == value for key, value in wanted.items())
    ]


def soft_labels(kind, parameters):
    width = parameters.get("alpha2", parameters.get("tau"))
    width = 1 / parameters["alpha"] if kind == "sord" else width
    return poe.SoftLabels(kind, width, parameters.get("eta", 1.0))


def table(soft, scale):
    return soft.distribution(scale.values, scale).numpy()


@pytest.mark.parametrize(("kind", "given", "case"), cases("soft_labels", *PEER["soft_labels"], p=1))
def test_soft_label_tables(kind, given, case):
    for count, expected in case["tables"].items():
        if kind == "triangular":  # Ours mirrors the first row, and dlordinal's last spills less.
            expected = [*expected[:-1], expected[0][::-1]]
        close(table(soft_labels(kind, given), poe.Scale.range(1, int(count))), expected)


@pytest.mark.parametrize(
    ("kind", "given", "case"), cases("losses", "beta", "binomial", "exponential", "sord", p=1)
)
def test_soft_label_losses(kind, given, case):
    loss = losses.ClassCrossentropy(FIVE, soft_labels=soft_labels(kind, given))
    close(loss(Y, LOGITS), case["loss"])


def test_gaussian_soft_labels_are_the_mass_between_thresholds():
    above = stats.norm.sf([-np.inf, 1, 4, np.inf], loc=2, scale=1.5)
    close(table(poe.SoftLabels("gaussian", 0.5), poe.Scale([0, 2, 6]))[1], -np.diff(above))


@pytest.mark.parametrize("kind", poe.soft_labels.KINDS)
def test_soft_labels_are_distributions_on_any_scale(kind):
    for scale in (*support.SCALES.values(), poe.Scale.range(0, 300)):
        rows = table(poe.SoftLabels(kind), scale)
        assert rows.min() >= 0
        close(rows.sum(axis=1), 1)


def test_a_table_too_large_is_refused():
    with pytest.raises(ValueError, match="up to 2,000 levels"):
        poe.SoftLabels("beta").distribution([0], poe.Scale.range(0, 9000))


def test_class_weights():
    (sord, _), (plain,) = PEER["losses"]["sord"], PEER["losses"]["cross_entropy"]
    loss = losses.ClassCrossentropy(FIVE, soft_labels="sord", class_weights=WEIGHTS)
    close(loss(Y, LOGITS), sord["weighted_loss"])
    loss = losses.ClassCrossentropy(
        FIVE, class_weights=WEIGHTS, reduction="mean_with_sample_weight"
    )
    close(loss(Y, LOGITS), plain["weighted_loss"])


@pytest.mark.parametrize(
    ("name", "given", "case"),
    cases(
        "losses",
        *("cross_entropy", "earth_movers", "weighted_kappa", "class_distance_weighted"),
        use_logarithm=False,
        margin=0,
    ),
)
def test_losses_on_softmax(name, given, case):
    power = given.get("alpha") or (1 if given.get("penalization_type") == "linear" else 2)
    loss = {
        "cross_entropy": losses.ClassCrossentropy(FIVE),
        "earth_movers": losses.EarthMoversLoss(FIVE),
        "weighted_kappa": losses.WeightedKappaLoss(FIVE, power),
        "class_distance_weighted": losses.ClassDistanceLoss(FIVE, power),
    }[name]
    close(loss(Y, LOGITS), case["loss"])


def test_mean_variance():
    p, ranks = special.softmax(LOGITS, axis=1), np.arange(5)
    variance = p @ ranks**2 - (p @ ranks) ** 2
    each = -np.log(p[np.arange(6), RANKS]) + 0.3 * (p @ ranks - Y) ** 2 / 2 + 0.1 * variance
    close(losses.MeanVarianceLoss(FIVE, 0.3, 0.1)(Y, LOGITS), each.mean())


def logits_of(method, bias):
    layer = support.head(method).make_layer(FIVE, kernel_initializer="ones")
    layer.build(SCORES.shape)
    layer.set_bias(np.array(bias))
    return layer(SCORES)


def test_coral():
    (case,) = PEER["heads"]["coral"]
    logits = logits_of("coral", case["parameters"]["biases"])
    close(logits, case["logits"])
    close(losses.OrdinalCrossentropy(FIVE)(Y, logits), case["loss"])
    close(decoding.decode(logits, FIVE, "logit")[0], case["predictions"])


@pytest.mark.parametrize(("link", "sign"), [("conditional", 1), ("stick_breaking", -1)])
def test_corn_and_stick_breaking(link, sign):
    (case,), terms = PEER["heads"]["corn"], np.minimum(Y + 1, 4).sum()
    loss = losses.ClassCrossentropy(FIVE, link)
    close(loss(Y, sign * THRESHOLD_LOGITS), case["loss"] * terms / len(Y))
    close(decoding.decode(sign * THRESHOLD_LOGITS, FIVE, link)[0], case["predictions"])


@pytest.mark.parametrize(("_", "given", "case"), cases("heads", "cumulative_link"))
def test_cumulative_links(_, given, case):
    logits = logits_of(f"cumulative_{given['link']}", -np.array(given["thresholds"]))
    link = links.get(given["link"])
    close(link.probabilities(logits, FIVE), case["probabilities"])
    close(np.exp(link.log_probabilities(logits, FIVE)), case["probabilities"])


@pytest.mark.parametrize(("name", "given", "case"), cases("heads", "binomial", "poisson"))
def test_unimodal_outputs(name, given, case):
    close(links.get(name).probabilities(SCORES, FIVE, given.get("tau", 1.0)), case["probabilities"])
