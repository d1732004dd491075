"""Coverage on simulated data with known noise, and the life of a calibration."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import special

import keras_poe as poe
from tests.library import support
from tests.library.support import FIVE, Batches, close, labels_on, normal

CASES = {
    "discrete": (poe.Scale.range(0, 60), "logit"),
    "uneven": (poe.Scale(60 * np.linspace(0, 1, 40) ** 1.5), "logit"),
    "binned": (poe.Scale.bins(0, 60, 40), "logit"),
    "regression": (poe.Scale.bins(0, 60, 40), "normal"),
}
X, Y = normal(20, 4), labels_on(FIVE, 20)


def simulate(scale, link, count, seed):
    """Labels, their noise, and logits that are twice too sure."""
    rng = np.random.default_rng(seed)
    center, noise = rng.uniform(15, 45, count), rng.uniform(1, 6, count)
    if link == "normal":
        labels = rng.normal(center, noise)
        logits = np.stack([(center - 30) / 15, np.log(noise / 2 / 15)], axis=1)
    else:
        labels = rng.logistic(center, noise / 2)
        logits = 2 * (center[:, None] - scale.thresholds) / (noise[:, None] / 2)
    labels = np.clip(labels, 0, 60)
    return logits, scale.value(scale.rank(labels)) if scale.edges is None else labels, noise


@pytest.mark.parametrize("coverage", [0.7, 0.9])
@pytest.mark.parametrize("case", CASES)
def test_coverage_holds_and_width_follows_the_noise(case, coverage):
    scale, link = CASES[case]
    decoder = poe.layers.OrdinalDecoder(scale, link)
    found = decoder.calibrate(*simulate(scale, link, 1500, 0)[:2], coverage)
    logits, labels, noise = simulate(scale, link, 4000, 1)
    out = {name: value.numpy() for name, value in decoder(logits).items()}
    assert found.temperature == pytest.approx(2, abs=0.2)
    hits = (out["lower"] - 1e-4 <= labels) & (labels <= out["upper"] + 1e-4)
    assert hits.mean() == pytest.approx(coverage, abs=0.03)
    assert np.corrcoef(out["std"], noise)[0, 1] > 0.95
    assert np.corrcoef(out["upper"] - out["lower"], noise)[0, 1] > 0.5


def test_the_quantile_is_the_finite_sample_one():
    scale, link = CASES["binned"]
    decoder = poe.layers.OrdinalDecoder(scale, link)
    logits, labels, _ = simulate(scale, link, 800, 0)
    decoder.calibrate(logits, labels, 0.9, coverage_by="average")
    out = decoder(logits)
    held = poe.scale.covered(labels, out["lower"], out["upper"], scale.slack)
    assert held.sum() == 721  # ⌈801 × 0.9⌉


def test_labels_that_the_model_rules_out_give_the_whole_scale():
    scale = poe.Scale.range(0, 3000)
    decoder = poe.layers.OrdinalDecoder(scale, "softmax")
    logits = np.tile(-1e4 * np.abs(scale.values - 1000), (9, 1))
    decoder.calibrate(logits, np.full(9, 3000))
    out = decoder(logits[:1])
    close([out["lower"], out["upper"]], [[0], [3000]])


def test_abstention_keeps_the_error_tolerable():
    scale, link = CASES["discrete"]
    decoder = poe.layers.OrdinalDecoder(scale, link)
    found = decoder.calibrate(*simulate(scale, link, 5000, 0)[:2], tolerable_error=2.0)
    logits, labels, _ = simulate(scale, link, 4000, 1)
    out = decoder(logits)
    accepted, errors = out["accepted"].numpy(), np.abs(out["prediction"] - labels)
    assert 1.6 < errors[accepted].mean() < 2.0 < errors.mean()
    assert accepted.mean() == pytest.approx(found.accepted_share, abs=0.04)
    assert decoder.calibrate(logits, labels, tolerable_error=0.01).accepted_share == 0
    assert not np.any(decoder(logits)["accepted"])


def test_the_temperature_divides_the_logits():
    decoder, logits = poe.layers.OrdinalDecoder(FIVE, "softmax"), normal(20, 5)
    temperature = decoder.calibrate(logits, Y).temperature
    close(decoder(logits)["probabilities"], special.softmax(logits / temperature, axis=1))


@pytest.fixture(scope="module")
def model():
    model = support.regressor({"y": FIVE}, embedding=None)
    model.compile()
    return model


@pytest.mark.parametrize(("coverage", "needed"), [(0.9, 9), (0.95, 19), (0.8, 4)])
def test_too_few_examples_say_how_many_are_needed(model, coverage, needed):
    for count in (1, needed - 1):
        with pytest.raises(ValueError, match=f"at least {needed} calibration examples"):
            model.calibrate(X[:count], Y[:count], coverage)
    assert model.calibrate(X[:needed], Y[:needed], coverage)["y"].coverage == coverage


def test_mistakes_are_refused(model):
    endless = tf.data.Dataset.from_tensors((X, Y)).repeat()
    for arguments, message in [
        ((X, Y, 90), "coverage=90"),
        ((X, Y[:10]), "as many"),
        ((X,), "`y` is needed"),
        ((endless,), "forever"),
        ((tf.data.Dataset.from_tensors(X),), "labels"),
        ((Batches((X,)),), "labels"),
        ((X * np.nan, Y), "not all finite"),
        ((X, Y, 0.9, -1.0), "tolerable_error=-1"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.calibrate(*arguments)


def custom_step(model):
    with tf.GradientTape() as tape:
        loss = model.compute_loss(X, Y, model(X, training=True))
    model.optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)


@pytest.mark.parametrize(
    "train",
    [
        lambda model: model.fit(X, Y, verbose=0),
        lambda model: model.train_on_batch(X, Y),
        lambda model: tf.function(lambda: custom_step(model), autograph=False)(),
        lambda model: model.initialize_biases(Y),
    ],
    ids=["fit", "train_on_batch", "custom loop", "initialize_biases"],
)
def test_training_erases_the_calibration_and_its_outputs(model, train):
    uncalibrated = {"y", "y_std", "y_probabilities"}
    found = model.calibrate(X, Y, tolerable_error=5.0)
    added = {"y_lower", "y_upper", "y_accepted", "familiar"}
    assert set(model.predict_on_batch(X)) - uncalibrated == added
    model.test_on_batch(X, Y)
    assert model.calibration == found
    train(model)
    assert model.calibration == {} and set(model.predict_on_batch(X)) == uncalibrated
    assert np.isnan(model(X)["y_lower"]).all() and not np.any(model(X)["y_accepted"])


def test_the_calibration_travels_with_the_weights(model, tmp_path):
    found = model.calibrate(X, Y, tolerable_error=5.0)
    model.save(tmp_path / "model.keras")
    assert keras.saving.load_model(tmp_path / "model.keras").calibration == found
    weights = model.get_weights()
    model.train_on_batch(X, Y)
    model.set_weights(weights)
    assert model.calibration == found
