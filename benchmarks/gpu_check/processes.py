"""Starting a group's processes, each on its own devices, and waiting for them."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.gpu_check import images
from benchmarks.gpu_check.plan import LOADS, STEPS, Group
from keras_poe import files

_ROOT = Path(__file__).parents[2]


def run(group: Group, exports: Sequence[str], folder: Path, minutes: float) -> str:
    """Runs the group in `folder`. Returns what went wrong, if anything did."""
    first = group.cases[0]
    labels = images.write(folder / "data", STEPS * first.batch_size, LOADS[first.kind].image_size)
    runs = {case.name: case.settings for case in group.cases}
    files.write_json(folder / "job.json", {"labels": str(labels), "runs": runs, "exports": exports})
    cluster = {"worker": _addresses(len(group.visible))}
    logs = [folder / f"worker{index}.log" for index in range(len(group.visible))]
    command = [sys.executable, "-m", "benchmarks.gpu_check.worker", str(folder / "job.json")]
    workers = []
    try:
        for index, (visible, log) in enumerate(zip(group.visible, logs, strict=True)):
            task = {"cluster": cluster, "task": {"type": "worker", "index": index}}
            environment = os.environ | {
                "CUDA_VISIBLE_DEVICES": visible,
                "TF_CPP_MIN_LOG_LEVEL": "1",
            }
            environment.pop("TF_CONFIG", None)
            environment |= {"TF_CONFIG": json.dumps(task)} if len(logs) > 1 else {}
            with log.open("wb") as file:
                workers.append(
                    subprocess.Popen(
                        [*command, str(index)], cwd=_ROOT, env=environment, stdout=file, stderr=file
                    )
                )
        deadline = time.monotonic() + 60 * minutes
        # A worker whose partner has died would wait for ever.
        while None in (codes := [worker.poll() for worker in workers]) and not any(codes):
            if time.monotonic() > deadline:
                return f"It did not end within {minutes:g} minutes. {_end_of(logs[0])}"
            time.sleep(0.2)
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
    failed = [(code, log) for code, log in zip(codes, logs, strict=True) if code]
    return "\n".join(f"A process ended with status {code}. {_end_of(log)}" for code, log in failed)


def _addresses(count: int) -> list[str]:
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return [f"127.0.0.1:{port}" for port in ports]


def _end_of(log: Path) -> str:
    return "\n".join([f"{log} ends:", *log.read_text("utf-8", "replace").splitlines()[-20:]])
