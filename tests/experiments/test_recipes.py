"""The experiments and tables as data, against the numbers printed in the papers."""

import re
import subprocess
import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds

import keras_poe as poe
import tfds_builders  # noqa: F401  Registers the builders.
from keras_poe.backbones import records
from keras_poe.config import overrides
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.errors import UserError
from recipes import cli, config_flags
from recipes.experiments import EXPERIMENTS, TABLES, poe_tables
from tests.experiments.support import config_of, parsed, plan_of
from tests.recipes.photos import ROOT

PAPERS = [name for name in EXPERIMENTS if name.startswith(("poe_", "or_", "imdb_wiki"))]


def make_head(model, scale):
    names = ("objective", "sampling", "num_samples", "dropout", "decoding", "loss_weight")
    names += ("second_loss_weight", "layer_options", "loss_options")
    head = poe.Head(model.head, **{name: getattr(model, name) for name in names})
    return head.make_layer(scale), head.make_losses(scale)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_an_experiment_names_what_its_builder_has(name):
    config = config_of(name)
    data = config.data
    for builder in filter(None, (data.builder, data.test_builder)):
        cls = tfds.builder_cls(builder)
        assert set(data.targets) <= set(cls.LABELS)
        assert data.protocol in ("", *cls.PROTOCOLS)
    assert {*data.scales, *data.mirror_negates} <= set(data.targets)
    assert config.model.backbone in records.RECORDS
    make_head(config.model, poe.Scale.range(0, 5))


@pytest.mark.parametrize("name", PAPERS)
def test_no_default_reaches_a_paper_recipe(name):
    free = {"model.start_from", "trainer.seed", "trainer.distillation.teachers"}
    settings = {key for key, _ in overrides.settings(ExperimentConfig())}
    shaping = {key for key in settings if key.startswith(("model.", "augment.", "trainer."))}
    assert shaping - free - set(EXPERIMENTS[name].changes) == set()


def test_poe_recipes_follow_section_4():
    config = config_of("poe_hci_classification")
    model, embedding, trainer = config.model, config.model.embedding, config.trainer
    assert (embedding.ordinal_weight, embedding.vib_weight) == (0.0001, 0.00001)
    assert (embedding.units, embedding.distance, embedding.margin) == (4096, "skl", 5)
    assert (model.objective, model.num_samples, embedding.noise) == ("expected", 50, "normalized")
    assert (trainer.epochs, trainer.batch_size, trainer.learning_rate) == (50, 32, 0.0001)
    assert trainer.learning_rate * trainer.head_rate_factor == pytest.approx(0.001)
    assert (config.data.resize, config.data.image_size, config.data.mirror) == (256, 224, True)
    assert config_of("poe_adience_ranking").trainer.head_rate_factor == 1
    baseline = config_of("poe_hci_classification_baseline")
    assert set(overrides.differences(config, baseline)) == {
        "name",
        "model.backbone",
        "model.embedding.enabled",
        "model.embedding.units",
    }


@pytest.mark.parametrize(
    ("name", "classifiers", "penalties"),
    [
        ("or_biwi_hopenet", [66, 66, 66], (1.5, 0.03, 0.2, 0.4, 0.8)),
        ("or_biwi_efficientnet", [66, 66, 66], (1.5, 0.03, 0.2, 0.4, 0.8)),
        ("or_morph2", [33], (0.5, 0.01, 0.2, 0.5, 1.0)),
        ("or_mpii_gaze", [10, 16], (0.5, 0.01, 0.2, 0.5, 1.0)),
        ("or_gaze_capture_tat", [15, 28], (1.0, 0.01, 0.5, 0.5, 1.0)),
    ],
)
def test_order_recipes_follow_the_papers_configuration(name, classifiers, penalties):
    config = config_of(name)
    for target, count in zip(config.data.targets, classifiers, strict=True):
        scale = poe.Scale.bins(0, 1, config.data.scales[target]["count"])
        layer, losses = make_head(config.model, scale)
        assert (layer.units, losses["loss"][0]) == (count, 1.0)
        names = ("plane_weight", "gap_weight", "norm_variance_weight", "min_gap", "max_gap")
        assert tuple(getattr(layer, name) for name in names) == penalties


def test_hopenet_crops_a_square_so_that_no_face_is_stretched():
    data = config_of("or_biwi_hopenet").data
    assert (data.box, data.resize, data.image_size) == ("hopenet_square", 240, 224)


def test_published_scores_give_the_gains_that_the_papers_state():
    def gain(name, metric="mae"):
        plain, ours = (EXPERIMENTS[n].published[metric].mean for n in (f"{name}_baseline", name))
        return plain - ours, round(100 * (1 - ours / plain), 1)

    assert gain("poe_hci_classification")[0] == pytest.approx(0.22)
    assert gain("poe_hci_classification", "accuracy")[0] == pytest.approx(-0.0574)
    assert gain("poe_adience_ranking", "accuracy")[0] == pytest.approx(-0.036)
    assert gain("poe_aesthetics_ranking")[0] == pytest.approx(0.037)
    assert gain("or_morph2")[1] == gain("or_mpii_gaze", "angular_error")[1] == 4.7
    assert gain("or_gaze_capture", "euclidean_error")[1] == 3.9
    minutes = [row.published["epoch_minutes"].mean for row in TABLES["or_running_time"].rows]
    assert np.diff(minutes)[::2] == pytest.approx([0.63, 0.86])


def test_published_means_are_those_of_their_parts():
    for row in TABLES["or_table_1a"].rows:
        parts = [row.published[f"mae/{angle}"].mean for angle in ("yaw", "pitch", "roll")]
        assert np.mean(parts) == pytest.approx(row.published["mae"].mean, abs=0.01)
    rows = TABLES["poe_table_6"].rows
    for overall in [row for row in rows[:6] if "POE" in row.label]:
        parts = [row.published for row in rows[6:] if row.label == overall.label]
        for metric in ("mae", "accuracy"):
            mean = np.mean([part[metric].mean for part in parts])
            assert mean == pytest.approx(overall.published[metric].mean, abs=0.001)


@pytest.mark.parametrize("name", TABLES)
def test_a_tables_rows_are_distinct_and_can_be_made(name):
    lines = plan_of(f"--table={name}").comparisons[0].lines
    assert len({line.label for line in lines}) == len(lines)
    assert len({repr([v.config for v in line.variants]) for line in lines}) == len(lines)
    for line in lines:
        assert line.published
        make_head(line.variants[0].config.model, poe.Scale.range(0, 5))


def test_a_run_has_one_published_error_across_the_tables():
    plan = plan_of(f"--table={','.join(table.name for table in poe_tables.TABLES)}")
    errors = {}
    for line in (line for comparison in plan.comparisons for line in comparison.lines):
        if "mae" in line.published:
            paths = tuple(variant.path for variant in line.variants)
            errors.setdefault(paths, []).append(line.published["mae"].mean)
    assert all(len(set(found)) == 1 for found in errors.values())
    assert max(errors.values(), key=len) == [2.35] * 6  # Tables 1, 3, 4, 8, 9 and 12.


def test_the_hinged_variants_have_no_other_penalty():
    lines = {line.label: line for line in plan_of("--table=or_table_4").comparisons[0].lines}
    for label, penalties, hinge in (
        ("GazeCapture, B.Only", ["gap"], None),
        ("GazeCapture, W.Only", [], 1.0),
        ("MPIIGaze, W.Only", [], 0.5),
        ("MPIIGaze, Comb.", [], 0.01),
    ):
        layer, losses = make_head(lines[label].variants[0].config.model, poe.Scale.range(0, 5))
        assert (layer.penalty_names, losses.get("order_loss", [None])[0]) == (penalties, hinge)


@pytest.mark.parametrize(
    ("settings", "resize"),
    [
        ("data.image_size=56", 64),
        ("data.image_size=28x56", [32, 64]),
        ("data.image_size=56,data.resize=256", 256),
        ("data.resize=null", None),
    ],
)
def test_the_resize_follows_the_image_size_unless_it_is_given(settings, resize):
    assert config_of("poe_hci_ranking", f"--params_override={settings}").data.resize == resize


def test_morph_asks_for_its_pretraining():
    with pytest.raises(UserError, match="--experiment=imdb_wiki_embedded"):
        config_flags.resolve(parsed("--experiment=poe_morph2_ranking"))
    for remedy in (
        "--params_override=model.start_from=earlier",
        "--params_override=model.pretrained=false",
        "--data=labels.csv",
    ):
        config_flags.resolve(parsed("--experiment=poe_morph2_ranking", remedy))


def test_list_shows_everything_without_tensorflow():
    code = "import sys, recipes.cli as c; c.main(['list']); assert 'tensorflow' not in sys.modules"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert {*EXPERIMENTS, *TABLES} <= set(printed.split())
    assert re.search(r"poe_adience_classification .*60\.5 ± 4\.4%, MAE 0\.47 ± 0\.06", printed)


def test_an_unknown_table_gets_a_suggestion(capsys, tmp_path):
    assert cli.main(["sweep", "--table=poe_tabel_3", f"--model_dir={tmp_path}"]) == 1
    assert "Did you mean `poe_table_3`?" in capsys.readouterr().err


def test_the_manual_names_every_table_and_recipe():
    page = (ROOT / "docs/recipes.md").read_text(encoding="utf-8")
    names = [*TABLES, *(name for name in EXPERIMENTS if not name.endswith("_baseline"))]
    assert [name for name in names if f"`{name}`" not in page] == []
