"""Judging the runs and exports from the files that they left."""

from pathlib import Path

import numpy as np

from benchmarks.common import Row
from benchmarks.gpu_check.images import TARGET
from benchmarks.gpu_check.plan import STEPS, Case
from keras_poe import files

PASSED = "ok"
_MAX_ERROR = 0.5  # As a share of the error of a constant guess.


def training(folders: dict[Case, Path]) -> list[Row]:
    """Scaling is against one device of the same kind, in the same precision and without XLA."""
    found = {case: _judge(case, folder) for case, folder in folders.items()}
    rows = []
    for case, (speed, error, result) in found.items():
        single = found.get(Case("one_device", case.kind, 1, case.precision), [None])[0]
        rows.append(
            {
                "Strategy": case.strategy,
                "Hardware": case.hardware,
                "Images/s": speed or "",
                "Scaling": speed / single if speed and single else "",
                "Test MAE": "" if error is None else error,
                "Result": result,
            }
        )
    return rows


def export(case: Case, folder: Path, precision: str) -> Row:
    path = folder / f"{precision}.json"
    whole = path.exists() and (folder / "saved_model/saved_model.pb").exists()
    found = files.read_json(path) if whole else {}
    return {
        "Trained on": case.hardware,
        "Strategy": case.strategy,
        "Export": f"{'SavedModel, and ' * (precision == 'float32')}TFLite in {precision}",
        "Images/s": 1e3 / found["latency_ms"] if found else "",
        "Mean difference": found.get("difference", ""),
        "Result": PASSED if found else "FAILED: it was not written",
    }


def _judge(case: Case, folder: Path) -> tuple[float | None, float | None, str]:
    """Images a second, the test error, and the verdict."""
    if not (folder / "metrics.json").exists():
        return None, None, "FAILED: it did not finish"
    metrics = files.read_json(folder / "metrics.json")
    trained, scores = metrics["training"], metrics["targets"][TARGET]
    # The differences leave out the first epoch, which traces and compiles.
    epoch = np.median(np.diff([row["seconds"] for row in trained["history"]]))
    speed, error = STEPS * case.batch_size / float(epoch), scores["mae"]
    if trained["hardware"] != case.hardware:
        return speed, error, f"FAILED: it ran on {trained['hardware']}"
    if error is None or not error < _MAX_ERROR * scores["baseline_mae"]:
        return speed, error, "FAILED: it did not learn"
    return speed, error, PASSED
