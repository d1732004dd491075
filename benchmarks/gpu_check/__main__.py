"""Trains with every strategy and precision, exports, and prints images/s and scaling.

    python -m benchmarks.gpu_check [--minutes 20]

It needs no data and no network. Its status is 1 if anything failed, and the logs are then kept.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.__main__ import table
from benchmarks.gpu_check import plan, processes, results
from keras_poe import console

_EXPORTS = ("float32", "float16", "int8")


def find_gpus() -> list[str]:
    """The usable GPUs, as CUDA_VISIBLE_DEVICES names them."""
    console.load_tensorflow()
    import tensorflow as tf

    count = len(tf.config.list_physical_devices("GPU"))
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return visible.split(",")[:count]
    if not count and shutil.which("nvidia-smi"):
        sys.exit(
            "FAILED: this machine has NVIDIA's driver, but TensorFlow can use no GPU. Run "
            f'`{sys.executable} -m pip install ".[gpu]"`, or set CUDA_VISIBLE_DEVICES= to check '
            "only the CPU."
        )
    return [str(index) for index in range(count)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--minutes", type=float, default=20, help="the limit for each strategy")
    minutes, gpus = parser.parse_args().minutes, find_gpus()
    root = Path(tempfile.mkdtemp(prefix="gpu_check_"))
    folders: dict[plan.Case, Path] = {}
    exports, problems = [], []
    for number, group in enumerate(plan.groups(gpus)):
        first, last, folder = group.cases[0], group.cases[-1], root / str(number)
        print(f"{first.strategy}: {len(group.cases)} runs in {folder}", file=sys.stderr)
        precisions = _EXPORTS[:1] if number else _EXPORTS  # Quantizing is alike after any strategy.
        if problem := processes.run(group, precisions, folder, minutes):
            problems.append(f"{first.strategy}: {problem}")
        folders |= {case: folder / case.name for case in group.cases}
        exports += [results.export(last, folders[last], precision) for precision in precisions]
    runs = results.training(folders)
    print(f"\n{table(runs)}\n\n{table(exports)}\n", flush=True)
    if problems or any(row["Result"] != results.PASSED for row in runs + exports):
        sys.exit("\n\n".join([*problems, f"FAILED. The runs and their logs are in {root}"]))
    shutil.rmtree(root)
    untested = ["No GPU was found or tested.", "With one GPU, the replicas were on the CPU.", ""]
    print(f"All passed. {untested[min(len(gpus), 2)]}".strip())


if __name__ == "__main__":
    main()
