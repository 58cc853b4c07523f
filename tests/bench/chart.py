"""Draws the ratios in the tables of docs/reference/performance.md as an SVG bar chart."""

import math
from dataclasses import dataclass
from xml.sax.saxutils import escape

from .tables import read_table

WIDTH, LEFT, RIGHT, TOP, ROW = 820, 300, 50, 62, 22
TICKS = (0.5, 1, 2, 5, 10, 20, 50, 100)
RATE, COST, INK, GRID = "#2166ac", "#e08214", "#222222", "#dddddd"


@dataclass
class Entry:
    label: str
    bars: list  # Of a ratio and its colour.


def number(cell):
    return float(cell.replace(",", ""))


def sections(page):
    yardstick = [Entry(row["workload"].strip("`"), [(number(row["ratio"]), RATE)])
                 for row in read_table(page, "yardstick")]
    realistic = [Entry(row["scenario"],
                       [(number(row["ratio"]), RATE), (number(row["CPU ratio"]), COST)])
                 for row in read_table(page, "scenarios")]
    return {"One key, with h2load": yardstick, "Realistic load, with holdfast bench": realistic}


def x_of(times):
    """On a logarithmic axis. What lies beyond it is drawn at its end."""
    share = math.log(max(times, TICKS[0]) / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return LEFT + min(share, 1) * (WIDTH - LEFT - RIGHT)


def text(x, y, words, anchor="start", style=""):
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def box(x, y, width, height, colour):
    return (f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" '
            f'fill="{colour}"/>')


def legend():
    return [text(12, 24, "Times better than etcd", style='font-size="16" font-weight="bold"'),
            box(LEFT, 14, 12, 12, RATE), text(LEFT + 18, 24, "throughput, memory or time"),
            box(LEFT + 200, 14, 12, 12, COST), text(LEFT + 218, 24, "server CPU a request")]


def draw_entry(entry, top, height):
    shapes = [text(LEFT - 8, top + height / 2 + 4, entry.label, "end")]
    thickness = (height - 8) / len(entry.bars)
    for place, (times, colour) in enumerate(entry.bars):
        y = top + 4 + place * thickness
        start, end = sorted((x_of(1), x_of(times)))
        shapes += [box(start, y, end - start, thickness - 1, colour),
                   text(WIDTH - 10, y + thickness - 3, f"{times:g}", "end", f'fill="{colour}"')]
    return shapes


def draw(page):
    shapes, y = [], TOP
    for title, entries in sections(page).items():
        shapes.append(text(12, y + 14, title, style='font-weight="bold"'))
        y += ROW
        for entry in entries:
            height = ROW + 10 * (len(entry.bars) - 1)
            shapes += draw_entry(entry, y, height)
            y += height
    axis = []
    for tick in TICKS:
        axis += [box(x_of(tick) - 0.5, TOP, 1, y - TOP, INK if tick == 1 else GRID),
                 text(x_of(tick), TOP - 6, "etcd" if tick == 1 else f"{tick:g}×", "middle")]
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 12}" '
        f'viewBox="0 0 {WIDTH} {y + 12}" font-family="sans-serif" font-size="12" fill="{INK}">',
        box(0, 0, WIDTH, y + 12, "white"), *legend(), *axis, *shapes, "</svg>\n"])
