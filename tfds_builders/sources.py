"""Finds raw files, and reads a folder, a zip or a tar alike without unpacking anything."""

import contextlib
import dataclasses
import functools
import itertools
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Any

from tfds_builders.errors import MissingData, Unusable

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
MAX_FILE_MIB = 256  # The largest real file that is read whole is IMDB's table.
_SEARCH_DEPTH = 3

_Members = Iterator[tuple[str, Callable[[], Any]]]


def find(folder: Path, patterns: Sequence[str]) -> tuple[Path, Path] | None:
    """Searches `folder` and three levels below it, nearest first, for any of the glob patterns.

    Returns:
        The folder in which a pattern matched and the match, or None.
    """
    level = [folder] if folder.is_dir() else []
    for depth in range(_SEARCH_DEPTH + 1):
        if depth:
            level = [child for parent in level for child in _subfolders(parent)]
        for pattern, parent in itertools.product(patterns, level):
            for match in parent.glob(pattern):
                if not _hidden(match.relative_to(parent).parts):
                    return parent, match
    return None


@dataclasses.dataclass(frozen=True)
class File:
    """A file of a `Source`. It can be read until the next one is asked for."""

    path: PurePosixPath
    source: Path
    open: Callable[[], IO[bytes]]

    def chunks(self) -> Iterator[bytes]:
        """Streams the contents, a mebibyte at a time."""
        with _reading(self.source), self.open() as stream:
            while chunk := stream.read(2**20):
                yield chunk

    def read(self) -> bytes:
        """Returns the contents, or raises `Unusable` beyond `MAX_FILE_MIB`."""
        chunks = list(itertools.islice(self.chunks(), MAX_FILE_MIB + 1))
        if len(chunks) > MAX_FILE_MIB:
            raise Unusable("file too large")
        return b"".join(chunks)

    def text(self) -> str:
        """Returns the contents as text."""
        return self.read().decode("utf-8-sig", errors="replace")


class Source:
    """The files under a folder or in an archive, in one forward pass for each `files` call.

    Args:
        path: The folder or archive. An archive's kind is told from its contents.
        skip: Called with a reason, once for each hidden file that would have been yielded.
    """

    def __init__(self, path: Path, skip: Callable[[str], None]) -> None:
        self.path = path
        self._skip = skip
        self._hidden_seen: set[str] = set()

    def files(self, suffixes: tuple[str, ...]) -> Iterator[File]:
        """Yields the files whose names end, in any case, with one of the lower-case suffixes."""
        prefix = PurePosixPath(self.path.resolve().name if self.path.is_dir() else "")
        with _reading(self.path):
            for name, opener in self._members():
                if not name.lower().endswith(suffixes):
                    continue
                if not _hidden(name.split("/")):
                    yield File(prefix / name, self.path, opener)
                elif name not in self._hidden_seen:
                    self._hidden_seen.add(name)
                    self._skip("hidden file")

    def _members(self) -> _Members:
        if self.path.is_dir():
            return _folder_members(self.path, "", set())
        return _tar_members(self.path) if tarfile.is_tarfile(self.path) else _zip_members(self.path)


def _folder_members(folder: Path, prefix: str, visited: set[Path]) -> _Members:
    if folder.resolve() in visited:  # Links are followed, and may form a loop.
        return
    visited.add(folder.resolve())
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _folder_members(Path(entry), f"{prefix}{entry.name}/", visited)
        elif entry.is_file():
            yield prefix + entry.name, functools.partial(open, entry.path, "rb")


def _zip_members(path: Path) -> _Members:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            yield member.filename.replace("\\", "/"), functools.partial(archive.open, member)


def _tar_members(path: Path) -> _Members:
    with tarfile.open(path) as archive:
        for member in archive:
            if member.isfile():
                yield member.name, functools.partial(archive.extractfile, member)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        raise MissingData(
            f"{path} cannot be read ({error}). If it is an incomplete or failed download, "
            "delete it and fetch it again."
        ) from error


def _subfolders(folder: Path) -> list[Path]:
    entries = os.scandir(folder) if os.access(folder, os.R_OK) else ()
    return sorted(Path(entry) for entry in entries if entry.is_dir() and not _hidden([entry.name]))


def _hidden(parts: Sequence[str]) -> bool:
    return any(part == "__MACOSX" or (part.startswith(".") and part != ".") for part in parts)
