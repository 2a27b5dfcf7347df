"""A problem is all the misses that one bug causes. These are the things that we can say about one."""

from msgspec import Struct

from cachetop.domain.problems.chance import chance_of_at_least
from cachetop.domain.problems.totals import Totals
from cachetop.durations import DAY, HOUR

UNCERTAIN_CAUSE = "unexplained"
"""Misses with this cause make one problem for each trigger."""
SPARED_OUTCOMES = ("hit", "uncached")
"""Only these show that a request was free of a problem. One that was cold, or missed for another cause, may hide it."""
_DAYS_A_MONTH = 30


class ProblemKey(Struct, frozen=True):
    """What the misses of one problem have in common."""

    service: str | None
    cause: str
    kind: str | None
    place: str | None
    trigger: str | None = None
    """Set only where the cause is not certain, since such a problem is split by its trigger."""


class Contrast(Struct, frozen=True):
    """How often a service's calls missed for no known cause after one trigger, and how often its other calls did."""

    misses: int
    calls: int
    other_misses: int
    other_calls: int

    @property
    def is_higher(self) -> bool:
        """Whether calls missed at least twice as often after the trigger."""
        return self.other_calls > 0 and self.misses * self.other_calls >= 2 * self.other_misses * self.calls

    @property
    def stands_out(self) -> bool:
        """Whether the rate is higher, and by more than chance would give."""
        return (
            self.is_higher and chance_of_at_least(self.misses, self.calls, self.other_misses, self.other_calls) < 0.01
        )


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
    contrast: Contrast | None = None
    """Set only where the cause is not certain."""
    whereabouts: Whereabouts = Whereabouts()
    usd_per_month: float | None = None
    """An estimate. None once it has stopped, where it is unpriced, or with under an hour of traffic."""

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
