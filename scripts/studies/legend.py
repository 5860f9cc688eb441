"""A legend and a title that fit a figure's width. Each function gives the inches that it takes."""

import textwrap

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure, SubFigure
from matplotlib.font_manager import FontProperties

MAX_ENTRIES = 12
_POINTS_PER_INCH = 72
# In units of the font's size.
_LETTER_WIDTH, _LINE_HEIGHT, _HANDLE_WIDTH = 0.58, 1.3, 3


def add(
    block: SubFigure, handles: tuple[list[Artist], list[Artist]], title: str, width: float
) -> float:
    """Below the block, in as many columns as fit."""
    (settings, marks), size = handles, _inches(mpl.rcParams["legend.fontsize"])
    positions = np.linspace(0, len(settings) - 1, min(len(settings), MAX_ENTRIES))
    shown = [settings[round(position)] for position in positions]
    thinned = f"{len(shown)} of {len(settings)} settings" if len(shown) < len(settings) else ""
    heading, shown = _wrapped([title, thinned], width, size), shown + marks
    labels = [_wrapped([str(h.get_label())], width - _HANDLE_WIDTH * size, size) for h in shown]
    for columns in range(min(len(shown), 5 if len(shown) <= 10 else 7), 0, -1):
        block.legends.clear()
        found = block.legend(
            shown,
            labels,
            title=heading,
            loc="outside lower center",
            ncols=columns,
            columnspacing=1.2,
            handlelength=1.6,
            handletextpad=0.5,
            labelspacing=0.3,
            borderaxespad=0.1,
        )
        if (box := found.get_window_extent()).width <= 0.98 * width * block.dpi:
            break
    return box.height / block.dpi


def add_title(figure: Figure, lines: list[str], width: float) -> float:
    size = _inches(mpl.rcParams["figure.titlesize"])
    if not (text := _wrapped(lines, width, size)):
        return 0.0
    figure.suptitle(text)
    return (text.count("\n") + 1.5) * _LINE_HEIGHT * size


def _inches(font_size: str | float) -> float:
    return FontProperties(size=font_size).get_size_in_points() / _POINTS_PER_INCH


def _wrapped(lines: list[str], width: float, size: float) -> str:
    """A formula stays on one line, as it cannot span two."""
    letters = max(int(width / (_LETTER_WIDTH * size)), 10)
    return "\n".join(
        line if "$" in line.replace(r"\$", "") else textwrap.fill(line, letters)
        for line in lines
        if line
    )
