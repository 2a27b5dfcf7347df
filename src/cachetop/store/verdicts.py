"""A verdict and its dollars, as the columns of a call's row."""

import re

from cachetop.domain.loss import left_in_cache, prefix_usage
from cachetop.domain.price_list import PriceList
from cachetop.domain.prices import at_risk, cost_of, long_ttl_gain, wasted
from cachetop.domain.records import Call
from cachetop.domain.rules import rules_for
from cachetop.domain.verdict import Verdict

DOLLAR_COLUMNS = ("usd_uncached", "usd_read", "usd_write", "usd_output", "saved", "wasted", "long_ttl_gain", "at_risk")
SUMMED_COLUMNS = ("outcome", "cause", "kind", "path", "lost", "estimated", "inferred", *DOLLAR_COLUMNS)
"""Those that rollups depend on."""
VERDICT_COLUMNS = (
    *SUMMED_COLUMNS, "place", "offset", "against", "idle", "entry", "replaces", "ttl", "warm_until", "bleed_from",
)  # fmt: skip

_SHOWN_WITHOUT_TTL = 600
"""Seconds for which a prefix with no promised lifetime is listed, by its age."""
_MESSAGE_INDEX = re.compile(r"^(messages|input|contents)\[\d+\](\.(?:content|parts)\[)\d+")
_NO_FINDING = (None, None, None)
_UNPRICED = (None,) * len(DOLLAR_COLUMNS)


def place_of(path: str | None) -> str | None:
    """One fault in handling history shows at a later message each turn, and is still one problem."""
    return path and _MESSAGE_INDEX.sub(r"\1[*]\2*", path)


def verdict_row(call: Call, verdict: Verdict, prices: PriceList) -> tuple[object, ...]:
    """The values of `VERDICT_COLUMNS`."""
    first = verdict.findings[0] if verdict.findings else None
    ttl, warm_until = verdict.ttl, None
    if call.ts is not None and verdict.entry is not None:
        if call.details.expires_at:
            ttl = max(0, round(call.details.expires_at - call.ts))
        warm_until = call.ts + (_SHOWN_WITHOUT_TTL if ttl is None else ttl)
    return (
        verdict.outcome,
        *((first.cause, first.kind, first.path) if first else _NO_FINDING),
        verdict.lost,
        int(verdict.estimated),
        int(first.inferred) if first else 0,
        *dollars_row(call, verdict, prices),
        first and place_of(first.path),
        first and first.offset,
        verdict.against,
        verdict.idle,
        verdict.entry,
        verdict.replaces,
        ttl,
        warm_until,
        verdict.bleed_from,
    )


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
        *cost,
        wasted(verdict.lost, usage, rates) if verdict.outcome == "miss" else 0.0,
        long_ttl_gain(usage, verdict.idle, rates),
        at_risk(left_in_cache(call, rules_for(call.provider, call.model)), verdict.ttl, rates),
    )
