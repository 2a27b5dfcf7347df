"""A call's verdict and dollars, as the columns of its row."""

from cachetop.domain.calls.records import Call, Usage
from cachetop.domain.calls.uncounted import gap_in
from cachetop.domain.calls.verdict import place_of
from cachetop.domain.causes.loss import left_in_cache, prefix_usage
from cachetop.domain.judge.shadow import judge
from cachetop.domain.matching.index import Earlier
from cachetop.domain.pricing.price_list import PriceList
from cachetop.domain.pricing.prices import at_risk, cost_of, long_ttl_gain, wasted
from cachetop.domain.prompts.rules import rules_for
from cachetop.history.tables.call_rows import Judgement, VerdictRow

_SHOWN_WITHOUT_TTL = 600
"""Seconds for which a prefix with no promised lifetime is listed, by its age."""


def judged(call: Call, earlier: Earlier, prices: PriceList) -> Judgement:
    """What the judge says of a call, and what it cost."""
    verdict = judge(call, earlier).verdict
    ttl, warm_until = verdict.ttl, None
    if call.ts is not None and verdict.entry is not None:
        if call.details.expires_at:
            ttl = max(0, round(call.details.expires_at - call.ts))
        warm_until = call.ts + (_SHOWN_WITHOUT_TTL if ttl is None else ttl)
    row = Judgement(
        outcome=verdict.outcome, lost=verdict.lost, idle=verdict.idle, ttl=ttl, against=verdict.against,
        estimated=int(verdict.estimated), trigger=verdict.trigger, unjudged=int(verdict.unjudged), entry=verdict.entry,
        replaces=verdict.replaces, warm_until=warm_until, bleed_from=verdict.bleed_from, uncounted=gap_in(call),
    )  # fmt: skip
    if verdict.findings:
        first = verdict.findings[0]
        row.cause, row.kind, row.inferred = first.cause, first.kind, int(first.inferred)
        row.path, row.place, row.offset = first.path, place_of(first.path), first.offset
        row.wasted_seconds = verdict.seconds
    _add_dollars(row, call, verdict.ttl, prices)
    return row


def judged_again(call: Call, stored: Judgement, earlier: Earlier, prices: PriceList) -> Judgement:
    """The stored verdict stays where text that it rests on has been pruned, since a fresh one would know less."""
    if is_pruned(call):
        return repriced(call, stored, prices)
    baselines: list[Call] = []

    def watched(key: int) -> list[Call]:
        baselines.extend(each for each in earlier(key) if each.id == stored.against)
        return list(earlier(key))

    fresh = judged(call, watched, prices)
    return repriced(call, stored, prices) if call.prompt and any(map(is_pruned, baselines[:1])) else fresh


def repriced(call: Call, stored: Judgement, prices: PriceList) -> Judgement:
    """The same verdict at these prices."""
    row = Judgement(**{name: getattr(stored, name) for name in VerdictRow.__struct_fields__})
    _add_dollars(row, call, row.ttl, prices)
    return row


def is_pruned(call: Call) -> bool:
    """Whether some of its prompt's text was stored and has been deleted."""
    return call.prompt is not None and call.prompt.is_pruned


def _add_dollars(row: Judgement, call: Call, ttl: int | None, prices: PriceList) -> None:
    uncounted = _uncounted_dollars(call, call.details.uncounted, prices) if call.details.uncounted else None
    if call.usage is None:
        row.usd_uncounted = uncounted
        return
    usage, details = prefix_usage(call), call.details
    if (rates := prices.rates(call, prompt=usage.prompt)) is None:
        return
    is_plain = not details.passes and details.billed_usd is None
    cost = cost_of(usage, rates, details.web_searches) if is_plain else prices.cost(call)
    if cost is None:
        return
    # A call with dollars and no waste is one whose saving is unknown too.
    has_waste = row.outcome == "miss" or (not rates.knows_read and usage.cached)
    row.usd_uncached, row.usd_read, row.usd_write, row.usd_output = cost.uncached, cost.read, cost.write, cost.output
    row.usd_uncounted, row.saved = uncounted, cost.saved
    row.wasted = wasted(row.lost, usage, rates) if has_waste else 0.0
    row.long_ttl_gain = long_ttl_gain(usage, row.idle, rates)
    row.at_risk = at_risk(left_in_cache(call, rules_for(call.provider, call.model)), ttl, rates)


def _uncounted_dollars(call: Call, tokens: Usage, prices: PriceList) -> float | None:
    """None where the prompt's size is unknown, since it is most of a bill."""
    prompt = (call.usage or tokens).prompt
    rates = prices.rates(call, None, prompt) if prompt else None
    return cost_of(tokens, rates).spend if rates else None
