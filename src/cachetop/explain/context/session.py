"""What fills a session's context, what each part has cost, and what it costs to carry on."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.text_keys import Texts, keys_of_names
from cachetop.domain.causes.loss import left_in_cache, prefix_usage
from cachetop.domain.pricing.price_list import PriceList
from cachetop.domain.pricing.prices import Cost, cost_of
from cachetop.domain.prompts.rules import rules_for
from cachetop.durations import DAY
from cachetop.explain.context.parts import PREAMBLE_KINDS, REPLIES, SUMMARY, Conversation
from cachetop.explain.context.tally import Account, PartName, Tally
from cachetop.explain.wording import dollars, plural, short_count, span
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.user_prices import load_prices

LARGE_RESULT = 500
"""Tokens from which a tool's result is a part of its own."""
ASSUMED_SUMMARY = 4000
"""Tokens, for a session that has not been compacted before."""
_NAMED_AT_ONCE = 500
_LONGEST_CHAIN = 2000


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


class CarryOn(Struct, frozen=True, kw_only=True):
    """Dollars for the prompt of the next request. All are estimates."""

    now: float | None
    """While the cache is warm. None once it has expired."""
    seconds_left: float | None
    """None where the provider promises no lifetime, or it has run out."""
    cold: float
    compacting: float | None = None
    """The request that writes the summary. None where compacting would not shorten the context much."""
    after_compacting: float | None = None
    summary_tokens: int | None = None
    repaid_after: int | None = None
    """The number of requests from which compacting now is the cheaper way."""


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

    @property
    def usd(self) -> float | None:
        return None if self.unpriced == self.requests else sum(part.usd or 0.0 for part in self.parts)


def context_of(queries: Queries, session: str, now: float) -> Context | None:
    """The context of the session with this id. None if it has no request with a bill of its own."""
    return _context(queries, queries.calls(Filter(session=session)), now, session)


def latest_context(queries: Queries, chosen: Filter, now: float) -> Context | None:
    """That of the latest session within a filter or, with no session ids, of the latest request's conversation."""
    if sessions := queries.sessions(chosen, 1):
        return context_of(queries, sessions[0].session, now)
    record, chain = next(iter(queries.newest(chosen, 1)), None), list[Call]()
    while record and len(chain) < _LONGEST_CHAIN and (found := queries.call_named(record.id)):
        chain.append(found)
        record = queries.record(record.against) if record.against and record.replaces is not None else None
    return _context(queries, reversed(chain), now)


def _context(queries: Queries, calls: Iterable[Call], now: float, session: str | None = None) -> Context | None:
    prices, accounts, texts = load_prices(), dict[PartName, Account](), Texts()
    conversation = Conversation(Tally(accounts), texts.get)
    requests = unpriced = 0
    for call in _own_first(_loading_names(queries, calls, texts)):
        cost = prices.cost(call)
        requests, unpriced = requests + 1, unpriced + (cost is None)
        spend = cost.spend if cost else 0.0
        if apart := _apart(call):
            accounts.setdefault(apart, Account()).usd += spend
            continue
        conversation.advance(call)
        usage = prefix_usage(call)
        rates = prices.rates(call, prompt=usage.prompt) if cost else None
        of_prompt = cost_of(replace(usage, output=0), rates) if rates else Cost()
        conversation.tally.charge(usage, of_prompt)
        accounts.setdefault(REPLIES, Account()).usd += spend - of_prompt.spend
    if (latest := conversation.latest) is None:
        return None
    present = conversation.tally.parts()
    conversation.tally.keep(0)
    sizes: defaultdict[PartName, int] = defaultdict(int)
    for part, tokens in present:
        sizes[part] += tokens
    parts = _with_small_results_folded(
        Part(
            kind=part.kind,
            name=part.name,
            tokens=sizes[part] or account.largest,
            reads=max(0, account.requests - 1),
            usd=None if unpriced == requests else account.usd,
            estimated=account.estimated,
            in_context=sizes[part] > 0,
        )
        for part, account in accounts.items()
        if account.largest or account.usd
    )
    names = queries.session_names([session]).get(session) if session else None
    return Context(
        session=session,
        title=names.title if names else None,
        model=latest.model,
        requests=requests,
        unpriced=unpriced,
        tokens=prefix_usage(latest).prompt,
        parts=tuple(sorted(parts, key=lambda part: (-(part.usd or 0), -part.tokens, part.name))),
        carry_on=_carry_on(queries, latest, prices, sizes, now),
    )


def _loading_names(queries: Queries, calls: Iterable[Call], texts: Texts) -> Iterator[Call]:
    """The same calls. Before each is handed over, `texts` gains the names of its files."""
    rest = iter(calls)
    while page := list(islice(rest, _NAMED_AT_ONCE)):
        texts |= queries.texts({key for call in page for key in keys_of_names(call.details)} - texts.keys())
        yield from page


def _own_first(calls: Iterable[Call]) -> Iterator[Call]:
    """The calls that have a prompt's bill. In a session of nothing but one subagent, its calls are the session's."""
    billed = (call for call in calls if call.usage and call.usage.prompt and call.details.summed_calls is None)
    opening = []
    for call in billed:
        opening.append(call)
        if not _apart(call):
            yield from opening
            yield from billed
            return
    for call in opening:
        is_latest = call.threads == opening[-1].threads
        yield replace(call, details=replace(call.details, subagent=None)) if is_latest else call


def _apart(call: Call) -> PartName | None:
    """The part that bears a call which is no turn of the session's own conversation."""
    if call.details.side_call:
        return PartName("side_call", "titles, summaries and routing")
    return PartName("subagent", call.details.subagent) if call.details.subagent else None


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


def _carry_on(
    queries: Queries, latest: Call, prices: PriceList, sizes: dict[PartName, int], now: float
) -> CarryOn | None:
    usage, rules, record = prefix_usage(latest), rules_for(latest.provider, latest.model), queries.record(latest.id)
    tokens = usage.prompt + usage.output
    rates = prices.rates(latest, prompt=tokens)
    if rates is None or not rates.knows_read or record is None or not usage.reported:
        return None
    cached = left_in_cache(latest, rules)
    fresh = rates.write_for(record.ttl) if rules.marked and cached else rates.input
    left = record.expires_at - now if record.expires_at else None
    is_warm = cached > 0 and (now - (record.ts or now) < DAY if left is None else left > 0)
    warm, cold = cached * rates.read + (tokens - cached) * fresh, tokens * fresh
    costs = CarryOn(now=warm if is_warm else None, seconds_left=left if is_warm else None, cold=cold)
    preamble = sum(size for part, size in sizes.items() if part.kind in PREAMBLE_KINDS)
    summary = max(ASSUMED_SUMMARY, sizes.get(SUMMARY, 0))
    if (dropped := tokens - preamble - summary) < summary:
        return costs
    next_cost, kept_rate = warm if is_warm else cold, rates.read if cached else rates.input
    compacting, after = next_cost + summary * rates.output, preamble * kept_rate + summary * fresh
    saved_each = dropped * kept_rate
    repaid = 1 + max(0, math.ceil((compacting + after - next_cost) / saved_each)) if saved_each else None
    return replace(costs, compacting=compacting, after_compacting=after, summary_tokens=summary, repaid_after=repaid)


def carry_on_sentences(context: Context) -> list[str]:
    """What the next request's prompt costs now, once the cache is cold, and after compacting."""
    if (costs := context.carry_on) is None:
        return []
    warm, cold = dollars(costs.now, estimated=True), dollars(costs.cold, estimated=True)
    if costs.now is None:
        sentences = [f"The cache is cold, so the next request's prompt costs {cold}."]
    else:
        until = f"for another {span(costs.seconds_left)}" if costs.seconds_left else "if it is still cached"
        sentences = [f"The next request's prompt costs {warm} {until}, and {cold} once the cache is cold."]
    if costs.summary_tokens:
        once, after = (dollars(each, estimated=True) for each in (costs.compacting, costs.after_compacting))
        repaid = f" That pays after about {plural(costs.repaid_after, 'request')}." if costs.repaid_after else ""
        sentences.append(
            f"Compacting now costs {once}, and the next prompt then {after}, if the summary takes "
            f"{short_count(costs.summary_tokens)} tokens.{repaid}"
        )
    return sentences
