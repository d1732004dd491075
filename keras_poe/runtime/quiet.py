"""Silence for converters, whose C++ writes straight to the process's output."""

import contextlib
import ctypes
import logging
import os
import sys
import warnings
from collections.abc import Iterator


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Discards everything printed, logged below errors or warned, by any thread."""
    _flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    disabled = logging.root.manager.disable
    with (
        open(os.devnull, "w") as sink,
        contextlib.redirect_stdout(sink),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            logging.disable(max(disabled, logging.WARNING))
            for descriptor in saved:
                os.dup2(sink.fileno(), descriptor)
            yield
        finally:
            _flush()
            logging.disable(disabled)
            for descriptor, copy in saved.items():
                os.dup2(copy, descriptor)
                os.close(copy)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)
