"""Draws with plotext, in cells. It has one global figure, so only the screen's thread may call this."""

import ctypes
import importlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from rich.cells import cell_len
from rich.color import ANSI_COLOR_NAMES
from rich.text import Text

from cachetop.app.dashboard.charts.axes import Tick
from cachetop.app.dashboard.colours import ACCENT
from cachetop.explain.wording import printable, shortened

AXIS_WIDTH = 8
_LONGEST_MARK = 9
_QUARTERS = " ⣀⣤⣶⣿"
_EIGHTHS = " ▁▂▃▄▅▆▇█"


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
    """Imports plotext. A query thread calls this first, since that takes half as long as the whole first frame."""
    plotext = importlib.import_module("plotext")
    # A chart is thousands of tiny C calls. Bound through CDLL, each gives up the interpreter and, while logs are
    # loading, waits to have it back: a second a chart. So plotext's own table of functions is bound through PyDLL.
    bridge = plotext._kernel.tools
    library = ctypes.PyDLL(bridge.kernel_file_path)
    for bound in [each for each in vars(bridge.clink).values() if callable(each)]:
        function = library[bound.__name__]
        function.argtypes, function.restype = bound.argtypes, bound.restype
        setattr(bridge.clink, bound.__name__, function)
    return plotext


class Plot:
    """A canvas of `columns` by `rows` cells, with the origin at the bottom left."""

    def __init__(self, columns: int, rows: int) -> None:
        self._plotext = load_plotext()
        self._columns, self._rows = columns, rows
        self._inks: dict[tuple[int, int], Ink] = {}
        self._figure = self._plotext.figure
        self._plotext.terminal.limit(False, False)
        self._figure.clear()
        self._figure.plot_size(columns + AXIS_WIDTH, rows + 1).theme("colorless").axes(False)

    def put(self, column: int, row: int, ink: Ink) -> None:
        """Fills one cell, over whatever was in it."""
        # plotext aborts the process on a point far out of range.
        if 0 <= column < self._columns and 0 <= row < self._rows:
            self._inks[column, row] = ink

    def mark(self, names: Mapping[int, str], lowest_row: int) -> None:
        """A vertical line at each column, with its name on top. Where two would collide, the later one is drawn."""
        taken = self._columns + 1
        for column, name in sorted(names.items(), reverse=True):
            # plotext puts one character in a cell.
            label = "".join(sign if cell_len(sign) == 1 else "?" for sign in printable(name))
            label = shortened(label, _LONGEST_MARK)
            start = max(0, min(column, self._columns - len(label)))
            if start + len(label) >= taken:
                continue
            taken = start
            for row in range(lowest_row, self._rows - 1):
                self.put(column, row, _with_line(self._inks.get((column, row))))
            for at, sign in enumerate(label, start):
                self.put(at, self._rows - 1, Ink(sign, ACCENT, style="inverted"))

    def dotted_bar(self, column: int, bottom: int, top: float, colour: str) -> None:
        """One column of dots with a bright top. Its height is in quarters of a cell, and at least one."""
        quarters = max(1, round((top - bottom) * 4))
        for row, start in enumerate(range(0, quarters, 4), bottom):
            left = quarters - start
            self.put(column, row, Ink("⣿", colour, style="dim") if left > 4 else Ink(_QUARTERS[left], colour))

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
        """The chart with its axes. `across` has the labels of columns, and `up` those of rows."""
        places_of = defaultdict(list)
        for place, ink in self._inks.items():
            places_of[ink].append(place)
        for ink, cells in places_of.items():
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


def _with_line(ink: Ink | None) -> Ink:
    """A line leaves the bar behind it whole, since that may be the only one. Dots just take its colour."""
    if ink is None:
        return Ink("▏", ACCENT)
    if ink.glyph in _QUARTERS:
        return Ink(ink.glyph, ACCENT)
    return Ink("▏", ACCENT, behind=ink.colour if ink.glyph in _EIGHTHS[4:] else ink.behind)


def _ink(cell: Sequence[Layer], layers: Sequence[Layer], textured: bool) -> Ink:
    """A cell has two colours, so the two classes that fill most of it share it."""
    most, *others = sorted(dict.fromkeys(cell), key=cell.count, reverse=True)
    if textured:
        return Ink(most.texture if len(cell) >= 4 else "▁", most.colour)
    if len(cell) < 8 or not others:
        return Ink(_EIGHTHS[len(cell)], most.colour)
    lower, upper = sorted((most, others[0]), key=layers.index)
    return Ink(_EIGHTHS[cell.index(upper)], lower.colour, upper.colour)
