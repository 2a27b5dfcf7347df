"""Draws with plotext, in cells. It has one global figure, so only the screen's thread may call this."""

import ctypes
import importlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from rich.color import ANSI_COLOR_NAMES
from rich.text import Text

from cachetop.app.dashboard.charts.axes import Tick

AXIS_WIDTH = 8
_QUARTERS = " ⣀⣤⣶⣿"
_EIGHTHS = " ▁▂▃▄▅▆▇█"
_USUAL_LOADER = ctypes.CDLL


class Layer(NamedTuple):
    """One class of a stacked chart."""

    name: str
    colour: str
    texture: str
    """Stands for the colour where there is none."""


class Ink(NamedTuple):
    glyph: str
    colour: str
    behind: str | None = None
    style: str | None = None


@cache
def load_plotext() -> Any:
    """A lane's thread calls this first, since the import takes half as long as the whole first frame."""
    # A chart is thousands of tiny C calls. Through CDLL each gives up the interpreter and, while logs are loading,
    # waits to have it back: a second a chart. PyDLL keeps it.
    vars(ctypes)["CDLL"] = ctypes.PyDLL
    try:
        return importlib.import_module("plotext")
    finally:
        vars(ctypes)["CDLL"] = _USUAL_LOADER


class Plot:
    """A canvas of `columns` by `rows` cells, with the origin at the bottom left."""

    def __init__(self, columns: int, rows: int) -> None:
        self._plotext = load_plotext()
        self._columns, self._rows = columns, rows
        self._cells: defaultdict[Ink, list[tuple[int, int]]] = defaultdict(list)
        self._figure = self._plotext.figure
        self._plotext.terminal.limit(False, False)
        self._figure.clear()
        self._figure.plot_size(columns + AXIS_WIDTH, rows + 1).theme("colorless").axes(False)

    def put(self, column: int, row: int, ink: Ink) -> None:
        # plotext aborts the process on a point far out of range.
        if 0 <= column < self._columns and 0 <= row < self._rows:
            self._cells[ink].append((column, row))

    def dotted_bar(self, column: int, bottom: int, top: float, colour: str) -> None:
        """With a bright crest, to a quarter of a cell and never less than that."""
        quarters = max(1, round((top - bottom) * 4))
        for row, start in enumerate(range(0, quarters, 4), bottom):
            self.put(
                column,
                row,
                Ink("⣿", colour, style="dim") if quarters - start > 4 else Ink(_QUARTERS[quarters - start], colour),
            )

    def stack(self, column: int, heights: Sequence[float], layers: Sequence[Layer], *, textured: bool) -> int:
        """One column of a stacked bar, to an eighth of a cell. Returns the first row above it."""
        eighths: list[Layer] = []
        for at, layer in enumerate(layers):
            eighths += [layer] * (round(sum(heights[: at + 1]) * 8) - len(eighths))
        if not eighths and any(heights):
            eighths = [layers[heights.index(max(heights))]]
        cells = [eighths[start : start + 8] for start in range(0, len(eighths), 8)]
        for row, cell in enumerate(cells):
            self.put(column, row, _ink(cell, layers, textured))
        return len(cells)

    def text(self, across: Iterable[Tick], up: dict[int, str]) -> Text:
        """`up` has the labels of rows."""
        for ink, cells in self._cells.items():
            xs, ys = ([place + 0.5 for place in axis] for axis in zip(*cells, strict=True))
            self._figure.draw(self._figure.signal(xs, ys, marker=self._marker(ink)))
        sides = [
            (row + 0.5, (f"{up[row]} ┤" if row in up else "│").rjust(AXIS_WIDTH)[-AXIS_WIDTH:])
            for row in range(self._rows)
        ]
        for axis, size, ticks in (("x", self._columns, list(across) or [(0.5, " ")]), ("y", self._rows, sides)):
            places, labels = zip(*ticks, strict=True)
            self._figure.ruler(axis).lim(0, size).alignment(lim="edge").ticks(list(places), list(labels))
        return Text.from_ansi(self._figure.build().string().rstrip("\n"), no_wrap=True, overflow="crop")

    def _marker(self, ink: Ink) -> Any:
        colours = (ANSI_COLOR_NAMES[name] if name else None for name in (ink.colour, ink.behind))
        return self._plotext.marker(ink.glyph, self._plotext.pixel(*colours, ink.style))


def _ink(cell: Sequence[Layer], layers: Sequence[Layer], textured: bool) -> Ink:
    """A cell has two colours, so the two classes that fill most of it share it."""
    most, *others = sorted(dict.fromkeys(cell), key=cell.count, reverse=True)
    if textured:
        return Ink(most.texture if len(cell) >= 4 else "▁", most.colour)
    if len(cell) < 8 or not others:
        return Ink(_EIGHTHS[len(cell)], most.colour)
    lower, upper = sorted((most, others[0]), key=layers.index)
    return Ink(_EIGHTHS[cell.index(upper)], lower.colour, upper.colour)
