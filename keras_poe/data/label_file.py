"""Label files as publishers ship them and spreadsheets save them: text, or a workbook."""

import csv
import io
import itertools
import os
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from keras_poe.data.cells import is_missing, is_number, plain
from keras_poe.data.locate import Locator, has_image_suffix
from keras_poe.data.table import Table, as_text
from keras_poe.errors import UserError
from keras_poe.text import listed

MAX_BYTES = 500_000_000
MAX_TITLE_ROWS = 50
MAX_COLUMNS = 5_000
_TOP_ROWS = MAX_TITLE_ROWS + 100
_END = "\0end"  # Added as a last row: a quote that is never closed swallows it.


def read_table(path: Path, locate: Locator, image: str = "image") -> Table:
    """`image` is the header of the column of file names, if that is known."""
    content = _read(path)
    if content.startswith(b"PK\x03\x04"):
        return _read_workbook(path, content, locate, image)
    from bs4 import UnicodeDammit  # Predicting on bare images need not wait for it.

    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise _not_text(path)
    hint = re.match(r'"?sep=(.)"?[,;]*\r?\n', text)  # Excel's own line, which it does not show.
    text = text[hint.end() if hint else 0 :]
    top = text[: csv.field_size_limit() - 10]
    delimiters = hint[1] if hint else ",;\t| "
    tops = {mark: list(itertools.islice(_records(top, mark), _TOP_ROWS)) for mark in delimiters}
    if not (layout := _layout(tops, locate, image)):
        first = top.strip().splitlines()[:1]
        raise _no_images(
            path, f'It starts with "{first[0][:100]}"' if first else "It is empty", locate
        )
    delimiter, start, headed = layout
    table = Table(str(path), locate, [], [], delimiter=delimiter)
    return _fill(table, _records(f"{text}\n{_END}", delimiter), start, headed)


def _read(path: Path) -> bytes:
    if not os.path.exists(path):
        raise UserError(f"{path}: there is no such file or folder. Check the path.")
    try:
        with path.open("rb") as file:
            content = (
                b"" if (large := path.stat().st_size > MAX_BYTES) else file.read(MAX_BYTES + 1)
            )
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    if large or len(content) > MAX_BYTES:
        raise _too_large(path)
    return content


def _records(text: str, delimiter: str) -> Iterator[list[str]]:
    lines: Iterator[str] = io.StringIO(text, newline="")
    if delimiter == " ":  # Any run of blanks. Lists often put `#` before their header.
        lines = (line.strip().removeprefix("# ").replace("\t", " ") + "\n" for line in lines)
    for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        yield [cell.strip().strip("\ufeff\u200b") for cell in cells]


def _read_workbook(path: Path, content: bytes, locate: Locator, image: str) -> Table:
    import openpyxl  # It takes a while to import.

    def rows(sheet: openpyxl.worksheet.worksheet.Worksheet) -> Iterator[list[str]]:
        sheet.reset_dimensions()  # Writers misstate them.
        for row in sheet.iter_rows():
            yield [
                f"{cell.value * 100:.12g}%"
                if type(cell.value) in (int, float) and cell.number_format.endswith("%")
                else as_text(cell.value)
                for cell in row
            ]

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise _too_large(path)
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            layouts = {
                sheet.title: layout
                for sheet in book.worksheets
                if (
                    layout := _layout(
                        {",": [*itertools.islice(rows(sheet), _TOP_ROWS)]}, locate, image
                    )
                )
            }
            if not layouts:
                raise _no_images(path, f"Its sheets are {listed(book.sheetnames)}", locate)
            if len(layouts) > 1:
                raise UserError(
                    f"{path} lists images on several sheets: {listed(list(layouts))}. "
                    "Join them, or save one as a file of its own."
                )
            ((title, (_, start, headed)),) = layouts.items()
            records = itertools.chain(rows(book[title]), [[_END]])
            return _fill(Table(str(path), locate, [], []), records, start, headed)
    except (UserError, MemoryError):
        raise
    except Exception as error:  # The reader raises many types on damaged files.
        raise _not_text(path) from error


def _layout(
    tops: dict[str, list[list[str]]], locate: Locator, image: str
) -> tuple[str, int, bool] | None:
    """The delimiter, the index of the first row that counts, and whether that is a header."""
    headers = [
        (-sum(map(bool, cells)), index, order, delimiter)
        for order, (delimiter, rows) in enumerate(tops.items())
        for index, cells in enumerate(rows[: MAX_TITLE_ROWS + 1])
        if plain(image) in map(plain, cells) and (delimiter != " " or not _has_marks(rows))
    ]
    if headers and (min(headers)[0] < -1 or not any(map(_has_marks, tops.values()))):
        return min(headers)[3], min(headers)[1], True
    # Otherwise the cells that name files show where the rows are.
    for search in (False, True):
        found = []
        for order, (delimiter, rows) in enumerate(tops.items()):
            for column, cells in enumerate(itertools.zip_longest(*rows, fillvalue="")):
                hits = {cell for cell in set(cells) if locate(cell, search)}
                if hits and column < MAX_COLUMNS:
                    first = next(i for i, cell in enumerate(cells) if cell in hits)
                    width = len(rows[first]) if delimiter != " " else 1
                    found.append((-len(hits), -width, order, delimiter, first, column))
        if found:
            *_, delimiter, first, column = min(found)
            return delimiter, *_start(tops[delimiter], first, column)
    return (min(headers)[3], min(headers)[1], True) if headers else None


def _has_marks(rows: list[list[str]]) -> bool:
    """Whether most rows hold a delimiter, so that these are not the file's real cells."""
    filled = [row for row in rows if any(row)]
    return 2 * sum(bool(re.search("[,;|]", " ".join(row))) for row in filled) > len(filled)


def _start(rows: list[list[str]], first: int, column: int) -> tuple[int, bool]:
    """Goes up from the first row whose file exists, past others like it, to a header if any."""
    example = rows[first]

    def is_data(row: list[str]) -> bool:
        pairs = [(a, b) for a, b in zip(row, example, strict=False) if is_number(b)]
        numbers = [is_number(a) for a, _ in pairs if not is_missing(a)]
        alike = bool(numbers) and all(numbers) and sum(map(bool, row)) > 1
        return alike or (len(row) > column and has_image_suffix(row[column]) and len(row) > 1)

    for index in reversed(range(first)):
        if any(rows[index]) and not is_data(rows[index]):
            break
        first = index
    widths = [(sum(map(bool, row)), index) for index, row in enumerate(rows[:first])]
    width, index = max(widths, default=(0, 0))
    alone = sum(map(bool, example)) == 1
    if width > 1 or (width and (alone or not rows[index][0])):
        return index, True
    return first, False


def _fill(table: Table, records: Iterator[list[str]], start: int, headed: bool) -> Table:
    records = itertools.islice(records, start, None)
    header = next(records) if headed else []
    while header and not header[-1]:
        header.pop()
    rows: list[list[str]] = []
    table.places = places = []
    number, width = start + headed, len(header)
    try:
        for number, cells in enumerate(records, start + headed + 1):
            if cells == [_END]:
                return _with_columns(table, header, rows, width)
            if not any(cells) or (headed and cells[:width] == header):  # Joined files repeat it.
                continue
            width = width or max(i + 1 for i, cell in enumerate(cells) if cell)
            if width > MAX_COLUMNS:
                raise UserError(f"{table.origin} has more than {MAX_COLUMNS:,} columns, the limit.")
            if len(cells) != width:
                if any(cells[width:]):
                    table.problems[len(rows)] = (
                        f"it has more cells than the {'header' if headed else 'first row'}'s "
                        f"{width}. Put quotes around a cell that holds {table.delimiter!r}, or "
                        "name every column"
                    )
                cells = cells[:width] + [""] * (width - len(cells))
            rows.append(cells)
            places.append(number)
    except csv.Error:  # A cell longer than the module's limit.
        number += 1
    raise UserError(
        f'{table.origin}, row {number}: a quote (") is never closed. Close or remove it.'
    )


def _with_columns(table: Table, header: Sequence[str], rows: list[list[str]], width: int) -> Table:
    if not rows:
        raise UserError(f"{table.origin} has no rows below its header.")
    for index in range(width):
        name, cells = header[index] if header else "", [row[index] for row in rows]
        if name or any(cells):
            table.header.append(name or f"column_{index + 1}")
            table.columns.append(cells)
            table.unnamed |= set() if name else {table.header[-1]}
    return table


def _no_images(path: Path, seen: str, locate: Locator) -> UserError:
    return UserError(
        f"{path} has no column that names image files below {locate.root}. {seen}. "
        "If the images are elsewhere, name their folder with --image_dir."
    )


def _not_text(path: Path) -> UserError:
    return UserError(
        f"{path} is not a CSV text file or an .xlsx workbook. "
        'In a spreadsheet, save it as "CSV UTF-8".'
    )


def _too_large(path: Path) -> UserError:
    return UserError(f"{path} holds more than {MAX_BYTES:,} bytes, the limit for a label file.")
