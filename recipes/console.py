"""What commands print: results on standard output, progress on standard error, and no noise."""

from __future__ import annotations

import contextlib
import logging
import os
import platform
import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recipes.data import Prepared

log = logging.getLogger("recipes")


def start(verbose: bool = False) -> None:
    """Sets up logging and the frameworks' environment. It loads none of them."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if platform.machine() in ("x86_64", "AMD64"):  # TensorFlow leaves it off on some of them.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False
    if verbose:
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    warnings.simplefilter("ignore")
    for name in ("tensorflow", "absl", "matplotlib"):
        logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.CRITICAL)


def load_tensorflow() -> None:
    with native_silence():
        import tensorflow  # noqa: F401


@contextlib.contextmanager
def native_silence() -> Iterator[None]:
    """Hides the messages from C++ that ignore the log level, unless `--verbose` is on."""
    sys.stderr.flush()
    original = os.dup(2)
    try:
        if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "3":
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


def set_chief(is_chief: bool) -> None:
    """Only the chief reports progress."""
    if not is_chief:
        log.setLevel(logging.WARNING)


def describe(data: Prepared) -> None:
    sizes = (len(data.train), len(data.validation), len(data.test))
    log.info("Examples: {:,} train, {:,} validation, {:,} test.".format(*sizes))
    for target, scale in data.scales.items():
        log.info("Target %s: %r", target, scale)
    for note in data.notes:
        log.info("%s", note)


def epoch(row: dict[str, float], epochs: int, best: bool) -> None:
    errors = ", ".join(f"{key[4:-4]} {row[key]:.4g}" for key in row if key.startswith("val_"))
    log.info(
        "Epoch %d/%d: loss %.4g, validation MAE %s%s",
        *(row["epoch"], epochs, row["loss"], errors, " (kept)" if best else ""),
    )


def results(metrics: dict[str, Any]) -> None:
    """Prints the headlines of a `metrics.json`."""
    print(f"Results on {metrics['examples']:,} {metrics['split']} examples:")
    for target, found in metrics["targets"].items():
        unit = f" {found['unit']}" if found["unit"] else ""
        line = f"  {target}: MAE {found['mae']:.4g}{unit}"
        if found["coverage"] is None:
            line += "; not calibrated, so no intervals"
        else:
            line += (
                f"; {100 * found['promised_coverage']:g}% intervals cover {found['coverage']:.1%}"
                f" at a mean width of {found['interval_width']:.3g}"
            )
        if found["accepted_share"] is not None:
            line += f"; {found['accepted_share']:.0%} accepted"
        print(line)
    for name in ("angular_error", "euclidean_error"):
        if name in metrics:
            print(f"  {name.replace('_', ' ')}: {metrics[name]:.4g}")
