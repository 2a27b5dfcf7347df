"""The cost that a usage object states, and whether its spelling shows that the biller wrote it."""

from collections.abc import Mapping

from msgspec import Struct

_TICKS_A_DOLLAR = 10**10
"""xAI's unit."""
_DEAREST_CALL = 100_000
"""Dollars. More is a fault in the log."""
_LARGEST_FEE = 0.5
"""OpenRouter's fee under the user's own key is a twentieth of the upstream's cost. Its own price is about all of it."""
_PROMPT_PARTS = ("inputtokenscost", "inputcost", "cachereadcost", "cachecreationcost")
"""Perplexity's, in its Chat and its Responses API."""


class StatedCost(Struct, frozen=True, gc=False):
    """Dollars. What the total has beyond the two parts is fees."""

    total: float
    is_signed: bool
    """Only a biller spells it so. A plain `cost` is also how gateways and agents write their estimates."""
    prompt: float | None = None
    output: float | None = None
    ran_tools: bool = False
    """The total holds the fees of the server's own tools."""


def stated_cost(usage: Mapping[str, object]) -> StatedCost | None:
    """None where the object states no cost, or only a part of it."""
    members = _plain(usage)
    if type(ticks := members.get("costinusdticks")) is int and (total := _dollars(ticks, _TICKS_A_DOLLAR)):
        return StatedCost(total, True, ran_tools=any(map(members.get, ("numsourcesused", "numserversidetoolsused"))))
    if isinstance(cost := members.get("cost"), dict):
        return _itemised(_plain(cost))
    total = _dollars(cost)
    return None if total is None else _routed(total, members.get("isbyok"), _plain(members.get("costdetails")))


def _itemised(cost: dict[str, object]) -> StatedCost | None:
    if (total := _dollars(cost.get("totalcost"))) is None or cost.get("currency") not in (None, "USD"):
        return None
    prompt = sum(_dollars(cost.get(name)) or 0.0 for name in _PROMPT_PARTS)
    is_signed = "inputtokenscost" in cost and "requestcost" in cost
    return StatedCost(total, is_signed, prompt if 0 < prompt <= total else None)


def _routed(total: float, is_byok: object, details: dict[str, object]) -> StatedCost | None:
    """OpenRouter's spelling, which Vercel's gateway shares."""

    def upstream(*names: str) -> float | None:
        return next(filter(None, (_dollars(details.get(f"upstreaminference{name}cost")) for name in names)), None)

    prompt, output = upstream("prompt", "input"), upstream("completions", "output")
    parts = (prompt or 0.0) + (output or 0.0)
    whole = upstream("") or parts
    is_signed = isinstance(is_byok, bool) or any(name.startswith("upstreaminference") for name in details)
    if is_byok is True or (is_byok is None and total < whole * _LARGEST_FEE):
        if not whole:
            return None  # The fee alone is not what the call cost.
        total += whole
        factor = total / max(whole, parts)  # The fee is a share of each token's price.
    else:
        factor = min(1.0, total / parts) if parts else 1.0  # A discount is on each token too.
    return StatedCost(total, is_signed, prompt and prompt * factor, prompt and output and output * factor)


def _plain(members: object) -> dict[str, object]:
    """SDKs respell the names in camel case."""
    pairs = members.items() if isinstance(members, Mapping) else ()
    return {name.replace("_", "").lower(): value for name, value in pairs}


def _dollars(value: object, units: int = 1) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value / units if 0 <= value <= _DEAREST_CALL * units else None
