"""Reads the sources, and stores what was sent over HTTP, a burst at a time. Warns of what it cannot read."""

import time
from collections.abc import Sequence
from contextlib import suppress

from cachetop.app.output.lines import warn
from cachetop.app.tailing.warnings import Warnings
from cachetop.app.traffic import Traffic
from cachetop.collectors.listen.inbox import STOPPING, Inbox
from cachetop.domain.calls.sources import Skip, Source
from cachetop.errors import HistoryUnreachable

_IDLE_SECONDS = 0.25
_LULL_SECONDS = 0.05
_MOST_WAITED_SECONDS = 0.15
_LONGEST_BURST_SECONDS = 10
_CHECK_SECONDS = 10
_NAP_SECONDS = 0.01


class BurstReader:
    """Gives the collector its turns, between which `tail` prints."""

    def __init__(self, traffic: Traffic, inbox: Inbox | None, warnings: Warnings) -> None:
        self._traffic, self._collector, self._inbox, self._warnings = traffic, traffic.collector, inbox, warnings
        self._has_judged_content = not traffic.selection.paths
        self._is_serving = self._has_unchecked_sources = False
        self._next_check = 0.0
        self.skipped = 0
        """Lines that this collector could not read, in earlier runs too."""

    @property
    def ended(self) -> bool:
        """With no path there is no end, since other processes add to the database. Nor is there while it listens."""
        return bool(self._traffic.selection.paths) and not self._inbox and self._collector.ended

    def read_backlog(self) -> None:
        """Reads all that the sources hold by now. What is sent over HTTP waits."""
        self._traffic.catch_up()
        self._read_rest_of_burst()
        self.skipped = sum(source.skipped for source in self._own_sources())
        self._warn_of_sources()

    def read_more(self) -> None:
        """Returns soon, whether or not anything came."""
        self._is_serving = True
        if self._inbox:
            self._inbox.wait(_IDLE_SECONDS)
        self._collector.wait(0 if self._inbox else _IDLE_SECONDS)
        if self._read():
            self._read_rest_of_burst()
            self._has_unchecked_sources = True
        if self._has_unchecked_sources and (self.ended or time.monotonic() >= self._next_check):
            self._warn_of_sources()

    def read_last(self) -> None:
        """Stores all that has been written or sent by now, and takes no more."""
        self._is_serving = True
        if self._inbox:
            self._inbox.closed_because = STOPPING
        while self._inbox and self._inbox.has_waiting:
            self._store_what_was_sent()
        self._read()
        self._read_rest_of_burst()

    def spool_for(self, seconds: float) -> None:
        """While the server is away, takes in what cannot wait, as long as the outbox has room."""
        deadline, inbox = time.monotonic() + seconds, self._inbox
        while time.monotonic() < deadline:
            if inbox and self._collector.has_room:
                inbox.closed_because = STOPPING if inbox.closed_because == STOPPING else None
                with suppress(HistoryUnreachable):
                    inbox.store_waiting(self._collector.spool)
            elif inbox:
                inbox.close("the database cannot be reached, and no more can be kept for it")
            if not self._collector.spool_pipes():
                time.sleep(_NAP_SECONDS)

    def end_outage(self) -> None:
        if self._inbox and self._inbox.closed_because != STOPPING:
            self._inbox.closed_because = None

    def _read_rest_of_burst(self) -> None:
        """A pipe hands over its backlog in pieces, and the order and verdicts are right only for the whole."""
        deadline, waited = time.monotonic() + _LONGEST_BURST_SECONDS, 0.0
        while not self.ended and waited < _MOST_WAITED_SECONDS and (began := time.monotonic()) < deadline:
            self._collector.wait(_LULL_SECONDS)
            pause = time.monotonic() - began
            waited += pause
            if not self._read() and pause >= _LULL_SECONDS:
                break
        self._warn_if_unrecognised()

    def _read(self) -> bool:
        has_read = False
        self._store_what_was_sent()
        for commit in self._collector.collect():
            self._warn_of(commit.skips, commit.faults)
            self._store_what_was_sent()
            has_read = True
        self._warnings.once(self._collector.warnings)
        return has_read

    def _store_what_was_sent(self) -> None:
        if self._inbox and self._is_serving:
            for reading in self._inbox.store_waiting(lambda bodies: self._warn_of([], self._collector.store(bodies))):
                self._warn_of([(reading.source.path, skip) for skip in reading.skips])
                self._warnings.once(reading.source.warnings)

    def _warn_of(self, skips: list[tuple[str, Skip]], faults: Sequence[str] = ()) -> None:
        self.skipped += len(skips)
        for fault in faults:
            self._warnings.skipped(fault)
        for path, skip in skips:
            self._warnings.skipped(f"{path}:{skip.line}: skipped: {skip.reason}")

    def _own_sources(self) -> list[Source]:
        return list(self._traffic.history.store.sources.all().values())

    def _warn_of_sources(self) -> None:
        """Says what the formats missed or did not understand. It reads every source, so it is not done often."""
        self._has_unchecked_sources, self._next_check = False, time.monotonic() + _CHECK_SECONDS
        for source in self._own_sources() if self._traffic.selection.paths else ():
            self._warnings.once(source.warnings)

    def _warn_if_unrecognised(self) -> None:
        if self._has_judged_content or self.ended:
            return
        sources = self._own_sources()
        self._has_judged_content = any(source.lines for source in sources)
        if self._has_judged_content and not any(source.formats for source in sources):
            warn("nothing recognisable so far: waiting for a usage record of a known format")
