"""Finding image files, whichever system wrote their names and however much it left out."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from keras_poe.data.cells import plain, same
from keras_poe.errors import UserError

MAX_FILES = 10_000_000
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".ppm", ".pgm", ".heic", ".heif", ".avif", ".dcm", ".dicom"),
)
_SYSTEM = (".", "__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_image(path: str) -> bool:
    """Whether its suffix says so; or it is a DICOM file, which often has none."""
    if has_image_suffix(path):
        return True
    if not os.path.splitext(path)[1][1:].isalpha() and os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return file.read(132)[128:] == b"DICM"
    return False


def is_system_file(name: str) -> bool:
    base = name.replace("\\", "/").rpartition("/")[2]
    return base.startswith("._") or base in (".DS_Store", "Thumbs.db", "desktop.ini")


def find_images(folder: Path) -> tuple[list[str], list[str]]:
    """The images below a folder, and its other files: relative to it, and in natural order."""
    names = sorted(_walk(str(folder), strict=True), key=_natural)
    images = [name for name in names if is_image(os.path.join(folder, name))]
    return images, sorted(set(names) - set(images))


class Locator:
    """Turns the names in a label file into files.

    A path that exists as written is used. Otherwise backslashes are separators, and each part may
    differ in case or Unicode form. Failing that, the name is sought below the root, where it may
    lack its first folders and its suffix.
    """

    def __init__(self, root: Path) -> None:
        self.root = str(root)
        self._listing = functools.cache(_listing)

    def __call__(self, name: str, search: bool = True) -> list[str]:
        """Every file that `name` could be."""
        if not name or "\0" in name:
            return []
        if os.path.isfile(path := os.path.join(self.root, name)):
            return [path]
        *folders, base = name.replace("\\", "/").split("/")
        if folders and (path := self._respelt([*folders, base])):
            return [path]
        if not search:
            return []
        found = self._index.get(plain(base)) or self._index.get(same(base)) or []
        if folders:
            absolute = not folders[0] or folders[0].endswith(":")
            wanted = [plain(folder) for folder in folders if folder not in ("", ".")]
            found = [file for file in found if self._lies_in(file, wanted, absolute)]
        elif len(found) > 1:
            found = [file for file in found if plain(file) == plain(base)] or found
        return [os.path.join(self.root, file) for file in found]

    def _respelt(self, parts: list[str]) -> str:
        path = self.root if parts[0] else os.sep
        for part in parts:
            exists = os.path.exists(os.path.join(path, part))
            matches = [] if exists else self._listing(path).get(plain(part), [])
            if not exists and len(matches) != 1:
                return ""
            path = os.path.join(path, part if exists else matches[0])
        return path if os.path.isfile(path) else ""

    def _lies_in(self, file: str, wanted: list[str], absolute: bool) -> bool:
        """Whether its folders end with `wanted`; or, for a path from elsewhere, the other way."""
        own = [plain(folder) for folder in file.split("/")[:-1]]
        whole = [*map(plain, Path(self.root).parts), *own]
        from_elsewhere = absolute and own == wanted[len(wanted) - len(own) :]
        return from_elsewhere or whole[len(whole) - len(wanted) :] == wanted

    @functools.cached_property
    def _index(self) -> dict[str, list[str]]:
        """The images below the root, by their names with and without the suffix."""
        index: dict[str, list[str]] = {}
        for file in _walk(self.root, strict=False):
            base = plain(file.rpartition("/")[2])
            if base.endswith(IMAGE_SUFFIXES):
                stem = base.rpartition(".")[0]
                for key in {base, stem, same(stem) if stem.startswith("0") else stem}:
                    index.setdefault(key, []).append(file)
            elif is_image(os.path.join(self.root, file)):
                index.setdefault(base, []).append(file)
        return index


def _walk(root: str, strict: bool) -> Iterator[str]:
    """The files below `root`, but for hidden ones. A link back to an outer folder is left."""
    waiting: list[tuple[str, tuple[str, ...]]] = [("", ())]
    count = 0
    while waiting:
        prefix, above = waiting.pop()
        folder = os.path.join(root, prefix)
        if (real := os.path.realpath(folder)) in above:
            continue
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if (count := count + 1) > MAX_FILES:
                        raise UserError(
                            f"{root} holds more than {MAX_FILES:,} files, the limit for a search. "
                            "Name the images' own folder with --image_dir."
                        )
                    if entry.name.startswith(_SYSTEM):
                        continue
                    if entry.is_dir():
                        waiting.append((f"{prefix}{entry.name}/", (*above, real)))
                    else:
                        yield prefix + entry.name
        except OSError as error:
            if strict:
                raise UserError(f"{folder}: cannot list this folder ({error.strerror}).") from error


def _listing(folder: str) -> dict[str, list[str]]:
    listing: dict[str, list[str]] = {}
    with contextlib.suppress(OSError):
        for name in os.listdir(folder):
            listing.setdefault(plain(name), []).append(name)
    return listing


def _natural(name: str) -> list[tuple[list[str | int], str]]:
    """Sorts 2 before 10."""
    pieces = ((re.split(r"(\d+)", plain(part)), part) for part in name.split("/"))
    return [([int(x) if i % 2 else x for i, x in enumerate(xs)], part) for xs, part in pieces]
