"""Readers for annotation formats that several data sets use."""

import io
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.io

from tfds_builders.errors import MissingData, Unusable


def read_mat(data: bytes, *variables: str) -> list[Any]:
    """Reads variables of a MATLAB file, structs as dicts and axes of length 1 dropped."""
    try:
        found = scipy.io.loadmat(io.BytesIO(data), variable_names=variables, simplify_cells=True)
        return [found[name] for name in variables]
    except (
        scipy.io.matlab.MatReadError,
        zlib.error,
        LookupError,
        NotImplementedError,
        OSError,
        TypeError,
        ValueError,
    ) as error:
        raise Unusable("unreadable .mat file") from error


def read_table(text: str, origin: object, separator: str, columns: list[str]) -> pd.DataFrame:
    """Reads a table with a header as text cells, and insists on `columns`."""
    try:
        table = pd.read_csv(io.StringIO(text), sep=separator, dtype=str, keep_default_na=False)
    except ValueError as error:
        raise MissingData(f"{origin} is not a table ({error}). Fetch it again.") from error
    if absent := [column for column in columns if column not in table]:
        raise MissingData(f"{origin} lacks the columns {absent}. Fetch it again.")
    return table


def read_lines(path: Path) -> list[str]:
    """Reads a text file's lines, with any line ending."""
    return path.read_text(encoding="utf-8-sig", errors="replace").splitlines()


def read_coordinates(path: Path, count: int) -> dict[str, np.ndarray]:
    """Reads rows of a file name and at least `count` numbers, split by commas or semicolons.

    A header and lines that start with `#` are passed over.
    """
    rows = {}
    for number, line in enumerate(read_lines(path), start=1):
        is_header = number == 1 and not re.search(r"\.(jpe?g|png)\b", line, re.IGNORECASE)
        if is_header or not line.strip() or line.startswith("#"):
            continue
        name, *cells = re.split("[,;]", line)
        values = np.asarray(pd.to_numeric(cells[:count], errors="coerce"), dtype=float)
        if len(values) < count or not np.isfinite(values).all():
            raise MissingData(
                f"{path}, line {number}: expected a file name and {count} numbers, but found "
                f"{line[:80]!r}. Fix or remove the line."
            )
        rows[name.strip().replace("\\", "/")] = values
    return rows
