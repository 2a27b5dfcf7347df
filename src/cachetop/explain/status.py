"""What a status bar shows: one session's countdown, the others that are about to go cold, and the latest miss."""

from msgspec import Struct
from msgspec.structs import replace

from cachetop.domain.problems.lifetime import Lifetime
from cachetop.durations import HOUR
from cachetop.explain.lifetimes import lifetimes_of
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import JudgedCall

GOING_COLD_SECONDS = 120
RECENT_MISS_SECONDS = HOUR
_SEARCHED = 200
"""So many of a session's latest requests are searched for one of its own turns."""
_MOST_SESSIONS = 20


class SessionState(Struct, frozen=True):
    turn: JudgedCall
    """The latest turn of its own, as against a subagent's or a side call."""
    title: str | None
    seconds_left: float | None
    """0 once it is cold. None where no lifetime is promised."""
    lifetime: Lifetime | None = None
    """Where none is promised, what the route's history shows."""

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
    every = replace(chosen, session=None)
    turn = next(iter(queries.newest(chosen, 1)), None)
    if turn and turn.session:
        turn = _latest_turn(queries, every, turn.session) or turn
    expiring = {
        each.session: None
        for each in queries.warm(every, now)
        if each.session and _is_going_cold(each, now) and not (turn and turn.session == each.session)
    }
    latest = (_latest_turn(queries, every, session) for session in list(expiring)[:_MOST_SESSIONS])
    others = [call for call in latest if call and _is_going_cold(call, now)]
    others.sort(key=lambda call: call.expires_at or 0)
    names = queries.session_names([each.session for each in (turn, *others) if each and each.session])

    def state(call: JudgedCall) -> SessionState:
        title = names[call.session].title if call.session in names else None
        if call.expires_at is not None:
            return SessionState(call, title, max(0.0, call.expires_at - now))
        learnt = lifetimes_of(queries, [call.model]) if call.entry is not None else {}
        return SessionState(call, title, None, learnt.get(call.route))

    recent = replace(chosen, misses=True, since=max(chosen.since or 0, now - RECENT_MISS_SECONDS))
    return Status(state(turn) if turn else None, list(map(state, others)), next(iter(queries.newest(recent, 1)), None))


def _is_going_cold(call: JudgedCall, now: float) -> bool:
    return call.expires_at is not None and 0 < call.expires_at - now <= GOING_COLD_SECONDS


def _latest_turn(queries: Queries, chosen: Filter, session: str) -> JudgedCall | None:
    """Subagents and side calls come and go on prefixes of their own, which the user will not return to."""
    for record in queries.newest(replace(chosen, session=session), _SEARCHED):
        found = queries.call_named(record.id) if record.outcome != "failed" and not record.subagent else None
        if found and not found.details.side_call:
            return record
    return None
