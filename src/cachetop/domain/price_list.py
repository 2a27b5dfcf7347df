"""Rates for a call: the user's own, else genai-prices, else our table, else none."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec.structs import astuple, replace

from cachetop.domain.prices import Cost, Rates, cost_of
from cachetop.domain.records import Call, Details
from cachetop.domain.rules import claude_name

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo

_Price = Annotated[float, msgspec.Meta(ge=0, le=1e6)]


class ListedPrice(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars a million tokens."""

    input: _Price
    read: _Price
    output: _Price
    write: _Price | None = None
    write_1h: _Price | None = None


_MISSING_MODELS = {
    "mythos-5": ListedPrice(input=10, read=1, output=50),
    "mythos-5-1": ListedPrice(input=10, read=0.25, output=50),
}
_CLAUDE_WRITE, _CLAUDE_WRITE_1H, _CLAUDE_WEB_SEARCH = 1.25, 2.0, 0.01
_BATCH, _FAST, _REGIONAL = 0.5, 2.0, 1.1
_PROVIDER_IDS = {
    "bedrock": "aws", "vertex": "google", "google": "google", "openai": "openai", "azure": "azure",
    "deepseek": "deepseek", "openrouter": "openrouter", "cursor": "cursor",
}  # fmt: skip
_DAY, _HALF_HOUR = 86_400, 1800
"""Prices change at midnight or, where there are off-peak rates, on the half hour."""

_Tiers = tuple[tuple[int, Rates], ...]
"""Rates by the prompt size above which they apply, largest first."""


class PriceList:
    def __init__(self, overrides: Mapping[str, ListedPrice], now: float) -> None:
        """`now` prices the calls that have no time."""
        self._overrides = {claude_name(model) or model.lower(): price for model, price in overrides.items()}
        self._now = now
        self._tiers: dict[tuple[object, ...], _Tiers] = {}

    def rates(self, call: Call, model: str | None = None, prompt: int | None = None) -> Rates | None:
        """None for a model with no known price."""
        model, details = model or call.model, call.details
        step = _DAY if call.provider == "anthropic" else _HALF_HOUR
        period = (call.ts or self._now) // step * step
        key = (call.provider, model, period, details.tier, details.fast, details.regional)
        if (tiers := self._tiers.get(key)) is None:
            if len(self._tiers) > 10_000:
                self._tiers.clear()
            tiers = self._tiers[key] = self._look_up(call.provider, model or "", period, details)
        if prompt is None:
            prompt = call.usage.prompt if call.usage else 0
        for above, rates in tiers:
            if prompt > above:
                return rates
        return None

    def cost(self, call: Call) -> Cost | None:
        """Each pass is priced at its own model. One with no price leaves the whole call unpriced."""
        if not call.details.passes:
            rates = self.rates(call)
            return cost_of(call.usage, rates, call.details.web_searches) if rates and call.usage else None
        costs = []
        for index, each in enumerate(call.details.passes):
            if (rates := self.rates(call, each.model, each.usage.prompt)) is None:
                return None
            costs.append(cost_of(each.usage, rates, 0 if index else call.details.web_searches))
        return Cost(*map(sum, zip(*map(astuple, costs), strict=True)))

    def _look_up(self, provider: str, model: str, period: float, details: Details) -> _Tiers:
        claude = claude_name(model)
        moment = datetime.fromtimestamp(period, UTC)
        factor = _REGIONAL if details.regional and claude else 1.0
        own = self._overrides.get(claude or model.lower())
        if claude or own:
            factor *= (_BATCH if details.tier == "batch" else 1) * (_FAST if details.fast else 1)
        if own is None and provider != "self-hosted" and (info := _find_model(provider, model)):
            return _published_tiers(info, moment, None if claude else details.tier, factor)
        listed = own or _MISSING_MODELS.get(claude or "")
        return ((-1, _listed_rates(listed, bool(claude), factor)),) if listed else ()


def _listed_rates(price: ListedPrice, claude: bool, factor: float) -> Rates:
    write = price.input * (_CLAUDE_WRITE if claude else 1) if price.write is None else price.write
    write_1h = (price.input * _CLAUDE_WRITE_1H if claude else write) if price.write_1h is None else price.write_1h
    tokens = [rate * factor / 1e6 for rate in (price.input, price.read, write, write_1h, price.output)]
    return replace(Rates(*tokens), web_search=_CLAUDE_WEB_SEARCH if claude else 0.0)


def published_prices() -> "DataSnapshot":
    """The first call takes as long as a whole repeat report."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


@cache
def _find_model(provider: str, model: str) -> "ModelInfo | None":
    claude = claude_name(model)
    if claude:
        family, _, version = claude.partition("-")
        # Every platform sells Claude at Anthropic's list price, and the regional premium is a factor of ours.
        searches = [("anthropic", f"claude-{claude}"), ("anthropic", f"claude-{version}-{family}")]
    elif "claude" in model.lower():
        return None
    else:
        searches = [(_PROVIDER_IDS.get(provider, ""), model), ("", model.rpartition("/")[2])]
    for provider_id, name in searches:
        try:
            _, info = published_prices().find_provider_model(name, None, provider_id or None, None)
        except LookupError:
            continue
        # The library matches by prefix, which would sell opus-4-10 as opus-4-1.
        if not claude or claude_name(info.id) == claude:
            return info
    return None


def _published_tiers(info: "ModelInfo", moment: datetime, tier: str | None, factor: float) -> _Tiers:
    from genai_prices.types import TieredPrices

    context = {"processing" if tier == "batch" else "service_tier": tier} if tier else None
    prices = info.get_prices(moment, context)
    if prices.input_mtok is None:
        return ()

    def rate(name: str, prompt: int) -> float | None:
        price = getattr(prices, name)
        if isinstance(price, TieredPrices):
            price = next((each.price for each in reversed(price.tiers) if prompt >= each.start), price.base)
        return None if price is None else float(price)

    def rates_above(prompt: int) -> Rates:
        base, read = rate("input_mtok", prompt) or 0.0, rate("cache_read_mtok", prompt)
        listed = ListedPrice(
            base, base if read is None else read, rate("output_mtok", prompt) or 0.0,
            rate("cache_write_mtok", prompt), rate("cache_write_1h_mtok", prompt),
        )  # fmt: skip
        rates = _listed_rates(listed, "claude" in info.id, factor)
        searches = rate("web_searches_kcount", prompt)
        return rates if searches is None else replace(rates, web_search=searches / 1000)

    tiers = prices.input_mtok.tiers if isinstance(prices.input_mtok, TieredPrices) else []
    return tuple((start, rates_above(start)) for start in [*(each.start for each in reversed(tiers)), -1])
