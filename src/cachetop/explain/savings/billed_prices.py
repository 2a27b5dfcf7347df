"""Prices worked back from the dollars in the history, for the replays in a report.

Loading the published price list takes longer than a whole repeated report.
"""

from msgspec.structs import replace

from cachetop.domain.calls.records import NO_DETAILS, Call
from cachetop.domain.pricing.own_prices import ListedPrice
from cachetop.domain.pricing.price_list import PriceList
from cachetop.domain.pricing.prices import Rates
from cachetop.domain.problems.totals import Totals
from cachetop.domain.prompts.rules import claude_name
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries

_MILLION = 1e6


class _BilledPrices(PriceList):
    def __init__(self, billed: dict[str, ListedPrice]) -> None:
        super().__init__(billed, 0.0)
        self._models = set(billed)

    def listed_rates(self, call: Call, model: str | None = None, prompt: int | None = None) -> Rates | None:
        # A mean rate already holds the factors for tiers and regions.
        known = (model or call.model) in self._models
        return super().listed_rates(replace(call, details=NO_DETAILS, scope=""), model, prompt) if known else None


def billed_prices(queries: Queries, chosen: Filter) -> PriceList:
    """Each model's mean rates over some traffic. A model whose bills do not show them is unpriced."""
    by_model = queries.grouped(replace(chosen, misses=False, problem=None, text=None), ("model",))
    return _BilledPrices(
        {model: price for (model,), each in by_model.items() if model and (price := _mean(model, each))}
    )


def _mean(model: str, totals: Totals) -> ListedPrice | None:
    prompt = totals.uncached + totals.read + totals.write
    if totals.unpriced or not (totals.read or totals.lost):
        return None
    input_rate = (totals.usd_saved + totals.usd_uncached + totals.usd_read + totals.usd_write) / prompt
    write_rate = totals.usd_write / totals.write if totals.write else input_rate
    # What was wasted is the lost tokens at the rate paid, less the rate of a read.
    read_rate = totals.usd_read / totals.read if totals.read else write_rate - totals.usd_wasted / totals.lost
    if not (totals.usd_saved or totals.usd_wasted):
        return None  # The reads were spread at the input rate, for want of their own.
    return ListedPrice(
        input=input_rate * _MILLION,
        read=max(0.0, read_rate) * _MILLION,
        output=totals.usd_output / max(1, totals.output) * _MILLION,
        # Claude's two rates for a write follow from its input rate, and a mean would blend them.
        write=None if claude_name(model) else write_rate * _MILLION,
        write_12h=write_rate * _MILLION,
    )
