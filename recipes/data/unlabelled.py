"""Images to predict on, decoded as they are needed."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recipes.config.data import DataConfig
from recipes.data.columns import InputColumns
from recipes.data.files import find_images, is_image
from recipes.data.images import as_size, center_crop, decode_inputs, map_ahead, stored_size
from recipes.data.store import dtype_of
from recipes.data.table import Table, read_table
from recipes.errors import UserError


@dataclass
class Inputs:
    """What `predict` was pointed at. `names` are in input order."""

    names: list[str]
    table: Table

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)


def list_inputs(path: str | Path) -> Inputs:
    """The rows of a CSV file with an `image` column, the images below a folder, or one image."""
    path = Path(path).expanduser()
    if path.is_dir():
        rows = [[file.relative_to(path).as_posix()] for file in find_images(path)]
        table = Table(path, path, ",", ["image"], rows)
    elif is_image(path) and path.exists():
        table = Table(path, path.parent, ",", ["image"], [[path.name]])
    else:
        table = read_table(path)
    if not table.rows:
        raise UserError(f"{path} has no images to predict on.")
    return Inputs(table.cells("image"), table)


def stream(
    inputs: Inputs,
    config: DataConfig,
    batch_size: int,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> Iterator[tuple[list[str], Any, list[str | None]]]:
    """Batches of `(names, images, problems)`, in input order.

    `images` are the pixels that evaluation sees, uint8 at `config.image_size`. For a model with
    `config.inputs` it is a dict of all inputs, whose `shapes` (without the batch axis) are
    checked against the file. A row that cannot be read is zeros, and `problems` has its cause.
    """
    if batch_size < 1:
        raise UserError(f"The batch size must be at least 1. Received: {batch_size}")
    if config.inputs and not inputs.table.row_numbers:
        raise UserError(
            f"{inputs.table.path}: the model also takes {', '.join(config.inputs)}, "
            "so pass a CSV file with columns for all its inputs."
        )
    # Made here, so that a missing column is refused before the first batch is asked for.
    columns = InputColumns(inputs.table, config.inputs, as_size(config.image_size), shapes)
    return _batches(inputs.names, columns, config, batch_size)


def _batches(
    names: list[str], columns: InputColumns, config: DataConfig, batch_size: int
) -> Iterator[tuple[list[str], Any, list[str | None]]]:
    size, crop = stored_size(config), as_size(config.image_size)
    rows = map(columns.row, range(len(names)))
    decoded = map_ahead(lambda row: decode_inputs(row, size), rows, max(32, 2 * batch_size))
    for start in range(0, len(names), batch_size):
        part = names[start : start + batch_size]
        batch = {
            key: np.zeros((len(part), *shape), dtype_of(shape))
            for key, shape in columns.shapes.items()
        }
        problems: list[str | None] = []
        for row, (arrays, causes) in enumerate(itertools.islice(decoded, len(part))):
            problems.append("; ".join(causes + columns.problems.get(start + row, [])) or None)
            if problems[-1] is None:
                for key, array in arrays.items():
                    batch[key][row] = center_crop(array, crop) if array.ndim == 3 else array
        yield part, batch if config.inputs else batch["image"], problems
