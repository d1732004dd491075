"""Decoded examples on disk, so that memory does not grow with the data."""

from __future__ import annotations

import contextlib
import math
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from recipes.data.columns import Shapes
from recipes.errors import UserError

Indices = Sequence[int] | np.ndarray


def dtype_of(shape: tuple[int, ...]) -> np.dtype:
    """Images, which have three axes, are uint8; other inputs are float32."""
    return np.dtype("uint8" if len(shape) == 3 else "float32")


class Store:
    """Records of one size in a temporary file that has no name, so a kill leaves nothing behind.

    It is read with system calls: the pages of a memory map would count as the process's memory.
    """

    def __init__(self, scratch: Path, shapes: Shapes, count: int) -> None:
        self.shapes = shapes
        self._scratch = scratch
        self._size = sum(math.prod(shape) * dtype_of(shape).itemsize for shape in shapes.values())
        self._lock = threading.Lock()
        with self._writing():
            scratch.mkdir(parents=True, exist_ok=True)
            free = shutil.disk_usage(scratch).free
            if count * self._size > free:
                raise UserError(
                    f"{scratch}: the decoded images need {count * self._size / 1e6:,.0f} MB, and "
                    f"the disk has {free / 1e6:,.0f} MB free. Free some space, use another disk, "
                    "or lower `data.image_size`."
                )
            self._file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self.close = weakref.finalize(self, _discard, self._file)

    def append(self, arrays: dict[str, np.ndarray]) -> None:
        with self._writing():
            for key, shape in self.shapes.items():
                self._file.write(np.asarray(arrays[key], dtype_of(shape)).reshape(shape).tobytes())
            self._file.flush()

    def read(self, records: np.ndarray) -> dict[str, np.ndarray]:
        batch = {
            key: np.empty((len(records), *shape), dtype_of(shape))
            for key, shape in self.shapes.items()
        }
        file = self._file.raw  # A buffer would read ahead, and copy.
        with self._lock:
            for row, record in enumerate(records.tolist()):
                file.seek(record * self._size)
                for array in batch.values():
                    file.readinto(array[row : row + 1].data)
        return batch

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(
                f"{self._scratch}: cannot store the decoded images there ({error.strerror}). "
                "Free some space, or use another folder."
            ) from error


def _discard(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # Closing retries a write that a full disk refused.
        file.close()


@dataclass(eq=False)
class Examples:
    """Labelled examples whose inputs stay on disk until they are read.

    Attributes:
        names: Each example's name, as its source gives it.
        labels: By target, float32 values; named grades are ranks.
        subjects: Each example's subject, or empty text.
    """

    names: list[str]
    labels: dict[str, np.ndarray]
    subjects: list[str]
    store: Store
    records: np.ndarray

    def __len__(self) -> int:
        return len(self.names)

    @property
    def shapes(self) -> Shapes:
        """The shape of each stored input, without the batch axis."""
        return dict(self.store.shapes)

    def subset(self, indices: Indices) -> Examples:
        """The examples at `indices`, or where a mask is true. They share this store."""
        chosen = np.arange(len(self))[_as_index(indices)]
        return Examples(
            names=[self.names[i] for i in chosen],
            labels={target: values[chosen] for target, values in self.labels.items()},
            subjects=[self.subjects[i] for i in chosen],
            store=self.store,
            records=self.records[chosen],
        )

    def read(self, indices: Indices) -> dict[str, np.ndarray]:
        """A new batch of each input. Any thread may call it."""
        return self.store.read(self.records[_as_index(indices)])

    def close(self) -> None:
        """Frees the store, for these examples and all that share it."""
        self.store.close()


def _as_index(indices: Indices) -> np.ndarray:
    return np.asarray(indices) if len(indices) else np.zeros(0, int)
