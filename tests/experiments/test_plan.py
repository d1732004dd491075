"""Which runs a sweep's flags ask for."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_poe.errors import UserError
from recipes.sweeps import text
from recipes.sweeps.plan import _folder_name
from tests.experiments.support import plan_of

OWN = ("--data=labels.csv", "--targets=age")


def configs(plan):
    return [line.variants[0].config for line in plan.comparisons[0].lines]


def test_shrinking_keeps_each_variant():
    shrink = "model.backbone=tiny,data.image_size=28,model.embedding.units=8"
    plan = plan_of(
        "--table=poe_table_3", *OWN, f"--params_override={shrink},model.embedding.vib_weight=0.5"
    )
    embeddings = [config.model.embedding for config in configs(plan)]
    assert [(e.enabled, e.ordinal_weight, e.vib_weight) for e in embeddings] == 2 * [
        (False, 1e-4, 0.5),
        (True, 0, 0),
        (True, 1e-4, 0),
        (True, 0, 0.5),
        (True, 1e-4, 0.5),
    ]
    for config in configs(plan):
        assert (config.model.backbone, config.data.resize, config.data.builder) == ("tiny", 32, "")
        assert not (config.model.start_from or config.runtime.report or config.runtime.export)
    assert "not yours" in plan.comparisons[0].notes[0]


def test_tables_share_runs_and_own_data_takes_one_data_set():
    tables = "--table=or_table_2,or_table_3,or_table_4"
    assert len(plan_of(tables).variants) == 18
    assert len(plan_of(tables, *OWN).variants) == 9
    assert len(plan_of("--table=poe_table_6").variants) == 24
    assert len(plan_of("--table=poe_table_6", *OWN).variants) == 6
    both = plan_of("--table=poe_table_3,poe_table_11")
    assert [v.config.runtime.report for v in both.variants.values()].count(True) == 6
    assert set(both.variants) == set(plan_of("--table=poe_table_3").variants)


def test_varied_settings_multiply_and_win_over_overrides():
    plan = plan_of(
        *OWN,
        "--heads=ranking,corn",
        "--vary=data.image_size=[8,16],32",
        "--params_override=model.head=coral",
        "--folds=3",
    )
    assert [(c.model.head, c.data.image_size, c.data.folds) for c in configs(plan)] == [
        ("ranking", [8, 16], 3),
        ("ranking", 32, 3),
        ("corn", [8, 16], 3),
        ("corn", 32, 3),
    ]


def test_another_head_loses_the_recipes_head_settings_and_published_score():
    plan = plan_of("--experiment=or_mpii_gaze", "--heads=ordered,classification")
    own, other = configs(plan)
    assert (own.model.decoding, own.model.layer_options["initial_gap"]) == ("count", 0)
    assert other.model.decoding != "count" and not other.model.layer_options
    assert [bool(line.published) for line in plan.comparisons[0].lines] == [True, False]


def test_pretraining_takes_the_overrides_that_are_not_about_morph():
    override = "trainer.epochs=2,data.protocol=subject_exclusive,data.manual_dir=raw"
    plan = plan_of("--table=poe_table_4", f"--params_override={override}")
    firsts = {v.pretraining.path: v.pretraining.config for v in plan.variants.values()}
    assert [path.name for path in firsts] == ["imdb_wiki", "imdb_wiki_embedded"]
    for variant in plan.variants.values():
        first, config = variant.pretraining.config, variant.config
        assert config.model.start_from == str(variant.pretraining.path)
        assert first.model.backbone == config.model.backbone
        assert (first.trainer.epochs, first.data.protocol, first.data.manual_dir) == (2, "", "raw")
    without = plan_of("--table=poe_table_4", "--nopretrain")
    assert "IMDB-WIKI" in without.comparisons[0].notes[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--table=poe_table_3", "--experiment=elpv"], "not both"),
        (["--table=poe_table_3", "--params_override=model.head=corn"], "rows apart"),
        (["--experiment=elpv", "--params_override=data.fold=1"], "--folds"),
        (["--experiment=elpv", "--vary=trainer.epoch=1,2"], "--vary: .*trainer.epochs"),
        (["--experiment=elpv", "--vary=1,2"], "--vary: expected key=value"),
        (["--experiment=elpv", "--vary=model.head=corn", "--heads=coral"], "one list"),
        (["--experiment=elpv", *(f"--vary=k{i}=1,2" for i in range(40))], "the limit is 1,000"),
        ([], "Nothing to train on"),
    ],
)
def test_mistaken_flags_are_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        plan_of(*arguments)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=300), min_size=2, max_size=2, unique=True))
def test_each_value_gets_a_plain_folder_name_of_its_own(values):
    names = {_folder_name("default", {"model.backbone": value}) for value in values}
    assert len(names) == 2
    assert all(re.fullmatch(r"default\+[a-z0-9_.+=-]{1,200}", name) for name in names)


@settings(derandomize=True, deadline=None)
@given(st.text("ab \n|<>[]()*_`\\&#!:/"))
def test_text_in_markdown_stays_text_in_its_cell(value):
    row = text.markdown([["head"], [value]]).splitlines()[2]
    assert re.sub(r"\\(.)", r"\1", row[2:-2]) == value.replace("\n", " ")
    assert not re.search(r"[|<>\[\]*_`&#\\]|://", re.sub(r"\\.", "", row[2:-2]))
