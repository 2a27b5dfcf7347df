"""Which traffic the screen is about: the command line's filters, a window of time and a typed search."""

import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from cachetop.app.wording import local_time
from cachetop.store.filters import Filter

Clock = Callable[[], float]


class Window(NamedTuple):
    name: str
    phrase: str
    seconds: int | None


LAST_HOUR = Window("1h", "last hour", 3600)
EVERYTHING = Window("all", "everything", None)
WINDOWS = (
    Window("15m", "last 15 minutes", 900),
    LAST_HOUR,
    Window("6h", "last 6 hours", 6 * 3600),
    Window("24h", "last 24 hours", 86_400),
    Window("7d", "last 7 days", 7 * 86_400),
    Window("30d", "last 30 days", 30 * 86_400),
    EVERYTHING,
)
_NAMED_FIELDS = ("service", "model", "session")


class Scope(NamedTuple):
    clock: Clock
    bounds: Filter = Filter()
    window: Window = LAST_HOUR
    search: str = ""

    @property
    def end(self) -> float:
        return min(self.clock(), self.bounds.until or self.clock())

    @property
    def filter(self) -> Filter:
        if self.window.seconds is None:
            return self.at_any_time
        # A whole minute, so that sums come from rollups.
        start = (self.end - self.window.seconds) // 60 * 60
        return replace(self.at_any_time, since=max(start, self.bounds.since or start))

    @property
    def at_any_time(self) -> Filter:
        """`service:NAME`, `model:NAME` and `session:ID` act as the options do. Other words are searched for."""
        named, words = {}, []
        for word in _words(self.search):
            field, _, value = word.partition(":")
            if field not in _NAMED_FIELDS:
                words.append(word)
            elif value:
                named[field] = value
        return replace(self.bounds, text=" ".join(words) or None, **named)

    @property
    def limits(self) -> str:
        """The command line's filters, such as `until 15:00:00, model opus`."""
        bounds, now = self.bounds, self.clock()
        limits = [
            *(f"{name} {local_time(ts, now)}" for name in ("since", "until") if (ts := getattr(bounds, name))),
            *(f"{name} {value}" for name in _NAMED_FIELDS if (value := getattr(bounds, name))),
        ]
        return ", ".join(limits)


def search_for(field: str, value: str) -> str:
    return f'{field}:"{value}"' if " " in value else f"{field}:{value}"


def _words(search: str) -> list[str]:
    """Split at spaces outside double quotes, which need not be closed yet."""
    return [word.replace('"', "") for word in re.findall(r'(?:"[^"]*"?|[^\s"])+', search)]


def window_holding(age: float) -> Window:
    """The smallest that reaches so far back, from an hour up."""
    return next((each for each in WINDOWS[1:] if each.seconds and age <= each.seconds), EVERYTHING)
