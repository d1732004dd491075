import subprocess
import sys

import huggingface_hub.constants
import keras
import keras_hub
import numpy as np
import pytest
from safetensors.numpy import save_file

from keras_poe import build_backbone
from keras_poe.backbones import checkpoints, presets
from keras_poe.backbones.records import RECORDS
from keras_poe.errors import UserError
from tests.backbones.support import EYE, PHONE, random_inputs

# One odd side and one even, since strided convolutions pad them differently.
IMAGE = {"image": (49, 64, 3)}


@pytest.fixture
def offline(monkeypatch):
    """Call it to cut the hub off."""
    return lambda: monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


def save_preset(folder, image_shape=(None, None, 3)):
    backbone = keras_hub.models.VGGBackbone([1, 1], [4, 6], image_shape=image_shape)
    backbone.save_to_preset(folder)
    converter = keras_hub.layers.VGGImageConverter(scale=[0.01, 0.02, 0.03], offset=-1.0)
    converter.save_to_preset(folder)
    return backbone


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v3"])
def test_pretrained_features_match_keras_hub_without_the_network(name, offline, capsys):
    folder = presets.download(RECORDS[name].weights, pretrained=True)
    offline()
    assert presets.download(RECORDS[name].weights, pretrained=True) == folder
    capsys.readouterr()
    ours, theirs = build_backbone(name, IMAGE), build_backbone(str(folder), IMAGE)
    assert capsys.readouterr() == ("", "")
    inputs = random_inputs(IMAGE)
    np.testing.assert_allclose(ours(inputs), theirs.predict_on_batch(inputs), atol=2e-4)


@pytest.mark.parametrize("prefix", ["", "hf://"])
def test_hub_names_of_our_own_networks_get_them(prefix):
    assert build_backbone(prefix + "timm/resnet18.a1_in1k", IMAGE, False).name == "resnet18"


def test_a_preset_folder_keeps_its_normalisation_and_saves_as_stock_layers(tmp_path):
    backbone = save_preset(tmp_path)
    model, inputs = build_backbone(str(tmp_path), EYE), random_inputs(EYE)
    pixels = (inputs["image"] * [0.01, 0.02, 0.03] - 1).astype("float32")
    expected = backbone(pixels).numpy().mean(axis=(1, 2))
    np.testing.assert_allclose(model(inputs)[:, :-2], expected, atol=1e-5)
    assert "keras_hub" not in model.to_json()


def small_encoder(family):
    """What KerasHub's preset of that family holds, and its image tower."""
    models, sizes = keras_hub.models, {"hidden_dim": 8, "num_layers": 1, "num_heads": 2}
    sizes["intermediate_dim"], image = 8, {"patch_size": 4, "image_shape": (16, 16, 3)}
    if family == "DINOV3":
        return (models.DINOV3Backbone(**sizes, **image),) * 2
    tower = getattr(models, f"{family}VisionEncoder")(**sizes, **image)
    text = getattr(models, f"{family}TextEncoder")(9, 8, **sizes)
    return getattr(models, f"{family}Backbone")(tower, text, *[8] * (family == "CLIP")), tower


@pytest.mark.parametrize(("family", "first_patch"), [("CLIP", 1), ("SigLIP", 0), ("DINOV3", 5)])
def test_keras_hubs_image_encoders_are_pooled_and_resized(tmp_path, family, first_patch):
    whole, tower = small_encoder(family)
    whole.save_to_preset(tmp_path)
    getattr(keras_hub.layers, f"{family}ImageConverter")(scale=0.01).save_to_preset(tmp_path)
    inputs = random_inputs({"image": (16, 16, 3)})
    found = np.asarray(tower(0.01 * inputs["image"].astype("float32")))
    expected = np.c_[found[:, 0], found[:, first_patch:].mean(axis=1)] if first_patch else found
    same = build_backbone(str(tmp_path), {"image": (16, 16, 3)})
    np.testing.assert_allclose(same(inputs), expected, atol=1e-4)
    # A flat picture's patches differ by position alone, so a finer grid changes little.
    flat = np.full((1, 24, 24, 3), 200, "float32")
    larger = build_backbone(str(tmp_path), {"image": (24, 24, 3)})({"image": flat})
    assert np.corrcoef(larger[0], same({"image": flat[:, :16, :16]})[0])[0, 1] > 0.95
    with pytest.raises(UserError, match="multiple of 4"):
        build_backbone(str(tmp_path), {"image": (18, 18, 3)})


def test_a_preset_of_fixed_size_says_which(tmp_path):
    save_preset(tmp_path, (32, 32, 3))
    with pytest.raises(UserError, match="Use an image size of 32x32"):
        build_backbone(str(tmp_path), IMAGE)


def test_a_preset_refuses_an_image_that_it_pools_away(tmp_path):
    save_preset(tmp_path)
    with pytest.raises(UserError, match="Use a larger image size"):
        build_backbone(str(tmp_path), {"image": (2, 2, 3)})


def test_a_folder_that_is_no_preset(tmp_path):
    with pytest.raises(UserError, match="KerasHub cannot load it"):
        build_backbone(str(tmp_path), IMAGE)


def test_dense_layers_read_maps_in_the_checkpoints_order(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    weight, bias = rng.normal(size=(5, 4, 2, 3)).astype("f"), rng.normal(size=5).astype("f")
    path = tmp_path / "model.safetensors"
    save_file({"pre_logits.fc2.weight": weight, "pre_logits.fc2.bias": bias}, path)
    monkeypatch.setattr(checkpoints, "fetch", lambda *_: path)
    x = rng.normal(size=(1, 2, 3, 4)).astype("f")
    expected = np.einsum("bhwc,ochw->bo", x, weight) + bias

    dense = keras.layers.Dense(5, name="pre_logits.fc2")
    model = keras.Sequential([keras.Input((2, 3, 4)), keras.layers.Flatten(), dense])
    checkpoints.load_into(model, RECORDS["vgg16"].weights)
    np.testing.assert_allclose(model(x), expected, atol=1e-5)
    kernel, offset = checkpoints.read_dense("any", RECORDS["vgg16_fc6"].embedding)
    np.testing.assert_allclose(x.reshape(1, -1) @ kernel + offset, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["resnet18", "timm/vgg16.tv_in1k"])
def test_an_unreachable_hub(name, offline, monkeypatch, tmp_path):
    offline()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(UserError, match=r"Cannot download .* from the Hugging Face Hub"):
        build_backbone(name, IMAGE)


@pytest.mark.parametrize(
    ("name", "shapes", "message"),
    [
        ("ResNet-18", IMAGE, "Did you mean 'resnet18'"),
        ("", IMAGE, "Unknown backbone"),
        ("vgg16", {"image": (31, 64, 3)}, "31x64 pixels, too small.*at least 32x32"),
        ("itracker", {**PHONE, "image": (34, 34, 3)}, "at least 35x35"),
        ("itracker", EYE, "`left_eye` and `right_eye`"),
        ("tiny", {"image": (8, 8, 1)}, "must be an RGB image"),
        ("tiny", {"head_pose": (2,)}, "must be an image"),
    ],
)
def test_mistakes_are_explained(name, shapes, message):
    with pytest.raises(UserError, match=message):
        build_backbone(name, shapes)


def test_listing_names_does_not_load_tensorflow():
    code = "import sys, keras_poe.backbones.records; assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
