"""Prints each request once, across restarts too where the history is kept."""

import select
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from msgspec.structs import replace

from cachetop.app import public
from cachetop.app.output.lines import json_text, show, warn
from cachetop.app.tailing.arrivals import Arrivals, Settling
from cachetop.app.tailing.lines import request_line
from cachetop.app.traffic import Traffic
from cachetop.explain.caveats import unreported_hint
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.results import JudgedCall

_RECENT_SHOWN = 10
_LINES_A_WRITE = 200


class Printer:
    """Prints the requests that meet a filter. Make it once the backlog is stored."""

    def __init__(self, traffic: Traffic, chosen: Filter, *, misses: bool, as_json: bool) -> None:
        self._history, self._misses, self._as_json = traffic.history, misses, as_json
        self._has_hinted = False
        self._settling = Settling(traffic.queries) if as_json else None
        self._recent: list[JudgedCall] = []
        paths, db = traffic.selection.paths, traffic.selection.db
        is_period = chosen.since is not None or chosen.until is not None
        # Differently filtered collectors may share a database, and each has its own place in it.
        filters = json_text([chosen.model, chosen.service, chosen.session, misses, *sorted(chosen.labels)])
        self._bookmark = f"tail {filters}" if paths and db and not is_period else None
        if self._bookmark:
            self._marked = self._history.bookmark(self._bookmark)
        elif paths or is_period:
            self._marked = 0
        else:
            self._marked = traffic.queries.last_arrival()
            newest = [] if as_json else traffic.queries.newest(replace(chosen, misses=misses), _RECENT_SHOWN)
            self._recent = [record for record in reversed(newest) if record.seq <= self._marked]
            warn("following new requests; --since prints earlier ones too")
        self._arrivals = Arrivals(traffic.queries, chosen, self._marked)

    def print_new(self) -> None:
        """Prints what has been stored since the last call, and is final."""
        recent, self._recent = self._recent, []
        records = self._wanted(chain(recent, self._arrivals.take()))
        self._print(self._settling.settled(records, time.time()) if self._settling else records)

    def print_held(self) -> None:
        """Prints what was waiting for its final counts, as `tail` ends."""
        self._print(self._settling.release_all() if self._settling else [])

    def _wanted(self, records: Iterable[JudgedCall]) -> Iterator[JudgedCall]:
        for record in records:
            if record.outcome == "unreported" and not self._has_hinted:
                self._has_hinted = True
                warn(unreported_hint(self._history.queries, record))
            if record.outcome == "miss" or not self._misses:
                yield record

    def _print(self, records: Iterable[JudgedCall]) -> None:
        lines = (json_text(public.record_json(each)) if self._as_json else request_line(each) for each in records)
        while page := list(islice(lines, _LINES_A_WRITE)):
            show(*page)
        self._mark()

    def _mark(self) -> None:
        """After printing, so that a crash may repeat a request and cannot lose one."""
        held = self._settling.first_held if self._settling else None
        printed = self._arrivals.taken if held is None else min(self._arrivals.taken, held - 1)
        if self._bookmark and printed != self._marked:
            self._history.set_bookmark(self._bookmark, printed)
            self._marked = printed


def has_no_reader() -> bool:
    """Whether standard output is a closed pipe, which a write would show only when the next request came."""
    if sys.stdout is None:
        return False
    poll = select.poll()
    poll.register(sys.stdout, select.POLLERR | select.POLLHUP)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0))
