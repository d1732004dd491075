"""A model's inputs, as the columns of a CSV file give them."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from recipes.data.files import Locator
from recipes.data.images import Picture, Size
from recipes.data.table import Table, read_numbers
from recipes.errors import UserError

Shapes = dict[str, tuple[int, ...]]


class InputColumns:
    """`image` and further inputs: an image from its own column, a vector from `v_0`, `v_1`, ...

    Args:
        table: The file.
        inputs: The names of the further inputs.
        size: The size that images are decoded to.
        expected: A trained model's input shapes. Other inputs take theirs from the header.

    Attributes:
        shapes: The shape of each input.
        columns: The columns that were used.
        problems: What is wrong with the vectors of a row, by its index.
    """

    def __init__(
        self,
        table: Table,
        inputs: Sequence[str],
        size: Size,
        expected: Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        self.shapes: Shapes = {}
        self.columns: list[str] = []
        self.problems: dict[int, list[str]] = {i: [text] for i, text in table.problems.items()}
        self._locate = Locator(table.folder)
        self._paths: dict[str, list[str]] = {}
        self._vectors: dict[str, np.ndarray] = {}
        for key in ["image", *inputs]:
            shape = tuple((expected or {}).get(key, ()))
            if len(shape) == 3 or (not shape and table.has(key)):
                self._paths[key], self.shapes[key] = table.cells(key), (*size, 3)
                self.columns.append(key)
            else:
                self._read_vector(table, key, shape)

    def row(self, index: int) -> dict[str, Picture | np.ndarray]:
        names = {key: cells[index] for key, cells in self._paths.items()}
        pictures = {key: Picture(name, self._locate(name)) for key, name in names.items()}
        return {**pictures, **{key: values[index] for key, values in self._vectors.items()}}

    def _read_vector(self, table: Table, key: str, shape: tuple[int, ...]) -> None:
        present = next(i for i in itertools.count() if not table.has(f"{key}_{i}"))
        shape = shape or (present,)
        if not present or present != math.prod(shape):
            wanted = f"columns `{key}_0` to `{key}_{math.prod(shape) - 1}`"
            if not math.prod(shape):
                wanted = f"a column `{key}` of images, or columns `{key}_0`, `{key}_1`, ..."
            raise UserError(f"{table.path}: the model's input `{key}` needs {wanted}.")
        parts = []
        for column in (f"{key}_{i}" for i in range(present)):
            cells = table.cells(column)
            values, causes = read_numbers(cells, table.delimiter)
            for i in np.flatnonzero(np.isnan(values)).tolist():
                cause = f'"{cells[i]}", {causes[i]}' if cells[i] else "empty"
                self.problems.setdefault(i, []).append(f"`{column}` is {cause}")
            parts.append(values)
            self.columns.append(column)
        self._vectors[key] = np.stack(parts, axis=1).astype("float32").reshape(-1, *shape)
        self.shapes[key] = shape
