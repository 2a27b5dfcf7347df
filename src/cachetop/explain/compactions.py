"""What the history shows of compacting: how large the next prompt is, and where it thrashes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from cachetop.domain.calls.records import Call
from cachetop.domain.causes.loss import prefix_usage, tokens_through
from cachetop.domain.pricing.compacting import (
    BREAK_SECONDS,
    SUMMARY_TOKENS,
    THRASHING_RUN,
    THRASHING_TURNS,
    Restart,
    typical,
)
from cachetop.explain.advice.callers import agent_named
from cachetop.explain.wording import plural, short_count
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import JudgedCall

LEARNT_FROM = 5
"""Compactions. A median of so few follows a project whose starting context has changed."""
MOST_SHIFT = 0.5
"""Of what an earlier compaction wrote. A log that begins in the middle of a session misstates its opening by more."""
_MOST_SHARED = 0.75
"""Of an opening. The rest is in its first message, which no other session has."""
_SEARCHED, _REMEMBERED = 200, 50
_BYTES_A_TOKEN = 4


class PastCompaction(NamedTuple):
    after: JudgedCall
    """The turn that followed it."""
    opening: int | None
    """The tokens that its session started with."""


def opening_of(first: Call) -> Restart:
    """What a session starts with, from its first turn and without what its user said in that."""
    usage, details, bare = prefix_usage(first), first.details, agent_named(first.details.agent).bare_start
    if bare and (details.resumed or details.compacted):  # That turn held a history.
        return Restart(bare, 0)
    if first.prompt and first.prompt.blocks and not details.additions:
        tokens = tokens_through(first, first.prompt, len(first.prompt.tools) + len(first.prompt.system))
    else:
        said = sum(each.size for each in details.additions if each.kind == "user") // _BYTES_A_TOKEN
        tokens = max(usage.prompt - said, min(usage.prompt, usage.read or bare or 0))
    head = min(tokens, usage.read or _shared_head(tokens, bare) or tokens)
    return Restart(head, tokens - head)


def _shared_head(opening: int, bare: int | None) -> int:
    """The agent's own tools and system prompt, where no bill has shown their size."""
    return min(bare or 0, round(opening * _MOST_SHARED))


def past_compactions(queries: Queries) -> list[PastCompaction]:
    """The latest, whatever the filters."""
    turns = queries.after_compactions(Filter(), _REMEMBERED)
    firsts = {session: queries.first_turn(session) for session in {turn.session for turn in turns} if session}
    openings = {session: opening_of(first).tokens for session, first in firsts.items() if first}
    return [PastCompaction(turn, openings.get(turn.session or "")) for turn in turns]


def after_compacting(past: Sequence[PastCompaction], turn: Call, opening: Restart) -> Restart:
    """The next prompt if this turn's session were compacted: as after its user's nearest compactions, if any."""
    agent = turn.details.agent
    alike = [each for each in past if each.after.agent == agent and (agent or each.after.service == turn.service)]
    alike.sort(key=lambda each: (each.after.session != turn.session, each.after.service != turn.service))
    if nearest := alike[:LEARNT_FROM]:
        return typical([_with_this_opening(each, opening) for each in nearest])
    facts = agent_named(agent)
    head = max(opening.read, _shared_head(opening.tokens, facts.bare_start))
    return Restart(head, max(facts.written_after_compacting, opening.tokens - head + SUMMARY_TOKENS))


def _with_this_opening(past: PastCompaction, opening: Restart) -> Restart:
    """A session sends its opening again after compacting, so one that starts with more also restarts with more."""
    read = past.after.read or 0
    written = past.after.prompt - read
    most, more = round(written * MOST_SHIFT), opening.tokens - (past.opening or opening.tokens)
    return Restart(read, written + max(-most, min(most, more)))


def thrashing(queries: Queries, chosen: Filter) -> list[list[JudgedCall]]:
    """Each run of compactions that followed each other within a few turns, by the turns after them."""
    by_session: defaultdict[str, list[JudgedCall]] = defaultdict(list)
    for turn in reversed(queries.after_compactions(chosen, _SEARCHED)):
        if turn.session and turn.agent:
            by_session[turn.session].append(turn)
    return [run for turns in by_session.values() if len(turns) >= THRASHING_RUN for run in _runs(queries, turns)]


def _runs(queries: Queries, turns: Sequence[JudgedCall]) -> Iterator[list[JudgedCall]]:
    def follows_hard(pair: tuple[JudgedCall, JudgedCall]) -> bool:
        """Someone who compacts before each break may do little in between, and that is no fault."""
        earlier, later = pair
        return (later.ts or 0) - (earlier.ts or 0) <= BREAK_SECONDS and queries.turns_between(*pair) <= THRASHING_TURNS

    for is_short, group in groupby(pairwise(turns), follows_hard):
        if is_short and len(pairs := list(group)) + 1 >= THRASHING_RUN:
            yield [pairs[0][0], *(later for _, later in pairs)]


def thrashing_warning(queries: Queries, chosen: Filter) -> str | None:
    """Names the latest such session, and what to change."""
    if not (runs := thrashing(queries, chosen)):
        return None
    run = max(runs, key=lambda run: run[-1].position)
    last, others = run[-1], len({each[0].session for each in runs}) - 1
    setting = agent_named(last.agent).compact_setting
    raise_it = f"raise or remove {setting.format('N')}" if setting else "let it compact later"
    also = f" and {plural(others, 'other')}" if others else ""
    turns = plural(queries.turns_between(run[0], last) + 1, "turn")
    return (
        f"Compaction thrashes in session {(last.session or '')[:8]}{also}: {last.agent} compacted {len(run)} times in "
        f"{turns}, and {short_count(last.prompt)} tokens remained. Make the starting context smaller, or {raise_it}."
    )
