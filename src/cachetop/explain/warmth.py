"""Which cached prefixes anyone will come back to."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cachetop.domain.calls.records import Ending, SessionNames
from cachetop.domain.prompts.rules import LONGEST_LIFE
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.listings import MOST_WARM, soonest_to_expire
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import JudgedCall, Route

_MOST_SESSIONS = 200
"""Of agents, the latest. A fleet may have thousands, and each costs a query."""


class LatestTurn(NamedTuple):
    """Where a session's own conversation stands."""

    turn: JudgedCall
    """Its `ts` is the last use of its prefix, which a keep-warm call puts later."""
    names: SessionNames | None

    @property
    def ending(self) -> Ending | None:
        return self.names.ending if self.names and self.names.ended_after == self.turn.id else None


def latest_turn(queries: Queries, session: str, chosen: Filter) -> LatestTurn | None:
    """As of the end of the filter. None for a session of nothing but subagents and side calls."""
    turn, names = queries.latest_turn(session, chosen.positions[1]), queries.session_names([session]).get(session)
    return LatestTurn(_renewed(queries, turn, names), names) if turn else None


def _renewed(queries: Queries, turn: JudgedCall, names: SessionNames | None) -> JudgedCall:
    """A call with a bill shows that it read the prefix. One without did so if the prefix was still alive."""
    cached = (turn.read or 0) + (turn.write or 0)
    if cached and (ts := queries.last_reread(turn, cached)):
        turn = replace(turn, ts=ts)
    unbilled = (names and names.reread_at) or 0
    return replace(turn, ts=unbilled) if (turn.ts or 0) < unbilled <= (turn.expires_at or 0) else turn


def warm_prefixes(
    queries: Queries, chosen: Filter, now: float, lifetimes: Mapping[Route, float] = {}
) -> list[JudgedCall]:
    """`Queries.warm`, less what an agent is done with. An agent's session keeps only its latest turn's prefix."""
    alive = queries.warm(chosen, now, lifetimes)
    recent = replace(chosen, since=max(chosen.since or 0, now - LONGEST_LIFE), of_agents=True)
    sessions = [session for session, _ in queries.session_sizes(recent)[:_MOST_SESSIONS]]
    names, seqs = queries.session_names(sessions), {record.seq for record in alive}
    turns = {session: queries.latest_turn(session, chosen.positions[1]) for session in sessions}
    standing = [LatestTurn(turn, names.get(session)) for session, turn in turns.items() if turn and turn.agent]
    replaced = _replaced(queries.after_clearing(recent), standing) if standing else set()
    kept = [record for record in alive if not (record.agent and record.session in turns) or record.subagent]
    for own in standing:
        if not own.ending and own.turn.session not in replaced:
            renewed = _renewed(queries, own.turn, own.names)
            if own.turn.seq in seqs or (renewed is not own.turn and (renewed.expires_at or 0) > now):
                kept.append(renewed)
    running = (record for record in kept if not _has_finished(record, turns, names))
    return sorted(running, key=soonest_to_expire)[:MOST_WARM]


def _replaced(openings: Iterable[JudgedCall], standing: Sequence[LatestTurn]) -> set[str | None]:
    """Where a log does not mark the session that was cleared, it is taken to be its project's last before the new."""
    replaced = set()
    for opening in openings:
        in_project = (own for own in standing if (own.turn.agent, own.turn.service) == (opening.agent, opening.service))
        earlier = [own for own in in_project if own.turn.position < opening.position]
        if earlier and not any(own.ending == "closed" for own in earlier):
            replaced.add(max(earlier, key=lambda own: own.turn.position).turn.session)
    return replaced


def _has_finished(
    record: JudgedCall, turns: Mapping[str, JudgedCall | None], names: Mapping[str, SessionNames]
) -> bool:
    """A subagent has, once it has given its final answer or its parent has gone on. A side call is never continued."""
    session = record.session or ""
    parent = (session in names and names[session].parent) or (record.subagent and session)
    above = turns.get(parent or "")
    return record.turn_kind in ("side_call", "final_answer") or bool(above and above.position > record.position)
