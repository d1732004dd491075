"""How messages and the report write numbers and lists."""

from __future__ import annotations

import math
from collections.abc import Sequence

MISSING = "n/a"


def number(value: float | None, unit: str = "") -> str:
    """Three significant digits, or the whole number if that has more."""
    if value is None or not math.isfinite(value):
        return MISSING
    if value == 0:
        digits = "0"
    elif 1e-4 <= abs(value) < 1e12:
        digits = f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"
    else:
        digits = f"{value:.2e}"
    return f"{digits.replace('-', '−')} {unit}".strip()


def exact(value: float, unit: str = "") -> str:
    """A number that someone chose, such as a level: no padding, and no float32 noise."""
    digits = f"{value:.0f}" if abs(value) >= 1e7 else f"{value + 0.0:.7g}"
    return f"{digits.replace('-', '−')} {unit}".strip()


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{100 * share:.1f}".removesuffix(".0") + "%"


def correlation(value: float | None) -> str:
    return MISSING if value is None else f"{value:z.2f}".replace("-", "−")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object], most: int = 10) -> str:
    """The first few, and how many are left out."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more
