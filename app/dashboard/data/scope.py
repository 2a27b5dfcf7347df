"""Which traffic the screen is about: the command line's filters, a window of time and a typed search."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from cachetop.app.dashboard.data.search import FIELDS, searched
from cachetop.durations import DAY, HOUR
from cachetop.explain.wording import local_time
from cachetop.history.reading.filters import Filter

Clock = Callable[[], float]


class Window(NamedTuple):
    name: str
    phrase: str
    seconds: int | None


LAST_HOUR = Window("1h", "last hour", HOUR)
EVERYTHING = Window("all", "everything", None)
WINDOWS = (
    Window("15m", "last 15 minutes", 900),
    LAST_HOUR,
    Window("6h", "last 6 hours", 6 * HOUR),
    Window("24h", "last 24 hours", DAY),
    Window("7d", "last 7 days", 7 * DAY),
    Window("30d", "last 30 days", 30 * DAY),
    EVERYTHING,
)


class Scope(NamedTuple):
    """`bounds` are the command line's filters, and `labels` the label names that `search` may use with a colon."""

    clock: Clock
    bounds: Filter = Filter()
    window: Window = LAST_HOUR
    search: str = ""
    labels: tuple[str, ...] = ()

    @property
    def end(self) -> float:
        """When the window ends: now, or at `--until`."""
        return min(self.clock(), self.bounds.until or self.clock())

    @property
    def filter(self) -> Filter:
        """The bounds, the search and the window together."""
        if self.window.seconds is None:
            return self.at_any_time
        # A whole minute, so that sums come from rollups.
        start = (self.end - self.window.seconds) // 60 * 60
        return replace(self.at_any_time, since=max(start, self.bounds.since or start))

    @property
    def at_any_time(self) -> Filter:
        """The bounds and the search, without the window."""
        return searched(self.bounds, self.search, self.labels)

    @property
    def limits(self) -> str:
        """The command line's filters, such as `until 15:00:00, model opus`."""
        bounds, now = self.bounds, self.clock()
        limits = [
            *(f"{name} {local_time(ts, now)}" for name in ("since", "until") if (ts := getattr(bounds, name))),
            *(f"{name} {value}" for name in FIELDS if (value := getattr(bounds, name))),
            *(f"{name}={value}" for name, value in bounds.labels),
        ]
        return ", ".join(limits)


def window_holding(age: float) -> Window:
    """The smallest window, of an hour or more, that reaches so many seconds back."""
    return next((each for each in WINDOWS[1:] if each.seconds and age <= each.seconds), EVERYTHING)
