"""One change to one service, and what it would do to the bill."""

from msgspec import Struct

from cachetop.domain.problems.problem import ProblemKey
from cachetop.domain.prompts.rules import FIVE_MINUTES, ONE_HOUR
from cachetop.whatif.simulator.requests import Effect

TTL_NAMES: dict[int | None, str] = {FIVE_MINUTES: "5m", ONE_HOUR: "1h"}


class Option(Struct, frozen=True, kw_only=True):
    change: str
    effect: Effect
    advice: str = ""
    """What was replayed. A fix has none: its words are in the table of causes."""
    path: str | None = None
    problems: tuple[ProblemKey, ...] = ()
    """Those that it fixes, the costliest first."""
    example: str | None = None
    """The id of the latest miss of its costliest problem."""
    is_partial: bool = False
    """Most of the lost tokens would still not be read, since something else breaks the same prefix."""
    estimated: bool = False
    """Worked out from lost tokens, where there were no bytes to change and replay."""

    @property
    def saving(self) -> float:
        return 0.0 - self.effect.dollars
