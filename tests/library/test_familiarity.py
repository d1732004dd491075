"""`familiar`, decisions and the embedding's variance, under a plain `model.fit`."""

import keras
import numpy as np
import pytest

import keras_poe as poe
from keras_poe import references

SCALE = poe.Scale.range(4, 19)
WIDE = {"wide": {"at_least": 12, "risk": 0.05}}


def bars(count, seed, color=(200, 60, 60)):
    """A bar from the left edge, whose length is the label, and a vector that tells nothing."""
    random = np.random.default_rng(seed)
    lengths, images = random.integers(4, 20, count), np.full((count, 24, 24, 3), 110.0)
    for image, length, top in zip(images, lengths, random.integers(6, 10, count), strict=True):
        image[top : top + 8, :length] = color
    images = (images + random.normal(0, 6, images.shape)).clip(0, 255).astype("uint8")
    return {"image": images, "pose": random.uniform(-1, 1, (count, 2)).astype("float32")}, lengths


NEW, LENGTHS = bars(400, 2)


@pytest.fixture(scope="module")
def trained():
    keras.utils.set_random_seed(0)
    backbone = poe.build_backbone("tiny", {"image": (24, 24, 3), "pose": (2,)}, pretrained=False)
    model = poe.OrdinalRegressor(backbone, {"y": SCALE})
    model.compile(poe.default_optimizer("tiny", 200, {"trainer.learning_rate": 0.01}))
    model.fit(*bars(640, 0), epochs=10, verbose=0)
    return model


@pytest.fixture
def model(trained):
    trained.calibrate(*bars(400, 1), tolerable_error=2.0, decisions=WIDE)
    return trained


def predict(model, **changes):
    return model.predict_on_batch(NEW | changes)


def test_its_own_kind_is_familiar_and_gets_answers(model):
    found = predict(model)
    assert found["familiar"].mean() >= 0.97 and found["y_accepted"].mean() > 0.9
    assert found["wide"][LENGTHS >= 12].mean() > 0.8 and found["wide"][LENGTHS < 12].mean() <= 0.06


@pytest.mark.parametrize(
    "changes",
    [
        {"image": np.random.default_rng(0).integers(0, 256, NEW["image"].shape, "uint8")},
        {"image": np.full_like(NEW["image"], 110)},
        {"image": NEW["image"].transpose(0, 2, 1, 3)},
        {"pose": NEW["pose"] + 30},
    ],
    ids=["noise", "flat", "turned", "vector"],
)
def test_an_unfamiliar_input_gets_no_confident_answer(model, changes):
    found = predict(model, **changes)
    assert not (found["familiar"] | found["y_accepted"] | found["wide"]).any()
    assert (found["y_lower"] == 4).all() and (found["y_upper"] == 19).all()


def test_calibrating_on_a_new_camera_makes_it_familiar(model):
    green = bars(400, 3, (60, 200, 60))[0]
    assert predict(model, **green)["familiar"].mean() < 0.05
    model.calibrate(*bars(300, 4, (60, 200, 60)))
    assert predict(model, **green)["familiar"].mean() >= 0.96
    assert predict(model)["familiar"].mean() >= 0.96 and "wide" not in predict(model)


def test_the_variance_rises_with_damage_that_it_was_not_fitted_to(model):
    striped = NEW["image"].copy()
    striped[:, :, ::3] = 0
    before, after = predict(model), predict(model, image=striped)
    assert np.mean(after["poe_score"] > before["poe_score"]) > 0.9
    assert np.mean(after["y_std"] > before["y_std"]) > 0.9


def test_a_saved_model_and_an_int8_file_keep_it_all(model, tmp_path):
    mixed = NEW | {"image": np.where(np.arange(400)[:, None, None, None] % 2, NEW["image"], 0)}
    expected = model.predict_on_batch(mixed)
    model.save(tmp_path / "model.keras")
    found = keras.saving.load_model(tmp_path / "model.keras").predict_on_batch(mixed)
    for key, values in expected.items():
        np.testing.assert_array_equal(found[key], values)
    path, few = tmp_path / "model.tflite", {key: x[:64] for key, x in NEW.items()}
    poe.export.tflite(model, path, few, "int8", calibration_data=bars(400, 1), verbose=False)
    found = poe.export.load_tflite(path)(mixed)
    assert not found["familiar"][::2].any() and found["familiar"][1::2].mean() > 0.95
    assert found["wide"].dtype == bool and np.mean(found["wide"] == expected["wide"]) > 0.9


@pytest.mark.parametrize(("subjects", "narrows"), [(1000, True), (20, False)])
def test_only_many_calibration_subjects_narrow_a_limit_that_is_too_wide(subjects, narrows):
    random, layout = np.random.default_rng(0), references.Layout([slice(0, 8), slice(8, 16)], 2, 0)
    train, held_out, new = (random.normal(size=(count, 16)) for count in (300, 1000, 5000))
    train[:5] *= 1.7
    known = references.from_training(train, train[:, :0], np.arange(300), layout)
    people = np.arange(1000) % subjects
    used = references.with_calibration(known, held_out, held_out[:, :0], people, layout).references
    alarms = np.mean(used[0].radius(used[0].log_distances(new, layout)) > used[0].limit)
    assert (used[0].limit < known.trained.limit) == narrows
    assert alarms <= 0.02
