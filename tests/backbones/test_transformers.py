"""Vision transformers, and fine-tuning only a part of any backbone."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import special

import keras_poe as poe
from keras_poe.backbones import records
from keras_poe.backbones.networks.transformer_layers import TransformerBlock
from keras_poe.backbones.transformer_weights import bicubic

# A ramp of pixels, and what `transformers` 5.27 gives for it from facebook/dinov2-small: the first
# values of the class token, and of the mean patch.
RAMP = (np.arange(28 * 42 * 3).reshape(1, 28, 42, 3) * 7 % 256).astype("uint8")
EXPECTED = [[-0.5113, 1.3623, 2.4188, -0.2277], [-0.5781, 1.0144, 1.7052, -3.1064]]


def test_dinov2_gives_the_features_of_its_checkpoint_and_exports(tmp_path):
    backbone = poe.build_backbone("hf://facebook/dinov2-small", {"image": (28, 42, 3)})
    features = backbone({"image": RAMP}).numpy()[0]
    np.testing.assert_allclose([features[:4], features[384:388]], EXPECTED, atol=2e-3)
    frozen = [layer.name for layer in backbone.layers if not layer.trainable]
    assert frozen == ["tokens", "block0", "block1", "block2", "block3"]
    model = poe.OrdinalRegressor(backbone, {"y": poe.Scale.range(0, 9)})
    images = np.random.default_rng(0).integers(0, 256, (3, 28, 42, 3), "uint8")
    assert poe.export.tflite(model, tmp_path / "model.tflite", images).difference < 1e-4


def test_a_size_that_patches_do_not_fit_is_refused_with_one_that_they_do():
    with pytest.raises(poe.UserError, match="multiple of 14, as in 126x70"):
        poe.build_backbone("dinov2_small", {"image": (128, 64, 3)}, pretrained=False)
    assert all(
        record.size % record.min_size == 0
        for record in map(records.find, ["dinov2_base", "vit_base"])
    )


def test_bicubic_weights_worked_by_hand():
    np.testing.assert_allclose(bicubic(5, 5), np.eye(5), atol=1e-12)
    np.testing.assert_allclose(bicubic(4, 1), [[-0.09375, 0.59375, 0.59375, -0.09375]])


def test_a_block_matches_numpy_and_trains_as_it_predicts():
    random, block = np.random.default_rng(0), TransformerBlock(2, 1e-6, layer_scale=True)
    x = random.normal(size=(3, 5, 8)).astype("float32")
    block.build(x.shape)
    block.set_weights([random.normal(0, 0.5, weight.shape) for weight in block.weights])
    w = {weight.name: weight.numpy().astype("float64") for weight in block.weights}

    def norm(x, n):
        centered = x - x.mean(-1, keepdims=True)
        return centered / np.sqrt(x.var(-1, keepdims=True) + 1e-6) * w[f"gamma{n}"] + w[f"beta{n}"]

    q, k, v = (
        part.reshape(3, 5, 2, 4) for part in np.split(norm(x, 1) @ w["qkv"] + w["qkv_bias"], 3, -1)
    )
    attention = special.softmax(np.einsum("bihd,bjhd->bhij", q, k) / 2, axis=-1)
    mixed = np.einsum("bhij,bjhd->bihd", attention, v).reshape(3, 5, 8)
    y = x + (mixed @ w["out"] + w["out_bias"]) * w["scale1"]
    hidden = norm(y, 2) @ w["up"] + w["up_bias"]
    y += (hidden * special.ndtr(hidden) @ w["down"] + w["down_bias"]) * w["scale2"]
    gradients = []
    for training in (False, True):
        with tf.GradientTape() as tape:
            found = block(x, training=training)
            loss = tf.reduce_sum(tf.square(found))
        np.testing.assert_allclose(found, y, atol=1e-4)
        gradients.append(np.concatenate([np.ravel(g) for g in tape.gradient(loss, block.weights)]))
    np.testing.assert_allclose(*gradients, rtol=1e-3, atol=1e-3)


def test_the_lower_layers_stay_fixed_and_rates_fall_by_depth():
    backbone = poe.build_backbone("tiny", {"image": (8, 8, 3)}, frozen=0.25, depth_decay=0.5**7)
    model = poe.OrdinalRegressor(backbone, {"y": poe.Scale([0, 1])})
    model.compile(poe.FusedOptimizer(1.0, method="adam"))
    layers = [layer for layer in backbone.layers if layer.weights]
    before = [layer.get_weights() for layer in layers]
    model.train_on_batch(
        {"image": keras.random.uniform((8, 8, 8, 3), 0, 255, seed=0)}, np.arange(8) % 2
    )
    steps = [
        np.abs(x.get_weights()[0] - old[0]).max() for x, old in zip(layers, before, strict=True)
    ]
    # Adam's first step is as large as its rate.
    np.testing.assert_allclose(steps, [0, 0, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1], rtol=0.02)
    np.testing.assert_array_equal(layers[1].moving_mean, before[1][2])
