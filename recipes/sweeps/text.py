"""Scores and tables as plain text and as Markdown."""

import math
import re
from collections.abc import Sequence

from recipes.experiments.experiment import Figure

Cells = Sequence[Sequence[str]]

_SHARES = ("accuracy", "coverage", "violated_triplets", "_share", "_in_order")


def heading(metric: str) -> str:
    """`mae/yaw` as "yaw MAE"."""
    name, _, target = metric.partition("/")
    return f"{target} {name.replace('_', ' ').replace('mae', 'MAE')}".strip()


def figure(metric: str, score: Figure, published: bool = False) -> str:
    """Mean ± deviation. A published one keeps the paper's digits; ours has four."""
    is_share = metric.partition("/")[0].endswith(_SHARES)
    numbers = [number * (100 if is_share else 1) for number in score if number is not None]
    if published:
        decimals = max(2 - is_share, *(len(f"{n:g}".partition(".")[2]) for n in numbers))
    else:
        decimals = max(0, 3 - math.floor(math.log10(max(map(abs, numbers)) or 1)))
    return " ± ".join(f"{number:.{decimals}f}" for number in numbers) + "%" * is_share


def printable(value: str) -> str:
    """On one line, and with no character that a terminal would act on."""
    return "".join(character if character.isprintable() else " " for character in value)


def aligned(rows: Cells) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(printable("  ".join(map(str.ljust, row, widths))).rstrip() for row in rows)


def escaped(value: str) -> str:
    """`value` as Markdown that shows it as it is: no markup, HTML or link."""
    return re.sub(r"[\\`*_\[\]<>|&~#$@]|:(?=\S)|(?<=www)\.|^[-+=]", r"\\\g<0>", printable(value))


def markdown(rows: Cells) -> str:
    """The first row is the header."""
    header, *body = (f"| {' | '.join(map(escaped, row))} |" for row in rows)
    return "\n".join([header, "|" + "---|" * len(rows[0]), *body])
