"""What `make gpu-check` plans and how it judges, without its minutes of training."""

import json
import sys

import pytest

from benchmarks.gpu_check import __main__ as command
from benchmarks.gpu_check import plan, processes, results
from keras_poe.config import checks, overrides
from keras_poe.config.experiment import ExperimentConfig


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        ("", [("CPU", 1, [""]), ("CPU", 2, [""]), ("CPU", 2, ["", ""])]),
        ("4", [("GPU", 1, ["4"]), ("CPU", 2, [""]), ("CPU", 2, ["", ""])]),
        ("01234", [("GPU", 1, ["0"]), ("GPU", 5, ["0,1,2,3,4"]), ("GPU", 4, ["0,1", "2,3"])]),
    ],
)
def test_every_strategy_meets_every_precision(gpus, expected):
    groups = plan.groups(list(gpus))
    assert [(g.cases[0].kind, g.cases[0].replicas, g.visible) for g in groups] == expected
    cases = [case for group in groups for case in group.cases]
    assert len({case.name for case in cases}) == len(cases)
    assert len({(case.strategy, case.precision) for case in cases}) == 9
    for case in cases:
        checks.check(overrides.override(ExperimentConfig(), case.settings))


def write_run(folder, hardware, mae=0.2, epoch=0.5):
    history = [{"seconds": 30 + epoch * index} for index in range(5)]
    metrics = {
        "training": {"hardware": hardware, "history": history},
        "targets": {"level": {"mae": mae, "baseline_mae": 2.5}},
    }
    folder.mkdir(parents=True)
    (folder / "metrics.json").write_text(json.dumps(metrics))


def test_speed_scaling_and_each_way_to_fail(tmp_path):
    single, mirrored, _ = (group.cases for group in plan.groups(["0", "1"]))
    folders = {case: tmp_path / case.name for case in (*single[:3], *mirrored[:2])}
    write_run(folders[single[0]], "the GPU, float32")
    write_run(folders[single[1]], "the CPU, mixed_bfloat16")
    write_run(folders[single[2]], "the GPU, mixed_float16", mae=2.0)
    write_run(folders[mirrored[0]], "2 GPU replicas, float32", epoch=0.625)
    rows = results.training(folders)
    assert [row["Result"].removeprefix("FAILED: it ") for row in rows] == [
        "ok",
        "ran on the CPU, mixed_bfloat16",
        "did not learn",
        "ok",
        "did not finish",
    ]
    assert (rows[0]["Images/s"], rows[3]["Scaling"]) == (20 * 64 / 0.5, 1.6)


def test_a_process_that_dies_fails_the_command_with_its_last_words(tmp_path, monkeypatch, capsys):
    (tmp_path / "benchmarks/gpu_check").mkdir(parents=True)
    (tmp_path / "benchmarks/__init__.py").touch()
    (tmp_path / "benchmarks/gpu_check/worker.py").write_text(
        "import sys, time; time.sleep(60 * int(sys.argv[2])); sys.exit('no kernel')"
    )
    monkeypatch.setattr(processes, "_ROOT", tmp_path)
    monkeypatch.setattr(processes, "STEPS", 1)
    monkeypatch.setattr(command, "find_gpus", list)
    monkeypatch.setattr(command.tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "argv", ["gpu_check"])
    with pytest.raises(SystemExit, match=r"(?s)multi_worker_mirrored: .*no kernel.*FAILED"):
        command.main()
    assert "| ok |" not in capsys.readouterr().out
