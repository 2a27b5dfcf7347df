"""The headline figures."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.chrome.numerals import numerals
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.panel import Panel
from cachetop.app.dashboard.themes import BAD, GOOD, MUTED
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
        if self.size.height == 1:
            return _one_line(figures, self.size.width)
        grid = Table.grid(expand=True, padding=(0, 2))
        large = [numerals(each.value, each.style) for each in figures]
        # Equal shares keep the figures still, as long as the widest fits its share.
        widest = max(*(len(each) // 3 for each in large), *(len(each.remark) for each in figures))
        for _ in figures:
            grid.add_column(no_wrap=True, ratio=1 if widest + 2 <= self.size.width // len(figures) else None)
        if self.size.height < _LARGE_FROM_HEIGHT:
            grid.add_row(*map(_named, figures))
        else:
            fit = sum(len(each) // 3 + 2 for each in large) <= self.size.width
            grid.add_row(*(Text(each.name, f"bold {MUTED}") for each in figures))
            grid.add_row(*(large if fit else (Text(f"\n{each.value}\n", f"bold {each.style}") for each in figures)))
        grid.add_row(*(Text(each.remark, MUTED) for each in figures))
        return grid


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
