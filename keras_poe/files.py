"""Writing files so that a failure or a kill leaves the old version or the new, never a part."""

import contextlib
import ctypes
import hashlib
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from keras_poe.errors import UserError

# No write takes this long, so an older staging folder was left by a killed one.
_ABANDONED_SECONDS = 3600
_AT_FDCWD, _RENAME_EXCHANGE, _RENAME_SWAP = -100, 2, 2


@contextlib.contextmanager
def replacing(path: Path, kind: type[UserError] = UserError) -> Iterator[Path]:
    """Gives a path to write a file or folder to, which takes `path`'s place on success.

    A link, a pipe or a device is written through. A failure to write raises `kind`.
    """
    try:
        with (_streaming if is_stream(path) else _swapping)(path) as staged:
            yield staged
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise kind(
            f"{path}: cannot write it ({cause}). Mend that and run the same command again."
        ) from error


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device, or a name for a file that this process has open."""
    opened = Path(os.path.realpath(path.parent)).name == "fd" or path.parent == Path("/dev")
    return os.path.exists(path) and not path.is_dir() and (opened or not path.is_file())


def check_replaceable(
    path: Path, what: str, is_same_kind: Callable[[Path], object], kind: type[UserError] = UserError
) -> None:
    """Refuses a file or folder at `path`, unless it is an empty file or an earlier output."""
    if is_stream(path) or not os.path.exists(path):
        return
    with contextlib.suppress(OSError, ValueError):
        if path.is_file() and (not path.stat().st_size or is_same_kind(path)):
            return
    raise kind(f"Writing {path} would overwrite what is not {what}. Choose another name.")


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as staged:
        staged.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"{path}: cannot read it: {error}") from error


@contextlib.contextmanager
def _streaming(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield (staged := Path(folder, path.name))
        with staged.open("rb") as source, path.open("ab") as sink:
            shutil.copyfileobj(source, sink)


@contextlib.contextmanager
def _swapping(path: Path) -> Iterator[Path]:
    name, path = path.name, Path(os.path.realpath(path))
    prefix, aside = f".partial-{path.name[:100]}-", path.with_name(f".previous-{path.name[:100]}")
    path.parent.mkdir(parents=True, exist_ok=True)
    if aside.is_dir() and not path.exists():
        aside.rename(path)
    for left in path.parent.iterdir():
        if left.name.startswith(prefix) and _abandoned(left):
            shutil.rmtree(left, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=prefix, dir=path.parent) as folder:
        yield (staged := Path(folder, name or "new"))
        for file in files(staged):
            with file.open("r+b") as opened:
                os.fsync(opened.fileno())
        if not (staged.is_dir() and path.is_dir()):
            staged.replace(path)
        elif not _exchange(staged, path):
            _replace_in_two_steps(staged, path, aside)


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
