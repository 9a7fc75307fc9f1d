"""Ratios to a peer as an SVG bar chart, on a logarithmic scale."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape

# Colours of middling lightness show on light and on dark pages.
INK = "#7a828c"
FASTER = "#2f81d8"
SLOWER = "#d9622b"

# In pixels. The bars lie between a column of names and one of figures.
WIDTH = 840
LEFT = 290
RIGHT = 760
TOP = 72
ROW_HEIGHT = 20
BAR_HEIGHT = 12


def text(x: float, y: float, anchor: str, content: str, colour: str = INK) -> str:
    """Draw a line of text that is centred on `y`."""
    place = f'x="{x:.1f}" y="{y + 4}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(content)}</text>'


def rectangle(left: float, right: float, y: float, height: float, colour: str) -> str:
    """Draw a rectangle that is centred on `y`."""
    place = f'x="{left:.1f}" y="{y - height / 2}" width="{right - left:.1f}"'
    return f'<rect {place} height="{height}" fill="{colour}"/>'


def chart_of(title: str, peer: str, bars: Sequence[tuple[str, float]]) -> str:
    """Draw a bar from 1x to each named ratio."""
    doublings = [-1, 1, *(math.log2(ratio) for _, ratio in bars)]
    lowest, highest = math.floor(min(doublings)), math.ceil(max(doublings))
    height = ROW_HEIGHT * len(bars)

    def x_of(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(ratio) - lowest) / (highest - lowest)

    marks = [
        text(WIDTH / 2, 14, "middle", title),
        text(WIDTH / 2, 34, "middle", f"The time of {peer} over ours: right of 1x, we are faster"),
    ]
    for tick in (2.0**power for power in range(lowest, highest + 1)):
        x, half = x_of(tick), 1 if tick == 1 else 0.15
        marks.append(rectangle(x - half, x + half, TOP + height / 2, height, INK))
        marks.append(text(x, TOP - 10, "middle", f"{tick:g}x"))
    for index, (name, ratio) in enumerate(bars):
        y = TOP + ROW_HEIGHT * (index + 0.5)
        colour = SLOWER if ratio < 1 else FASTER
        left, right = sorted([x_of(1), x_of(ratio)])
        marks.append(text(LEFT - 12, y, "end", name))
        marks.append(rectangle(left, right, y, BAR_HEIGHT, colour))
        marks.append(text(WIDTH - 12, y, "end", f"{ratio:.2f}x", colour))

    size = f'width="{WIDTH}" height="{TOP + height + 8}"'
    font = 'font-family="sans-serif" font-size="13"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([opening, *marks, "</svg>\n"])
