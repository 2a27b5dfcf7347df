"""Gathers what `whatif` replays: recorded traffic with any scraped servers, or a trace."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from cachetop.app.options import Selection
from cachetop.app.traffic import read_traffic
from cachetop.collectors.block_traces import is_trace, read_trace
from cachetop.domain.problems.totals import Totals
from cachetop.errors import CachetopError
from cachetop.explain.own_servers import own_models
from cachetop.explain.problems.releases import APPLIED
from cachetop.explain.savings.applied import applied_calls
from cachetop.explain.savings.forecast import Forecast, forecast
from cachetop.explain.savings.sizing import Asked, Sizing, trace_sizing
from cachetop.explain.wording import percent
from cachetop.history.reading.filters import Filter
from cachetop.whatif.simulator.replay import Calibration

if TYPE_CHECKING:
    from cachetop.collectors.scrape import ServerStats

_NO_SERVER = "--capacity and --scrape are for a server of your own, and none of these requests went to one."


def names_a_trace(selection: Selection, scrape: Sequence[str]) -> bool:
    """Raises `CachetopError` for a trace that comes with what it cannot answer."""
    traces = list(filter(is_trace, selection.paths))
    if traces and (len(traces) < len(selection.paths) or selection.filter != Filter() or scrape):
        raise CachetopError(f"{traces[0]} is a trace, which is replayed alone: with no other log, filter or --scrape")
    return bool(traces)


def trace_forecast(selection: Selection, capacities: Sequence[int]) -> Forecast:
    """It has nothing but the trace's curve."""
    sizing = trace_sizing(*read_trace(selection.paths), capacities)
    return Forecast(
        baseline=Totals(), calibration=Calibration(), services={}, plans=[], changes=[], servers=[sizing],
        notes=[],
    )  # fmt: skip


def traffic_forecast(
    selection: Selection, capacities: Sequence[int], scrape: Sequence[str], *, to_apply: bool
) -> Forecast:
    """Raises `CachetopError` where a server cannot be scraped.

    A plan `to_apply` edits what the program itself sends, so it is not made from calls that a plan has edited.
    """
    samples, is_asked = list(_samples(scrape)), bool(capacities or scrape)
    with read_traffic(selection) as traffic:
        chosen, applied = selection.filter, applied_calls(traffic.queries, selection.filter)
        if leaves_out := to_apply and applied.requests > 0 and not applied.whole_services:
            chosen = replace(chosen, without=APPLIED)
        models = own_models(traffic.queries, chosen, vouched=is_asked)
        # A server may answer under another name than its counters have.
        only = dict(zip(models, samples, strict=True)) if len(models) == len(samples) == 1 else {}
        by_model = only | {model: sample for sample in samples for model in sample.models}
        stated = {model: sample.capacity for model, sample in by_model.items() if sample.capacity}
        result = forecast(traffic.queries, chosen, models, Asked(capacities, stated))
    servers = [_with_sample(each, by_model.get(each.model or "")) if samples else each for each in result.servers]
    notes = [*applied.notes(are_left_out=leaves_out), *result.notes, *[_NO_SERVER] * (is_asked and not models)]
    return replace(result, servers=servers, notes=notes, lacks_applied_steps=applied.whole_services)


def _samples(urls: Sequence[str]) -> Iterator["ServerStats"]:
    for url in urls:
        from cachetop.collectors.scrape import Scraper

        yield Scraper(url).sample()


def _with_sample(server: Sizing, sample: "ServerStats | None") -> Sizing:
    from cachetop.collectors.scrape import WHY_IT_DIFFERS

    notes = [] if sample and sample.capacity else ["No scraped server states this model's capacity."]
    if sample and percent(sample.hit_ratio) != percent(server.hit_ratio):
        notes.append(f"The server's own hit ratio is {percent(sample.hit_ratio)}. {WHY_IT_DIFFERS}")
    return replace(server, notes=[*notes, *server.notes], block=sample.block if sample else None)
