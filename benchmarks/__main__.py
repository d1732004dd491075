"""Runs the benchmarks in turn, and prints each one's table.

    python -m benchmarks --data_dir DATA --output_dir OUT [--peer_python PYTHON] [PART ...]

DATA holds `<set>/labels.csv` for each set in docs/benchmarks.md. Finished trainings in OUT are
reused. Nothing else should run on the machine meanwhile.
"""

import argparse
import contextlib
import importlib
import sys
from pathlib import Path

from benchmarks.common import Row, Setup
from keras_poe import console, files

# Each part's module and function, which returns the rows of its table.
PARTS = {
    "presets": ("presets", "errors"),
    "preset_times": ("presets", "times"),
    "accuracy": ("accuracy", "errors"),
    "uncertainty": ("uncertainty", "scores"),
    "familiarity": ("uncertainty", "familiarity"),
    "familiarity_cost": ("uncertainty", "cost"),
    "damage": ("uncertainty", "damage"),
    "ages": ("uncertainty", "ages"),
    "suspects": ("uncertainty", "suspects"),
    "gaze": ("gaze", "accuracy"),
    "gaze_geometry": ("gaze", "geometry"),
    "gaze_speed": ("gaze", "speed"),
    "face_crop": ("gaze", "face_crop"),
    "own_fit": ("life", "own_fit"),
    "more_labels": ("life", "more_labels"),
    "new_camera": ("life", "new_camera"),
    "rows": ("reading", "rows"),
    "copy_search": ("reading", "copy_search"),
    "copy_accuracy": ("reading", "copy_accuracy"),
    "head": ("head", "head_and_loss"),
    "overhead": ("speed", "overhead"),
    "training": ("speed", "training"),
    "transformer": ("speed", "transformer"),
    "pipeline": ("speed", "pipeline"),
    "readers": ("speed", "readers"),
    "latency": ("speed", "latency"),
    "interfaces": ("interfaces", "interfaces"),
    "device": ("device", "device"),
    "ablations": ("ablations", "claims"),
    "memory": ("endurance", "memory"),
    "kills": ("endurance", "kills"),
}


def table(rows: list[Row]) -> str:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        return str(value)

    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([cell(r.get(x, "")) for x in names] for r in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"by default all of: {', '.join(PARTS)}")
    parser.add_argument("--data_dir", type=Path, required=True)
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--peer_python", default=sys.executable, help="one with PyTorch and timm")
    args = parser.parse_args()
    if unknown := [part for part in args.parts if part not in PARTS]:
        parser.error(f"unknown parts {unknown}; choose from {list(PARTS)}")
    setup = Setup(args.data_dir.resolve(), args.output_dir.resolve(), args.peer_python)
    console.start()
    console.load_tensorflow()
    for part in args.parts or PARTS:
        module, function = PARTS[part]
        with contextlib.redirect_stdout(sys.stderr):  # Only the tables are results.
            rows = getattr(importlib.import_module(f"benchmarks.{module}"), function)(setup)
        files.write_json(setup.output_dir / f"{part}.json", rows)
        print(f"\n## {part}\n\n{table(rows)}", flush=True)


if __name__ == "__main__":
    main()
