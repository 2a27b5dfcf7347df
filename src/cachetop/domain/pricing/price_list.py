"""Rates for a call: those of its stated cost, else the user's own, else genai-prices, else our table, else none."""

from collections.abc import Mapping
from datetime import UTC, datetime

import msgspec
from msgspec.structs import astuple, replace

from cachetop.domain.calls.records import Call, Media, Usage
from cachetop.domain.pricing.own_prices import ListedPrice, our_prices
from cachetop.domain.pricing.prices import Cost, Rates, cost_of
from cachetop.domain.pricing.published import Prices, find_makers_model, find_model, priced_as_of, prices_of, size_steps
from cachetop.domain.pricing.sellers import has_regional_rates, is_regional, seller_of
from cachetop.domain.pricing.stated_cost import stated_cost, stated_rates
from cachetop.domain.prompts.rules import claude_name
from cachetop.durations import DAY, HOUR

_CLAUDE_WRITE, _HOUR_WRITE, _TWELVE_HOUR_WRITE, _CLAUDE_WEB_SEARCH = 1.25, 2.0, 2.5, 0.01
_BATCH, _FAST, _REGIONAL, _GOV_CLOUD = 0.5, 2.0, 1.1, 1.2
_WINDOWS = {"2h completion window": 0.7, "8h completion window": 0.6}
"""OpenAI's tiers for a response that runs in the background."""
_OTHER_FAST = {"opus-4-6": 6.0, "opus-4-7": None}
"""Fast mode's factor where it is not the usual one. None is unknown."""


class _Listing(msgspec.Struct, frozen=True, kw_only=True):
    """One model's rates on one tier, for prompts larger than `above`."""

    above: int
    rates: Rates
    others: dict[str, float]
    """Dollars a token by genai-prices' names, for audio and the like."""
    has_read: bool
    has_1h: bool
    has_12h: bool
    input_is_flat: bool
    """Audio with no rate of its own costs what text does."""


class PriceList:
    """Finds the rates of calls, and remembers them for each model, tier and day."""

    def __init__(self, overrides: Mapping[str, ListedPrice], now: float) -> None:
        """`now` prices the calls that have no time."""
        self._overrides = {claude_name(model) or model.lower(): price for model, price in overrides.items()}
        self._now = now
        self._listings: dict[tuple[object, ...], list[_Listing]] = {}

    def rates(self, call: Call, model: str | None = None, prompt: int | None = None) -> Rates | None:
        """None where the call states no cost, and its model, tier, TTL or modality has no known price."""
        rates, details = self.listed_rates(call, model, prompt), call.details
        if details.billed_usd is None or call.usage is None:
            return rates
        return stated_rates(rates, call.usage, details)

    def listed_rates(self, call: Call, model: str | None = None, prompt: int | None = None) -> Rates | None:
        """The same, whatever cost the call states."""
        model, details, usage = model or call.model, call.details, call.usage
        # Prices change at midnight or, where there are off-peak rates, on the half hour.
        step = DAY if call.provider == "anthropic" else HOUR // 2
        period = (call.ts or self._now) // step * step
        key = (
            call.provider, model, period, details.tier, details.fast, details.regional, details.gov_cloud,
            details.vendor, call.scope,
        )  # fmt: skip
        if (listings := self._listings.get(key)) is None:
            if len(self._listings) > 10_000:
                self._listings.clear()
            listings = self._listings[key] = self._look_up(call, model or "", period)
        if prompt is None:
            prompt = usage.prompt if usage else 0
        if len(listings) > 1:
            prompt = _single_prompt(call, prompt)
        for listing in listings:
            if prompt > listing.above:
                break
        else:
            return None
        if usage is None:
            return listing.rates
        if details.unpriced or (usage.write_1h and not listing.has_1h) or (usage.write_12h and not listing.has_12h):
            return None
        if not listing.has_read and usage.read and details.billed_usd is None:
            return None
        return _with_media(listing, usage, details.media) if details.media else listing.rates

    def cost(self, call: Call) -> Cost | None:
        """Each pass is priced at its own model. One with no price leaves the whole call unpriced."""
        usage, details = call.usage, call.details
        if details.billed_usd is not None or not details.passes:
            if usage is None or (rates := self.rates(call)) is None:
                return None
            if details.billed_usd is not None:
                return stated_cost(details.billed_usd, usage, rates)
            return cost_of(usage, rates, details.web_searches)
        costs = [Cost()]
        for each in details.passes:
            if each.refused:
                continue
            if (rates := self.rates(call, each.model, each.usage.prompt)) is None:
                return None
            costs.append(cost_of(each.usage, rates, details.web_searches if len(costs) == 1 else 0))
        return Cost(*map(sum, zip(*map(astuple, costs), strict=True)))

    def _look_up(self, call: Call, model: str, period: float) -> list[_Listing]:
        details, claude, host = call.details, claude_name(model), call.scope.partition(" ")[0]
        own = self._overrides.get(claude or model.lower())
        factor, tier = _place_factor(call, model, host, period), details.tier
        if details.fast and (claude or own):
            if (fast := _OTHER_FAST.get(claude or "", _FAST)) is None:
                return []
            factor *= fast
        seller = seller_of(call.provider, details.vendor, host, model)
        if tier == "batch" and (claude or own):
            factor, tier = factor * _BATCH, None
        elif tier in _WINDOWS and seller is None:
            factor, tier = factor * _WINDOWS[tier], None
        if own:  # The user's own price is also the way to price a tier that nobody lists.
            return [_listing(own.prices(), -1, model, factor, is_own=True)]
        if (claude and tier) or call.provider == "self-hosted":
            return []
        if info := find_model(seller, model) if seller else find_makers_model(call.provider, model):
            moment = priced_as_of(info, seller, datetime.fromtimestamp(period, UTC))
            steps = [(above, prices_of(info, moment, tier, above)) for above in size_steps(info, moment)]
        else:
            steps = [] if tier else [*our_prices(seller, model)]
        return [_listing(prices, above, model, factor, seller=seller) for above, prices in steps if prices]


def _place_factor(call: Call, model: str, host: str, when: float) -> float:
    if call.details.gov_cloud:
        return _GOV_CLOUD
    # Vertex's host shows the region, so a call that was stored without the flag has the premium too.
    regional = call.details.regional or (call.provider == "vertex" and is_regional("vertex", model, host))
    return _REGIONAL if regional and has_regional_rates(model, when) else 1.0


def _single_prompt(call: Call, prompt: int) -> int:
    """The size that chooses long-context rates. A total's own size says nothing of any one prompt's."""
    if call.provider == "cursor":
        return prompt if call.details.max_mode else 0
    if (calls := call.details.summed_calls) is None:
        return prompt
    return prompt // calls if calls else 0


def _listing(
    prices: Prices, above: int, model: str, factor: float, *, seller: str | None = None, is_own: bool = False
) -> _Listing:
    is_claude = claude_name(model) is not None
    each = {name: price * factor / 1e6 for name, price in prices.items() if name.endswith("_mtok")}
    base = each["input_mtok"]
    write = each.get("cache_write_mtok", base * _CLAUDE_WRITE if is_claude else base)
    searches = prices.get("web_searches_kcount")
    rates = Rates(
        input=base,
        read=each.get("cache_read_mtok", base),
        write=write,
        write_1h=each.get("cache_write_1h_mtok", base * _HOUR_WRITE if is_claude else write),
        output=each.get("output_mtok", 0.0),
        web_search=(_CLAUDE_WEB_SEARCH if is_claude else 0.0) if searches is None else searches / 1000,
        write_12h=each.get("cache_write_12h_mtok", base * _TWELVE_HOUR_WRITE),
        # OpenAI's models with no rate for reads are those that it gives no discount on.
        knows_read="cache_read_mtok" in each or not base or (seller != "openrouter" and _is_openais(model)),
    )
    return _Listing(
        above=above,
        rates=rates,
        others=each,
        # A router lists one upstream's rates, and the one that served a read may well charge less for it.
        has_read=rates.knows_read or seller != "openrouter",
        has_1h=is_own or is_claude or "cache_write_1h_mtok" in each,
        has_12h=is_own or "gpt" in model,
        input_is_flat=is_own or "gemini" in model,
    )


def _is_openais(model: str) -> bool:
    name = model.lower().rpartition("/")[2]
    return name.startswith(("gpt-", "chatgpt-", "o1", "o3")) and "oss" not in name


def _with_media(listing: _Listing, usage: Usage, media: tuple[Media, ...]) -> Rates | None:
    """The call's mean rates over its text and its other modalities."""
    rates, listed = listing.rates, listing.others.get
    uncached = read = output = 0.0
    for each in media:
        # Images and video are billed as text where a model has no rate for them. Audio and output are not.
        plain = rates.input if listing.input_is_flat or each.kind != "audio" or not each.input else None
        sent, made = listed(f"input_{each.kind}_mtok", plain), listed(f"output_{each.kind}_mtok")
        reread = listed(f"cache_{each.kind}_read_mtok", rates.read if sent == rates.input else None)
        if sent is None or (each.read and reread is None) or (each.output and made is None):
            return None
        uncached += min(max(each.input - each.read, 0), usage.uncached) * (sent - rates.input)
        read += min(each.read, usage.read) * ((reread or 0) - rates.read)
        output += min(each.output, usage.output) * ((made or 0) - rates.output)
    return replace(
        rates,
        input=rates.input + uncached / (usage.uncached or 1),
        read=rates.read + read / (usage.read or 1),
        output=rates.output + output / (usage.output or 1),
    )
