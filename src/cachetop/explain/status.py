"""What a status bar shows: one session's countdown, the others that are about to go cold, and the latest miss."""

from msgspec import Struct
from msgspec.structs import replace

from cachetop.domain.calls.records import Ending
from cachetop.domain.problems.lifetime import Lifetime
from cachetop.durations import HOUR
from cachetop.explain.lifetimes import lifetimes_of
from cachetop.explain.own_servers import is_own_route
from cachetop.explain.warmth import LatestTurn, latest_turn, warm_prefixes
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import JudgedCall

GOING_COLD_SECONDS = 120
RECENT_MISS_SECONDS = HOUR
_MOST_SESSIONS = 20


class SessionState(Struct, frozen=True):
    turn: JudgedCall
    """The latest turn of its own, as against a subagent's or a side call."""
    title: str | None
    seconds_left: float | None
    """0 once it is cold. None where no lifetime is promised."""
    lifetime: Lifetime | None = None
    """Where none is promised, what the route's history shows."""
    emptied: Ending | None = None
    """It has been compacted or cleared since that turn, so nothing is at risk."""
    has_no_ttl: bool = False
    """Its server is one's own, which keeps a prefix until it needs the room."""

    @property
    def likely_until(self) -> float | None:
        """The estimated end of a prefix with no promised one."""
        return self.turn.ts + self.lifetime.seconds if self.lifetime and self.turn.ts else None


class Status(Struct, frozen=True):
    session: SessionState | None
    going_cold: list[SessionState]
    """Other sessions, the soonest first."""
    miss: JudgedCall | None
    """The session's latest within the hour or, where no session was asked for, anyone's."""


def status(queries: Queries, chosen: Filter, now: float) -> Status:
    """Of `chosen.session` or, with none, of the session that was active last."""
    newest = next(iter(queries.newest(chosen, 1)), None)
    own = newest and ((newest.session and latest_turn(queries, newest.session, chosen)) or LatestTurn(newest, None))
    expiring = {
        each.session: None
        for each in warm_prefixes(queries, replace(chosen, session=None), now)
        if each.session and _is_going_cold(each, now) and not (newest and newest.session == each.session)
    }
    latest = (latest_turn(queries, session, chosen) for session in list(expiring)[:_MOST_SESSIONS])
    others = [each for each in latest if each and not each.ending and _is_going_cold(each.turn, now)]
    recent = replace(chosen, misses=True, since=max(chosen.since or 0, now - RECENT_MISS_SECONDS))
    return Status(
        _state(queries, own, now) if own else None,
        [_state(queries, each, now) for each in sorted(others, key=lambda each: each.turn.expires_at or 0)],
        next(iter(queries.newest(recent, 1)), None),
    )


def _state(queries: Queries, latest: LatestTurn, now: float) -> SessionState:
    turn, title = latest.turn, latest.names.title if latest.names else None
    if latest.ending in ("compacted", "cleared"):
        return SessionState(replace(turn, ttl=None, at_risk=0.0), title, None, emptied=latest.ending)
    if turn.expires_at is not None:
        return SessionState(turn, title, max(0.0, turn.expires_at - now))
    learnt = lifetimes_of(queries, [turn.model]) if turn.entry is not None else {}
    return SessionState(turn, title, None, learnt.get(turn.route), has_no_ttl=is_own_route(queries, turn.route))


def _is_going_cold(call: JudgedCall, now: float) -> bool:
    return call.expires_at is not None and 0 < call.expires_at - now <= GOING_COLD_SECONDS
