import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import keras_poe as poe
from keras_poe.config import overrides
from keras_poe.config.experiment import (
    AugmentConfig,
    DataConfig,
    EvaluationConfig,
    ExperimentConfig,
    TrainerConfig,
)
from keras_poe.data.labels import read_labels
from keras_poe.data.promises import grouping
from keras_poe.data.source import decode
from keras_poe.training import distillation
from keras_poe.training.augment import augment, turned
from keras_poe.training.batches import TrainingBatches
from keras_poe.training.optimizer import make_optimizer

STILL = {"shift": 0, "zoom": 0, "color": 0, "blur_share": 0}


@pytest.fixture
def examples(tmp_path):
    """Image i is i + 1 on its left half and 0 on its right, and has pan and age i + 1."""
    values, images = np.arange(1, 22), np.zeros((21, 8, 8, 3), "uint8")
    images[:, :, :4] = values[:, None, None, None]
    frame = pd.DataFrame({"image": list(images), "pan": values, "age": values})
    manifest = read_labels(frame, DataConfig(targets=["pan", "age"]))
    return decode(manifest, poe.Preprocessing((8, 8)), tmp_path)


def make_batches(examples, **changes):
    base = {"data.image_size": 8, "trainer.batch_size": 7, "trainer.epochs": 2, "augment": STILL}
    config = overrides.override(overrides.override(ExperimentConfig(), base), changes)
    return TrainingBatches(
        examples, dict.fromkeys(examples.manifest.labels, poe.Scale.range(-21, 21)), config
    )


def test_an_epoch_has_each_example_once_however_replicas_split_it(examples):
    batches = make_batches(examples)
    whole = [batches.read(step)[1]["age"] for step in range(6)]
    assert sorted(np.concatenate(whole[:3])) == sorted(np.concatenate(whole[3:])) == [*range(1, 22)]
    assert not np.array_equal(whole[:3], whole[3:])
    parts = [batches.read(4, replica, 2)[1]["age"] for replica in range(2)]
    np.testing.assert_array_equal(np.concatenate(parts), whole[4])


def test_mirroring_is_off_until_declared_and_negates_only_its_targets(examples):
    assert (make_batches(examples).read(0)[0]["image"][:, 0, 0, 0] > 0).all()
    inputs, labels = make_batches(examples, data={"mirror": True, "mirror_negates": "pan"}).read(0)
    left_minus_right = inputs["image"][:, 0, 0, 0].astype(int) - inputs["image"][:, 0, -1, 0]
    np.testing.assert_array_equal(labels["pan"], left_minus_right)
    np.testing.assert_array_equal(labels["age"], np.abs(left_minus_right))
    assert left_minus_right.min() < 0 < left_minus_right.max()


def test_two_epochs_show_both_sides_of_each_image(examples):
    batches = make_batches(examples, data={"mirror": True, "mirror_negates": "pan"})
    pans = np.concatenate([batches.read(step)[1]["pan"] for step in range(6)])
    assert sorted(pans) == [*range(-21, 0), *range(1, 22)]


def test_a_share_of_the_images_is_blurred(examples):
    batches = make_batches(examples, augment={"blur_share": 0.5, "blur": 0.5})
    images = np.concatenate([batches.read(step)[0]["image"] for step in range(24)])
    assert 0.3 < np.mean(images[:, 0, 4, 0] > 0) < 0.55


def test_the_default_rate_follows_the_backbone_and_the_heads_does_not():
    for backbone, rate in (
        ("resnet18", 3e-3),
        ("hf://timm/resnet18.a1_in1k", 3e-3),
        ("vgg16", 2e-4),
    ):
        changes = {"model.backbone": backbone, "trainer.schedule": "steps"}
        optimizer = make_optimizer(overrides.override(ExperimentConfig(), changes), 5)
        assert float(optimizer.learning_rate) == pytest.approx(rate)
        assert optimizer.head_rate_factor * rate == pytest.approx(1e-3)


def test_each_image_gets_its_own_shift():
    images = np.zeros((200, 16, 16, 3), "uint8")
    images[:, 8, 8] = 255
    config = AugmentConfig(**STILL | {"shift": 0.125})
    moved = augment(
        images, (16, 16), np.zeros(200, bool), np.zeros(200), config, np.random.default_rng(0)
    )
    places = {tuple(np.argwhere(image[..., 0])[0]) for image in moved}
    assert places == {(row, column) for row in range(6, 11) for column in range(6, 11)}


def test_the_dataset_resumes_at_a_step_and_zooms_each_image(examples):
    batches = make_batches(examples, augment={"zoom": 0.5, "color": 0.2})
    found = list(batches.dataset(4, tf.distribute.InputContext()).as_numpy_iterator())
    assert len(found) == 2
    inputs, labels = batches.read(4)
    np.testing.assert_array_equal(found[0][1]["age"], labels["age"])
    change = (found[0][0]["image"] - inputs["image"].astype("float32")).mean(axis=(1, 2, 3))
    assert len(np.unique(change.round(3))) > 3


@pytest.mark.parametrize("name", ["adam", "sgd"])
def test_the_optimizer_matches_keras_with_a_faster_last_layer(name):
    start = np.random.default_rng(0).normal(size=(3, 2)).astype("float32")
    expected = [keras.Variable(start, name=f"v{index}") for index in range(2)]
    backbone = keras.Sequential([keras.Input((3,)), keras.layers.Identity()])
    head = poe.OrdinalRegressor(backbone, {"y": poe.Scale([0, 1])}).head_layer("y").kernel
    head.assign(start)
    with keras.name_scope("head_0"):  # A name makes no head.
        body = keras.Variable(start, name="kernel")
    trainer = TrainerConfig(
        optimizer=name, learning_rate=0.01, head_rate_factor=10, schedule="steps", weight_decay=0.0
    )
    ours = make_optimizer(ExperimentConfig(trainer=trainer), 5)
    stock = [
        keras.optimizers.Adam(rate, epsilon=1e-8)
        if name == "adam"
        else keras.optimizers.SGD(rate, 0.9)
        for rate in (0.01, 0.1)
    ]
    for _ in range(5):
        ours.apply([2 * body, 2 * head], [body, head])
        for optimizer, variable in zip(stock, expected, strict=True):
            optimizer.apply([2 * variable], [variable])
    np.testing.assert_allclose(
        [body.numpy(), head.numpy()], [v.numpy() for v in expected], atol=1e-5
    )


def test_schedules():
    def rates(**settings):
        optimizer = make_optimizer(
            ExperimentConfig(trainer=TrainerConfig(learning_rate=1.0, **settings)), 50
        )
        return [float(optimizer._learning_rate(step)) for step in range(50)]

    assert rates(schedule="steps", decay_at=[0.6]) == pytest.approx([1.0] * 30 + [0.1] * 20)
    cycle = rates(schedule="one_cycle", warmup=0.2)
    assert (cycle[0], cycle[10], cycle[30]) == pytest.approx((0.04, 1.0, 0.5))
    lines = rates(warmup=0.2)
    assert (lines[0], lines[10], lines[20]) == pytest.approx((1 / 11, 1.0, 0.75))


def test_a_teachers_distribution_moves_to_the_students_scale():
    coarse, fine = poe.Scale.bins(0, 8, 2), poe.Scale.bins(0, 8, 4)
    moved = distillation._on_scale(tf.constant([[0.2, 0.8]]), coarse, fine)
    np.testing.assert_allclose(moved, [[0.1, 0.1, 0.4, 0.4]], atol=1e-6)


def test_only_the_later_of_two_similar_filters_restarts():
    layer = keras.layers.Conv2D(4, 1)
    layer.build((None, 2, 2, 3))
    filters = np.array([[2, 0, 0], [0, 2, 0], [-4, 0.1, 0], [0, 0, 2]], "float32").T
    layer.kernel.assign(filters[None, None])
    distillation.restart_similar_filters(layer, 0.25, np.random.default_rng(0))
    after = layer.kernel.numpy()[0, 0]
    np.testing.assert_array_equal(after[:, [0, 1, 3]], filters[:, [0, 1, 3]])
    assert np.linalg.norm(after[:, 2]) == pytest.approx(2)


def test_four_epochs_show_each_mirroring_and_flip_with_its_labels(examples):
    declared = {"mirror": True, "mirror_negates": "pan", "flip": True, "flip_negates": "age"}
    batches = make_batches(examples, data=declared)
    signs = {
        (abs(a), a > 0, b > 0)
        for step in range(12)
        for a, b in zip(*batches.read(step)[1].values(), strict=True)
    }
    assert len(signs) == 4 * 21


def test_a_flip_turns_the_image_with_its_label(tmp_path):
    images = np.zeros((8, 8, 8, 3), "uint8")
    images[:, :4] = 9
    manifest = read_labels(pd.DataFrame({"image": list(images), "pan": 9}), DataConfig())
    flipping = {"flip": True, "flip_negates": "pan"}
    inputs, labels = make_batches(
        decode(manifest, poe.Preprocessing((8, 8)), tmp_path), data=flipping
    ).read(0)
    top_minus_bottom = inputs["image"][:, 0, 0, 0].astype(int) - inputs["image"][:, -1, 0, 0]
    assert labels["pan"].tolist() == top_minus_bottom.tolist() and len(set(labels["pan"])) == 2


def test_turning_fills_the_corners():
    image = np.random.default_rng(0).integers(100, 256, (12, 12, 3), "uint8")
    quarter, eighth = turned(np.stack([image, image]), np.array([90.0, 45.0]))
    np.testing.assert_array_equal(quarter, np.rot90(image))
    assert (
        eighth.min() >= 100
        and turned(np.full((1, 4, 30, 3), 7, "uint8"), np.array([60.0])).min() == 7
    )


@pytest.mark.parametrize("size", [(9, 12), (6, 7)])
def test_a_shifted_image_is_a_window_of_one_padded_with_its_edges(size):
    image = np.random.default_rng(0).integers(0, 256, (9, 12, 3), "uint8")
    shift, mirrored = round(0.3 * min(size)), np.arange(60) % 2 == 1
    padded = np.pad(image, [(shift, shift), (shift, shift), (0, 0)], mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (*size, 3)).reshape(-1, *size, 3)
    config, random = AugmentConfig(shift=0.3), np.random.default_rng(0)
    moved = augment(np.stack([image] * 60), size, mirrored, np.zeros(60), config, random)
    moved[mirrored] = moved[mirrored, :, ::-1]
    assert {x.tobytes() for x in moved} <= {x.tobytes() for x in windows}


def test_calibration_sees_the_camera_and_takes_rendered_pictures_as_one_subject(examples):
    plain, seen = examples.plain([3, 4])["image"], examples.through_camera(1).plain([3, 4])["image"]
    assert (plain != seen).mean() > 0.3
    np.testing.assert_array_equal(seen, examples.through_camera(1).plain([3, 4])["image"])
    assert len(set(grouping(EvaluationConfig(), examples.manifest)["subjects"])) == 21
    examples.manifest.rendered = True
    assert len(set(grouping(EvaluationConfig(), examples.manifest)["subjects"])) == 1
