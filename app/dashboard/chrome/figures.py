"""The headline figures."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.chrome.numerals import numerals
from cachetop.app.dashboard.colours import BAD, GOOD, MUTED
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.drawing import Drawing
from cachetop.app.dashboard.panel import Panel
from cachetop.app.summary import wasted_text
from cachetop.app.wording import dollars, percent, plural, short_count, span
from cachetop.store.results import Totals

_LARGE_FROM_HEIGHT = 5


class Figure(NamedTuple):
    name: str
    value: str
    style: str
    remark: str


def figures_of(totals: Totals) -> list[Figure]:
    spend, saved = totals.spend, totals.saved
    read = (
        f"{short_count(totals.read)} of {short_count(totals.reported_prompt)} tokens" if totals.reported_prompt else ""
    )
    unpriced = f", {totals.unpriced:,} unpriced" if totals.unpriced and spend is not None else ""
    share = ""
    if saved and spend and saved + spend > 0:
        share = f"{abs(saved) / (saved + spend):.0%} {'off' if saved > 0 else 'on top of'} the bill"
    return [
        Figure("HIT RATIO", percent(totals.hit_ratio), cells.ratio_style(totals.hit_ratio), read),
        Figure("SPEND", dollars(spend), "", plural(totals.requests, "request") + unpriced),
        Figure("SAVED", dollars(saved), GOOD if totals.usd_saved > 0 else BAD if totals.usd_saved else "", share),
        Figure("WASTED", wasted_text(totals), BAD if totals.misses else "", f"in {plural(totals.misses, 'miss')}"),
        *_first_token(totals),
    ]


def _first_token(totals: Totals) -> Iterator[Figure]:
    hit, miss = (None if each is None else span(each / 1000) for each in (totals.hit_ttft_ms, totals.miss_ttft_ms))
    if hit:
        yield Figure("TTFT", hit, "", f"hit, {miss} miss" if miss else "on a hit")
    elif miss:
        yield Figure("TTFT", miss, "", "on a miss")


class Figures(Panel, Drawing):
    totals: Totals | None = None

    @property
    def shows(self) -> tuple[Callable[[Any], None], ...]:
        return (self.show_totals,)

    def ask(self) -> None:
        self.live.sums.watch(self.show_totals, questions.totals)

    def show_totals(self, totals: Totals) -> None:
        self.totals = totals
        self.redraw()

    def draw(self) -> list[Text]:
        if self.totals is None:
            return []
        figures, (width, height) = figures_of(self.totals), self.size
        if height == 1:
            return [_one_line(figures, width)]
        tiles = [_large(each) for each in figures]
        if height < _LARGE_FROM_HEIGHT or sum(map(_width, tiles)) > width:
            tiles = [[_named(each), Text(each.remark, MUTED)] for each in figures]
        return _side_by_side(tiles, width)


def _large(figure: Figure) -> list[Text]:
    return [Text(figure.name, f"bold {MUTED}"), *numerals(figure.value, figure.style), Text(figure.remark, MUTED)]


def _width(tile: list[Text]) -> int:
    return max(map(len, tile)) + 2


def _side_by_side(tiles: list[list[Text]], width: int) -> list[Text]:
    """In equal shares, so that the figures stay still. A wide one pushes the next along."""
    lines = [Text() for _ in tiles[0]]
    for at, tile in enumerate(tiles):
        start = min(at * width // len(tiles), width - sum(map(_width, tiles[at:])) + 2)
        start = max(start, _width(lines) if at else 0)
        for line, part in zip(lines, tile, strict=True):
            line.append(" " * (start - len(line))).append_text(part)
    return lines


def _named(figure: Figure) -> Text:
    return Text.assemble((f"{figure.name} ", MUTED), (figure.value, f"bold {figure.style}"))


def _one_line(figures: list[Figure], width: int) -> Text:
    """As many as fit, spread evenly. Only the time to first token needs its remark."""
    parts = [_named(figures[0]._replace(name="HIT")), *map(_named, figures[1:])]
    if figures[-1].name == "TTFT":
        parts[-1].append(figures[-1].remark.replace("hit, ", "/").replace("on a", ""), MUTED)
    while len(parts) > 2 and sum(len(part) + 2 for part in parts) - 2 > width:
        parts.pop()
    return Text(" " * max(1, (width - sum(map(len, parts))) // (len(parts) - 1)), no_wrap=True).join(parts)
