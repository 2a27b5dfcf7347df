"""What a call's price depends on beside its counts: its seller, its region, its window and a cost that is stated."""

import re
from functools import lru_cache

from msgspec import Raw
from msgspec.structs import replace

from cachetop.collectors.apis.endpoints import Endpoint
from cachetop.collectors.apis.stated_cost import StatedCost
from cachetop.collectors.formats.common.base import Context
from cachetop.collectors.formats.common.shown_rates import shown_rates
from cachetop.domain.calls.records import Call, Details, Provider
from cachetop.domain.pricing.sellers import is_regional
from cachetop.domain.prompts.hashed_text import hash_text

_BILLERS = re.compile(r"(?:^|\.)(?:openrouter\.ai|perplexity\.ai|ai-gateway\.vercel\.sh|edenai\.run)$")
"""They put what they charge into `usage.cost`."""
_WINDOW = re.compile(rb'"background_options"\s*:\s*\{[^{}]{0,2000}?"completion_window"\s*:\s*"([^"]{1,400})"')
_WINDOWS = {spelling: name for name in ("soonest", "2h", "8h") for spelling in (name, hash_text(name))}
"""A spool that keeps no text has the window's hash."""
_is_regional = lru_cache(maxsize=256)(is_regional)


def with_place(
    details: Details, provider: Provider, model: str | None, endpoint: Endpoint, vendor: str | None
) -> Details:
    """With the region and the seller. `model` is spelled as the caller addressed it."""
    if provider == "bedrock" and ("us-gov" in endpoint.host or "us-gov" in (model or "")):
        return replace(details, gov_cloud=True)
    if _is_regional(provider, model or "", endpoint.host, endpoint.location):
        return replace(details, regional=True)
    vendor = endpoint.vendor or (None if endpoint.provider else vendor)
    return replace(details, vendor=vendor) if vendor else details


def with_window(details: Details, request: bytes | Raw | None, context: Context) -> Details:
    """With the tier of a response that ran in the background. Only its request names the window."""
    if details.tier:
        return details
    if request is None:
        context.warn("some background responses have no request to show a discounted completion window, and get none")
    found = _WINDOW.search(request or b"")
    window = _WINDOWS.get(found[1].decode(errors="replace"), "unknown") if found else "soonest"
    return details if window == "soonest" else replace(details, tier=f"{window} completion window")


def is_billers(stated: StatedCost, call_id: str | None, host: str) -> bool:
    """Whether the biller itself stated this cost. Any other may be a gateway's or an agent's estimate."""
    is_openrouters = (call_id or "").startswith("gen-")
    return stated.is_signed or is_openrouters or _BILLERS.search(host) is not None


def note_cost(call: Call, stated: StatedCost, context: Context) -> None:
    """Gives the call its stated cost, and the rates that the bills of its route have shown so far."""
    usage, details = call.usage, call.details
    if usage is None:
        return
    ran_tools = details.server_tools or stated.ran_tools
    hides_fees = ran_tools and stated.prompt is None
    is_plain = stated.total > 0 and usage.reported and not (hides_fees or details.media or details.passes)
    route = f"{call.scope} {call.model} {details.tier} {details.fast}"[:300]
    shown = shown_rates(route, usage, stated, context) if is_plain else None
    call.details = replace(
        details, billed_usd=stated.total, billed_prompt_usd=stated.prompt, shown_rates=shown, server_tools=ran_tools
    )
