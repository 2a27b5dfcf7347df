"""Prices that genai-prices lacks: the user's, and ours."""

import re
from typing import Annotated

import msgspec
from msgspec.structs import astuple

from cachetop.domain.pricing.published import Prices
from cachetop.domain.prompts.rules import claude_name

_Price = Annotated[float, msgspec.Meta(ge=0, le=1e6)]


class ListedPrice(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars a million tokens."""

    input: _Price
    read: _Price
    output: _Price
    write: _Price | None = None
    write_1h: _Price | None = None
    write_12h: _Price | None = None

    def prices(self) -> Prices:
        """Under genai-prices' names."""
        names = ("input", "cache_read", "output", "cache_write", "cache_write_1h", "cache_write_12h")
        return {f"{name}_mtok": price for name, price in zip(names, astuple(self), strict=True) if price is not None}


_CLAUDE = {"mythos-5": (10, 1, 50), "mythos-5-1": (10, 0.25, 50)}
_AZURE: dict[str, tuple[float, float | None, float]] = {
    "deepseek-r1": (1.35, None, 5.4), "deepseek-v3-0324": (1.14, None, 4.56), "deepseek-v3.1": (1.23, None, 4.94),
    "deepseek-v3.2": (0.58, None, 1.68), "deepseek-v3.2-speciale": (0.58, None, 1.68),
    "deepseek-v4-pro": (1.74, 0.145, 3.48), "deepseek-v4-flash": (0.19, 0.028, 0.51),
    "deepseek-v4-flash-0731": (0.44, 0.014, 1.32), "deepseek-v4.1-flash": (0.3, 0.006, 1.2),
    "deepseek-v4.1-flash-1017": (0.3, 0.006, 1.2),
    "kimi-k2-thinking": (0.6, None, 2.5), "kimi-k2.5": (0.6, 0.1, 3), "kimi-k2.6": (0.95, 0.16, 4),
    "kimi-k2.7-code": (0.95, 0.19, 4), "kimi-k3.1-pro": (2.3, 0.23, 11.5),
    "grok-3": (3, None, 15), "grok-3-mini": (0.25, None, 1.27), "grok-4": (3, None, 15),
    "grok-4-fast": (0.2, None, 0.5), "grok-4-1-fast": (0.2, None, 0.5), "grok-4-20": (1.25, 1.25, 2.5),
    "grok-code-fast-1": (0.2, None, 1.5), "grok-4.3": (1.25, 0.2, 2.5), "grok-4.6": (2, 0.5, 6),
    "grok-4.7": (2, 0.5, 6), "mistral-large-3": (0.5, None, 1.5),
}  # fmt: skip
"""Input, read and output on a global deployment, as in LiteLLM 1.115's table."""
_DOUBLED_ON_AZURE_ABOVE = dict.fromkeys(("grok-4.3", "grok-4.6", "grok-4.7"), 200_000)
_NAMES = ("input_mtok", "cache_read_mtok", "output_mtok")


def our_prices(seller: str | None, model: str) -> list[tuple[int, Prices]]:
    """The prices for prompts above each size, largest first. Empty for a model that we do not list either."""
    name = re.sub(r"-(?:non-)?reasoning$", "", model.lower().rpartition("/")[2])
    row = _CLAUDE.get(claude_name(model) or "") or (_AZURE.get(name) if seller == "azure" else None)
    if row is None:
        return []
    prices = {each: float(price) for each, price in zip(_NAMES, row, strict=True) if price is not None}
    if above := _DOUBLED_ON_AZURE_ABOVE.get(name):
        return [(above, {each: price * 2 for each, price in prices.items()}), (-1, prices)]
    return [(-1, prices)]
