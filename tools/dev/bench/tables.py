"""Prints results as Markdown whose columns line up in a terminal too."""

import math
from collections.abc import Iterable, Sequence


def cell(value: object) -> str:
    """A float gets three significant digits, and None a dash."""
    if value is None:
        return "–"
    if isinstance(value, float) and math.isfinite(value) and value:
        return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"
    return str(value)


def ratio(value: float | None) -> str | None:
    return None if value is None else f"{value:.2f}×"


def heading(title: str, explanation: str = "") -> None:
    print(f"## {title}\n", flush=True)
    if explanation:
        print(f"{explanation}\n", flush=True)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The first column is set left, and the others right."""
    lines = [list(columns), *([cell(value) for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])

    for first, *others in lines:
        cells = [first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]
        print(f"| {' | '.join(cells)} |")
    print(flush=True)
