"""`OrdinalRegressor` and the plain parts under Keras's own training interface."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import keras_poe as poe
from keras_poe import heads
from tests.library import support
from tests.library.support import FIVE, GRADES, Batches, close, labels_on, normal

X = normal(8, 4)
RANKS = np.array([0, 2, 1, 1, 0, 2, 2, 0])
NAMES = np.array(GRADES.names)[RANKS]
QUIET = {"verbose": 0, "return_dict": True}


def compiled(targets=None, options=None, **compile_options):
    """Eager, and with a rate of 0 so that calls can be compared."""
    model = support.regressor(targets or {"grade": GRADES}, **(options or {}))
    model.compile(keras.optimizers.SGD(0.0), **{"run_eagerly": True, **compile_options})
    return model


def dataset(*data):
    return tf.data.Dataset.from_tensor_slices(data).batch(8)


@pytest.fixture(scope="module")
def plain():
    return compiled(options={"embedding": None})


FORMS = {
    "names": lambda: (X, NAMES),
    "list": lambda: (X, NAMES.tolist()),
    "float column": lambda: (X.astype("float64"), RANKS[:, None].astype("float64")),
    "dict": lambda: (X, {"grade": NAMES[:, None]}),
    "frames": lambda: (pd.DataFrame(X), pd.DataFrame({"id": list("abcdefgh"), "grade": NAMES})),
    "series": lambda: (X, pd.Series(NAMES, index=range(8, 0, -1), dtype="category")),
    "tensors": lambda: (tf.constant(X), tf.constant(NAMES)),
    "tf.data": lambda: (dataset(X, {"grade": NAMES}),),
    "PyDataset": lambda: (Batches((X, NAMES)),),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_data_gives_the_same_result(plain, form):
    data, expected = FORMS[form](), plain.test_on_batch(X, RANKS)[0]
    validation = data if len(data) == 2 else data[0]
    logs = plain.fit(*data, validation_data=validation, verbose=0).history
    close([*logs["loss"], *logs["val_loss"]], [expected] * 2)
    assert set(plain.predict(data[0], verbose=0)["grade"]) <= set(GRADES.names)
    assert plain.calibrate(*data, coverage=0.5)["grade"].coverage == 0.5


def test_generators(plain):
    def batches():
        yield from [(X, NAMES)] * 3

    close(plain.evaluate(batches(), verbose=0), plain.test_on_batch(X, RANKS))
    assert len(plain.predict(batches(), verbose=0)["grade"]) == 24


@pytest.mark.parametrize(("label", "shown"), [(np.nan, "nan"), (7, "7"), (0.5, "0.5")])
def test_a_wrong_label_is_named(plain, label, shown):
    y = np.array([*RANKS[:-1], label])
    for call in (
        lambda: plain.fit(X, y),
        lambda: plain.fit(X, RANKS, validation_data=(X, y)),
        lambda: plain.evaluate(Batches((X, y))),
        lambda: plain.train_on_batch(X, y),
        lambda: plain.calibrate(X, y),
    ):
        with pytest.raises(ValueError, match=f"`grade` is {shown} at index 7"):
            call()
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"`grade`.*\[{shown}\]"):
        plain.fit(dataset(X, y), verbose=0)


def test_sample_weights_reach_their_own_target():
    model = compiled({"b": FIVE, "a": FIVE}, weighted_metrics=[poe.metrics.Accuracy(FIVE)])
    y, half = {"b": RANKS, "a": RANKS + 2}, np.repeat([2.0, 0.0], 4)
    whole = model.evaluate(X, y, **QUIET)
    first = model.evaluate(X[:4], {name: value[:4] for name, value in y.items()}, **QUIET)
    both = model.evaluate(X, y, sample_weight=half, **QUIET)
    for name in ("a_loss", "b_loss", "vib_loss", "a_accuracy"):
        close(both[name], first[name])
    close(both["a_mae"], whole["a_mae"])
    one = model.evaluate(X, y, sample_weight={"b": half, "a": np.ones(8)}, **QUIET)
    close([one["b_loss"], one["a_loss"]], [first["b_loss"], whole["a_loss"]])


@pytest.mark.parametrize("scale", [GRADES, poe.Scale([0, 0.25, 0.5])])
def test_class_weight_is_keyed_by_level(scale):
    model = compiled({"y": scale}, {"embedding": None})
    levels = scale.names or scale.values
    y, class_weight = np.array(levels)[RANKS], {levels[1]: 3.0, levels[2]: 0.5}
    weights = np.array([1, 3, 0.5])[RANKS]
    expected = model.test_on_batch(X, y, weights)[0]
    for data in ((X, {"y": y}), (dataset(X, y),), (Batches((X, y)),)):
        close(model.fit(*data, class_weight=class_weight, verbose=0).history["loss"], [expected])
    close(model.train_on_batch(X, y, class_weight=class_weight)[0], expected)
    logs = model.fit(X, y, class_weight=class_weight, validation_split=0.5, verbose=0).history
    close(logs["loss"], model.test_on_batch(X[:4], y[:4], weights[:4])[:1])
    close(logs["val_loss"], model.test_on_batch(X[4:], y[4:])[:1])
    with pytest.raises(ValueError, match="`class_weight` is 9"):
        model.fit(X, y, class_weight={9: 2.0})


def test_each_output_reaches_its_own_loss_and_metric_whatever_its_name(tmp_path):
    names = ["loss", "embedding", "a/b c", "ordinal", "macro"]
    scales = {name: poe.Scale.range(10 * i, 10 * i + 2 + i) for i, name in enumerate(names)}
    y = {name: labels_on(scales[name], 8) for name in sorted(names)}
    shared = keras.metrics.MeanSquaredError(name="mse")
    metrics = {"macro": ["macro_mae", shared], "loss": shared}
    model = compiled(scales, {"head": support.head("ordered")}, metrics=metrics)
    logs, predictions = model.evaluate(X, y, **QUIET), model.predict(X, verbose=0)
    for name in names:
        close(logs[f"{name}_mae"], np.abs(predictions[name] - y[name]).mean())
    for name in metrics:
        close(logs[f"{name}_mse"], np.square(predictions[name] - y[name]).mean())
    assert "macro_macro_mae" in logs and shared.name == "mse"
    terms = [value for name, value in logs.items() if name.rstrip("_").endswith("_loss")]
    assert len(terms) == 3 * len(names) + 2
    close(sum(terms), logs["loss"])
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.evaluate(X, y, **QUIET) == pytest.approx(logs)


def test_targets_whose_outputs_collide_are_refused():
    with pytest.raises(ValueError, match="'age_std'"):
        support.regressor({"age": FIVE, "age_std": FIVE})


def test_metrics_by_list():
    model = compiled(
        {"pitch": FIVE, "yaw": FIVE},
        metrics=[
            poe.metrics.EuclideanError(),
            "accuracy",
            poe.metrics.RankedProbabilityScore(FIVE),
        ],
        weighted_metrics=["accuracy"],
    )
    y = {"pitch": RANKS, "yaw": RANKS + 1}
    logs, out = model.evaluate(X, y, **QUIET), model.predict(X, verbose=0)
    close(logs["euclidean_error"], np.hypot(*(out[t] - y[t] for t in y)).mean())
    for name in ("yaw_accuracy", "yaw_weighted_accuracy"):
        close(logs[name], np.mean(out["yaw"] == y["yaw"]))
    assert {"pitch_ranked_probability_score", "yaw_ranked_probability_score"} < set(logs)


def test_evaluate_lists_its_results_in_the_order_of_metrics_names():
    model = compiled()
    listed, logs = model.evaluate(X, RANKS, verbose=0), model.evaluate(X, RANKS, **QUIET)
    names = ["grade_mae" if name == "compile_metrics" else name for name in model.metrics_names]
    assert names == ["loss", "grade_mae", "grade_loss", "ordinal_loss", "vib_loss"]
    close(listed, [logs[name] for name in names])


def test_a_teacher_adds_its_crossentropy():
    head = support.head("classification")
    model = compiled(options={"head": head, "embedding": None}, teacher_weight=0.5)
    teacher = np.random.default_rng(0).dirichlet(np.ones(3), 8).astype("float32")
    logs = model.train_on_batch(X, {"grade": NAMES, "grade_teacher": teacher}, return_dict=True)
    crossentropy = -np.sum(teacher * np.log(model(X)["grade_probabilities"])) / 8
    close(logs["grade_teacher_loss"], 0.5 * crossentropy)
    close(logs["loss"], logs["grade_loss"] + logs["grade_teacher_loss"])
    with pytest.raises(ValueError, match="grade_teacher"):
        model.train_on_batch(X, {"grade": NAMES, "grade_teacher": teacher[:, :1]})


@pytest.mark.parametrize("objective", ["expected", "marginal"])
def test_tiny_and_uniform_batches_are_finite_for_every_method(objective):
    scale = FIVE if objective == "expected" else poe.Scale([0, 2])
    chosen = {name: support.head(name, objective=objective) for name in heads.METHODS}
    options = {"head": chosen, "embedding": support.embedding(noise="normalized")}
    model = compiled(dict.fromkeys(chosen, scale), options)
    for y in ([2], [0, 2], [2, 2, 2]):
        x = X[: len(y)]
        with tf.GradientTape() as tape:
            loss = model.compute_loss(x, dict.fromkeys(chosen, y), model(x, training=True))
        gradients = tape.gradient(loss, model.trainable_variables)
        assert all(np.isfinite(value).all() for value in [loss, *gradients])


def test_frozen_parts_stay_and_the_logged_terms_still_add_up():
    model = support.regressor({"y": FIVE}, head=support.head("ordered"))
    model.backbone.trainable = model.head_layer("y").trainable = False
    model.compile(run_eagerly=True)
    before = model.get_weights()
    logs = model.train_on_batch(X, RANKS, return_dict=True)
    moved = [not np.array_equal(a, b) for a, b in zip(before, model.get_weights(), strict=True)]
    assert moved == [weight.trainable for weight in model.weights]
    close(sum(value for name, value in logs.items() if name.endswith("_loss")), logs["loss"])


def test_a_seed_reproduces_training():
    def train():
        model = support.regressor({"y": FIVE}, head=support.head(dropout=0.3))
        model.compile(run_eagerly=True)
        return [model.train_on_batch(X, RANKS)[0] for _ in range(2)]

    assert train() == train()


def test_it_learns_with_stock_callbacks(tmp_path):
    x = normal(128, 4)
    y = 10 + np.clip(np.round(x[:, 0] + 2), 0, 4)
    scale = poe.Scale.range(10, 14)
    model = support.regressor({"y": scale}, ordinal_weight=1e-4, vib_weight=1e-5)
    model.compile(keras.optimizers.Adam(0.03), metrics=[poe.metrics.QuadraticKappa(scale)])
    stopping = keras.callbacks.EarlyStopping("val_y_quadratic_kappa", patience=8)
    saving = keras.callbacks.ModelCheckpoint(tmp_path / "m.keras", "val_y_mae", save_best_only=True)
    callbacks = [stopping, saving, keras.callbacks.TensorBoard(tmp_path, write_graph=False)]
    logs = model.fit(x, y, 8, 5, 0, callbacks, validation_split=0.25).history
    assert saving.best == min(logs["val_y_mae"]) < 0.35
    assert stopping.best == max(logs["val_y_quadratic_kappa"])
    assert (tmp_path / "m.keras").exists() and list(tmp_path.glob("validation/events*"))


def test_xla_agrees_and_still_names_a_wrong_label():
    chosen = {"a": support.head("ordered"), "b": support.head("classification")}
    options = {"head": chosen, "embedding": support.embedding(units=12, noise="normalized")}
    model = compiled({"a": GRADES, "b": GRADES}, options, run_eagerly=False, jit_compile=True)
    data = dataset(X, {"a": NAMES, "b": RANKS})
    logs = model.fit(data, validation_data=data, verbose=0).history
    assert model.jit_compile and np.isfinite(logs["loss"])
    close(logs["val_loss"], [model.compute_loss(X, {"a": NAMES, "b": RANKS}, model(X))], 1e-4)
    close(model.predict(data, verbose=0)["a_std"], model(X)["a_std"])
    wrong = dataset(X, {"a": NAMES, "b": RANKS + 7})
    with pytest.raises(tf.errors.InvalidArgumentError, match="`b` has labels"):
        model.fit(data, validation_data=wrong, verbose=0)


def test_plain_parts_under_xla():
    model = support.functional(jit_compile=True)
    y = support.for_functional(RANKS[:, None])
    assert np.isfinite(model.train_on_batch(X, y, np.ones(8))).all()
    assert np.isnan(
        model.train_on_batch(X, support.for_functional(RANKS[:, None] + 7), np.ones(8))[0]
    )


def test_plain_parts_take_every_form_of_data():
    model, y = support.functional(), support.for_functional(RANKS)
    expected = model.evaluate(X, y, verbose=0)
    model.run_eagerly = True
    model.make_test_function(force=True)
    columns = support.for_functional(RANKS[:, None].astype("float32"))
    for data in (dataset(X, y), Batches((X, columns))):
        close(model.evaluate(data, verbose=0), expected)
    with pytest.raises(ValueError, match="is 9 at index 1"):
        model.evaluate(X, support.for_functional(RANKS + 7 * (RANKS == 2)), verbose=0)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_keeps_variances_and_labels_in_float32(policy):
    scale = poe.Scale.range(3001, 3005)  # Half precision cannot tell these apart.
    keras.config.set_dtype_policy(policy)
    try:
        options = {"embedding": support.embedding(initial_std=1e3), "head": support.head("ordered")}
        model, parts = compiled({"y": scale}, options), support.functional(run_eagerly=True)
    finally:
        keras.config.set_dtype_policy("float32")
    assert model.backbone(X).dtype != "float32"
    assert {value.dtype.name for value in model(X).values()} == {"float32", "bool"}
    assert {value.dtype.name for value in parts(X).values()} == {"float32"}
    assert np.isfinite(model.train_on_batch(X, RANKS + 3001)).all()
    assert np.isfinite(parts.train_on_batch(X, support.for_functional(RANKS))).all()


def test_a_nan_input_gives_no_prediction():
    model = support.regressor({"y": FIVE, "grade": GRADES})
    out = model.to_predictions(model(np.float32([[np.nan] * 4, [0] * 4])))
    assert np.isnan(out["y"]).tolist() == [True, False]
    assert out["grade"][0] == "" and out["grade"][1] in GRADES.names


@pytest.mark.parametrize("method", ["classification", "ordered", "corn", "cumulative_cloglog"])
def test_biases_start_from_the_labels(method):
    model = support.regressor({"grade": GRADES}, head=support.head(method), embedding=None)
    model.initialize_biases(NAMES)
    close(model(np.zeros((1, 4)))["grade_probabilities"], [np.array([4, 3, 4]) / 11])
