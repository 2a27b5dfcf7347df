"""What fills a session's context, what each part has cost, and what it costs to carry on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from cachetop.domain.calls.records import Call
from cachetop.domain.causes.loss import left_in_cache, prefix_usage
from cachetop.domain.pricing.prices import Cost
from cachetop.domain.prompts.rules import LONGEST_LIFE, rules_for
from cachetop.explain.compactions import after_compacting, opening_of, past_compactions, thrashing_warning
from cachetop.explain.context.carry_on import CarryOn, Outlook, carry_on
from cachetop.explain.context.ledger import Ledger, names_of_files, part_apart
from cachetop.explain.warmth import latest_turn
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.user_prices import load_prices

LARGE_RESULT = 500
"""Tokens from which a tool's result is a part of its own."""
_LONGEST_CHAIN = 2000
_Billed = tuple[Call, Cost | None]


class Part(Struct, frozen=True, kw_only=True):
    """One thing in the context. Its name may hold logged text."""

    kind: str
    name: str
    tokens: int
    """Its size in the context now or, if it has left, the largest that it had."""
    reads: int
    """How many later requests carried it again."""
    usd: float | None
    """What it has cost in all. None where the session has no price."""
    estimated: bool
    """Its size comes from the growth of the bill, and not from a prompt."""
    in_context: bool


class Context(Struct, frozen=True, kw_only=True):
    """One session's context. The parts' dollars add up to what its priced requests cost."""

    session: str | None
    """None for a conversation that was followed by its content, having no session id."""
    title: str | None
    model: str | None
    requests: int
    unpriced: int
    tokens: int
    """The prompt of its latest request, subagents apart."""
    parts: tuple[Part, ...]
    """The dearest first."""
    carry_on: CarryOn | None
    """None with no price, or no cache counts."""
    warning: str | None = None

    @property
    def usd(self) -> float | None:
        return None if self.unpriced == self.requests else sum(part.usd or 0.0 for part in self.parts)


def context_of(queries: Queries, session: str, now: float) -> Context | None:
    """The context of the session with this id. None if it has no request with a bill of its own."""
    (calls,) = queries.session_calls([session], Filter())
    return _context(queries, [(call, cost) for call, cost, _ in calls], now, session)


def latest_context(queries: Queries, chosen: Filter, now: float) -> Context | None:
    """That of the latest session within a filter or, with no session ids, of the latest request's conversation."""
    if sessions := queries.sessions(chosen, 1):
        return context_of(queries, sessions[0].session, now)
    record, chain, prices = next(iter(queries.newest(chosen, 1)), None), list[Call](), load_prices()
    while record and len(chain) < _LONGEST_CHAIN and (found := queries.call_named(record.id)):
        chain.append(found)
        record = queries.record(record.against) if record.against and record.replaces is not None else None
    return _context(queries, [(call, prices.cost(call)) for call in reversed(chain)], now)


def _context(queries: Queries, calls: Sequence[_Billed], now: float, session: str | None = None) -> Context | None:
    calls = _with_own_turns(calls)
    if not (turns := [call for call, _ in calls if not part_apart(call)]):
        return None
    ledger = Ledger(names_of_files(queries, turns, {}))
    for call, cost in calls:
        ledger.add(call, cost)
    sizes = ledger.close()
    parts = _with_small_results_folded(
        Part(
            kind=part.kind,
            name=part.name,
            tokens=sizes[part] or account.largest,
            reads=max(0, account.requests - 1),
            usd=None if ledger.unpriced == ledger.requests else account.usd,
            estimated=account.estimated,
            in_context=sizes[part] > 0,
        )
        for part, account in ledger.accounts.items()
        if account.largest or account.usd
    )
    names = queries.session_names([session]).get(session) if session else None
    return Context(
        session=session,
        title=names.title if names else None,
        model=turns[-1].model,
        requests=ledger.requests,
        unpriced=ledger.unpriced,
        tokens=prefix_usage(turns[-1]).prompt,
        parts=tuple(sorted(parts, key=lambda part: (-(part.usd or 0), -part.tokens, part.name))),
        carry_on=_carry_on(queries, turns[0], turns[-1], now),
        warning=thrashing_warning(queries, Filter(session=session)) if session else None,
    )


def _with_own_turns(calls: Sequence[_Billed]) -> list[_Billed]:
    """The calls that have a prompt's bill. In a session of nothing but one subagent, its calls are the session's."""
    billed = [each for each in calls if each[0].usage and each[0].usage.prompt and each[0].details.summed_calls is None]
    if not all(part_apart(call) for call, _ in billed):
        return billed
    return [
        (replace(call, details=replace(call.details, subagent=None)), cost)
        if call.threads == billed[-1][0].threads
        else (call, cost)
        for call, cost in billed
    ]


def _with_small_results_folded(parts: Iterable[Part]) -> Iterator[Part]:
    small: defaultdict[tuple[str, bool], list[Part]] = defaultdict(list)
    for part in parts:
        if part.kind == "tool_result" and part.tokens < LARGE_RESULT:
            small[part.name.partition(" ")[0], part.in_context].append(part)
        else:
            yield part
    for (tool, _), group in small.items():
        first = group[0]
        yield replace(
            first,
            name=f"{tool} ({len(group)} small results)" if len(group) > 1 else first.name,
            tokens=sum(each.tokens for each in group),
            reads=max(each.reads for each in group),
            usd=None if first.usd is None else sum(each.usd or 0.0 for each in group),
        )


def _carry_on(queries: Queries, first: Call, latest: Call, now: float) -> CarryOn | None:
    usage, rules, record = prefix_usage(latest), rules_for(latest.provider, latest.model), queries.record(latest.id)
    rates = load_prices().rates(latest, prompt=usage.prompt + usage.output)
    if rates is None or not rates.knows_read or record is None or not usage.reported:
        return None
    standing = latest_turn(queries, latest.session, Filter()) if latest.session else None
    record = standing.turn if standing and standing.turn.id == record.id else record
    left = record.expires_at - now if record.expires_at else None
    is_alive = now - (record.ts or now) < LONGEST_LIFE if left is None else left > 0
    outlook = Outlook(
        turn=latest,
        rates=rates,
        ttl=record.ttl,
        is_warm=is_alive and left_in_cache(latest, rules) > 0,
        seconds_left=left,
        opening=(opening := opening_of(first)),
        after_compacting=after_compacting(past_compactions(queries), latest, opening),
    )
    return carry_on(outlook, is_compacted=bool(standing and standing.ending == "compacted"))
