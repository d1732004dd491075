"""CSV files as spreadsheets and people save them."""

import csv
import io
import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import charset_normalizer
import numpy as np

from recipes.data.files import plain
from recipes.errors import UserError

MAX_BYTES = 500_000_000
MAX_TITLE_ROWS = 50
_END = "\0end"  # Added as a last row: a quote that is never closed swallows it.
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")
_TYPOGRAPHY |= {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # Full-width forms.
_LARGEST = float(np.finfo("float32").max)


@dataclass
class Table:
    """The rows below a header that has an `image` column. Cells are stripped text."""

    path: Path
    folder: Path  # What the paths in its cells are relative to.
    delimiter: str
    header: list[str]
    rows: list[list[str]]
    row_numbers: list[int] = field(default_factory=list)  # As a spreadsheet shows them.
    problems: dict[int, str] = field(default_factory=dict)  # By index into `rows`.

    def has(self, column: str) -> bool:
        return plain(column) in map(plain, self.header)

    def cells(self, column: str) -> list[str]:
        found = [i for i, name in enumerate(self.header) if plain(name) == plain(column)]
        if not found:
            columns = ", ".join(filter(None, self.header))
            raise UserError(f"{self.path} has no column `{column}`. Its columns are: {columns}.")
        if len(found) > 1:
            raise UserError(f"{self.path} has {len(found)} columns named `{column}`. Keep one.")
        return [row[found[0]] for row in self.rows]


def read_table(path: Path) -> Table:
    text = _read_text(path)
    hint = re.match(r'"?sep=(.)"?[,;]*\r?\n', text)  # Excel's own line, which it does not show.
    text = text[hint.end() if hint else 0 :] + f"\n{_END}"
    delimiter, start = _find_header(path, text, hint[1] if hint else ",;\t|")
    records = itertools.islice(_records(text, delimiter), start, None)
    header = next(records)
    while not header[-1]:
        header.pop()
    table = Table(path, path.parent, delimiter, header, [])
    number, cells = start + 1, header
    try:
        for number, cells in enumerate(records, start + 2):
            if cells == [_END]:
                return table
            if any(cells) and cells[: len(header)] != header:  # Joined files repeat the header.
                if any(cells[len(header) :]):
                    table.problems[len(table.rows)] = (
                        f"it has more cells than the header's {len(header)}. "
                        f"Put quotes around a cell that holds {delimiter!r}, or name every column"
                    )
                table.rows.append(cells + [""] * (len(header) - len(cells)))
                table.row_numbers.append(number)
    except csv.Error:  # A cell longer than the module's limit.
        number += 1
    raise UserError(f'{path}, row {number}: a quote (") is never closed. Close or remove it.')


def read_numbers(cells: Sequence[str], delimiter: str = ",") -> tuple[np.ndarray, dict[int, str]]:
    """A column as numbers, NaN where empty or unreadable, and why each unreadable cell is.

    "1,234" and "1.234" follow the decimal mark of the column's other cells. Failing that, the
    usual mark for the delimiter is a decimal mark, and the other one is refused.
    """
    texts = [cell.translate(_TYPOGRAPHY) for cell in cells]
    clear = {text: _number(text) for text in set(texts) if not _EITHER_WAY.fullmatch(text)}
    marks = {mark for _, mark in clear.values() if mark}
    values, problems = np.full(len(cells), np.nan), {}
    for index, text in enumerate(texts):
        if text in clear:
            values[index] = clear[text][0]
            if text and math.isnan(values[index]):
                problems[index] = "not a number"
            continue
        whole, mark, decimal = text[:-4] + text[-3:], text[-4], f"{text[:-4]}.{text[-3:]}"
        if marks == {mark} or (not marks and mark == ("," if delimiter == ";" else ".")):
            values[index] = float(decimal)
        elif len(marks) == 1:
            values[index] = float(whole)
        else:
            problems[index] = f"which could be {whole} or {decimal}0. Write it as one of those"
    return values, problems


def text_cell(value: str) -> str:
    """`value` as a CSV cell that a spreadsheet shows as text and never runs as a formula."""
    return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def _number(text: str) -> tuple[float, str]:
    """A cell's value, and the decimal mark that it shows its column to use, if any."""
    mark = ""
    if grouped := _GROUPED.fullmatch(text):
        text, mark = text.replace(grouped[1], ""), {",": ".", ".": ","}.get(grouped[1], "")
    mark = "," if "," in text else "." if "." in text else mark
    text = text.replace(",", ".")
    if _NUMBER.fullmatch(text) and abs(float(text)) <= _LARGEST:
        return float(text), mark
    return math.nan, ""


def _read_text(path: Path) -> str:
    if not os.path.isfile(path):
        raise UserError(f"{path}: there is no such file or folder. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for a CSV file.")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    encodings = ["utf_8", "utf_16", "cp1252"]
    match = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=1).best()
    if match is None or "\0" in str(match):
        raise UserError(f'{path} is not a CSV text file. In a spreadsheet, save it as "CSV UTF-8".')
    return str(match).lstrip("\ufeff")


def _records(text: str, delimiter: str) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        yield [cell.strip().strip("\ufeff\u200b") for cell in cells]


def _find_header(path: Path, text: str, delimiters: str) -> tuple[str, int]:
    """The delimiter and index of the widest early row that has a cell `image`."""
    top = text[: csv.field_size_limit()]
    found = [
        (-sum(map(bool, cells)), index, order)
        for order, delimiter in enumerate(delimiters)
        for index, cells in enumerate(
            itertools.islice(_records(top, delimiter), MAX_TITLE_ROWS + 1)
        )
        if "image" in map(plain, cells)
    ]
    if not found:
        first = top.removesuffix(_END).strip().splitlines()[:1]
        seen = f'It starts with "{first[0][:100]}"' if first else "It is empty"
        raise UserError(
            f"{path} has no header row with a column `image`. {seen}. "
            "Name the column of file names `image`."
        )
    _, index, order = min(found)
    return delimiters[order], index
