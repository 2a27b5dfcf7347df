"""A verdict and its dollars, as the columns of a call's row."""

import re

from cachetop.domain.loss import left_in_cache, prefix_usage
from cachetop.domain.price_list import PriceList
from cachetop.domain.prices import at_risk, cost_of, long_ttl_gain, wasted
from cachetop.domain.records import Call
from cachetop.domain.rules import rules_for
from cachetop.domain.verdict import Verdict

DOLLAR_COLUMNS = ("usd_uncached", "usd_read", "usd_write", "usd_output", "saved", "wasted", "long_ttl_gain", "at_risk")
SUMMED_COLUMNS = (*DOLLAR_COLUMNS, "outcome", "lost", "estimated", "cause", "kind", "path", "inferred", "place")
"""Those that rollups depend on."""
VERDICT_COLUMNS = (*SUMMED_COLUMNS, "offset", "against", "idle", "entry", "replaces", "ttl", "warm_until", "bleed_from")

_SHOWN_WITHOUT_TTL = 600
"""Seconds for which a prefix with no promised lifetime is listed, by its age."""
_MESSAGE_INDEX = re.compile(r"^(messages|input|contents)\[\d+\](\.(?:content|parts)\[)\d+")
_NO_FINDING = (None, None, None, 0, None, None)
_UNPRICED = (None,) * len(DOLLAR_COLUMNS)


def place_of(path: str | None) -> str | None:
    """One fault in handling history shows at a later message each turn, and is still one problem."""
    return path and _MESSAGE_INDEX.sub(r"\1[*]\2*", path)


def verdict_row(call: Call, verdict: Verdict, prices: PriceList) -> tuple[object, ...]:
    """The values of `VERDICT_COLUMNS`."""
    ttl, warm_until = verdict.ttl, None
    if call.ts is not None and verdict.entry is not None:
        if call.details.expires_at:
            ttl = max(0, round(call.details.expires_at - call.ts))
        warm_until = call.ts + (_SHOWN_WITHOUT_TTL if ttl is None else ttl)
    finding: tuple[object, ...] = _NO_FINDING
    if verdict.findings:
        first = verdict.findings[0]
        finding = (first.cause, first.kind, first.path, int(first.inferred), place_of(first.path), first.offset)
    loss = (verdict.outcome, verdict.lost, int(verdict.estimated))
    context = (verdict.against, verdict.idle, verdict.entry, verdict.replaces, ttl, warm_until, verdict.bleed_from)
    return dollars_row(call, verdict, prices) + loss + finding + context


def dollars_row(call: Call, verdict: Verdict, prices: PriceList) -> tuple[float | None, ...]:
    """The values of `DOLLAR_COLUMNS`."""
    if call.usage is None:
        return _UNPRICED
    usage = prefix_usage(call)
    if (rates := prices.rates(call, prompt=usage.prompt)) is None:
        return _UNPRICED
    cost = prices.cost(call) if call.details.passes else cost_of(usage, rates, call.details.web_searches)
    if cost is None:
        return _UNPRICED
    return (
        cost.uncached, cost.read, cost.write, cost.output, cost.saved,
        wasted(verdict.lost, usage, rates) if verdict.outcome == "miss" else 0.0,
        long_ttl_gain(usage, verdict.idle, rates),
        at_risk(left_in_cache(call, rules_for(call.provider, call.model)), verdict.ttl, rates),
    )  # fmt: skip
