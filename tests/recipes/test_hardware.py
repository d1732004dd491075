"""The paths that GPUs take by default, run on the CPU."""

import json

import pytest

from recipes import cli
from tests.recipes.photos import train_arguments


@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_with_xla_learns(labels, tmp_path, precision):
    settings = f"runtime.precision={precision},runtime.xla=true,trainer.learning_rate=0.02"
    assert cli.main(train_arguments(labels, tmp_path, f"{settings},trainer.epochs=8")) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["training"]["hardware"].endswith(f"{precision}, XLA")
    assert metrics["targets"]["level"]["mae"] < 0.5 * metrics["targets"]["level"]["baseline_mae"]
