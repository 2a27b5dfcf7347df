"""The geometry of the page's charts. Lengths are percentages, so a chart fits any width and its text keeps its size."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from math import floor, log10
from typing import TYPE_CHECKING, NamedTuple

from cachetop.app.text.curves import capacity_ticks, todays_place
from cachetop.domain.problems.problem import ProblemKey
from cachetop.durations import DAY
from cachetop.explain.problems.releases import Release
from cachetop.explain.problems.trend import Trend
from cachetop.explain.wording import dollars, percent, plural, short_count, shortened, span

if TYPE_CHECKING:
    from cachetop.explain.savings.sizing import Sizing

_MOST_TICKS = 7
_TICK_SECONDS = (1, 5, 15, 60, 300, 900, 1800, 3600, 10_800, 21_600, 43_200, *(DAY * days for days in (1, 2, 7, 14)))
_MOST_DEPLOYS = 60
_LABEL_ROWS = 3
_LONGEST_LABEL = 24
_PIXELS_A_LETTER = 7
_PIXELS = {"narrow": 250, "wide": 560}
"""The least width of a chart on a phone, and on anything larger."""


class Bar(NamedTuple):
    x: float
    width: float
    height: float
    part: float
    """The height of its upper part."""
    title: str


class Tick(NamedTuple):
    at: float
    text: str


class Flag(NamedTuple):
    """The name of a release, above the line that marks it."""

    x: float
    row: int
    text: str
    ends_at_the_line: bool


class Deploys(NamedTuple):
    lines: list[Tick]
    flags: dict[str, list[Flag]]
    """For a narrow and for a wide screen."""
    rows: int


class Chart(NamedTuple):
    title: str
    levels: list[Tick]
    times: list[Tick]
    deploys: Deploys
    bars: Sequence[Bar] = ()
    line: str = ""
    """An SVG path in a box of 100 by 100."""


def spend_chart(trend: Trend) -> Chart | None:
    """Bars of spend with the waste on top. None where nothing is priced."""
    if (largest := max(each.spend or 0 for each in trend.totals.values())) <= 0:
        return None
    top = _round_up(largest)
    bars = [
        _bar(
            trend, at, (each.spend or 0) / top, min(each.spend or 0, max(0, each.usd_wasted)) / top,
            f"{dollars(each.spend)} spent, {dollars(each.wasted)} wasted, {plural(each.requests, 'request')}",
        )
        for at, each in trend.totals.items()
    ]  # fmt: skip
    levels = [Tick(100 * share, _level(top * share)) for share in (0, 0.5, 1)]
    return Chart(f"Spend every {span(trend.step)}", levels, _times(trend), _deploys(trend, trend.deploys), bars)


def hit_ratio_chart(trend: Trend) -> Chart | None:
    """A line that breaks where there was no traffic. None where no request reports its cache counts."""
    ratios = {at: each.hit_ratio for at, each in trend.totals.items() if each.hit_ratio is not None}
    line = " ".join(
        f"{'L' if at - 1 in ratios else 'M'}{(at + 0.5) / trend.count * 100:.2f} {100 - ratio * 100:.2f}h0"
        for at, ratio in ratios.items()
    )
    hovers = [_bar(trend, at, 1, 0, percent(ratio)) for at, ratio in ratios.items()]
    levels = [Tick(level, f"{level}%") for level in (0, 50, 100)]
    return Chart("Hit ratio", levels, _times(trend), _deploys(trend, trend.deploys), hovers, line) if line else None


def capacity_chart(server: "Sizing") -> Chart:
    """The hit ratio against the capacity, with today's place marked as a release is."""
    last, slot = len(server.curve) - 1, 100 / len(server.curve)
    points = (f"{at / last * 100:.2f} {100 - ratio * 100:.2f}" for at, (_, ratio) in enumerate(server.curve))
    hovers = [
        Bar(at * slot, slot, 100, 0, f"{short_count(tokens)} tokens: ~{percent(ratio)}")
        for at, (tokens, ratio) in enumerate(server.curve)
    ]
    levels = [Tick(level, f"{level}%") for level in (0, 50, 100)]
    sizes = [Tick(at * 100, text) for at, text in capacity_ticks(server, _MOST_TICKS)]
    today = [Tick(place[0] * 100, place[1])] if (place := todays_place(server)) else []
    return Chart("Hit ratio by capacity, in tokens", levels, sizes, _marked(today), hovers, f"M{'L'.join(points)}")


def misses_chart(trend: Trend, key: ProblemKey) -> Chart | None:
    """One problem's misses, with its own service's releases. None where they all fall in one step."""
    misses = {at: each.requests for at, each in trend.misses.get(key, {}).items()}
    if len(misses) < 2:
        return None
    top = max(misses.values())
    bars = [_bar(trend, at, count / top, count / top, plural(count, "miss")) for at, count in misses.items()]
    deploys = _deploys(trend, [each for each in trend.deploys if each.service == key.service])
    levels = [Tick(0, "0"), Tick(100, f"{top:,}")]
    return Chart(f"Misses every {span(trend.step)}", levels, _times(trend), deploys, bars)


def _bar(trend: Trend, at: int, height: float, part: float, title: str) -> Bar:
    slot = 100 / trend.count
    when = datetime.fromtimestamp(trend.start + at * trend.step).strftime("%Y-%m-%d %H:%M")
    return Bar(slot * (at + 0.1), slot * 0.8, height * 100, part * 100, f"{when}: {title}")


def _round_up(amount: float) -> float:
    unit = 10.0 ** floor(log10(amount))
    return next(unit * digit for digit in (1, 2, 3, 4, 6, 8, 10) if unit * digit >= amount)


def _level(amount: float) -> str:
    return f"${amount:,.0f}" if amount.is_integer() else f"${amount:.{max(2, 2 - floor(log10(amount * 10)))}f}"


def _x(trend: Trend, moment: float) -> float:
    return (moment - trend.start) / (trend.end - trend.start) * 100


def _times(trend: Trend) -> list[Tick]:
    """Round local times, none so near an edge that its text would be cut."""
    needed = (trend.end - trend.start) / _MOST_TICKS
    seconds = next((each for each in _TICK_SECONDS if each >= needed), (needed // 604_800 + 1) * 604_800)
    start = datetime.fromtimestamp(trend.start)
    midnight, step = start.replace(hour=0, minute=0, second=0, microsecond=0), timedelta(seconds=seconds)
    first = midnight + (start - midnight) // step * step
    ticks = []
    for moment in (first + step * count for count in range(_MOST_TICKS + 2)):
        clock = moment.strftime("%H:%M:%S" if seconds < 60 else "%H:%M")
        text = f"{moment.day} {moment:%b}" if clock == "00:00" else clock
        ticks.append(Tick(_x(trend, moment.timestamp()), text))
    return [tick for tick in ticks if 0 <= tick.at <= 96]


def _deploys(trend: Trend, releases: list[Release]) -> Deploys:
    several = len({each.service for each in releases}) > 1
    lines = [
        Tick(_x(trend, each.first_seen), f"{each.service} {each.name}" if several and each.service else each.name)
        for each in releases[-_MOST_DEPLOYS:]
    ]
    return _marked(lines)


def _marked(lines: list[Tick]) -> Deploys:
    flags = {screen: list(_flags(lines, pixels)) for screen, pixels in _PIXELS.items()}
    return Deploys(lines, flags, max((flag.row + 1 for each in flags.values() for flag in each), default=0))


def _flags(lines: list[Tick], pixels: int) -> Iterator[Flag]:
    """Each name goes in the lowest row that has room, the latest first. With no room, its line stays unnamed."""
    free_until = [100.0] * _LABEL_ROWS
    for at, name in reversed(lines):
        text = shortened(name, _LONGEST_LABEL)
        width = (len(text) + 1) * _PIXELS_A_LETTER / pixels * 100
        flipped = at + width > 100
        left, right = (at - width, at) if flipped else (at, at + width)
        row = next((row for row, edge in enumerate(free_until) if right <= edge), None)
        if row is not None:
            free_until[row] = left
            yield Flag(at, row, text, flipped)
