"""The base class of builders whose raw files are in `manual_dir` or at a public address."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TypeVar

import tensorflow_datasets as tfds
from absl import logging

from tfds_builders import images
from tfds_builders.base import Example, Examples, OrdinalBuilder
from tfds_builders.errors import MissingData, Unusable
from tfds_builders.sources import ARCHIVE_SUFFIXES, Source, find

Row = TypeVar("Row")


class RawDataBuilder(OrdinalBuilder):
    """Finds a data set's files, and pairs its images with their annotations."""

    MANUAL_DOWNLOAD_INSTRUCTIONS: str

    def _missing(self, problem: str) -> MissingData:
        instructions = " ".join(self.MANUAL_DOWNLOAD_INSTRUCTIONS.split())
        return MissingData(
            f"{self.name}: {problem}. {instructions} Here manual_dir is {self._manual_dir}"
        )

    def _optional(self, *patterns: str) -> Path | None:
        """The nearest match for the glob patterns in `manual_dir`, if any."""
        found = find(self._manual_dir, patterns)
        return found[1] if found else None

    def _local_source(self, archives: Sequence[str], markers: Sequence[str]) -> Source | None:
        """The archive in `manual_dir`, or else the folder that holds a marker.

        The archive comes first, because a folder beside it may be half unpacked.

        Args:
            archives: Glob patterns for the archive's name, without its suffix.
            markers: Glob patterns that match in the root of the unpacked data.
        """
        path = self._optional(*(name + suffix for name in archives for suffix in ARCHIVE_SUFFIXES))
        if path is None and (found := find(self._manual_dir, markers)):
            path = found[0]
        if path is None:
            return None
        logging.info("%s: reading %s", self.name, path)
        return Source(path, self.skip)

    def _source(
        self, archives: Sequence[str], markers: Sequence[str], url: str | None = None
    ) -> Source:
        """`_local_source`, or else a download from `url`."""
        if source := self._local_source(archives, markers):
            return source
        if url is None:
            raise self._missing("the data was not found")
        try:
            return Source(Path(self._downloads.download(url)), self.skip)
        except (
            OSError,
            ValueError,
            ImportError,
            tfds.download.DownloadError,
            tfds.core.download.download_manager.NonMatchingChecksumError,
        ) as error:
            cause = " ".join(str(error).split())
            raise self._missing(f"the data was not found, and {url} failed ({cause})") from error

    @contextlib.contextmanager
    def _skipping(self) -> Iterator[None]:
        """Counts an `Unusable` raised in the block, and goes on after the block."""
        try:
            yield
        except Unusable as reason:
            self.skip(str(reason))

    def _generate_examples(
        self,
        source: Source,
        rows: Mapping[str, Row],
        key: Callable[[PurePosixPath], str],
        example: Callable[[bytes, Row], Example],
    ) -> Examples:
        """Streams the images that have a row, and counts the rows that have no image.

        Args:
            source: Where the images are.
            rows: Annotations by key. Each key is also its example's default `name`.
            key: Gives an image file's key.
            example: Makes the features from a file's bytes and its row, or raises `Unusable`.
        """
        waiting = set(rows)
        for file in source.files(images.SUFFIXES):
            name = key(file.path)
            if name in waiting:
                waiting.remove(name)
                with self._skipping():
                    yield name, {"name": name, **example(file.read(), rows[name])}
            elif name in rows:
                self.skip("second copy of a file")
        self.skip("listed image not found", len(waiting))


def whole_image(data: bytes, row: Example) -> Example:
    """An example of an uncropped image, whose row holds the other features."""
    return {**row, "image": images.stored(data)[0]}


def file_name(path: PurePosixPath) -> str:
    """The key of a file whose name is unique."""
    return path.name


def folder_and_name(path: PurePosixPath) -> str:
    """The key of a file whose name is unique within its folder."""
    return "/".join(path.parts[-2:])
