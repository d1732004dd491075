"""Whatever a user gives as data, as a `Table`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_poe.config.experiment import DataConfig
from keras_poe.data import roles
from keras_poe.data.cells import read_numbers
from keras_poe.data.label_file import read_table
from keras_poe.data.locate import Locator, find_images, is_image
from keras_poe.data.table import Table, from_frame, from_images
from keras_poe.errors import UserError
from keras_poe.text import counted, listed


def open_table(
    source: Any, config: DataConfig, labelled: bool, targets: Sequence[str] = ()
) -> Table:
    root = Path(config.image_dir).expanduser().absolute() if config.image_dir else None
    if root and not root.is_dir():
        raise UserError(f"--image_dir must be a folder, and {root} is not one.")
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        table = from_frame(source, Locator(root or Path.cwd()))
    elif not isinstance(source, str | os.PathLike):
        if labelled:
            raise UserError(
                "`table` must be a DataFrame, a label file or a folder. "
                f"Received: {type(source).__name__}"
            )
        table = from_images(source, Locator(root or Path.cwd()))
    elif (path := Path(source).expanduser()).is_dir():
        images, others = find_images(path)
        table = Table(str(path), Locator(path.absolute()), ["image"], [images])
        if others:
            table.notes = [
                f"Skipped {counted(len(others), 'file')} not named as images: {listed(others, 3)}."
            ]
        if labelled:
            return _grade_folders(table, others, targets)
    elif not labelled and is_image(str(path)) and path.exists():
        table = Table(str(path), Locator(path.absolute().parent), ["image"], [[path.name]])
    else:
        locate = Locator(root or path.absolute().parent)
        table = read_table(path, locate, str(config.columns.get("image") or "image"))
    if not len(table):
        raise UserError(" ".join([f"{table.origin} has no images.", *table.notes]))
    return table


def numbers_of(table: Table, column: str, missing: Sequence[str] = ()) -> np.ndarray:
    """A column's numbers, NaN where they are missing. The first unreadable one is refused."""
    cells = table.cells(column)
    numbers = read_numbers(cells, table.delimiter, missing)
    for index, cause in sorted(numbers.problems.items()):
        row = index + 1 if table.places is None else table.places[index]
        raise UserError(f'{table.origin}, row {row}: `{column}` is "{cells[index]}", {cause}.')
    return numbers.values


def _grade_folders(table: Table, others: list[str], targets: Sequence[str]) -> Table:
    """The label file that a folder for each grade stands for."""
    if len(targets) > 1:
        raise UserError(
            f"{table.origin}: a folder of grades has one target. For more, use a CSV file."
        )
    paths = [name.split("/") for name in table.columns[0]]
    depth = int(any(len(parts) > 2 and roles.split_word(parts[0]) for parts in paths))
    rows = [
        ("/".join(parts), parts[depth].strip(), parts[0] if depth else "")
        for parts in paths
        if len(parts) > depth + 1
    ]
    files = [
        name
        for name in others
        if name.lower().endswith((".csv", ".tsv", ".xlsx")) and "/" not in name
    ]
    grades = {grade for _, grade, _ in rows}
    if not rows or (files and (len(grades) == 1 or all(map(roles.split_word, grades)))):
        hint = (
            f" To use its label file, pass --data={Path(table.origin, files[0])}." if files else ""
        )
        raise UserError(
            f"{table.origin} does not have a sub-folder of images for each grade.{hint}"
        )
    if loose := len(paths) - len(rows):
        table.notes.append(f"Skipped {counted(loose, 'image')} outside the grades' folders.")
    table.header = ["image", targets[0] if targets else "grade", "split"]
    table.columns = list(zip(*rows, strict=True))
    return table
