"""Draws the main tables as an SVG bar chart of speed relative to the fastest peer."""

from collections.abc import Mapping, Sequence
from html import escape

Times = Mapping[str, Mapping[str, float]]

# The first engine is apunn. The colours stay apart for colour-blind readers.
COLOURS = ("#d55e00", "#0072b2", "#56b4e9", "#009e73", "#cc79a7", "#8c8c8c", "#332288")

LABEL_WIDTH = 165
PANEL_WIDTH = 350
VALUE_WIDTH = 110
TOP = 88
BAR_HEIGHT = 8
GROUP_GAP = 14
PANEL_GAP = 24


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def rectangle(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def speeds(engines: Sequence[str], times: Mapping[str, float]) -> dict[str, float]:
    peers = [times[name] for name in engines[1:] if name in times]
    return {name: min(peers or times.values()) / time for name, time in times.items()}


def group_top(engines: Sequence[str], row: int) -> int:
    return TOP + row * (len(engines) * BAR_HEIGHT + GROUP_GAP)


def draw_panel(
    engines: Sequence[str], title: str, rows: Times, left: int, unit: float
) -> list[str]:
    parts = [text(left, TOP - 14, title, 'font-weight="bold"')]
    parts.append(rectangle(left + unit, TOP - 6, 1, group_top(engines, len(rows)) - TOP, "#bbb"))

    for row, times in enumerate(rows.values()):
        top = group_top(engines, row)
        relative = speeds(engines, times)
        for index, name in enumerate(engines):
            width = relative.get(name, 0) * unit
            parts.append(
                rectangle(left, top + index * BAR_HEIGHT, width, BAR_HEIGHT - 1, COLOURS[index])
            )

        own = relative[engines[0]]
        label = f"{own:.2f}× ({times[engines[0]]:.3g} ms)"
        parts.append(text(left + max(own, 1) * unit + 5, top + BAR_HEIGHT, label))

    return parts


def draw(engines: Sequence[str], panels: Mapping[str, Times]) -> str:
    """`panels` holds milliseconds by panel, network and engine. They are set two abreast."""
    networks = list(next(iter(panels.values())))
    width = LABEL_WIDTH + 2 * PANEL_WIDTH
    pitch = group_top(engines, len(networks)) - TOP + PANEL_GAP
    height = TOP + (len(panels) + 1) // 2 * pitch - PANEL_GAP
    longest = max(
        max(speeds(engines, times).values()) for rows in panels.values() for times in rows.values()
    )

    title = "Speed on the CPU relative to the fastest peer (longer is faster)"
    parts = [rectangle(0, 0, width, height, "#fff"), text(12, 22, title, 'font-size="15"')]
    for index, name in enumerate(engines):
        parts.append(rectangle(12 + index * 110, 36, 12, 12, COLOURS[index]))
        parts.append(text(29 + index * 110, 46, name))

    unit = (PANEL_WIDTH - VALUE_WIDTH) / longest
    middle = len(engines) * BAR_HEIGHT / 2 + 4
    for index, (name, rows) in enumerate(panels.items()):
        parts.append(f'<g transform="translate(0 {index // 2 * pitch})">')
        if index % 2 == 0:
            parts += [text(12, group_top(engines, i) + middle, row) for i, row in enumerate(rows)]
        parts += draw_panel(engines, name, rows, LABEL_WIDTH + index % 2 * PANEL_WIDTH, unit)
        parts.append("</g>")

    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" font-family="sans-serif" font-size="12" fill="#222">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])
