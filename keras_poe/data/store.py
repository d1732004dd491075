"""Decoded examples on disk, so that memory does not grow with the data."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import math
import pickle
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from keras_poe.data.camera import imitated
from keras_poe.data.manifest import Inputs, Manifest, Shapes
from keras_poe.errors import UserError
from keras_poe.runtime.arrays import Arrays
from keras_poe.runtime.preprocessing import Preprocessing
from keras_poe.scale import Scale

Indices = Sequence[int] | np.ndarray
_DISK_SHARE = 0.8  # Of the free space.


def dtype_of(shape: tuple[int, ...]) -> np.dtype:
    """Images, which have three axes, are uint8; other inputs are float32."""
    return np.dtype("uint8" if len(shape) == 3 else "float32")


def fits(scratch: Path, shapes: Shapes, count: int) -> bool:
    """Whether that many decoded examples leave room on the disk for the rest of a run."""
    existing = next(folder for folder in (scratch, *scratch.absolute().parents) if folder.exists())
    return count * sum(_sizes(shapes)) <= _DISK_SHARE * shutil.disk_usage(existing).free


def _sizes(shapes: Shapes) -> list[int]:
    return [math.prod(shape) * dtype_of(shape).itemsize for shape in shapes.values()]


class Store:
    """Records of one size in a temporary file that has no name, so a kill leaves nothing behind.

    It is read with system calls: the pages of a memory map would count as the process's memory.
    """

    def __init__(self, scratch: Path, shapes: Shapes) -> None:
        self.shapes, self.scratch, sizes = shapes, scratch, _sizes(shapes)
        self._offsets = dict(zip(shapes, np.cumsum([0, *sizes]).tolist(), strict=False))
        self._size = sum(sizes)
        self._lock = threading.Lock()
        with self._writing():
            scratch.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self.close = weakref.finalize(self, _discard, self._file)

    def append(self, sources: Sequence[Inputs], records: Sequence[Arrays]) -> None:
        """`records` are the decoded `sources`."""
        shapes = self.shapes.items()
        self._write(
            np.asarray(row[key], dtype_of(shape)).tobytes()
            for row in records
            for key, shape in shapes
        )

    def _write(self, parts: Iterable[bytes]) -> None:
        with self._writing():
            self._file.write(b"".join(parts))
            self._file.flush()

    def read(self, records: np.ndarray, keys: Sequence[str] = ()) -> Arrays:
        batch = {}
        file = self._file.raw  # A buffer would read ahead, and copy.
        with self._lock:
            for key in keys or self.shapes:
                shape = self.shapes[key]
                batch[key] = array = np.empty((len(records), *shape), dtype_of(shape))
                for row, record in enumerate(records.tolist()):
                    file.seek(record * self._size + self._offsets[key])
                    file.readinto(array[row : row + 1].data)
        return batch

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(
                f"{self.scratch}: cannot store the decoded images there ({error.strerror}). "
                "Free some space, or use another folder."
            ) from error


class StreamedStore(Store):
    """For pixels that would not fit: it holds paths or files' bytes, and decodes at each read."""

    def __init__(
        self, scratch: Path, shapes: Shapes, decode: Callable[[list[Inputs]], Iterable[Arrays]]
    ) -> None:
        super().__init__(scratch, shapes)
        self._decode, self._ends = decode, [0]

    def append(self, sources: Sequence[Inputs], records: Sequence[Arrays]) -> None:
        parts = [pickle.dumps(inputs) for inputs in sources]  # Only this process can see the file.
        self._write(parts)
        for part in parts:
            self._ends.append(self._ends[-1] + len(part))

    def read(self, records: np.ndarray, keys: Sequence[str] = ()) -> Arrays:
        sources, shapes = [], {key: self.shapes[key] for key in keys or self.shapes}
        with self._lock:
            for record in records.tolist():
                self._file.seek(self._ends[record])
                sources.append(pickle.load(self._file))
        batch = {key: np.empty((len(records), *x), dtype_of(x)) for key, x in shapes.items()}
        for row, arrays in enumerate(self._decode(sources)):
            for key, array in batch.items():
                array[row] = arrays[key]
        return batch


def _discard(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # Closing retries a write that a full disk refused.
        file.close()


@dataclasses.dataclass(eq=False)
class Examples:
    """A manifest whose inputs are decoded, and stay on disk until they are read.

    Attributes:
        records: Each example's place in the store, or -1 if it was not decoded.
        identities: A hash of all of each example's inputs, shared by repeated rows.
        ranges: For an image of more than 8 bits, what `depth.spread` gives; otherwise NaN.
        camera: How strongly `plain` imitates a cheap camera.
    """

    manifest: Manifest
    preprocessing: Preprocessing
    store: Store
    records: np.ndarray
    identities: np.ndarray
    ranges: np.ndarray
    camera: float = 0.0

    def __len__(self) -> int:
        return len(self.records)

    @property
    def names(self) -> list[str]:
        return self.manifest.names.tolist()

    @property
    def shapes(self) -> Shapes:
        """What a model takes, without the batch axis."""
        image = (*self.preprocessing.size, 3)
        return {key: image if len(x) == 3 else x for key, x in self.store.shapes.items()}

    def values(self, scales: Mapping[str, Scale]) -> Arrays:
        """By target, the labels as its scale's values. A missing one is NaN."""
        return {t: scales[t].measure(labels) for t, labels in self.manifest.labels.items()}

    def subset(self, indices: Indices) -> Examples:
        """The examples at `indices`, or where a mask is true. They share this store."""
        rows = _as_index(indices)
        arrays = {name: getattr(self, name)[rows] for name in ("records", "identities", "ranges")}
        return dataclasses.replace(self, manifest=self.manifest.subset(rows), **arrays)

    def digest(self) -> str:
        """A hash of the inputs, the labels and the splits."""
        manifest = self.manifest
        text = " ".join(
            [repr(manifest.grades), *manifest.labels, *self.identities, *manifest.splits[:, 0]]
        )
        labels = np.nan_to_num(list(manifest.labels.values()), nan=np.inf)
        return hashlib.sha256(text.encode() + labels.tobytes()).hexdigest()

    def sample(self, count: int) -> np.ndarray:
        """The indices of up to `count` examples, drawn at random but the same each time."""
        return np.random.default_rng(0).permutation(len(self))[:count]

    def read(self, indices: Indices, keys: Sequence[str] = ()) -> Arrays:
        """A new batch of each input, before any crop. Any thread may call it."""
        return self.store.read(self.records[_as_index(indices)], keys)

    def plain(self, indices: Indices) -> Arrays:
        """Inputs as evaluation and prediction see them."""
        batch = self.read(indices)
        for key in (key for key, x in batch.items() if x.ndim == 4):
            batch[key] = self.preprocessing.crop(batch[key])
            if self.camera:
                random = np.random.default_rng(int(self.identities[indices[0]], 16))
                changed = imitated(batch[key], self.camera, self.preprocessing, random)
                changed[3::4] = batch[key][3::4]  # A good camera's must be familiar too.
                batch[key] = changed
        return batch

    def through_camera(self, strength: float) -> Examples:
        return dataclasses.replace(self, camera=strength)

    def batches(self, size: int, scales: Mapping[str, Scale]) -> Iterator[tuple[Arrays, Arrays]]:
        """The plain inputs and the values of every example once, in order."""
        values = self.values(scales)
        for start in range(0, len(self), size):
            rows = np.arange(start, min(start + size, len(self)))
            yield self.plain(rows), {target: column[rows] for target, column in values.items()}

    def close(self) -> None:
        """Frees the store, for these examples and all that share it."""
        self.store.close()


def _as_index(indices: Indices) -> np.ndarray:
    return np.asarray(indices) if len(indices) else np.zeros(0, int)
