"""Which requests a query covers."""

from msgspec import Struct

from cachetop.domain.calls.records import position_of
from cachetop.domain.problems.problem import ProblemKey
from cachetop.domain.problems.totals import FIRST_TIMED_POSITION
from cachetop.durations import DAY_MICROS

END_OF_TIME = 2**62 // DAY_MICROS * DAY_MICROS


class Filter(Struct, frozen=True, kw_only=True):
    """A request is covered where it meets every part that is set."""

    since: float | None = None
    until: float | None = None
    model: str | None = None
    """That model or, where none has that name, every model whose name holds it."""
    service: str | None = None
    services: tuple[str | None, ...] = ()
    """Any of these, where None stands for the requests that name no service."""
    session: str | None = None
    """A session id, or the start of one."""
    labels: tuple[tuple[str, str], ...] = ()
    """Names and values, each of which a request must have."""
    without: tuple[str, str] | None = None
    """A label that a request must not have. A sum's first and last time and path may be those of one that has it."""
    trigger: str | None = None
    text: str | None = None
    """Words that must each appear among a request's names, outcome, cause and path."""
    misses: bool = False
    of_agents: bool = False
    """Only the requests of coding agents."""
    problem: ProblemKey | None = None
    collector: int | None = None
    """Only what this collector stored."""

    @property
    def positions(self) -> tuple[int, int]:
        # A call with no time is in no stretch of time.
        start = 0 if self.until is None else FIRST_TIMED_POSITION
        return (
            start if self.since is None else position_of(self.since),
            END_OF_TIME if self.until is None else position_of(self.until),
        )
