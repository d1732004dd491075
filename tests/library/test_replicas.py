"""Two logical CPU devices against one."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_poe as poe
from keras_poe import heads
from tests.library import support
from tests.library.support import FIVE, close, labels_on, normal


@pytest.fixture(scope="module")
def strategy():
    assert len(tf.config.list_logical_devices("CPU")) == 2
    # Optimizing these graphs takes far longer than their few steps do.
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    # The default reduction's collective keys clash with any other strategy's in the process.
    yield tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"], tf.distribute.ReductionToOneDevice())
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})


@pytest.fixture
def fixed_noise(monkeypatch):
    """Every example gets the same draws, wherever it is."""

    def draws(shape, seed):
        return tf.broadcast_to(normal(*shape[-2:]), shape)

    def offsets(shape, seed):
        return tf.fill(shape, 0.3)

    for name, fake in {"stateless_normal": draws, "stateless_uniform": offsets}.items():
        real = getattr(tf.random, name)
        # Initializers pass a dtype, and keep the real thing.
        monkeypatch.setattr(
            tf.random,
            name,
            lambda *a, real=real, fake=fake, **k: (real if "dtype" in k else fake)(*a, **k),
        )


def in_batches(data, sizes):
    ends = np.cumsum(sizes)
    starts = tf.data.Dataset.from_tensor_slices((ends - sizes, ends))
    return starts.map(lambda a, b: tf.nest.map_structure(lambda x: tf.constant(x)[a:b], data))


def assert_same_training(one, two, dataset):
    two.set_weights(one.get_weights())
    before = one.get_weights()
    logs = [model.fit(dataset, shuffle=False, verbose=0).history for model in (one, two)]
    for old, a, b in zip(before, one.weights, two.weights, strict=True):
        np.testing.assert_allclose(b.numpy(), a.numpy(), atol=1e-5, err_msg=a.path)
        assert not a.trainable or not np.array_equal(old, a.numpy()), a.path
    return logs


@pytest.mark.parametrize("method", heads.METHODS)
def test_every_method_has_the_same_gradients_however_a_batch_is_split(
    method, strategy, fixed_noise
):
    head, x, y = support.head(method), np.abs(normal(5, 2, 3)), labels_on(FIVE, 5)
    layer, terms = head.make_layer(FIVE), head.make_losses(FIVE).values()
    layer.build(x.shape)

    def gradients(rows):
        embedding = tf.constant(x[rows])
        with tf.GradientTape() as tape:
            tape.watch(embedding)
            logits = layer(embedding, training=True)
            loss = sum(weight * term(y[rows], logits) for weight, term in terms)
        return loss, *tape.gradient(loss, [embedding, *layer.trainable_weights])

    loss, of_inputs, *of_weights = gradients(slice(None))
    for cut in (3, 5):  # The second leaves a replica without examples.
        parts = [slice(cut), slice(cut, None)]
        rows = strategy.experimental_distribute_values_from_function(
            lambda context, parts=parts: parts[context.replica_id_in_sync_group]
        )
        first, second = strategy.experimental_local_results(strategy.run(gradients, (rows,)))
        close(first[0] + second[0], loss)
        close(tf.concat([first[1], second[1]], axis=0), of_inputs)
        for a, b, whole in zip(first[2:], second[2:], of_weights, strict=True):
            close(tf.add(a, b), whole)


def test_a_model_trains_alike_on_uneven_even_and_one_example_batches(strategy, fixed_noise):
    """Its heads have penalties, a teacher, a loss over the whole batch, and both objectives."""
    chosen = {
        "ordered": support.head("ordered"),
        "kappa": support.head("weighted_kappa"),
        "marginal": support.head("ranking", objective="marginal", class_weights=range(1, 6)),
    }
    y = {name: labels_on(FIVE, 12, seed) for seed, name in enumerate(chosen)}
    y["ordered_teacher"] = np.full((12, 5), 0.2, "float32")

    def make(**options):
        model = support.regressor(
            dict.fromkeys(chosen, FIVE),
            head=chosen,
            embedding=support.embedding(noise="normalized"),
        )
        model.compile(keras.optimizers.SGD(0.01), teacher_weight=0.5, **options)
        return model

    with strategy.scope():
        two = make()
    data = (normal(12, 4), y, np.linspace(0.5, 1.5, 12, dtype="float32"))
    expected, logs = assert_same_training(make(run_eagerly=True), two, in_batches(data, [5, 6, 1]))
    assert logs["ordinal_loss"][0] > 0
    assert list(logs) == list(expected)
    for name in expected:
        close(logs[name], expected[name], 1e-4)


def test_muon_trains_alike(strategy):
    def make():
        network = keras.Sequential([keras.Input((5, 5, 2)), keras.layers.Conv2D(4, 3)])
        model = support.regressor({"y": FIVE}, network, head="hybrid", embedding=None)
        model.compile(poe.FusedOptimizer(poe.LinearCycle(0.01, 3), weight_decay=0.1))
        return model

    with strategy.scope():
        two = make()
    assert_same_training(
        make(), two, in_batches((normal(12, 5, 5, 2), labels_on(FIVE, 12)), [4] * 3)
    )


def test_a_plain_functional_model_trains_alike(strategy, fixed_noise):
    with strategy.scope():
        two = support.functional()
    data = (normal(12, 4), support.for_functional(labels_on(FIVE, 12)))
    # Stock Keras needs the first batch to split evenly.
    one = support.functional(run_eagerly=True)
    expected, logs = assert_same_training(one, two, in_batches(data, [6, 5, 1]))
    for name in ("loss", "logits_mae"):
        close(logs[name], expected[name])


@pytest.mark.parametrize("options", [{"link": "logit"}, {}, {"sampling": "literal"}])
def test_replicas_draw_different_noise(strategy, options):
    with strategy.scope():
        layer = poe.layers.GaussianDense(3, objective="expected", seed=1, **options)
        layer.build((None, 2, 4))
    drawn = strategy.run(lambda: layer(tf.zeros((1, 2, 4)), training=True))
    assert not np.allclose(*strategy.experimental_local_results(drawn))
    assert len(layer(tf.zeros((0, 2, 4)), training=True)) == 0  # A replica may get no examples.


def test_a_replica_with_no_examples_adds_nothing(strategy):
    loss, logits = poe.losses.OrdinalCrossentropy(FIVE), normal(1, 4)
    parts = strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant(logits[context.replica_id_in_sync_group :])
    )
    each = strategy.run(lambda part: loss(tf.ones(len(part)), part), (parts,))
    close(strategy.reduce("SUM", each, axis=None), loss([1], logits))


def test_evaluate_calibrate_predict_and_save(strategy, tmp_path):
    def make():
        model = support.regressor({"y": FIVE}, head=support.head("classification"))
        metrics = [poe.metrics.QuadraticKappa(FIVE), poe.metrics.MacroMAE(FIVE)]
        model.compile(metrics=metrics, run_eagerly=not tf.distribute.has_strategy())
        return model

    with strategy.scope():
        two = make()
    one, x, y = make(), normal(15, 4), labels_on(FIVE, 15)
    one.set_weights(two.get_weights())
    options = {"batch_size": 7, "verbose": 0}
    expected, logs = (m.evaluate(x, y, return_dict=True, **options) for m in (one, two))
    assert logs == pytest.approx(expected, abs=1e-5)

    one.calibrate(x, y)
    with strategy.scope():
        two.calibrate(x, y)
    two.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.calibration == two.calibration != {}
    predictions = two.predict(x, **options)
    for name, value in one.predict(x, **options).items():
        close(predictions[name], value)


def test_an_overflow_on_the_second_replica_skips_the_step(strategy):
    with strategy.scope():
        layers = [keras.Input((4,)), keras.layers.Dense(4, dtype="mixed_float16")]
        model = poe.OrdinalRegressor(keras.Sequential(layers), {"y": FIVE})
        model.compile(keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1), 8.0))
    before = model.get_weights()
    x = np.float32([[0.1] * 4] * 2 + [[1e6] * 4] * 2)  # Beyond float16, in the second half.
    model.fit(x, labels_on(FIVE, 4), batch_size=4, shuffle=False, verbose=0)
    for found, expected in zip(model.get_weights(), before, strict=True):
        np.testing.assert_array_equal(found, expected)
    assert model.optimizer.dynamic_scale.numpy() == 4
