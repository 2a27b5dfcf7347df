"""The report's sums, for Prometheus.

They are gauges. A late line can withdraw a miss, and `prune` or a new price can lower any sum. `rate()` would take
a counter that fell for one that restarted, and count its whole value again.

A request's free-form labels are never exported, since one of them may have any number of values.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from cachetop.app.output.lines import warn
from cachetop.app.tailing.lasting_sums import LastingSums
from cachetop.app.traffic import Traffic
from cachetop.domain.calls.verdict import CAUSES
from cachetop.domain.problems.totals import Totals, added
from cachetop.errors import CachetopError, HistoryUnreachable, reason_for
from cachetop.explain.wording import UNKNOWN, printable
from cachetop.history.reading.filters import Filter
from cachetop.settings import load_settings

MOST_PAIRS = 100
"""Of service and model. The rest are summed under `other`."""
LONGEST_LABEL = 100
_OTHER = ("other", "other")
_TOKEN_CLASSES = ("uncached", "read", "write", "output")
_MISS_CAUSES = tuple(cause for cause in CAUSES if cause != "compaction")

_Pair = tuple[str, str]
_ByCause = dict[str | None, Totals]
_Figure = tuple[str, Callable[[Totals], float | None]]

_OF_PAIR: dict[str, _Figure] = {
    "requests": ("Requests, failed ones apart.", lambda totals: totals.requests),
    "unpriced_requests": ("Requests that are left out of the dollars.", lambda totals: totals.unpriced),
    "reported_prompt_tokens": (
        "Prompt tokens of the requests that report cache fields: the hit ratio's denominator.",
        lambda totals: totals.reported_prompt,
    ),
    "spend_usd": ("Spend at list price, or as the biller states it.", lambda totals: totals.spend),
    "saved_usd": ("The cost with no caching, minus spend.", lambda totals: totals.saved),
}
_OF_CAUSE: dict[str, _Figure] = {
    "misses": ("Requests that paid again for a prefix.", lambda totals: totals.misses),
    "lost_tokens": ("Tokens that misses could have read.", lambda totals: totals.lost),
    "wasted_usd": ("What the lost tokens cost above the read rate.", lambda totals: totals.usd_wasted),
    "wasted_seconds": ("An estimate of the prefill time that they lost.", lambda totals: totals.seconds_wasted),
}


class Exporter(Collector):
    """Queries the history at each scrape, from the server's threads."""

    def __init__(self, traffic: Traffic, chosen: Filter, skipped: Callable[[], int] | None) -> None:
        """`skipped` counts this collector's skipped lines. Without it, those of the whole history are counted."""
        queries = traffic.history.reader()
        self._lasting = LastingSums(queries, chosen, load_settings().history_days)
        self._skipped = skipped or queries.skipped_lines
        self._lock = threading.Lock()
        self._started: float | None = None
        self._pairs: set[_Pair] = set()

    def start(self) -> None:
        """Until now there are no metrics, since a backlog that is loading would look like traffic."""
        self._started = time.time()

    def stop(self) -> None:
        with self._lock:
            self._started = None

    def collect(self) -> list[GaugeMetricFamily]:
        with self._lock:
            if self._started is None:
                return []
            try:
                sums, skipped = self._sums(), self._skipped()
            except HistoryUnreachable:  # The collector says so, once.
                return []
            except CachetopError as error:
                warn(f"no metrics: {error}")
                return []
            return [
                *_families(sums),
                GaugeMetricFamily("cachetop_skipped_lines", "Lines that could not be read.", skipped),
                GaugeMetricFamily("cachetop_start_time_seconds", "When the backlog had been read.", self._started),
            ]

    def _sums(self) -> dict[_Pair, _ByCause]:
        latest_first = sorted(self._lasting.at(time.time()), key=lambda group: -(group[1].last_position or 0))
        parts: defaultdict[_Pair, defaultdict[str | None, list[Totals]]] = defaultdict(lambda: defaultdict(list))
        for (service, model, cause), totals in latest_first:
            parts[self._pair(service, model)][cause].append(totals)
        return {pair: {cause: added(each) for cause, each in parts[pair].items()} for pair in sorted(self._pairs)}

    def _pair(self, service: str | None, model: str | None) -> _Pair:
        """A pair keeps its series, so that no sum jumps from one to another."""
        pair = (_label(service), _label(model))
        if pair not in self._pairs and len(self._pairs) >= MOST_PAIRS:
            pair = _OTHER
        self._pairs.add(pair)
        return pair


@contextmanager
def serve_metrics(exporter: Exporter, host: str, port: int) -> Iterator[Exporter]:
    """Serves the exporter's sums, on threads of their own, once it is started."""
    registry = CollectorRegistry()
    registry.register(exporter)
    shown = f"[{host}]" if ":" in host else host
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        raise CachetopError(f"cannot serve metrics on {shown}:{port}: {reason_for(error)}") from error
    # A health check that hangs up would print a traceback.
    server.handle_error = lambda *_: None  # type: ignore[method-assign]
    try:
        warn(f"metrics at http://{shown}:{server.server_port}/metrics")
        yield exporter
    finally:
        exporter.stop()
        server.shutdown()
        server.server_close()


def _label(name: str | None) -> str:
    return printable(name or UNKNOWN)[:LONGEST_LABEL]


def _families(sums: dict[_Pair, _ByCause]) -> Iterator[GaugeMetricFamily]:
    whole = {pair: added(by_cause.values()) for pair, by_cause in sums.items()}
    tokens = _family("tokens", "Tokens, in four disjoint classes.", "class")
    for pair, totals in whole.items():
        for name in _TOKEN_CLASSES:
            tokens.add_metric([*pair, name], getattr(totals, name))
    yield tokens
    for name, (meaning, figure) in _OF_PAIR.items():
        family = _family(name, meaning)
        for pair, totals in whole.items():
            if (value := figure(totals)) is not None:
                family.add_metric(pair, value)
        yield family
    for name, (meaning, figure) in _OF_CAUSE.items():
        family = _family(name, meaning, "cause")
        for pair, by_cause in sums.items():
            if not _is_known(name, whole[pair]):
                continue
            # Every cause starts at zero: `delta()` does not see the first value of a new series.
            for cause in _MISS_CAUSES:
                family.add_metric([*pair, cause], figure(by_cause.get(cause, Totals())) or 0)
        yield family


def _is_known(name: str, totals: Totals) -> bool:
    """Seconds start at zero only where there is no price, since a hosted model's misses will never have any."""
    if name == "wasted_seconds":
        return bool(totals.misses_with_seconds) or (totals.spend is None and not totals.misses)
    return name != "wasted_usd" or totals.wasted is not None


def _family(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"cachetop_{name}", meaning, labels=["service", "model", *labels])
