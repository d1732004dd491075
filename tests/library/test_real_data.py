"""`model.fit` and `calibrate` on the data, and with the mistakes, that users bring."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import keras_poe as poe

SCALE = poe.Scale.range(0, 4)
RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(0, 5, 48).astype("float32")
X = RANDOM.normal(40 * Y[:, None, None, None] + 40, 20, (48, 4, 4, 3)).astype("float32")


def make(*first, targets=None, **options):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Rescaling(1 / 255), keras.layers.Conv2D(6, 3, activation="relu")]
    backbone = keras.Sequential([keras.Input((4, 4, 3)), *first, *layers])
    model = poe.OrdinalRegressor(backbone, targets or {"y": SCALE}, **options)
    model.compile(keras.optimizers.SGD(0.1))
    return model


def test_random_layers_are_off_outside_training():
    plain, jittered = make(), make(keras.layers.RandomBrightness(0.9))
    jittered.set_weights(plain.get_weights())
    assert jittered.calibrate(X, Y) == plain.calibrate(X, Y)
    np.testing.assert_array_equal(jittered(X)["y_std"], plain(X)["y_std"])


@pytest.mark.parametrize("levels", [5, 9])
def test_skipping_weights_drops_the_calibration(tmp_path, levels):
    first, second = make(), make(targets={"y": poe.Scale.range(0, levels - 1)})
    first.calibrate(X, Y)
    first.save_weights(tmp_path / "a.weights.h5")
    with pytest.warns(UserWarning) if levels == 9 else np.errstate():
        second.load_weights(tmp_path / "a.weights.h5", skip_mismatch=True)
    assert second.calibration == (first.calibration if levels == 5 else {})


def test_a_coverage_that_labels_put_out_of_reach_is_not_promised():
    decoder, logits = make().decoder("y"), make()(X)["y_logits"]
    with pytest.warns(UserWarning, match="promise 81%, not 90%"):
        assert decoder.fit_calibration(logits, [*Y[8:], *[9] * 8]).coverage == 0.81  # 40 / 49
    with pytest.raises(ValueError, match="lie beyond"):
        decoder.fit_calibration(logits, Y + 50)


def test_ruined_weights_are_not_calibrated():
    model = make()
    model.backbone.layers[-1].bias.assign([np.nan] * 6)
    with pytest.raises(ValueError, match="bias is not finite"):
        model.calibrate(X, Y)


@pytest.mark.parametrize("as_dataset", [False, True])
def test_a_missing_label_is_a_weight_of_zero_in_every_term(as_dataset):
    def trained(b, weights=None):
        model = make(targets={"a": SCALE, "b": SCALE}, ordinal_weight=1.0)
        data = (X, {"a": Y, "b": b}, *([weights] if weights else []))
        if as_dataset:
            logs = model.fit(tf.data.Dataset.from_tensors(data), verbose=0).history
        else:
            logs = model.fit(*data[:2], 48, sample_weight=weights, shuffle=False, verbose=0).history
        return model, np.concatenate([w.ravel() for w in model.get_weights()]), logs

    known = np.arange(48) % 3 > 0
    weights = {"a": np.ones((48, 1), "float32"), "b": known.astype("float32")[:, None]}
    model, expected, logs = trained(np.where(known, Y, np.nan))
    for placeholder in (0, 4):
        np.testing.assert_allclose(
            trained(np.where(known, Y, placeholder), weights)[1], expected, atol=1e-5
        )
    assert not np.allclose(trained(np.where(known, Y, 4))[1], expected, atol=1e-3)
    before = make(targets={"a": SCALE, "b": SCALE}).predict(X, verbose=0)["b"]
    assert logs["b_mae"][0] == pytest.approx(np.abs(before - Y)[known].mean())
    found = model.calibrate(X, {"a": Y, "b": np.where(known, Y, np.nan)})["b"]
    alone = model.calibrate(X[known], {"a": Y[known], "b": Y[known]})["b"]
    # Other batches round differently.
    assert found.temperature == pytest.approx(alone.temperature, rel=2e-3)
    np.testing.assert_allclose(found.bands, alone.bands, rtol=0.05)


def test_one_target_may_lack_a_label_only_at_a_weight_of_zero():
    labels, weights = np.where(np.arange(48), Y, np.nan), np.minimum(np.arange(48.0), 1)[:, None]
    assert np.isfinite(make().fit(X, labels, sample_weight=weights, verbose=0).history["loss"][0])
    with pytest.raises(ValueError, match="nan at index 0"):
        make().fit(X, labels, sample_weight=1 - weights, verbose=0)


@pytest.mark.parametrize("names", [["none", "mild", "severe"], ["2", "10", "30"]])
def test_folders_are_read_by_their_names(tmp_path, names):
    for rank, name in enumerate(names):
        (tmp_path / name).mkdir()
        for index in range(rank + 1):
            Image.new("RGB", (4, 4)).save(tmp_path / name / f"{index}.png")
    scale = poe.Scale(names if names[0] == "none" else list(map(int, names)))
    dataset = keras.utils.image_dataset_from_directory(tmp_path, image_size=(4, 4), verbose=False)
    model = make(targets={"y": scale})
    predicted = model(np.zeros((1, 4, 4, 3)))["y"].numpy()[0]
    expected = np.abs(np.repeat(scale.values, [1, 2, 3]) - predicted).mean()
    assert model.evaluate(dataset, verbose=0, return_dict=True)["y_mae"] == pytest.approx(expected)
    with pytest.raises(ValueError, match="numbers its folders"):
        model.fit(dataset.map(lambda x, y: (x, y)).prefetch(1), verbose=0)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (X[0], r"image\[None\]"),
        (tf.data.Dataset.from_tensor_slices((X, Y)), "batch it"),
        (X[:0], "is empty"),
        ([], "is empty"),
        ("face.jpg", "not file paths"),
        (["a.jpg", "b.jpg"], "not file paths"),
        (np.array(["a.jpg"]), "not file paths"),
    ],
)
def test_usual_mistakes_are_named(x, message):
    for call in (make().predict, lambda x: make().calibrate(x, Y), lambda x: make().fit(x, Y)):
        with pytest.raises(ValueError, match=message):
            call(x)


def test_large_labels_are_exact():
    model = make(targets={"y": poe.Scale.range(20240101, 20240105)})
    twin, days = make(), Y.astype("int64") + 20240101
    model.fit(tf.data.Dataset.from_tensors((X, days)), verbose=0)
    twin.fit(tf.data.Dataset.from_tensors((X, Y)), verbose=0)
    np.testing.assert_array_equal(
        model.predict(X, verbose=0)["y"] - 20240101, twin.predict(X, verbose=0)["y"]
    )


def test_uneven_bins_decode_as_a_flat_density_in_each():
    decoder = poe.layers.OrdinalDecoder(poe.Scale.between([0, 1, 11]), "softmax")
    found = decoder(np.log([[0.2, 0.8]]))
    assert float(found["prediction"][0]) == pytest.approx(1 + 10 * 0.3 / 0.8)
    second_moment = 0.2 / 3 + 0.8 * (11**3 - 1) / 30
    assert float(found["std"][0]) == pytest.approx(np.sqrt(second_moment - 4.9**2), rel=1e-5)
