"""Experiments from raw files in each data set's real format, through training, to export.

By default a set of them runs that holds every builder and every backbone. With
KERAS_POE_ALL_EXPERIMENTS=1 all do. KERAS_POE_ALL_EXPERIMENTS=quick also runs all, but those
beyond the default set get the `tiny` backbone.
"""

import json
import math
import os
import shutil

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from keras_poe.backbones.networks import inverted_residual, resnet, vgg
from keras_poe.data.run_folder import RunFolder
from keras_poe.evaluation import calibrating
from recipes import cli
from recipes.experiments import EXPERIMENTS
from tests.builders.fixtures import WRITERS, write_fixture
from tests.builders.fixtures.files import write_image
from tests.experiments.support import config_of

ALL = os.environ.get("KERAS_POE_ALL_EXPERIMENTS", "")
TINY = {"model.backbone": "tiny"}
NO_EXPORT = {"runtime.export": False}
ONE_ANGLE = {"data.targets": ["yaw"]}  # Each target takes seconds to trace and to calibrate.
COVERING = {
    "rendered_eyes": {},
    "elpv": {},
    "utkface": TINY | NO_EXPORT,
    "pointing04": TINY | NO_EXPORT | {"data.targets": ["pan"]},
    "poe_adience_classification": {},
    "poe_aesthetics_regression": TINY | NO_EXPORT,
    "poe_hci_ranking_baseline": NO_EXPORT,  # The export of Adience has the same operations.
    "or_biwi_hopenet": NO_EXPORT,  # So has that of `elpv`.
    "or_biwi_fsanet": NO_EXPORT | ONE_ANGLE,  # tests/backbones converts it.
    "or_biwi_efficientnet": ONE_ANGLE,
    "or_mpii_gaze": NO_EXPORT,  # Adience's has its layers, and `rendered_eyes` its inputs.
    "or_gaze_capture_tat": {},
}


@pytest.fixture(scope="module")
def reduced(tmp_path_factory):
    """Settings that shrink any experiment, and point it to the raw files."""
    raw = tmp_path_factory.mktemp("raw")
    for name in WRITERS:
        write_fixture(name, raw)
    # Copies of test images are not trained on.
    for frame in raw.glob("gazecapture/*/frames/*.jpg"):
        own = frame.with_name(f"{frame.parents[1].name}{frame.name}")
        write_image(own, (120, 160))
        own.replace(frame)
    return {
        "data.manual_dir": str(raw),
        "data.tfds_dir": str(tmp_path_factory.mktemp("tfds")),
        "data.image_size": 36,
        "data.max_examples": 12,
        "model.pretrained": False,
        "trainer.epochs": 1,
        "trainer.batch_size": 12,
        "runtime.precision": "float32",
        "runtime.report": False,
    }


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # A run holds up to 300 MB.
    keras.backend.clear_session()


@pytest.fixture(autouse=True)
def smaller_networks(monkeypatch):
    """Each keeps every kind of block that it has. tests/backbones checks them at full size."""
    dense, conv, stages = vgg.dense_relu, vgg.conv_relu, resnet._resnet
    monkeypatch.setattr(vgg, "dense_relu", lambda x, name, units: dense(x, name, 64))
    if ALL == "1":
        return
    monkeypatch.setattr(vgg, "conv_relu", lambda x, name, filters, size: conv(x, name, 16, size))
    monkeypatch.setattr(resnet, "_resnet", lambda x, branch, depths: stages(x, branch, (1, 1)))
    blocks = zip(inverted_residual.EFFICIENTNET_B0, (1, 2, 1, 0, 0, 0, 0), strict=True)
    monkeypatch.setattr(inverted_residual, "EFFICIENTNET_B0", [x[:count] for x, count in blocks])
    monkeypatch.setattr(calibrating, "_CURVE", ())  # Only the report draws it.


def as_flag(settings):
    return f"--params_override={json.dumps(settings)}"


@pytest.mark.parametrize("name", EXPERIMENTS if ALL else COVERING)
def test_from_raw_files_to_export(name, reduced, folder):
    own, settings = config_of(name), dict(reduced)
    if ALL != "1":
        settings |= COVERING.get(name, TINY) | ({"runtime.export": True} if ALL else {})
    if own.model.embedding.units:
        settings["model.embedding.units"] = 16
    if own.data.builder == "rendered_eyes":
        settings["data.builder"] = "rendered_eyes/tiny"
    settings["trainer.distillation.rounds"] = min(2, own.trainer.distillation.rounds)
    arguments = ["train", f"--experiment={name}", f"--model_dir={folder}", as_flag(settings)]
    assert cli.main(arguments) == 0

    metrics = json.loads((folder / "metrics.json").read_text(encoding="utf-8"))
    targets = settings.get("data.targets", own.data.targets)
    assert list(metrics["targets"]) == targets
    for metric in ("mae", *EXPERIMENTS[name].published):
        metric, _, target = metric.partition("/")
        if target in ("", *targets):
            assert math.isfinite((metrics | metrics["targets"][target or targets[0]])[metric])
    if RunFolder(folder).load_config().runtime.export:
        assert (folder / "saved_model/saved_model.pb").exists()
        runner = Interpreter(str(folder / "model.tflite")).get_signature_runner()
        assert set(runner.get_input_details()) == {"image", *own.data.inputs}
        assert set(runner.get_output_details()) >= set(targets)


def test_a_sweep_pretrains_on_imdb_wiki_once_for_all_morph_runs(reduced, folder, capsys):
    settings = reduced | TINY | {"model.pretrained": True, "model.embedding.units": 16}
    settings["trainer.learning_rate"] = 0.0  # So that the runs end with the weights they got.
    name = "poe_morph2_ranking"
    arguments = ["sweep", f"--experiment={name}", f"--model_dir={folder}", as_flag(settings)]
    assert cli.main([*arguments, "--folds=1", "--seeds=2"]) == 0
    printed = capsys.readouterr()
    assert printed.err.count("Pre-training") == 1 and "2.43 ± 0.01" in printed.out
    first = RunFolder(folder / "pretraining/imdb_wiki_embedded").load_model()
    then = RunFolder(folder / name / "fold0_seed1").load_model()
    np.testing.assert_array_equal(first.embedding.mean.kernel, then.embedding.mean.kernel)
    assert cli.main([*arguments, "--folds=6"]) == 1
    assert "the protocol has 5" in capsys.readouterr().err


def test_the_default_set_holds_every_builder_and_backbone():
    def parts(config):
        return {config.data.builder, config.data.test_builder, config.model.backbone}

    covered = {"morph2", "imdb_wiki"}  # By the sweep above.
    covered.add("columbia_gaze")  # It needs face models; tests/builders stands in for them.
    for name, settings in COVERING.items():
        covered |= parts(config_of(name, as_flag(settings)))
    assert covered >= {part for name in EXPERIMENTS for part in parts(config_of(name))}
    assert covered >= set(WRITERS)
