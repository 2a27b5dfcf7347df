"""The rates behind a cost that the biller states. The bill sets their level, and the list only what it leaves open."""

from msgspec.structs import replace

from cachetop.domain.calls.records import Details, ShownRates, Usage
from cachetop.domain.pricing.prices import FREE, Cost, Rates, cost_of

_EVEN = Rates(1.0, 1.0, 1.0, 1.0, 1.0, write_12h=1.0, knows_read=False)
"""Where nothing tells the classes apart, every token has an equal share."""


def stated_rates(listed: Rates | None, usage: Usage, details: Details) -> Rates:
    """Rates at which the call's prompt costs what was billed for it."""
    total, for_prompt = details.billed_usd or 0.0, details.billed_prompt_usd
    if not total:
        return FREE
    is_usable = listed is not None and listed.input > 0
    rates = listed if listed and is_usable else _EVEN
    if details.shown_rates:
        rates = _as_shown(rates, usage, details.shown_rates)
    cost = cost_of(usage, rates)
    if for_prompt is not None and cost.prompt:
        rates = _scaled(rates, for_prompt / cost.prompt)
        knows_output = is_usable or not usage.output
        return rates if knows_output else replace(rates, output=(total - for_prompt) / usage.output)
    if not cost.spend or (is_usable and details.server_tools and cost.spend <= total):
        return rates if is_usable else _scaled(rates, 0.0)  # The rest is the tools' fee, which no token caused.
    return _scaled(rates, total / cost.spend)


def stated_cost(total: float, usage: Usage, rates: Rates) -> Cost:
    """The total by token class. Fees count with the output."""
    cost = cost_of(usage, rates)
    return replace(cost, output=max(0.0, total - cost.prompt))


def _as_shown(rates: Rates, usage: Usage, shown: ShownRates) -> Rates:
    rates = _scaled(rates, shown.input / rates.input)
    if shown.read is not None:
        rates = replace(rates, read=shown.read, knows_read=True)
    if shown.output is not None:
        rates = replace(rates, output=shown.output)
    if shown.write is not None and (listed := cost_of(usage, rates).write):
        factor = shown.write * usage.write / listed
        rates = replace(
            rates, write=rates.write * factor, write_1h=rates.write_1h * factor, write_12h=rates.write_12h * factor
        )
    return rates


def _scaled(rates: Rates, factor: float) -> Rates:
    return replace(
        rates, input=rates.input * factor, read=rates.read * factor, write=rates.write * factor,
        write_1h=rates.write_1h * factor, write_12h=rates.write_12h * factor, output=rates.output * factor,
    )  # fmt: skip
