"""The readings of subscriptions' limits. They are one person's, so a shared history keeps none."""

from collections.abc import Sequence

from cachetop.domain.calls.subscription import LimitReading
from cachetop.history.engine import Engine

# Every open session repeats the percentage that it saw last, so only its first sighting says when it was reached.
_KEEP_THE_FIRST = "ON CONFLICT (resets_at, agent, pool, seconds, used_percent) DO UPDATE SET ts = min(ts, excluded.ts)"


def save_limits(engine: Engine, readings: Sequence[LimitReading]) -> None:
    if not engine.is_shared:
        engine.insert_named("limits", readings, _KEEP_THE_FIRST)


def read_limits(engine: Engine, resetting_after: float) -> list[LimitReading]:
    """The oldest first."""
    rest = "limits WHERE resets_at > ? ORDER BY ts, used_percent"
    return [] if engine.is_shared else engine.select(LimitReading, rest, (resetting_after,))


def drop_limits(engine: Engine, before: float) -> None:
    if not engine.is_shared:
        engine.change("DELETE FROM limits WHERE resets_at < ?", (before,))
