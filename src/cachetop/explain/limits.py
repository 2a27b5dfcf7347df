"""A subscription's windows as its agent reports them, and who took the rise that was seen."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from msgspec import Struct

from cachetop.domain.calls.subscription import WINDOW_SECONDS, LimitReading
from cachetop.explain.wording import shortened, span
from cachetop.history.reading.agent_sessions import Spent
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries

SAME_RESET_SECONDS = 300
"""Codex reports the end of one window with a jitter of some seconds."""
MOST_ABOVE_THE_USUAL = 3
"""Within a window the percentage follows the dollars. A step so much steeper, beyond a point of rounding, holds use
that is not logged here, and the calls get only their usual share of it."""
_SESSIONS_NAMED = 3
_LONGEST_TITLE = 30
_SMALLEST_SHOWN = 0.05


class Window(Struct, frozen=True):
    """One limit's present window."""

    readings: tuple[LimitReading, ...]
    """Each higher than the one before."""

    @property
    def latest(self) -> LimitReading:
        return self.readings[-1]

    @property
    def name(self) -> str:
        """Its name in JSON, such as `five_hour`."""
        usual = {seconds: name for name, seconds in WINDOW_SECONDS.items()}
        return usual.get(self.latest.seconds) or f"{self.latest.seconds // 60}_minute"

    @property
    def label(self) -> str:
        """Such as `5h`. It may hold logged text."""
        return f"{self.latest.pool} {span(self.latest.seconds)}".strip()


class Share(Struct, frozen=True):
    session: str
    title: str | None
    points: float


class Rise(Struct, frozen=True, kw_only=True):
    """In points of the percentage. Each step of it is shared by the list prices of the calls that led up to it."""

    window: Window
    points: float
    """Since the window's first reading."""
    sessions: tuple[Share, ...]
    """The largest first."""
    misses: float
    """The part of the sessions' points that misses wasted."""
    elsewhere: float
    """What the priced calls that are logged here do not account for."""
    has_unpriced: bool = False
    """Some calls meanwhile had no price, and so are part of that."""


class _Step(NamedTuple):
    """From one reading to the next."""

    points: float
    calls: Sequence[Spent]
    usd: float


def present_windows(readings: Iterable[LimitReading], now: float) -> list[Window]:
    """Of each limit, the window that was seen to begin last, unless it has been reset. The shortest first."""
    limits: defaultdict[tuple[str, str, int], list[LimitReading]] = defaultdict(list)
    for reading in sorted(readings, key=lambda reading: (reading.ts, reading.used_percent)):
        if reading.ts <= now < reading.resets_at:
            limits[reading.agent, reading.pool, reading.seconds].append(reading)
    return [_rising(limits[key]) for key in sorted(limits)]


def _rising(readings: Sequence[LimitReading]) -> Window:
    """An idle session reports an old percentage late, so a fall within a window is no news."""
    rising: list[LimitReading] = []
    for reading in readings:
        is_present = abs(reading.resets_at - readings[-1].resets_at) <= SAME_RESET_SECONDS
        if is_present and not (rising and reading.used_percent <= rising[-1].used_percent):
            rising.append(reading)
    return Window(tuple(rising))


def rises(queries: Queries, now: float) -> list[Rise]:
    """For each present window."""
    return [_rise(queries, window) for window in present_windows(queries.limit_readings(now), now)]


def _rise(queries: Queries, window: Window) -> Rise:
    first, latest = window.readings[0], window.latest
    calls = queries.spent_by(latest.agent, first.ts, latest.ts)
    if latest.pool:
        calls = [call for call in calls if (call.model or "").lower() == latest.pool.lower()]
    starts, points = [call.ts for call in calls], defaultdict[str | None, float](float)
    steps = [
        _Step(after.used_percent - before.used_percent, between, sum(call.usd for call in between))
        for before, after in pairwise(window.readings)
        for between in [calls[bisect_left(starts, before.ts) : bisect_left(starts, after.ts)]]
    ]
    rate, misses, elsewhere = _usual_rate(steps), 0.0, 0.0
    for step in steps:
        is_ours = step.usd and step.points <= 1 + MOST_ABOVE_THE_USUAL * rate * step.usd
        ours = step.points if is_ours else rate * step.usd
        elsewhere += step.points - ours
        for call in step.calls if ours else ():
            points[call.session] += ours * call.usd / step.usd
            misses += ours * call.wasted / step.usd
    names = queries.session_names([session for session in points if session])
    titles = {session: each.title for session, each in names.items()}
    shares = [Share(session, titles.get(session), taken) for session, taken in points.items() if session]
    return Rise(
        window=window,
        points=latest.used_percent - first.used_percent,
        sessions=tuple(sorted(shares, key=lambda share: (-share.points, share.session))),
        misses=misses,
        elsewhere=elsewhere,
        has_unpriced=queries.totals(Filter(since=first.ts, until=latest.ts, of_agents=True)).unpriced > 0,
    )


def _usual_rate(steps: Sequence[_Step]) -> float:
    """The points for a dollar in this window: the median, by the dollars."""
    priced = sorted((step for step in steps if step.usd), key=lambda step: step.points / step.usd)
    half, so_far = sum(step.usd for step in priced) / 2, accumulate(step.usd for step in priced)
    return next((step.points / step.usd for step, usd in zip(priced, so_far, strict=True) if usd >= half), 0.0)


def standing(window: Window, now: float) -> str:
    """Such as "Codex 5h limit: 42% used, resets in 2h 10m"."""
    latest = window.latest
    return f"{latest.agent} {window.label} limit: {latest.used_percent:.0f}% used, resets in {time_left(window, now)}"


def time_left(window: Window, now: float) -> str:
    return span(max(60, (window.latest.resets_at - now) // 60 * 60))


def rise_sentence(rise: Rise, *, with_titles: bool = True) -> str:
    """Such as "Up 12 points, ~3.0 of them by misses: “Fix the login” ~8.0, “Docs” ~4.0". Empty with no rise."""
    if not rise.points:
        return ""
    named, rest = rise.sessions[:_SESSIONS_NAMED], rise.sessions[_SESSIONS_NAMED:]
    takers = [(_name(share, with_titles), share.points) for share in named]
    other = "unpriced or other use" if rise.has_unpriced else "other use"
    takers += [(f"{len(rest)} more", sum(share.points for share in rest)), (other, rise.elsewhere)]
    listed = ", ".join(f"{name} {_points(points)}" for name, points in takers if points >= _SMALLEST_SHOWN)
    misses = f", {_points(rise.misses)} of them by misses" if rise.misses >= _SMALLEST_SHOWN else ""
    return f"Up {rise.points:g} point{'' if rise.points == 1 else 's'}{misses}: {listed}"


def _name(share: Share, with_titles: bool) -> str:
    title = share.title if with_titles else None
    if title is None:
        return share.session[:8]
    return f"“{shortened(title, _LONGEST_TITLE)}”"


def _points(points: float) -> str:
    return f"~{points:.0f}" if points >= 9.95 else f"~{points:.1f}"
