"""Finding image files, whichever system wrote their names."""

import functools
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from recipes.errors import UserError

# The last three cannot be decoded. They are listed so that they are reported, not overlooked.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".ppm", ".pgm", ".heic", ".heif", ".avif"),
)


def plain(text: str) -> str:
    """Text without the differences that people do not mean: case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def entries(folder: Path) -> list[Path]:
    """What a folder holds, without hidden files, in natural order: 2 before 10."""
    try:
        names = os.listdir(folder)
    except OSError as error:
        raise UserError(f"{folder}: cannot list this folder ({error.strerror}).") from error
    shown = [name for name in names if not name.startswith((".", "__MACOSX", "@eaDir"))]
    return [folder / name for name in sorted(shown, key=_natural)]


def find_images(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The images in a folder and all below it, in natural order."""
    real = folder.resolve()
    if real in above:  # A link back to a folder that is being searched.
        return
    for path in entries(folder):
        if path.is_dir():
            yield from find_images(path, (*above, real))
        elif is_image(path):
            yield path


class Locator:
    """Turns the paths in a label file into files.

    A path that exists as written is used. Otherwise backslashes are separators, and each part
    may differ from one name on disk in case or Unicode form, as it may on Windows and macOS.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._real_folder = functools.cache(os.path.realpath)

    def __call__(self, name: str) -> Path:
        if os.path.exists(path := self._folder / name):
            return path
        path = self._folder
        for part in Path(name.replace("\\", "/")).parts:
            matches = (
                [] if os.path.exists(path / part) else self._listing(path).get(plain(part), [])
            )
            path /= matches[0] if len(matches) == 1 else part
        return path

    def real(self, name: str) -> str:
        """The same text for all names of one file."""
        path = self(name)
        if os.path.islink(path):
            return os.path.realpath(path)
        folder, base = os.path.split(path)
        return os.path.join(self._real_folder(folder), base)

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if not os.path.isdir(folder) or not os.access(folder, os.R_OK):
            return {}
        if folder not in self._listings:
            listing: dict[str, list[str]] = {}
            for name in os.listdir(folder):
                listing.setdefault(plain(name), []).append(name)
            self._listings[folder] = listing
        return self._listings[folder]


def _natural(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", plain(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
