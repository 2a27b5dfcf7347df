"""The headline figures."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text
from textual.renderables.digits import Digits

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.panel import Panel
from cachetop.app.dashboard.themes import BAD, GOOD, MUTED
from cachetop.app.summary import wasted_text
from cachetop.app.wording import UNKNOWN, dollars, percent, plural, short_count, span
from cachetop.store.results import Totals

_LARGE_FROM_HEIGHT = 5


class Figure(NamedTuple):
    name: str
    value: str
    style: str
    remark: str


def figures_of(totals: Totals) -> list[Figure]:
    spend, saved = totals.spend, totals.saved
    read = f"{short_count(totals.read)} of {short_count(totals.reported_prompt)} read" if totals.reported_prompt else ""
    unpriced = f", {totals.unpriced:,} unpriced" if totals.unpriced and spend is not None else ""
    share = ""
    if saved and spend and saved + spend > 0:
        share = f"{abs(saved) / (saved + spend):.0%} {'below' if saved > 0 else 'above'} no cache"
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


class Figures(Panel):
    totals: Totals | None = None

    @property
    def shows(self) -> tuple[Callable[[Any], None], ...]:
        return (self.show_totals,)

    def ask(self) -> None:
        self.live.sums.watch(self.show_totals, questions.totals)

    def show_totals(self, totals: Totals) -> None:
        self.totals = totals
        self.refresh()

    def render(self) -> RenderableType:
        if self.totals is None:
            return Text()
        figures = figures_of(self.totals)
        grid = Table.grid(expand=True, padding=(0, 1))
        for _ in figures:
            grid.add_column(no_wrap=True, overflow="ellipsis", justify="left")
        if self.size.height >= _LARGE_FROM_HEIGHT:
            room = self.size.width // len(figures) - 1
            for column in grid.columns:
                column.ratio = 1
            grid.add_row(*(Text(each.name, f"bold {MUTED}") for each in figures))
            grid.add_row(*(_large(each, room) for each in figures))
        else:
            grid.add_row(
                *(Text.assemble((f"{each.name} ", MUTED), (each.value, f"bold {each.style}")) for each in figures)
            )
        grid.add_row(*(Text(each.remark, MUTED) for each in figures))
        return grid


def _large(figure: Figure, room: int) -> RenderableType:
    if Digits.get_width(figure.value) > room or figure.value in (UNKNOWN, dollars(None)):
        return Text(f"\n{figure.value}\n", f"bold {figure.style}")
    return Digits(figure.value, figure.style or "none")
