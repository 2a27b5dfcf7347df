"""A problem is all the misses that one bug causes. These are the things that we can say about one."""

from typing import Literal

from msgspec import Struct

from cachetop.domain.problems.chance import Contrast
from cachetop.domain.problems.patterns import Pattern
from cachetop.domain.problems.totals import Totals
from cachetop.durations import DAY, HOUR

UNCERTAIN_CAUSE = "unexplained"
"""For misses with this cause, we look for triggers that stand out and for a pattern."""
Whose = Literal["yours", "agent", "provider", "unknown"]
"""Who can prevent a miss: the reader, the maker of the coding agent, or the provider. Unknown if it is unexplained."""
SPARED_OUTCOMES = ("hit", "uncached")
"""Only these show that a request was free of a problem. One that was cold, or missed for another cause, may hide it."""
LONGEST_RATE_SECONDS = 28 * DAY
"""Dollars a month are a rate over at most this long. In whole weeks, each day of the week counts alike."""
_DAYS_A_MONTH = 30


class ProblemKey(Struct, frozen=True):
    """What the misses of one problem have in common."""

    service: str | None
    cause: str
    kind: str | None
    place: str | None


class Whereabouts(Struct, frozen=True, kw_only=True):
    """Which releases and label values have a problem. Whatever the traffic does not show is left empty."""

    began_with: str | None = None
    """The release that brought it."""
    fixed_in: str | None = None
    """The release from which on it is gone."""
    regression: bool = False
    """It went away and came back."""
    came_back_with: str | None = None
    """The release that brought it back."""
    still_in: dict[str, tuple[str, ...]] = {}
    """For each label, the values where it goes on, if it has stopped in others."""
    still_running: tuple[str, ...] = ()
    """The releases that the hosts in `still_in` run."""


class Problem(Struct, frozen=True):
    """All misses with one cause at one place."""

    key: ProblemKey
    totals: Totals
    """Of those misses. For tenant bleed, of the requests that read another tenant's prefix."""
    model: str | None
    """The model that it cost most on."""
    stopped: bool
    """Its service has gone on without it for longer than it used to take to recur."""
    calls: int = 0
    """The requests of its service in which a miss could have been seen."""
    contrasts: dict[str, Contrast] = {}
    """For each trigger that its service had. Set only where the cause is not certain, as the pattern is."""
    pattern: Pattern | None = None
    whose: Whose | None = None
    """Set once it has been diagnosed."""
    services: int = 1
    """Over 1 where it stands for the same problem in several services. Its key is then that of the costliest."""
    whereabouts: Whereabouts = Whereabouts()
    usd_per_month: float | None = None
    """An estimate. None once it has stopped, where it is unpriced, or with under an hour of traffic."""

    @property
    def triggers(self) -> dict[str, Contrast]:
        """The triggers that set its misses apart, that with the most misses first."""
        standing = [(name, contrast) for name, contrast in self.contrasts.items() if contrast.stands_out]
        return dict(sorted(standing, key=lambda item: (-item[1].misses, item[0])))

    @property
    def main_trigger(self) -> str | None:
        """The trigger that stands out and went before most of its misses, if one did."""
        return next((name for name, each in self.triggers.items() if each.misses * 2 > self.totals.requests), None)

    @property
    def path(self) -> str | None:
        """The exact path where all its misses have one, else the place with `*` for what varies."""
        return (self.totals.first_path or None) if self.totals.first_path == self.totals.last_path else self.key.place


def spared(outcome: str, totals: Totals) -> int:
    """How many of these requests, which all had this outcome, were seen to be free of every problem."""
    return totals.requests - totals.unjudged if outcome in SPARED_OUTCOMES else 0


def per_month(usd: float, seconds: float) -> float | None:
    """What was spent in so many seconds of traffic, at that rate over 30 days. None for under an hour."""
    return usd / seconds * DAY * _DAYS_A_MONTH if seconds >= HOUR else None
