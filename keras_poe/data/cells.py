"""What a table's cells say: numbers with their marks and units, missing values, and names."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

NOT_A_NUMBER = "not a number"
_MISSING = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n", "missing", "?"]
)
# These could also be grades, so they are missing only among numbers. A small "none" could be 0.
_MISSING_NUMBER = frozenset(["None", "NONE", ".", "-", "--", "\u2013", "\u2014"])
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_CURRENCIES = "$€£¥₹₩"
_WITH_UNIT = re.compile(
    rf"(?P<sign>[+-]?)(?:(?P<before>[{_CURRENCIES}]) ?(?P<price>[\d.,' +-]+)"
    rf"|(?P<number>[\d.,' ]*\d) ?(?P<after>(?:[%°{_CURRENCIES}]|[^\W\d_])[^\s\d]{{0,11}}))"
)
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019º", "--   '°")
_TYPOGRAPHY |= {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # Full-width forms.
_WHOLE = re.compile(r"(-?)0*(\d+?)(?:[.,]0{1,2})?")
_LARGEST = float(np.finfo("float32").max)
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_HARMLESS = re.compile(r"[+\-/]+|[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


class Numbers(NamedTuple):
    """A column's values, NaN where missing or unreadable; why each unreadable cell is; its unit."""

    values: np.ndarray
    problems: dict[int, str]
    unit: str = ""


def plain(text: str) -> str:
    """Text without the differences that people do not mean: case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def same(text: str) -> str:
    """`plain`, and one spelling for a whole number: 1, 01 and 1.0 are the same name."""
    whole = _WHOLE.fullmatch(text := plain(text).replace("\u2212", "-"))
    return whole[1] + whole[2] if whole else text


def is_missing(cell: str, codes: Iterable[str] = (), number: bool = True) -> bool:
    """Whether a cell is a usual spelling of a missing value, or one of the `codes`."""
    key = same(cell)
    return key in _MISSING or key in map(same, codes) or (number and cell in _MISSING_NUMBER)


def is_number(cell: str) -> bool:
    return not math.isnan(_number(_without_unit(cell.translate(_TYPOGRAPHY))[0])[0])


def read_numbers(cells: Sequence[str], delimiter: str = ",", codes: Sequence[str] = ()) -> Numbers:
    """A column as numbers. One odd cell is refused, and never changes how the others are read.

    "1,234" and "1.234" follow the decimal mark of the column's other cells. Failing that, the
    usual mark for the delimiter is a decimal mark, and the other one is refused.
    """
    counts = Counter(cells)
    parts = {
        cell: _without_unit(cell.translate(_TYPOGRAPHY))
        for cell in counts
        if not is_missing(cell, codes)
    }
    clear = {cell: _number(x) for cell, (x, _) in parts.items() if not _EITHER_WAY.fullmatch(x)}
    units, marks, unclear = Counter[str](), Counter[str](), 0
    for cell, (_, unit) in parts.items():
        value, mark = clear.get(cell, (1.0, ""))
        units[unit.casefold().removesuffix("s") or unit] += counts[cell] * (abs(value) > 0)
        marks[mark] += counts[cell]
        unclear += counts[cell] * (cell not in clear)
    del marks[""]
    shared = max(units, key=lambda unit: (units[unit], not unit), default="")
    usual = "," if delimiter == ";" else "."
    decimal = _decimal_mark(marks, unclear, usual)
    if not decimal and shared and shared in _CURRENCIES:  # Prices do not have three decimals.
        decimal = usual

    values: dict[str, float] = {}
    causes: dict[str, str] = {}
    for cell, (text, unit) in parts.items():
        value, mark = clear.get(cell, (math.nan, ""))
        if cell not in clear:
            whole, fraction = text[:-4] + text[-3:], f"{text[:-4]}.{text[-3:]}"
            if text[-4] == (decimal or usual) or decimal:
                value = float(fraction if text[-4] == (decimal or usual) else whole)
            else:
                causes[cell] = f"which could be {whole} or {fraction}0. Write it as one of those"
        elif math.isnan(value) or (unit and not shared):
            causes[cell] = NOT_A_NUMBER
        elif unclear and mark and mark != (decimal or usual):
            causes[cell] = f'but the column\'s decimal mark is "{decimal or usual}"'
        if cell not in causes and value and (unit.casefold().removesuffix("s") or unit) != shared:
            causes[cell] = f"but the column's unit is {shared or 'none'}"
        if cell not in causes:
            values[cell] = value
    shown = next((u for _, u in parts.values() if shared and u.casefold().startswith(shared)), "")
    return Numbers(
        np.array([values.get(cell, math.nan) for cell in cells], "float64"),
        {i: causes[cell] for i, cell in enumerate(cells) if cell in causes} if causes else {},
        shown,
    )


def text_cell(value: str) -> str:
    """`value` as a CSV cell that a spreadsheet never runs as a formula."""
    return f"'{value}" if _FORMULA.match(value) and not _HARMLESS.fullmatch(value) else value


def from_text_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and text_cell(cell[1:]) == cell else cell


def _decimal_mark(marks: Counter[str], unclear: int, usual: str) -> str:
    """The mark that a column's clear cells agree on, unless they are too few to outvote it."""
    if not marks:
        return ""
    (mark, count), *others = marks.most_common()
    if others and others[0][1] == count:
        return ""
    return mark if mark == usual or count >= unclear or count > max(2, unclear / 20) else ""


def _without_unit(text: str) -> tuple[str, str]:
    found = _WITH_UNIT.fullmatch(text)
    if not found:
        return text, ""
    return found["sign"] + (found["price"] or found["number"]), found["before"] or found["after"]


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
