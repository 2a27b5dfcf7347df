"""A problem is all the misses that one bug causes. These are the things that we can say about one."""

from itertools import combinations
from typing import Literal

from msgspec import Struct

from cachetop.domain.calls.verdict import BREAKPOINT_CAUSES, SECTION_CAUSES
from cachetop.domain.problems.chance import Contrast
from cachetop.domain.problems.patterns import Pattern
from cachetop.domain.problems.totals import Totals
from cachetop.durations import DAY, HOUR

UNCERTAIN_CAUSE = "unexplained"
"""For misses with this cause, we look for triggers that stand out and for a pattern."""
Whose = Literal["yours", "agent", "provider", "unknown"]
"""Who can prevent a miss: the reader, the maker of the coding agent, or the provider. Unknown if it is unexplained."""
LONGEST_RATE_SECONDS = 28 * DAY
"""Dollars a month are a rate over at most this long. In whole weeks, each day of the week counts alike."""
_DAYS_A_MONTH = 30
_EARLIER_AND_LATER = frozenset[tuple[str, str | None]](combinations(SECTION_CAUSES, 2))
_FEWEST_FOR_A_RATE = 5
"""With fewer misses, the next one would move the rate by a quarter or more."""
_FEWEST_WITHIN_AN_HOUR = 30
"""Fewer misses that all lie within an hour may be one bad conversation, which says nothing of a month."""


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
    """An estimate. None once it has stopped, and wherever `monthly_waste` gives none."""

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


def spared(problem_cause: str, outcome: str, cause: str | None, totals: Totals) -> int:
    """How many of these requests, which share an outcome and a cause, were seen to be free of a problem.

    One that was cold, or that missed for another cause, may hide it.
    """
    if outcome == "miss":
        # A verdict names the first section that changed, so those before it held.
        is_free = (problem_cause, cause) in _EARLIER_AND_LATER
    else:
        # Breakpoints are shown to be right only by a read.
        is_free = outcome == "hit" or (outcome == "uncached" and problem_cause not in BREAKPOINT_CAUSES)
    return totals.requests - totals.unjudged if is_free else 0


def monthly_waste(misses: Totals, service: Totals, began: float, end: float) -> float | None:
    """The rate of a problem from when it `began` to the `end` of the history, over at most `LONGEST_RATE_SECONDS`.

    `misses` are those of that time, and `service` is all its service's traffic. None where they show no rate.
    """
    fewest = _FEWEST_FOR_A_RATE if misses.duration >= HOUR else _FEWEST_WITHIN_AN_HOUR
    last_call = service.last_seen or 0
    has_gone_quiet = end - last_call > max(DAY, last_call - began)
    if misses.wasted is None or misses.requests < fewest or service.duration < HOUR or has_gone_quiet:
        return None
    if end - began > LONGEST_RATE_SECONDS:
        return per_month(misses.wasted, LONGEST_RATE_SECONDS)
    # The first miss only starts the clock. In its first hour a problem is taken to be an hour old, so as to err low.
    return per_month(misses.wasted * (1 - 1 / misses.requests), max(HOUR, end - began))


def per_month(usd: float, seconds: float) -> float | None:
    """What was spent in so many seconds of traffic, at that rate over 30 days. None for under an hour."""
    return usd / seconds * DAY * _DAYS_A_MONTH if seconds >= HOUR else None
