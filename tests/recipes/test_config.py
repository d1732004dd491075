import dataclasses
import inspect
import re
import subprocess
import sys

import pytest
from absl import flags
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_poe.config import overrides
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.errors import UserError
from recipes import cli, config_flags
from tests.recipes.photos import ROOT


def resolve(*arguments):
    values = flags.FlagValues()
    config_flags.define(values)
    values(["keras-poe", *arguments])
    return config_flags.resolve(values)


def test_experiment_then_file_then_params(tmp_path):
    (tmp_path / "a.yaml").write_text("trainer:\n  epochs: 3\n  seed: 4\n  learning_rate: 1e-2\n")
    config = resolve(
        "--params_override=trainer.epochs=5",
        f"--config_file={tmp_path / 'a.yaml'}",
        "--experiment=rendered_eyes",
    )
    assert (config.trainer.epochs, config.trainer.seed, config.trainer.learning_rate) == (
        5,
        4,
        0.01,
    )
    assert config.model.backbone == "eye_net"


@pytest.mark.parametrize(
    ("text", "section", "key", "value"),
    [
        ("data.image_size=[64,128],trainer.seed=1", "data", "image_size", [64, 128]),
        ("data.image_size=64,128", "data", "image_size", [64, 128]),
        ("data.targets=pan,tilt,trainer.seed=1", "data", "targets", ["pan", "tilt"]),
        ("data.mirror_negates=pan", "data", "mirror_negates", ["pan"]),
        ("data.units.age=years", "data", "units", {"age": "years"}),
        ("data.scales.a={low: 0, high: 9}", "data", "scales", {"a": {"low": 0, "high": 9}}),
        (
            "model.backbone=hf://timm/resnet18.a1_in1k",
            "model",
            "backbone",
            "hf://timm/resnet18.a1_in1k",
        ),
        ("model.layer_options.max_gap=null", "model", "layer_options", {"max_gap": None}),
        ("model.soft_labels.kind=beta", "model", "soft_labels", {"kind": "beta"}),
        ("runtime.distribution_strategy=off", "runtime", "distribution_strategy", "off"),
        ("data.path='a,b.csv'", "data", "path", "a,b.csv"),
        ("{trainer: {epochs: 7}}", "trainer", "epochs", 7),
    ],
)
def test_params_override(text, section, key, value):
    config = overrides.override(ExperimentConfig(), overrides.parse_params(text))
    assert getattr(getattr(config, section), key) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trainer.epoch=3", "unknown key `trainer.epoch`. Did you mean `trainer.epochs`?"),
        ("batch_size=3", "Did you mean `trainer.batch_size`?"),
        ("trainer.image_size=3", "Did you mean `data.image_size`?"),
        ("trainer.epochs=many", "`trainer.epochs` cannot be 'many'"),
        ("trainer.epochs.x=1", "`trainer.epochs` cannot be {'x': 1}"),
        ("trainer.epochs=0", "`trainer.epochs` must be from 1"),
        ("trainer.optimizer=adma", "must be one of ['muon', 'adam', 'sgd']"),
        ("epochs", "expected key=value"),
        ("data.targets=[a", "not valid YAML"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(UserError, match=re.escape(message)):
        resolve("--data=x.csv", f"--params_override={text}")


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(
        st.text(st.characters(categories=("L", "N", "P", "S", "Zs")), min_size=1)
        | st.sampled_from(["no", "1e3", "${a}", "???", "007"]),
        max_size=3,
    )
)
def test_a_saved_config_reads_back_the_same(tmp_path_factory, names):
    config = ExperimentConfig()
    config.data.grades = config.data.targets = names
    path = tmp_path_factory.getbasetemp() / "config.yaml"
    path.write_text(overrides.to_yaml(config), encoding="utf-8")
    assert overrides.override(ExperimentConfig(), overrides.read_file(path)) == config


def test_help_list_and_mistakes_answer_without_tensorflow():
    program = """
import sys
from recipes import cli
assert cli.main(["--help"]) == cli.main(["list"]) == 0
assert all(cli.main([name, "--help"]) == 0 for name in cli.COMMANDS)
assert cli.main(["train", "--model_dir=x", "--data=x", "--params_override=a=1"]) == 1
assert "tensorflow" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "rendered_eyes" in done.stdout
    assert "--params_override" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "Did you mean `train`?"),
        (["train", "--model_dir=x", "--experiment=rendered_eye"], "Did you mean `rendered_eyes`?"),
        (["train", "--model_dir=x", "--target=age"], "Did you mean: targets"),
        (["train", "--data=x"], "--model_dir"),
        (["train", "--model_dir=x"], "Nothing to train on"),
        (["evaluate", "--model_dir=nowhere"], "nowhere is not the folder of a run"),
    ],
)
def test_a_mistaken_command_gives_one_message(arguments, message, capsys):
    assert cli.main(arguments) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        "model:\n  layer_options: &a\n    x: *a\n",
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
        "name: " + "[" * 5000,
    ],
    ids=["itself", "doubling", "nested"],
)
def test_endless_files_are_refused(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UserError, match=r"too large for settings|not valid YAML"):
        overrides.read_file(tmp_path / "a.yaml")


def test_an_experiment_can_train_some_of_its_targets():
    assert resolve("--experiment=pointing04", "--targets=tilt").data.mirror_negates == []
    config = resolve("--experiment=rendered_eyes", "--targets=gaze_yaw")
    assert list(config.data.scales) == ["gaze_yaw"] and not config.evaluation.joint_metric


def test_defaults_are_the_librarys():
    import keras_poe as poe

    model, head = ExperimentConfig().model, poe.Head()
    assert model.head == head.method
    for field in dataclasses.fields(head)[1:]:
        assert getattr(model, field.name) == getattr(head, field.name)
    parts = (poe.layers.GaussianEmbedding, poe.OrdinalRegressor, poe.losses.OrdinalDistributionLoss)
    library = {
        n: p.default for part in parts for n, p in inspect.signature(part).parameters.items()
    }
    own = poe.OrdinalRegressor(poe.layers.GaussianDense(1), {"y": poe.Scale([0, 1])}).embedding
    library["noise"] = own.noise
    for name, value in vars(model.embedding).items():
        assert name == "enabled" or value == library[name]


def test_every_setting_is_documented():
    page = (ROOT / "docs/configuration.md").read_text()
    keys = [key for key, _ in overrides.settings(ExperimentConfig()) if key != "name"]
    assert [key for key in keys if f"`{key}`" not in page] == []
