"""Stored traffic, loaded into the what-if replay."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cachetop.domain.calls.records import Call
from cachetop.domain.problems.problem import per_month
from cachetop.domain.problems.totals import Totals
from cachetop.durations import DAY, HOUR
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import JudgedCall
from cachetop.user_prices import load_prices
from cachetop.whatif.options.option import Option
from cachetop.whatif.simulator.replay import Replay
from cachetop.whatif.simulator.requests import BriefVerdict

MOST_REPLAYED_BESIDE_A_PROBLEM = 1000
_PAGE = 2000
_SHORTEST_SAMPLE_FOR_A_TTL = 2 * HOUR


class Window(NamedTuple):
    """The requests that a replay covers."""

    filter: Filter
    is_cut: bool = False
    """There are more, which the replay leaves out."""
    is_latest: bool = True


def latest_requests(queries: Queries, chosen: Filter, most: int) -> Window:
    """All the chosen requests or, where there are more than `most`, the latest of them."""
    edge: JudgedCall | None = None
    for taken in range(0, most, _PAGE):
        size = min(_PAGE, most - taken)
        if len(page := queries.newest(chosen, size, edge)) < size:
            return Window(chosen)
        edge = page[-1]
    if edge is None or not queries.newest(chosen, 1, edge):
        return Window(chosen)
    return Window(replace(chosen, since=edge.position / 1e6), is_cut=True)


def service_traffic(chosen: Filter, service: str | None) -> Filter:
    """All of a service's requests within a filter. A search could leave out those that a miss is judged against."""
    return replace(chosen, service=service, problem=None, misses=False, text=None, trigger=None)


def service_totals(queries: Queries, chosen: Filter, service: str | None) -> Totals:
    """Here None names the requests with no service, whereas in a filter it lets all through."""
    return queries.grouped(replace(chosen, service=service), ("service",)).get((service,), Totals())


def shows_lifetimes(queries: Queries, window: Window) -> bool:
    """False for a sample of busy traffic that is too short for a longer TTL to pay in."""
    return not window.is_cut or queries.totals(window.filter).duration >= _SHORTEST_SAMPLE_FOR_A_TTL


def replay_of(queries: Queries, chosen: Filter) -> Replay:
    """The chosen requests, replayed unchanged at today's price list."""
    return Replay(_with_verdicts(queries, chosen), load_prices())


def _with_verdicts(queries: Queries, chosen: Filter) -> Iterator[tuple[Call, BriefVerdict, str | None]]:
    """Both lists come in order of start, so only a page of verdicts is held at a time."""
    records: dict[str, JudgedCall] = {}
    edge: JudgedCall | None = None
    for call in queries.calls(chosen):
        while call.id not in records and (edge is None or (edge.position, edge.tie) <= call.order):
            if not (page := queries.oldest(chosen, _PAGE, edge)):
                break
            records.update((record.id, record) for record in page)
            edge = page[-1]
        # A call that another process stored between the two queries is left for next time.
        if record := records.pop(call.id, None):
            yield call, _brief(record), record.against


def _brief(record: JudgedCall) -> BriefVerdict:
    return BriefVerdict(
        missed=record.outcome == "miss",
        cause=record.cause,
        kind=record.kind,
        path=record.path,
        place=record.place,
        offset=record.offset,
        inferred=bool(record.inferred),
        lost=record.lost,
        wasted=record.wasted or 0.0,
        continues=record.replaces is not None,
        ttl=record.ttl,
    )


def hit_ratio(baseline: Totals, option: Option) -> float | None:
    """The hit ratio of the baseline's traffic with one change made."""
    prompt = baseline.reported_prompt + option.effect.prompt
    return min(1.0, max(0.0, (baseline.read + option.effect.read) / prompt)) if prompt > 0 else None


def monthly_savings(
    queries: Queries, chosen: Filter, window: Window, service: str | None, options: Sequence[Option]
) -> list[float | None]:
    """What each of a service's options saved on its latest day, over 30 days. None with under an hour of traffic."""
    whole = service_totals(queries, chosen, service)
    if whole.first_seen is None or whole.last_seen is None or not window.is_latest:
        return [None] * len(options)
    start, scale = max(whole.first_seen, whole.last_seen - DAY), 1.0
    if window.is_cut and (window.filter.since or 0) > start:
        # The replay covers only the end of that day, and stands for all of it.
        day = service_totals(queries, replace(chosen, since=start), service)
        scale = day.requests / max(1, service_totals(queries, window.filter, service).requests)
    return [per_month(0.0 - option.effect.recent_dollars * scale, whole.last_seen - start) for option in options]
