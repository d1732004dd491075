"""A model's inputs, as a table's columns give them: images, boxes, numbers and categories."""

import itertools
import math
import os
import re
from collections.abc import Sequence

import numpy as np

from keras_poe.config.experiment import DataConfig
from keras_poe.data.cells import is_missing, is_number, plain, read_numbers, same
from keras_poe.data.locate import has_image_suffix
from keras_poe.data.manifest import Manifest, Schema, objects
from keras_poe.data.roles import TRUTHS
from keras_poe.data.table import Table, is_picture
from keras_poe.errors import UserError
from keras_poe.text import listed

MAX_CATEGORIES = 1_000


def read_inputs(
    table: Table, image: str, config: DataConfig, schema: Schema | None
) -> tuple[Manifest, list[str]]:
    """A manifest with no labels, subjects or splits yet, and the columns that it has used.

    Args:
        table: The table.
        image: Its column of images.
        config: Names the further inputs and the box, unless a trained model's `schema` does.
        schema: What a trained model expects.
    """
    count = len(table)
    manifest = Manifest(
        origin=table.origin,
        names=objects(table.cells(image)),
        places=objects([None] * count if table.places is None else table.places),
        subjects=np.full(count, "", object),
        splits=np.full((count, 1), "train", object),
        shapes={"image": ()},
        inputs={},
        problems=list(table.problems.items()),
        notes=list(table.notes),
    )
    reader = _Reader(table, manifest, config.missing_values)
    manifest.inputs["image"] = reader.pictures(image)
    further = [key for key in (schema.shapes if schema else config.inputs) if key != "image"]
    if further and table.places is None:
        raise UserError(
            f"{table.origin}: the model also takes {', '.join(further)}, "
            "so pass a CSV file or a DataFrame with columns for all its inputs."
        )
    for key in further:
        reader.further(key, schema)
    if box := _box_columns(table, config, schema):
        manifest.boxes = reader.vectors(box, "The box")
        manifest.preprocessing["box"] = tuple(box)
        if manifest.boxes.shape[1] != 4:
            raise UserError(f"{table.origin}: a box is x0, y0, x1 and y1. Received: {listed(box)}")
    elif schema and schema.preprocessing.box:
        manifest.notes.append("The model was trained on boxes; these images are taken as cropped.")
    return manifest, reader.used


def _box_columns(table: Table, config: DataConfig, schema: Schema | None) -> list[str]:
    given = config.columns.get("box", list(schema.preprocessing.box) if schema else config.box)
    if not given or (schema and table.places is None):
        return []
    if isinstance(given, str):
        given = [given] if table.has(given) else [f"{given}_{i}" for i in range(4)]
    if not all(map(table.has, given := list(map(str, given)))):
        raise UserError(
            f"{table.origin}: images are cropped to the box in {listed(given)}, and its columns "
            f"are {listed(table.header, 40)}. Name them with `data.columns.box=[x0,y0,x1,y1]`, "
            "or set that to null for images that are cropped already."
        )
    return given


class _Reader:
    def __init__(self, table: Table, manifest: Manifest, codes: Sequence[str]) -> None:
        self.table, self.manifest, self.codes = table, manifest, codes
        self.used: list[str] = []

    def pictures(self, column: str) -> np.ndarray:
        """Each row's path, or its picture in memory."""
        table, index = self.table, self.table.index(column)
        self.used.append(column)
        contents = []
        originals = table.originals.get(index, itertools.repeat(None))
        for row, (name, given) in enumerate(zip(table.columns[index], originals, strict=False)):
            if given is not None and is_picture(given):
                contents.append(given)
                continue
            # A bare path is meant as it is written.
            files = table.locate(name, search=table.places is not None)
            if len(files) > 1 and len({os.path.realpath(file) for file in files}) > 1:
                shown = " and ".join(f'"{file}"' for file in sorted(files)[:2])
                cause = f'"{name}" could be {shown}. Name the right folder with --image_dir'
                self.manifest.problems.append((row, cause))
            contents.append(files[0] if files else name and os.path.join(table.locate.root, name))
        return objects(contents)

    def further(self, key: str, schema: Schema | None) -> None:
        table, shape = self.table, tuple(schema.shapes[key]) if schema else ()
        categories = schema.preprocessing.categories.get(key) if schema else None
        present = next(i for i in itertools.count() if not table.has(f"{key}_{i}"))
        if len(shape) == 3 or (not schema and table.has(key) and self._holds_images(key)):
            self.manifest.inputs[key], self.manifest.shapes[key] = self.pictures(key), ()
            return
        if categories or (not schema and table.has(key) and self._holds_names(key)):
            values = self._categories(key, categories)
        else:
            columns = [key] if table.has(key) else [f"{key}_{i}" for i in range(present)]
            values = self.vectors(columns, f"The input `{key}`")
        if not values.shape[1] or (shape and values.shape[1] != math.prod(shape)):
            wanted = f"a column `{key}`, or columns `{key}_0`, `{key}_1`, ..."
            if math.prod(shape) > 1:
                wanted = f"columns `{key}_0` to `{key}_{math.prod(shape) - 1}`"
            raise UserError(f"{table.origin}: the model's input `{key}` needs {wanted}.")
        self.manifest.shapes[key] = shape or values.shape[1:]
        self.manifest.inputs[key] = values.reshape(-1, *self.manifest.shapes[key])

    def vectors(self, columns: Sequence[str], what: str) -> np.ndarray:
        """Columns of numbers or of yes and no; or one column with several numbers in each cell."""
        self.used += columns
        parts = [(column, self.table.cells(column)) for column in columns]
        if len(parts) == 1 and _holds_lists(parts[0][1]):
            lists = itertools.zip_longest(*map(_items, parts[0][1]), fillvalue="")
            parts = [(columns[0], cells) for cells in lists]
        values = np.empty((len(self.table), len(parts)), "float32")
        for place, (column, cells) in enumerate(parts):
            truths = {cell: TRUTHS.get(plain(cell), cell) for cell in set(cells)}
            numbers = read_numbers(
                [truths[cell] for cell in cells], self.table.delimiter, self.codes
            )
            values[:, place] = numbers.values
            for i in np.flatnonzero(np.isnan(numbers.values)).tolist():
                cause = numbers.problems.get(
                    i, f"and {what[0].lower()}{what[1:]} cannot be missing"
                )
                shown = f'"{cells[i]}", {cause}' if cells[i] else "empty"
                self.manifest.problems.append((i, f"`{column}` is {shown}"))
        return values

    def _categories(self, key: str, known: Sequence[str] | None) -> np.ndarray:
        """A 1 in the place of each row's category."""
        cells = self.table.cells(key)
        self.used.append(key)
        keys = {cell: same(cell) for cell in set(cells) if not is_missing(cell, self.codes, False)}
        names = list(known or sorted(set(keys.values())))
        if len(names) > MAX_CATEGORIES:
            raise UserError(
                f"{self.table.origin}: `{key}` has {len(names):,} categories, and the limit is "
                f"{MAX_CATEGORIES:,}."
            )
        self.manifest.preprocessing.setdefault("categories", {})[key] = names
        places = {name: place for place, name in enumerate(names)}
        values = np.zeros((len(cells), len(names)), "uint8")
        for i, cell in enumerate(cells):
            if (place := places.get(keys.get(cell, ""))) is None:
                self.manifest.problems.append(
                    (i, f'`{key}` is "{cell}", not one of {listed(names)}')
                )
            else:
                values[i, place] = 1
        return values

    def _holds_images(self, key: str) -> bool:
        words = [cell for cell in self.table.cells(key)[:100] if cell and not is_number(cell)]
        files = (has_image_suffix(word) or self.table.locate(word, search=False) for word in words)
        return self.table.in_memory(self.table.index(key)) or any(files)

    def _holds_names(self, key: str) -> bool:
        cells = [cell for cell in self.table.cells(key)[:2000] if not is_missing(cell, self.codes)]
        if set(map(plain, cells)) <= {*TRUTHS, "0", "1"} or _holds_lists(cells):
            return False
        return 2 * sum(map(is_number, cells)) < len(cells)


def _items(cell: str) -> list[str]:
    return re.findall(r"[^\s,;()\[\]]+", cell)


def _holds_lists(cells: Sequence[str]) -> bool:
    first = next(filter(None, cells), "")
    return not is_number(first) and len(_items(first)) > 1 and all(map(is_number, _items(first)))
