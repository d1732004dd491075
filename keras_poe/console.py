"""What the pipeline prints: results on standard output, progress on standard error, no noise."""

import contextlib
import importlib
import logging
import os
import platform
import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from keras_poe.runtime.quiet import quiet
from keras_poe.text import percent


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since notebooks and test runners replace the stream.
        with contextlib.suppress(BrokenPipeError):  # Training outlasts a reader that has left.
            print(printable(self.format(record)), file=sys.stderr, flush=True)


log = logging.getLogger("keras_poe")
log.addHandler(_Handler())
log.setLevel(log.level or logging.INFO)
log.propagate = False


def printable(text: str) -> str:
    """Without what the console cannot write, such as a file name that is not UTF-8."""
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def start(verbose: bool = False) -> None:
    """Sets up a process that a command owns. It loads no framework."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "0" if verbose else "3"
    if not verbose:
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
        warnings.simplefilter("ignore")
        for name in ("tensorflow", "absl", "matplotlib"):
            logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.CRITICAL)


def load_tensorflow() -> None:
    """Loads it quietly and with oneDNN, unless the caller has loaded or configured it."""
    if "tensorflow" in sys.modules:
        return
    if platform.machine() in ("x86_64", "AMD64"):  # TensorFlow leaves it off on some of them.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Or it claims the whole card.
    silent = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3"
    with quiet() if silent else contextlib.nullcontext():
        importlib.import_module("tensorflow")


@contextlib.contextmanager
def muted(mute: bool) -> Iterator[None]:
    """Of several workers, only the chief reports."""
    level = log.level
    log.setLevel(logging.WARNING if mute else level)
    try:
        yield
    finally:
        log.setLevel(level)


def progress(items: Iterable[Any], title: str, total: int, **options: Any) -> Any:
    """A bar for a terminal or a notebook, and none for a file or a quietened logger."""
    with warnings.catch_warnings(action="ignore"):  # Without ipywidgets the bar is plain text.
        from tqdm.auto import tqdm
    shown = log.isEnabledFor(logging.INFO) and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    return tqdm(items, title, total, leave=False, disable=not shown, **options)


def epoch(row: dict[str, float], epochs: int, best: bool) -> None:
    errors = ", ".join(f"{key[4:-4]} {row[key]:.4g}" for key in row if key.startswith("val_"))
    log.info(
        "Epoch %d/%d: loss %.4g, validation MAE %s%s",
        *(row["epoch"], epochs, row["loss"], errors, " (kept)" if best else ""),
    )


def say(text: str) -> None:
    """Prints a result."""
    if log.isEnabledFor(logging.INFO):
        print(printable(text), flush=True)


def results(metrics: dict[str, Any]) -> None:
    """Prints the headlines of a `metrics.json`."""
    say(f"Results on {metrics['examples']:,} {metrics['split']} examples:")
    for target, found in metrics["targets"].items():
        unit = f" {found['unit']}" if found["unit"] else ""
        if found["mae"] is None:
            say(f"  {target}: its predictions are not all numbers")
            continue
        line = f"  {target}: MAE {found['mae']:.4g}{unit}"
        if before := metrics.get("parent", {}).get("targets", {}).get(target):
            line += f" (before: {before['mae']:.4g}, on the same images)"
        if found["coverage"] is None:
            line += "; not calibrated, so no intervals"
        else:
            line += (
                f"; {100 * found['promised_coverage']:g}% intervals cover {found['coverage']:.1%}"
                f" at a mean width of {found['interval_width']:.3g}"
            )
        if found["accepted_share"] is not None:
            line += f"; {found['accepted_share']:.0%} accepted"
        say(line)
        for name, decision in found.get("decisions", {}).items():
            right, wrong = (percent(decision[f"{how}_passed"]) for how in ("rightly", "wrongly"))
            say(f"  {name}: passes {right} with {decision['condition']}, and {wrong} of the others")
    for name in ("angular_error", "euclidean_error"):
        if metrics.get(name) is not None:
            say(f"  {name.replace('_', ' ')}: {metrics[name]:.4g}")
    for finding in metrics.get("findings", ()):
        log.warning("Finding: %s", finding)
