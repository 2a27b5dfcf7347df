"""Prints each request once, across restarts too where the history is kept."""

import os
import select
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import click
from msgspec.structs import replace

from cachetop.app import public
from cachetop.app.advice import UNREPORTED_HINT
from cachetop.app.tailing.arrivals import Arrivals, Settling, last_arrival
from cachetop.app.tailing.lines import request_line
from cachetop.app.traffic import Traffic, warn
from cachetop.store.results import Record

_RECENT_SHOWN = 10
_LINES_A_WRITE = 200


class Printer:
    """Make it once the backlog is stored."""

    def __init__(self, traffic: Traffic, *, misses: bool, as_json: bool) -> None:
        self._db, self._misses, self._as_json = traffic.db, misses, as_json
        self._has_hinted = False
        self._settling = Settling(traffic.queries) if as_json else None
        self._recent: list[Record] = []
        paths, db, chosen = traffic.selection
        is_period = chosen.since is not None or chosen.until is not None
        # Differently filtered collectors may share a database, and each has its own place in it.
        filters = public.as_json([chosen.model, chosen.service, chosen.session, misses])
        self._bookmark = f"tail {filters}" if paths and db and not is_period else None
        if self._bookmark:
            self._marked = int(str(self._db.note(self._bookmark) or 0))
        elif paths or is_period:
            self._marked = 0
        else:
            self._marked = last_arrival(self._db)
            newest = [] if as_json else traffic.queries.newest(replace(chosen, misses=misses), _RECENT_SHOWN)
            self._recent = [record for record in reversed(newest) if record.seq <= self._marked]
            warn("following new requests; --since prints earlier ones too")
        self._arrivals = Arrivals(self._db, chosen, self._marked)

    @property
    def resumes(self) -> bool:
        """The next run goes on from what this one printed."""
        return self._bookmark is not None

    def print_new(self) -> None:
        recent, self._recent = self._recent, []
        records = self._wanted(chain(recent, self._arrivals.take()))
        self._print(self._settling.settled(records, time.time()) if self._settling else records)

    def print_held(self) -> None:
        self._print(self._settling.release_all() if self._settling else [])

    def _wanted(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            if record.outcome == "unreported" and not self._has_hinted:
                self._has_hinted = True
                warn(UNREPORTED_HINT)
            if record.outcome == "miss" or not self._misses:
                yield record

    def _print(self, records: Iterable[Record]) -> None:
        lines = (public.as_json(public.record_json(each)) if self._as_json else request_line(each) for each in records)
        while page := list(islice(lines, _LINES_A_WRITE)):
            show("\n".join(page))
        self._mark()

    def _mark(self) -> None:
        """After printing, so that a crash may repeat a request and cannot lose one."""
        held = self._settling.first_held if self._settling else None
        printed = self._arrivals.taken if held is None else min(self._arrivals.taken, held - 1)
        if self._bookmark and printed != self._marked:
            with self._db.writing():
                self._db.set_note(self._bookmark, printed)
            self._marked = printed


def show(text: str, *, err: bool = False) -> None:
    click.echo(text, err=err, color=False if os.environ.get("NO_COLOR") else None)


def has_no_reader() -> bool:
    """Whether standard output is a closed pipe, which a write would show only when the next request came."""
    if sys.stdout is None:
        return False
    poll = select.poll()
    poll.register(sys.stdout, select.POLLERR | select.POLLHUP)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0))
