"""Memory and time as the data grows, and recovery from kills, through the command line."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import ROOT, Row, Setup
from keras_poe.data.run_folder import RunFolder

_SMALL = "model.backbone=tiny,data.image_size=64"


def memory(setup: Setup) -> list[Row]:
    rows = []
    for count in (5_000, 50_000):
        labels, run = write_images(setup.output_dir, count), setup.output_dir / "memory-run"
        shutil.rmtree(run, ignore_errors=True)
        common = [f"--data={labels}", f"--model_dir={run}"]
        row: Row = {"Images": count}
        for name, flag in (
            ("train", f"--params_override={_SMALL},trainer.epochs=1"),
            ("predict", f"--output={run / 'out.csv'}"),
        ):
            row[f"`{name}`, s"], row[f"`{name}`, peak MB"] = measure(name, *common, flag)
        rows.append(row)
    return rows


def kills(setup: Setup, count: int = 10) -> list[Row]:
    """Each run is killed at a random moment after it has claimed its folder, and run again."""
    labels, random, rows = write_images(setup.output_dir, 600), np.random.default_rng(0), []

    def arguments(folder: RunFolder) -> list[str]:
        settings = f"--params_override={_SMALL},trainer.epochs=25,runtime.checkpoint_seconds=0.05"
        return ["train", f"--data={labels}", f"--model_dir={folder.path}", settings]

    def start_afresh(name: str) -> tuple[RunFolder, subprocess.Popen[bytes]]:
        folder = RunFolder(setup.output_dir / name)
        shutil.rmtree(folder.path, ignore_errors=True)
        process = _start(*arguments(folder))
        while process.poll() is None and not (folder / "run.json").exists():
            time.sleep(0.01)
        return folder, process

    whole, process = start_afresh("unkilled-run")
    started = time.perf_counter()
    while process.poll() is None and not whole.finished:
        time.sleep(0.01)
    length = time.perf_counter() - started
    process.wait()
    for share in (np.arange(count) + random.random(count)) / count:
        folder, process = start_afresh("killed-run")
        time.sleep(share * length)
        process.kill()
        process.wait()
        stage = "after" if (folder / "model.keras").exists() else "in"
        stage = "after the end" if folder.finished else f"{stage} training"
        measure(*arguments(folder))
        pairs = zip(*(_weights(run) for run in (whole, folder)), strict=True)
        rows.append(
            {
                "Killed at, s": float(share * length),
                "Stage": stage,
                "Finished": folder.finished,
                "Largest weight difference": max(float(np.abs(a - b).max()) for a, b in pairs),
            }
        )
    return rows


def write_images(parent: Path, count: int) -> Path:
    """Distinct JPEG files whose brightness is their label. Returns the label file."""
    folder, random = parent / f"images-{count}", np.random.default_rng(0)
    if not (folder / "labels.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for index in range(count):
            pixels = random.integers(0, 60, (8, 8, 3)) + 2 * (index % 90)
            Image.fromarray(pixels.astype("uint8")).resize((96, 96)).save(folder / f"{index}.jpg")
        lines = "".join(f"{index}.jpg,{index % 90}\n" for index in range(count))
        (folder / "labels.csv").write_text(f"image,level\n{lines}")
    return folder / "labels.csv"


def measure(*arguments: str) -> tuple[float, float]:
    """A command's seconds and peak megabytes."""
    started, process = time.perf_counter(), _start(*arguments)
    peak = 0.0
    # The kernel's own count of a child's peak starts from its parent's size.
    while process.poll() is None:
        with open(f"/proc/{process.pid}/status") as status:
            found = [line.split()[1] for line in status if line.startswith("VmHWM")]
        peak = max([peak, *(int(kilobytes) / 1e3 for kilobytes in found)])
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return time.perf_counter() - started, peak


def _start(*arguments: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "recipes", *arguments]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _weights(folder: RunFolder) -> list[np.ndarray]:
    return folder.load_model().get_weights()
