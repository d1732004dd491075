"""Replacing a file or a folder so that a failure or a kill leaves the old version or the new."""

import contextlib
import ctypes
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from keras_poe.export.report import ExportError

# No export takes this long, so an older staging folder was left by a killed one.
_ABANDONED_SECONDS = 3600
_AT_FDCWD, _RENAME_EXCHANGE, _RENAME_SWAP = -100, 2, 2


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write a file or folder to, which takes `path`'s place on success."""
    path = path.resolve()
    prefix, aside = f".partial-{path.name}-", path.with_name(f".previous-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if aside.is_dir() and not path.exists():
            aside.rename(path)
        for left in path.parent.iterdir():
            if left.name.startswith(prefix) and _abandoned(left):
                shutil.rmtree(left, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=path.parent) as folder:
            staged = Path(folder, "new")
            yield staged
            for file in files(staged):
                with file.open("r+b") as opened:
                    os.fsync(opened.fileno())
            if not (staged.is_dir() and path.is_dir()):
                staged.replace(path)
            elif not _exchange(staged, path):
                _replace_in_two_steps(staged, path, aside)
    except OSError as error:
        raise ExportError(f"Cannot write {path}: {error.strerror or error}") from error


def files(path: Path) -> list[Path]:
    return [file for file in (path, *path.rglob("*")) if file.is_file()]


def _abandoned(folder: Path) -> bool:
    return time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS


def _exchange(first: Path, second: Path) -> bool:
    """Swaps two folders in one step, where the system and the file system can."""
    a, b = os.fsencode(first), os.fsencode(second)
    if sys.platform == "darwin":
        return ctypes.CDLL(None).renamex_np(a, b, _RENAME_SWAP) == 0
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "renameat2"):
        return libc.renameat2(_AT_FDCWD, a, _AT_FDCWD, b, _RENAME_EXCHANGE) == 0
    return False


def _replace_in_two_steps(staged: Path, path: Path, aside: Path) -> None:
    """A kill between the steps leaves the old folder at `aside`, for the next export to restore."""
    shutil.rmtree(aside, ignore_errors=True)
    try:
        path.rename(aside)
        staged.rename(path)
    finally:
        if not path.exists():
            aside.rename(path)
    shutil.rmtree(aside)
