"""Stored traffic, loaded into the what-if replay."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import Finding
from cachetop.domain.problems.problem import LONGEST_RATE_SECONDS, per_month
from cachetop.domain.problems.totals import Totals
from cachetop.durations import HOUR
from cachetop.explain.wording import plural
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import JudgedCall
from cachetop.user_prices import load_prices
from cachetop.whatif.simulator.replay import Replay
from cachetop.whatif.simulator.requests import BriefVerdict

MOST_REPLAYED_BESIDE_A_PROBLEM = 1000
MOST_OF_A_SERVER = 2000
"""A cache has to fill several times over before its capacity shows."""
FEWEST_FOR_A_RATE = 10
"""Requests. Fewer say too little of how many a month brings."""
_PAGE = 2000
_SHORTEST_SAMPLE_FOR_A_TTL = 2 * HOUR


class Window(NamedTuple):
    """The requests that a replay covers."""

    filter: Filter
    is_cut: bool = False
    """There are more, which the replay leaves out."""
    is_latest: bool = True

    def extent(self, requests: int) -> str:
        """Such as "over the latest 1,000 requests", or nothing where it covers all."""
        count = plural(requests, "request")
        where = f"over the latest {count}" if self.is_latest else f"over the {count} up to its last miss"
        return where if self.is_cut else ""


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


def window_around(queries: Queries, traffic: Filter, last_miss: JudgedCall, latest: Window, most: int) -> Window:
    """The latest requests or, for a problem that stopped before them, as many up to its last miss."""
    if not latest.is_cut or latest.filter.positions[0] < last_miss.position:
        return latest
    until = replace(traffic, since=traffic.since or 0.0, until=(last_miss.position + 1) / 1e6)
    return Window(latest_requests(queries, until, most).filter, is_cut=True, is_latest=False)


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
    return Replay(with_verdicts(queries, chosen), load_prices())


def with_verdicts(queries: Queries, chosen: Filter) -> Iterator[tuple[Call, BriefVerdict, str | None]]:
    """What a `Replay` takes. Both lists come in order of start, so only a page of verdicts is held at a time."""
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
        finding=record.cause and Finding(record.cause, record.kind, record.path, record.offset, bool(record.inferred)),
        lost=record.lost,
        wasted=record.wasted or 0.0,
        continues=record.replaces is not None,
        ttl=record.ttl,
    )


def requests_a_month(queries: Queries, chosen: Filter, service: str | None) -> float | None:
    """The service's rate over the history at hand, whatever the window. None with too little traffic to say."""
    history = replace(chosen, since=None)
    if (last := service_totals(queries, history, service).last_seen) is None:
        return None
    recent = service_totals(queries, replace(history, since=last - LONGEST_RATE_SECONDS), service)
    return per_month(recent.requests, recent.duration) if recent.requests >= FEWEST_FOR_A_RATE else None
