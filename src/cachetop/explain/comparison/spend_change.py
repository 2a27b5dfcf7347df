"""Splits the difference between two bills into volume, prompt size, output, model mix and caching."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from cachetop.domain.problems.totals import Totals, added

ByModel = Mapping[str | None, Totals]


class SpendChange(NamedTuple):
    """Dollars for each reason, which add up to the whole change. Unpriced requests are left out."""

    volume: float
    prompt_size: float
    output: float
    model_mix: float
    """Which models served the requests, and at what price for each token."""
    caching: float


class PerRequest(NamedTuple):
    """Means. The dollars are over the priced requests."""

    prompt_tokens: float
    output_tokens: float
    spend_usd: float | None
    wasted_usd: float | None


def per_request(totals: Totals) -> PerRequest:
    """The means of totals that hold at least one request."""
    spend, wasted = (None if usd is None else usd / totals.priced for usd in (totals.spend, totals.wasted))
    return PerRequest(totals.prompt / totals.requests, totals.output / totals.requests, spend, wasted)


class _Usage(NamedTuple):
    """How one model was used on one side."""

    share: float
    prompt: float
    """Tokens a request, like `output`."""
    output: float
    input_rate: float
    """Dollars a token with no caching, like `output_rate`."""
    output_rate: float
    paid: float
    """What the prompts cost, as a share of what they would have cost with no caching."""


def spend_change(before: ByModel, after: ByModel) -> SpendChange | None:
    """Changes one thing at a time from `before` to `after`, in the order of the fields, and prices each step.

    None where a side has no priced request.
    """
    old, new = ({model: each for model, each in side.items() if each.priced} for side in (before, after))
    if not old or not new:
        return None
    requests = [added(side.values()).priced for side in (old, new)]
    usages = [(_usage(model, old, new), _usage(model, new, old)) for model in old | new]

    def spend(changed: int) -> float:
        volume, size, output, mix, caching = (int(step < changed) for step in range(5))
        return requests[volume] * sum(
            sides[mix].share
            * (
                sides[size].prompt * sides[mix].input_rate * sides[caching].paid
                + sides[output].output * sides[mix].output_rate
            )
            for sides in usages
        )

    steps = [_spend(old), *map(spend, range(1, 5)), _spend(new)]
    return SpendChange(*(later - earlier for earlier, later in pairwise(steps)))


def _spend(side: ByModel) -> float:
    return sum(totals.spend or 0.0 for totals in side.values())


def _usage(model: str | None, side: ByModel, other: ByModel) -> _Usage:
    """A model that a side lacks is taken to be used like the side's others, at the other side's prices."""
    used = side.get(model) or added(side.values())
    rates = [_rates(each[model]) for each in (side, other) if model in each]
    input_rate, output_rate = (next((each[at] for each in rates if each[at] is not None), None) for at in (0, 1))
    paid = _paid_for_prompts(used)
    return _Usage(
        share=used.priced / added(side.values()).priced if model in side else 0.0,
        prompt=used.prompt / used.requests,
        output=used.output / used.requests,
        input_rate=input_rate or 0.0,
        output_rate=output_rate or 0.0,
        paid=paid / (paid + used.usd_saved) if paid + used.usd_saved else 1.0,
    )


def _rates(totals: Totals) -> tuple[float | None, float | None]:
    """For input with no caching, and for output. None where there were no such tokens."""
    priced_share = totals.priced / totals.requests
    prompt, output = totals.prompt * priced_share, totals.output * priced_share
    uncached = _paid_for_prompts(totals) + totals.usd_saved
    return uncached / prompt if prompt else None, totals.usd_output / output if output else None


def _paid_for_prompts(totals: Totals) -> float:
    return totals.usd_uncached + totals.usd_read + totals.usd_write
