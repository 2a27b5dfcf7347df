"""List prices from genai-prices, and the tiers and premiums that it lacks."""

import re
from datetime import UTC, date, datetime
from functools import cache
from typing import TYPE_CHECKING

from cachetop.domain.pricing.sellers import HOSTS
from cachetop.domain.prompts.rules import claude_name

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo, ModelPrice

Prices = dict[str, float]
"""By genai-prices' names, such as `input_mtok`: dollars a million tokens."""

_RESELL_CLAUDE = frozenset({*HOSTS, "github-copilot"})
"""They charge Anthropic's list price, and the regional premium is a factor of ours."""
_RESELL = {"azure": ("openai",), "openrouter": ("openai", "google", "x-ai")}
"""The makers whose closed models a seller passes on at the maker's price."""
_OPEN_WEIGHTS = re.compile(r"gpt-oss|gemma|llama|stral|-maas")
_MAKERS = ("openai", "google", "deepseek", "cursor")
_GEMINI_PRIORITY = 1.8
_UNCHANGED_ON_VERTEX = dict.fromkeys(("gemini-2.5-pro", "gemini-2.5-flash"), datetime(2026, 11, 30, tzinfo=UTC))
"""After this day the Gemini API routes these to newer models at their rates. Vertex, listed with it, does not."""


def published_prices() -> "DataSnapshot":
    """All of genai-prices' data. The first call takes as long as a whole repeat report."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


@cache
def find_model(seller: str | None, model: str) -> "ModelInfo | None":
    """The model's entry in the list of this seller or, with none, of its maker."""
    claude, bare = claude_name(model), model.rpartition("/")[2]
    if claude and (seller is None or seller in _RESELL_CLAUDE):
        family, _, version = claude.partition("-")
        searches = [("anthropic", f"claude-{claude}"), ("anthropic", f"claude-{version}-{family}")]
    elif not claude and "claude" in model.lower():
        return None
    elif seller is None:
        searches = [("", bare)]
    else:
        own = "google" if seller == "vertex" else seller
        makers = () if _OPEN_WEIGHTS.search(bare.lower()) else _RESELL.get(seller, ())
        searches = [(own, model), (own, model.partition("/")[2]), *((each, bare) for each in (own, *makers))]
    for provider_id, name in searches:
        try:
            provider, info = published_prices().find_provider_model(name, None, provider_id or None, None)
        except LookupError:
            continue
        # The library falls back on other sellers' lists, and matches by prefix, which would sell opus-4-10 as opus-4-1.
        is_own = not provider_id or any(each is info for each in provider.models)
        if is_own and (not claude or claude_name(info.id) == claude):
            return info
    return None


def find_makers_model(provider: str, model: str) -> "ModelInfo | None":
    """The entry of a model that its maker sold. An agent's log may name a `provider` that has no such model."""
    return (find_model(provider, model) if provider in _MAKERS else None) or find_model(None, model)


def priced_as_of(info: "ModelInfo", seller: str | None, moment: datetime) -> datetime:
    """The moment whose listed prices apply to a call that this seller served at `moment`."""
    return min(moment, _UNCHANGED_ON_VERTEX.get(info.id, moment)) if seller == "vertex" else moment


def size_steps(info: "ModelInfo", moment: datetime) -> list[int]:
    """The prompt sizes above which other prices apply, largest first, ending in -1."""
    tiers = getattr(info.get_prices(moment).input_mtok, "tiers", [])
    return [*(each.start for each in reversed(tiers)), -1]


def prices_of(info: "ModelInfo", moment: datetime, tier: str | None, above: int) -> Prices | None:
    """The prices for prompts larger than `above`. None for a tier whose rates are not known."""
    standard = _at_size(info.get_prices(moment), above)
    if "nova" in info.id and "amazon" in info.id:
        standard.setdefault("cache_write_mtok", 0.0)
    if "input_mtok" not in standard:
        return None
    if tier is None:
        return standard
    factors = _tier_factors(info, moment, tier, above)
    if factors is None and "gemini" in info.id:
        if tier == "flex":
            factors = _tier_factors(info, moment, "batch", above)
        elif tier == "priority":
            factors = {name: _GEMINI_PRIORITY for name in standard if name.endswith("_mtok")}
    return None if factors is None else {name: price * factors.get(name, 1) for name, price in standard.items()}


def _tier_factors(info: "ModelInfo", moment: datetime, tier: str, above: int) -> Prices | None:
    """Each price on the tier against the standard one.

    The library dates a tier from the day on which it checked the rates, so earlier calls take that day's factors.
    """
    context = {"processing" if tier == "batch" else "service_tier": tier}
    variants = [each for each in info.price_variants or () if each.when == context]
    if not variants:
        return None
    first = min(getattr(each.constraint, "start_date", date.min) for each in variants)
    moment = max(moment, datetime(first.year, first.month, first.day, tzinfo=UTC))
    standard, special = (_at_size(info.get_prices(moment, each), above) for each in (None, context))
    return {name: price / standard[name] for name, price in special.items() if standard.get(name)}


def _at_size(prices: "ModelPrice", above: int) -> Prices:
    flat = {}
    for name, price in vars(prices).items():
        if hasattr(price, "tiers"):
            flat[name] = float(next((each.price for each in reversed(price.tiers) if above >= each.start), price.base))
        elif price is not None:
            flat[name] = float(price)
    return flat
