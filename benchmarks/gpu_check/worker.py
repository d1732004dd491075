"""Trains a group's cases in one process, and exports the last. A failure ends the process.

python -m benchmarks.gpu_check.worker JOB.json INDEX
"""

import sys
from pathlib import Path

import keras_poe as poe
from benchmarks.gpu_check.images import TARGET
from keras_poe import console, files


def main() -> None:
    path, is_chief = Path(sys.argv[1]), sys.argv[2] == "0"
    job = files.read_json(path)
    console.load_tensorflow()
    for name, settings in job["runs"].items():
        run = poe.train(job["labels"], TARGET, path.parent / name, settings)
    for precision in job["exports"] if is_chief else ():
        output = run.path / f"{precision}.tflite"
        # Each call compares its file, and the first also the SavedModel, with the Keras model.
        report = run.export(None if precision == "float32" else precision, output)
        found = {"latency_ms": report.latency_ms, "difference": report.mean_difference}
        files.write_json(output.with_suffix(".json"), found)


if __name__ == "__main__":
    main()
