"""What is asked only of coding agents: their sessions, latest turns, compactions and limits."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from cachetop.domain.calls.records import Call, position_of
from cachetop.domain.calls.subscription import LimitReading
from cachetop.domain.pricing.prices import Cost
from cachetop.history.engine import Sql, all_of
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.listings import Listings
from cachetop.history.reading.results import JudgedCall
from cachetop.history.tables.calls import Calls, without_prompts
from cachetop.history.tables.limits import read_limits
from cachetop.history.tables.rollups import COUNTED

_OWN_TURN = "subagent IS NULL AND coalesce(turn_kind, '') != 'side_call' AND outcome != 'failed'"
_NEWEST = "ORDER BY position DESC, tie DESC"


class Spent(NamedTuple):
    """One call of an agent's, as far as a limit is concerned."""

    ts: float
    session: str | None
    model: str | None
    usd: float
    wasted: float


class AgentSessions(Listings):
    """The part of `Queries` that knows what a session is to a coding agent."""

    def session_sizes(self, chosen: Filter) -> list[tuple[str, int]]:
        """Each session with its number of chosen requests, the one that was active last first."""
        where, hint = self._conditions(chosen).for_listing()
        query = (
            f"SELECT session, count(*) FROM calls {hint} WHERE session IS NOT NULL AND {where.text} GROUP BY session"
        )
        return self._engine.rows(f"{query} ORDER BY max(position) DESC, session", where.values)

    def session_calls(self, sessions: Iterable[str], chosen: Filter) -> Iterator[list[tuple[Call, Cost | None, bool]]]:
        """For each session, its calls up to the end of the filter, with their cost and whether they are chosen."""
        calls, counted = Calls(self._engine), self._conditions(chosen).over_calls()
        for session in sessions:
            where = Sql("session = ? AND position < ?", (session, chosen.positions[1]))
            yield calls.with_dollars(all_of(where, COUNTED), counted)
            calls.trim()

    def latest_turn(self, session: str, before: int | None = None) -> JudgedCall | None:
        """Subagents and side calls come and go on prefixes of their own, which the user will not return to."""
        where = Sql(f"session = ? AND position < ? AND {_OWN_TURN}", (session, before or Filter().positions[1]))
        return next(iter(self._select(where, f"{_NEWEST} LIMIT 1", "INDEXED BY calls_by_session")), None)

    def first_turn(self, session: str) -> Call | None:
        """Without its prompt."""
        own = f"INDEXED BY calls_by_session WHERE session = ? AND {_OWN_TURN} AND output IS NOT NULL"
        return next(iter(without_prompts(self._engine, f"{own} ORDER BY position LIMIT 1", (session,)).values()), None)

    def last_reread(self, turn: JudgedCall, tokens: int) -> float | None:
        """When a side call of the turn's session last read at least so many tokens, on the turn's model."""
        query = (
            "SELECT max(ts) FROM calls INDEXED BY calls_by_session"
            " WHERE session = ? AND position > ? AND turn_kind = 'side_call' AND model = ? AND read >= ?"
        )
        ts: float | None = self._engine.value(query, (turn.session, turn.position, turn.model, tokens))
        return ts

    def after_compactions(self, chosen: Filter, limit: int) -> list[JudgedCall]:
        """The first turn after each of the latest compactions, newest first. Subagents' are left out."""
        own = Sql("turn_kind = 'after_compaction' AND subagent IS NULL AND output IS NOT NULL")
        where = all_of(own, self._conditions(chosen).over_calls())
        return self._select(where, f"{_NEWEST} LIMIT {limit}", "INDEXED BY calls_compacted")

    def after_clearing(self, chosen: Filter) -> list[JudgedCall]:
        """Agents' turns that opened a session in place of one that was cleared."""
        where, hint = self._conditions(replace(chosen, of_agents=True)).for_listing()
        earlier = "SELECT 1 FROM calls AS own WHERE own.session = calls.session AND own.position < calls.position"
        return self._select(all_of(Sql(f"turn_kind = 'after_clearing' AND NOT EXISTS ({earlier})"), where), "", hint)

    def turns_between(self, earlier: JudgedCall, later: JudgedCall) -> int:
        """A session's own turns from the earlier up to, and without, the later."""
        query = (
            "SELECT count(*) FROM calls INDEXED BY calls_by_session"
            f" WHERE session = ? AND position >= ? AND position < ? AND {_OWN_TURN}"
        )
        return int(self._engine.value(query, (later.session, earlier.position, later.position)))

    def limit_readings(self, resetting_after: float) -> list[LimitReading]:
        """The first sighting of each percentage in the windows that end later, the oldest first."""
        return read_limits(self._engine, resetting_after)

    def spent_by(self, agent: str, start: float, end: float) -> list[Spent]:
        """An agent's priced calls that started in this time, the oldest first."""
        rows = self._engine.rows(
            "SELECT ts, session, model, usd_uncached + usd_read + usd_write + usd_output, coalesce(wasted, 0)"
            " FROM calls INDEXED BY calls_of_agents WHERE agent = ? AND position >= ? AND position < ?"
            " AND ts IS NOT NULL AND usd_read IS NOT NULL ORDER BY position",
            (agent, position_of(start), position_of(end)),
        )
        return [Spent(*row) for row in rows]
