"""Real sweeps on a small label file: what is trained, skipped, resumed, refused and shown."""

import json
import shutil

import numpy as np
import pytest

from keras_poe.data import prepared as data
from keras_poe.training import checkpoint, driver
from recipes import cli, experiments
from recipes.experiments.experiment import Figure
from recipes.sweeps import tables, text
from recipes.sweeps.plan import Comparison, Line, Variant
from recipes.sweeps.scores import Outcome
from tests.experiments.support import plan_of
from tests.recipes.photos import QUICK

NO_EMBEDDING = "--params_override=model.embedding.enabled=false"  # It is quicker to trace.


def sweep(labels, folder, *arguments):
    given = [f"--data={labels}", "--targets=level", f"--params_override={QUICK}"]
    return cli.main(["sweep", *given, f"--model_dir={folder}", *arguments])


def count_calls(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or function(*args))
    return calls


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


def test_a_comparison_is_interrupted_resumed_shown_again_and_guarded(
    labels, tmp_path, monkeypatch, capsys
):
    labels = shutil.copytree(labels.parent, tmp_path / "data") / labels.name
    folder, arguments = tmp_path / "sweep", ["--folds=2", "--heads=ranking,corn", NO_EMBEDDING]
    saved, save = [], checkpoint.Checkpoints.save

    def save_and_stop_in_the_second_run(self, variables, progress):
        save(self, variables, progress)
        saved.append(len(progress.history))
        if len(saved) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint.Checkpoints, "save", save_and_stop_in_the_second_run)
    assert sweep(labels, folder, *arguments) == 130
    loads, runs = count_calls(monkeypatch, data, "load"), count_calls(monkeypatch, driver, "train")
    assert sweep(labels, folder, *arguments) == 0
    assert (len(loads), len(runs), saved) == (1, 3, [1, 2] * 4)  # No epoch ran twice.
    assert not set(runs[1][2].test.names) & set(runs[0][2].test.names)
    printed = capsys.readouterr().out

    for row, head in zip(read(folder / "sweep.json")["rows"], ("ranking", "corn"), strict=True):
        paths = [folder / f"default+head={head}/fold{fold}_seed0" for fold in range(2)]
        errors = [read(path / "metrics.json")["targets"]["level"]["mae"] for path in paths]
        mean, deviation = np.mean(errors), np.std(errors, ddof=1)
        assert row["measured"]["mae"] == pytest.approx({"mean": mean, "deviation": deviation})
        shown = text.figure("mae", Figure(mean, deviation))
        assert shown in printed
        assert f"| head = {head} | 2 | {shown} |" in (folder / "sweep.md").read_text("utf-8")

    assert sweep(labels, folder, *arguments) == 0
    assert capsys.readouterr().out == printed
    assert sweep(labels, folder, *arguments, "--params_override=trainer.epochs=3") == 1
    assert "`trainer.epochs` was 2 and is now 3" in capsys.readouterr().err
    labels.write_text(labels.read_text().replace("images/7.png,70", "images/7.png,60"))
    assert sweep(labels, folder, *arguments) == 1
    assert "other images or labels" in capsys.readouterr().err
    assert len(runs) == 3


def test_a_diverged_run_is_marked_and_the_rest_go_on(labels, tmp_path, monkeypatch, capsys):
    arguments = ["--vary=trainer.learning_rate=1e30,0.01", NO_EMBEDDING]
    assert sweep(labels, tmp_path, *arguments) == 0
    assert "0 (+1 diverged)" in capsys.readouterr().out
    bad, good = read(tmp_path / "sweep.json")["rows"]
    assert bad["runs"][0]["diverged"] and not bad["measured"] and good["measured"]["mae"]
    runs = count_calls(monkeypatch, driver, "train")
    assert sweep(labels, tmp_path, *arguments) == 0
    assert not runs


def test_a_later_table_adds_the_report_and_seeds_to_earlier_runs(labels, tmp_path, monkeypatch):

    table = experiments.TABLES["poe_table_11"]
    row = table.rows[2]
    monkeypatch.setitem(experiments.TABLES, table.name, type(table)(table.name, "Last", [row]))
    small = "--params_override=model.embedding.units=8"
    assert sweep(labels, tmp_path, f"--experiment={row.experiment}", small, "--seeds=2") == 0
    first, second = (run["scores"] for run in read(tmp_path / "sweep.json")["rows"][0]["runs"])
    assert first["epoch_minutes"] > 0
    assert first["mae"] != second["mae"] and "violated_triplets" not in first
    runs = count_calls(monkeypatch, driver, "train")
    assert sweep(labels, tmp_path, "--table=poe_table_11", small) == 0
    (found,) = read(tmp_path / "poe_table_11.json")["rows"]
    assert not runs and 0 <= found["measured"]["violated_triplets"]["mean"] <= 1
    assert found["published"]["violated_triplets"]["mean"] == 0.1558


def test_a_mistaken_head_is_refused_before_any_training(labels, tmp_path, capsys):
    assert sweep(labels, tmp_path, "--heads=ranking,cron") == 1
    assert "Did you mean 'corn'?" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("ends", "minutes"), [([600, 630, 660, 900], "0.5000"), ([90], "1.500")])
def test_the_running_time_leaves_out_the_first_epoch(ends, minutes, tmp_path):
    plan = plan_of("--table=or_running_time")
    metrics = {
        "targets": {angle: {"mae": 4, "unit": "degrees"} for angle in ("yaw", "pitch")},
        "training": {"history": [{"seconds": end} for end in ends]},
    }
    outcomes = {v.path: [Outcome.of(tmp_path, metrics, [])] for v in plan.variants.values()}
    tables.write(plan.comparisons[0], outcomes, tmp_path, [])
    written = (tmp_path / "or_running_time.md").read_text("utf-8")
    assert "| Runs | epoch minutes | published |" in written
    assert f"| FSA-Net, Ordinal + OR | 1 | {minutes} | 5.36 |" in written


def test_a_table_worked_by_hand(tmp_path):
    def outcome(*errors):
        targets = dict(zip(("<b>", "y|z"), ({"mae": e, "unit": ""} for e in errors), strict=False))
        return Outcome.of(tmp_path / "run", {"targets": targets} if errors else None, [])

    a, b = Variant(tmp_path / "a", None), Variant(tmp_path / "b", None)
    outcomes = {
        a.path: [outcome(1, 3), outcome(3, 5), outcome(5, 7)],
        b.path: [outcome(3, 5), outcome(), outcome(11, 13)],
    }
    lines = [Line("a", [a], {"mae": Figure(2.5, 0.01)}), Line("both", [a, b], {})]
    tables.write(Comparison("t", "[x](y)", lines, []), outcomes, tmp_path, [])
    assert (tmp_path / "t.md").read_text("utf-8").splitlines()[:6] == [
        r"# \[x\](y)",
        "",
        r"|  | Runs | \<b\> MAE | y\|z MAE | mean MAE | published |",
        "|---|---|---|---|---|---|",
        "| a | 3 | 3.000 ± 2.000 | 5.000 ± 2.000 | 4.000 ± 2.000 | 2.50 ± 0.01 |",
        "| both | 2 (+1 diverged) | 5.000 ± 4.243 | 7.000 ± 4.243 | 6.000 ± 4.243 |  |",
    ]
