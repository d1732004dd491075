"""The page's tables of error and coverage, by band of the label and by the user's columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from keras_poe.text import MISSING, number, percent


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


def tables(summary: dict[str, Any]) -> Iterator[Table]:
    for name, target in summary["targets"].items():
        if target["error_by_label"] is None:
            continue
        for column, table in [("Label", target["error_by_label"]), *target["groups"].items()]:
            columns = {
                "Examples": [f"{count:,}" for count in table["examples"]],
                "MAE": _with_errors(table, "mae", number),
            }
            if "coverage" in table:
                columns["Coverage"] = _with_errors(table, "coverage", percent)
            rows = zip(table["label"], *columns.values(), strict=True)
            filled = [
                list(row) for row, count in zip(rows, table["examples"], strict=True) if count
            ]
            by = "label" if table is target["error_by_label"] else column
            yield Table(f"{name}: by {by}", [column, *columns], filled)


def _with_errors(table: dict[str, Any], key: str, shown: Callable[[float], str]) -> list[str]:
    pairs = zip(table[key], table[f"{key}_standard_error"], strict=True)
    return [
        MISSING
        if value is None
        else shown(value) + (f"\N{NBSP}±\N{NBSP}{shown(error)}" if error else "")
        for value, error in pairs
    ]
