import json
import os
import subprocess
import sys

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from keras_poe import architectures, build_backbone
from keras_poe.backbones.records import RECORDS
from tests.backbones.support import EYE, PHONE, random_inputs, to_tflite


def build(name, shapes=None):
    return build_backbone(name, shapes or (PHONE if name == "itracker" else EYE), pretrained=False)


def trainable_count(model):
    return sum(int(np.prod(weight.shape)) for weight in model.trainable_weights)


@pytest.fixture
def restore_policy():
    previous = keras.config.dtype_policy()
    yield
    keras.config.set_dtype_policy(previous)


def test_every_architecture_has_a_name():
    assert sorted(RECORDS) == architectures.__all__


# Published totals, less the layers after our feature.
@pytest.mark.parametrize(
    ("name", "features", "parameters"),
    [
        ("resnet18", 512, 11_689_512 - 513_000),
        ("resnet50", 2048, 25_557_032 - 2_049_000),
        ("mobilenet_v3", 576, 2_542_856 - 1_025_000 - 577 * 1024),
        ("efficientnet_b0", 1280, 5_288_548 - 1_281_000),
        ("vgg16", 4096, 138_357_544 - 4_097_000),
        ("vgg16_fc6", 4096, 138_357_544 - 4_097_000 - 4097 * 4096),
        ("eye_vgg16", 256, 14_714_688 + (512 + 2) * 512 + (512 + 2) * 256),
        ("fsanet", 48, 238_471 - 333 - 1_856),
        ("efficientnet_b0_capsules", 48, 3_595_388 + 64 * (321 + 113 + 41) + 69_220 + 64_512),
    ],
)
def test_sizes_and_appended_head_pose(name, features, parameters):
    model = build(name)
    assert trainable_count(model) == parameters
    inputs = {**random_inputs(EYE, 1), "head_pose": np.array([[90.0, -45.0]])}
    output = model(inputs).numpy()
    assert output.shape == (1, features + 2)
    np.testing.assert_allclose(output[0, -2:], [np.pi / 2, -np.pi / 4], rtol=1e-6)
    norms = [x for x in model.layers if isinstance(x, keras.layers.BatchNormalization)]
    assert all(layer.momentum == 0.9 for layer in norms)


def test_itracker_shares_one_tower_between_the_eyes():
    full_size = {name: (224, 224, 3) if len(s) == 3 else s for name, s in PHONE.items()}
    model = build("itracker", full_size)
    tower = 96 * (363 + 1) + 256 * (25 * 48 + 1) + 384 * (9 * 256 + 1) + 64 * (384 + 1)
    dense = [(2 * 9216, 128), (9216, 128), (128, 64), (625, 256), (256, 128), (320, 128)]
    assert model.count_params() == 2 * tower + sum((a + 1) * b for a, b in dense)
    assert model.output_shape == (None, 128)


def test_each_further_image_gets_its_own_network():
    model = build("tiny", PHONE)
    assert model(random_inputs(PHONE)).shape == (3, 3 * 64 + 625)
    assert model.count_params() == 3 * build("tiny").count_params()


@pytest.mark.parametrize("size", [(36, 60), (64, 64), (224, 224)])
def test_eye_net_stays_small(size):
    model = build("eye_net", {**EYE, "image": (*size, 3)})
    assert model.output_shape == (None, 64)
    assert model.count_params() <= (95_000 if max(size) <= 64 else 110_000)


def test_eye_net_is_cheap_and_uses_the_head_pose():
    model = build("eye_net")
    products = sum(
        np.prod(layer.kernel.shape) * np.prod(layer.output.shape[1:-1])
        for layer in model.layers
        if hasattr(layer, "kernel")
    )
    assert products <= 3_500_000
    inputs = random_inputs(EYE)
    assert not np.allclose(model(inputs), model({**inputs, "head_pose": inputs["head_pose"] + 20}))


@pytest.mark.parametrize("name", ["eye_net", "fsanet"])
def test_policies_share_their_seeded_weights(name, restore_policy):
    runs = []
    for policy in ("float32", "mixed_bfloat16", "mixed_float16"):
        keras.config.set_dtype_policy(policy)
        keras.utils.set_random_seed(1)
        model = build(name)
        runs.append((model.get_weights(), model(random_inputs(EYE, 8), training=True)))
        assert runs[-1][1].dtype == keras.config.dtype_policy().compute_dtype
    for weights, output in runs[1:]:
        for actual, expected in zip(weights, runs[0][0], strict=True):
            np.testing.assert_array_equal(actual, expected)
        np.testing.assert_allclose(keras.ops.cast(output, "float32"), runs[0][1], atol=0.3)


# tests/experiments and tests/export take the other networks through a checked export.
@pytest.mark.parametrize("name", ["fsanet", "mobilenet_v3"])
def test_tflite_matches_at_any_batch_size(name, tmp_path):
    model, shapes = build(name), EYE
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(random_inputs(shapes, 7), training=True)  # Fitted statistics keep the signal alive.
    run = Interpreter(model_content=to_tflite(model, shapes, tmp_path)).get_signature_runner()
    for rows in (1, 7):
        inputs = {key: x.astype("float32") for key, x in random_inputs(shapes, rows).items()}
        np.testing.assert_allclose(run(**inputs)["y"], model(inputs), atol=1e-3)


FRESH_PROCESS = """
import json, sys
import keras, numpy as np, tensorflow as tf
import keras_poe

for path in sys.argv[1:]:
    model = keras.saving.load_model(path + ".keras", safe_mode=True)
    inputs = dict(np.load(path + ".npz"))
    before = model(inputs).numpy()
    specs = {key: tf.TensorSpec((None, *x.shape[1:])) for key, x in inputs.items()}

    @tf.function(input_signature=[specs], autograph=False)
    def gradients(batch):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(batch, training=True))
        return tape.gradient(loss, model.trainable_weights)

    assert tf.linalg.global_norm(gradients({k: x[:0].astype("f") for k, x in inputs.items()})) == 0
    np.testing.assert_array_equal(model(inputs), before)
    print(json.dumps(before.tolist()))
assert "keras_hub" not in sys.modules
"""


def test_saved_models_open_elsewhere_and_train_on_an_empty_batch_with_onednn(tmp_path):
    expected = {}
    for name, shapes in [("eye_net", EYE), ("fsanet", EYE), ("itracker", PHONE)]:
        model, inputs, path = build(name), random_inputs(shapes), str(tmp_path / name)
        model(inputs, training=True)
        model.save(f"{path}.keras")
        np.savez(path, **inputs)
        expected[path] = model(inputs).numpy()
    result = subprocess.run(
        [sys.executable, "-c", FRESH_PROCESS, *expected],
        env={**os.environ, "TF_ENABLE_ONEDNN_OPTS": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    for line, output in zip(result.stdout.splitlines(), expected.values(), strict=True):
        np.testing.assert_allclose(json.loads(line), output, atol=1e-4)
