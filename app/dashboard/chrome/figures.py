"""The headline figures."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.chrome.numerals import numerals
from cachetop.app.dashboard.colours import BAD, GOOD, MUTED, WARNING
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.drawing import Drawing
from cachetop.app.dashboard.panel import Panel
from cachetop.app.report_content import misses_text, wasted_text
from cachetop.domain.problems.totals import Totals
from cachetop.explain.wording import UNKNOWN, dollars, percent, plural, short_count, span

_LARGE_FROM_HEIGHT = 5
_PARTIAL = "partial"


class Figure(NamedTuple):
    name: str
    value: str
    style: str
    remark: str


def figures_of(totals: Totals) -> list[Figure]:
    """Each figure that these totals have, in the order in which they are shown."""
    spend, saved, prompt = totals.spend, totals.saved, totals.reported_prompt
    read = f"{short_count(totals.read)} of {short_count(prompt)} tokens" if prompt else ""
    unpriced = f", {totals.unpriced:,} unpriced" if totals.unpriced and spend is not None else ""
    share = ""
    if saved and spend and saved + spend > 0:
        share = f"{abs(saved) / (saved + spend):.0%} {'off' if saved > 0 else 'on top of'} the bill"
    return [
        Figure("HIT RATIO", percent(totals.hit_ratio), cells.ratio_style(totals.hit_ratio), read),
        Figure("SPEND", dollars(spend), "", plural(totals.requests, "request") + unpriced),
        Figure("SAVED", dollars(saved), GOOD if totals.usd_saved > 0 else BAD if totals.usd_saved else "", share),
        _wasted(totals),
        *_first_token(totals),
    ]


def _wasted(totals: Totals) -> Figure:
    if cells.is_waste_unknown(totals):
        return Figure("WASTED", UNKNOWN, MUTED, f"{short_count(totals.unjudged)} not judged")
    unjudged = f", {short_count(totals.unjudged)} not judged" if totals.unjudged else ""
    remark = misses_text(totals) + unjudged
    return Figure("WASTED", wasted_text(totals), BAD if totals.misses else "", remark)


def _first_token(totals: Totals) -> Iterator[Figure]:
    hit, miss = (None if each is None else span(each / 1000) for each in (totals.hit_ttft_ms, totals.miss_ttft_ms))
    if hit:
        yield Figure("TTFT", hit, "", f"hit, {miss} miss" if miss else "on a hit")
    elif miss:
        yield Figure("TTFT", miss, "", "on a miss")


class Figures(Panel, Drawing):
    """The totals of the window: on one line, on two, or in large numerals."""

    _headline: questions.Headline | None = None

    def ask(self) -> None:
        self.live.sums.watch(self.show_headline, questions.headline, self.live.collector.status.loading)

    def tick(self) -> None:
        self.ask()

    def show_headline(self, headline: questions.Headline) -> None:
        self._headline, self.live.totals = headline, headline.totals
        self.redraw()

    def draw(self) -> list[Text]:
        if self._headline is None:
            return []
        (totals, partial), (width, height) = self._headline, self.size
        figures, mark = figures_of(totals), Text(f" {_PARTIAL}" if partial else "", WARNING)
        if height == 1:
            return [_one_line(figures, width, partial=partial)]
        tiles = [_large(each, mark) for each in figures]
        if height < _LARGE_FROM_HEIGHT or sum(map(_width, tiles)) > width:
            tiles = [
                [_named(each), Text(_PARTIAL, WARNING) if partial else Text(each.remark, MUTED)] for each in figures
            ]
        return _side_by_side(tiles, width)


def _large(figure: Figure, mark: Text) -> list[Text]:
    name = Text.assemble((figure.name, f"bold {MUTED}"), mark)
    return [name, *numerals(figure.value, figure.style), Text(figure.remark, MUTED)]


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


def _one_line(figures: list[Figure], width: int, *, partial: bool) -> Text:
    """As many as fit, spread evenly. Only the time to first token needs its remark."""
    parts = [_named(figures[0]._replace(name="HIT")), *map(_named, figures[1:])]
    if figures[-1].name == "TTFT":
        parts[-1].append(figures[-1].remark.replace("hit, ", "/").replace("on a", ""), MUTED)
    if partial:
        parts.insert(0, Text(_PARTIAL, WARNING))
    # The time to first token goes first, then the saving, and then the hit ratio.
    for name in ("TTFT", "SAVED", "HIT"):
        if sum(len(part) + 2 for part in parts) - 2 > width:
            parts = [part for part in parts if not part.plain.startswith(name)]
    return Text(" " * max(1, (width - sum(map(len, parts))) // (len(parts) - 1)), no_wrap=True).join(parts)
