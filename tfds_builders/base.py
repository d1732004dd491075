"""What every builder shares: flat features, named labels, protocols and a build report."""

import abc
import collections
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds
from absl import logging

from tfds_builders.errors import MissingData, Unusable

Example = dict[str, Any]
Examples = Iterator[tuple[str | int, Example]]


@dataclasses.dataclass(frozen=True)
class Label:
    """What a label's numbers mean.

    Attributes:
        unit: Such as "degrees" or "years"; "class" for ordered names.
        convention: Which way is positive, or how the classes are ordered.
    """

    unit: str
    convention: str


def vector(length: int) -> tfds.features.Tensor:
    """A float32 feature of fixed length."""
    return tfds.features.Tensor(shape=(length,), dtype=np.float32)


class _LocalInfo(tfds.core.DatasetInfo):
    """Never asks TFDS's public bucket, which holds none of these data sets."""

    def initialize_from_bucket(self) -> None:
        return None


class OrdinalBuilder(tfds.core.GeneratorBasedBuilder):
    """Base class of the builders.

    Every example is flat: `image`, `name` (its source file), `subject` (what must not cross
    splits), one scalar for each label, and any further inputs or boxes. Each image is stored
    once; `assign` says which examples a protocol's fold trains and tests on.

    After a build, `info.metadata["notes"]` lists the choices made for lack of optional files,
    and `info.metadata["skipped"]` counts what was left out, by reason.

    Attributes:
        LABELS: The label features, by name.
        PROTOCOLS: Each protocol's number of folds or repeats. The first is the default.
        FULL_SIZE: The number of examples in a complete copy, where that is known.
        RENDERED: Whether a program draws the images.
    """

    VERSION = tfds.core.Version("1.0.0")
    LABELS: ClassVar[dict[str, Label]]
    PROTOCOLS: ClassVar[dict[str, int]]
    FULL_SIZE: ClassVar[int | None] = None
    RENDERED: ClassVar[bool] = False
    HOMEPAGE: ClassVar[str | None] = None
    CITATION: ClassVar[str | None] = None
    IMAGE_SHAPE: ClassVar[tuple[int | None, int | None, int]] = (None, None, 3)

    def assign(self, table: pd.DataFrame, protocol: str, fold: int) -> np.ndarray:
        """Says what each example is used for in one fold of a protocol.

        Args:
            table: One row for each example of all the TFDS splits, in any order, with every
                scalar feature (text as `str`, classes as indices) and a `split` column.
            protocol: A key of `PROTOCOLS`.
            fold: The fold or repeat, from 0.

        Returns:
            "train", "validation", "test" or "" (unused) for each row.
        """
        if protocol not in self.PROTOCOLS:
            raise ValueError(
                f"`protocol` of {self.name} must be one of {list(self.PROTOCOLS)}. "
                f"Received: protocol={protocol!r}"
            )
        if fold not in range(self.PROTOCOLS[protocol]):
            raise ValueError(
                f"`fold` of {self.name}'s protocol {protocol!r} must be from 0 to "
                f"{self.PROTOCOLS[protocol] - 1}. Received: fold={fold!r}"
            )
        return np.asarray(self._assign(table.reset_index(drop=True), protocol, fold), dtype=str)

    def read_table(self) -> pd.DataFrame:
        """Reads the table that `assign` takes from the prepared data set, decoding no image."""
        features = self.info.features
        scalars = [name for name, feature in features.items() if feature.shape == ()]
        decoders = tfds.decode.PartialDecoding({name: features[name] for name in scalars})
        tables = []
        for split in self.info.splits:
            batches = self.as_dataset(split=split, decoders=decoders, batch_size=4096)
            tables += [pd.DataFrame(batch).assign(split=split) for batch in tfds.as_numpy(batches)]
        table = pd.concat(tables, ignore_index=True)
        for name in scalars:
            if isinstance(features[name], tfds.features.Text):
                table[name] = table[name].map(bytes.decode)
        return table

    def note(self, message: str) -> None:
        """Records a choice made during the build."""
        self._notes.append(message)
        logging.warning("%s: %s", self.name, message)

    def skip(self, reason: str, count: int = 1) -> None:
        """Counts files or rows left out of the build."""
        if count:
            self._skipped[reason] += int(count)

    def _assign(self, table: pd.DataFrame, protocol: str, fold: int) -> np.ndarray:
        """`assign` after its checks. By default the TFDS splits are the protocol."""
        return table["split"].to_numpy()

    @abc.abstractmethod
    def _features(self) -> dict[str, Any]:
        """The features beside `image`, `name` and `subject`."""

    @abc.abstractmethod
    def _splits(self) -> dict[str, Examples]:
        """Each TFDS split's keys and examples. TFDS consumes them in order."""

    def _missing(self, problem: str) -> MissingData:
        """The error for a problem with the raw data."""
        return MissingData(f"{self.name}: {problem}.")

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Examples]:
        self._downloads = dl_manager
        return {split: self._not_empty(split, found) for split, found in self._splits().items()}

    def _not_empty(self, split: str, examples: Examples) -> Examples:
        first = next(examples, None)
        if first is None:
            skipped = ", ".join(f"{count} {reason}" for reason, count in self._skipped.items())
            raise self._missing(f"split {split} has no usable image (skipped: {skipped or 'none'})")
        yield first
        yield from examples

    def _info(self) -> tfds.core.DatasetInfo:
        labels = "".join(
            f"\n* `{name}` ({label.unit}): {label.convention}"
            for name, label in self.LABELS.items()
        )
        features = {
            "image": tfds.features.Image(shape=self.IMAGE_SHAPE),
            "name": tfds.features.Text(),
            "subject": tfds.features.Text(),
            **self._features(),
        }
        return _LocalInfo(
            builder=self,
            description=f"{(type(self).__doc__ or self.name).splitlines()[0]}\n{labels}",
            features=tfds.features.FeaturesDict(features),
            homepage=self.HOMEPAGE,
            citation=self.CITATION,
            metadata=tfds.core.MetadataDict(),
        )

    def _make_download_manager(
        self, download_dir: Any, download_config: tfds.download.DownloadConfig
    ) -> tfds.download.DownloadManager:
        # `dl_manager.manual_dir` asserts that the folder has files, but ours may be empty when
        # the archive has a public address.
        manager = super()._make_download_manager(download_dir, download_config)
        folder = download_config.manual_dir or manager.download_dir / "manual"
        self._manual_dir = Path(folder).expanduser()
        return manager

    def download_and_prepare(
        self, *, download_config: tfds.download.DownloadConfig | None = None, **kwargs: Any
    ) -> None:
        """Builds the data set from its raw files, never from TFDS's public bucket."""
        config = (download_config or tfds.download.DownloadConfig()).replace(try_download_gcs=False)
        super().download_and_prepare(download_config=config, **kwargs)

    def _download_and_prepare(
        self,
        dl_manager: tfds.download.DownloadManager,
        download_config: tfds.download.DownloadConfig,
    ) -> None:
        self._notes: list[str] = []
        self._skipped: collections.Counter[str] = collections.Counter()
        try:
            super()._download_and_prepare(dl_manager, download_config)
        except Unusable as error:
            raise self._missing(f"an annotation file cannot be used: {error}") from error
        size = self.info.splits.total_num_examples
        if self.FULL_SIZE not in (None, size):
            self.note(f"Built {size:,} examples, where a complete copy gives {self.FULL_SIZE:,}.")
        self.info.metadata.update(notes=self._notes, skipped=dict(self._skipped))
        for reason, count in self._skipped.most_common():
            logging.warning("%s: skipped %d: %s", self.name, count, reason)
