"""Reads the sources a burst at a time, and warns of what it cannot read."""

import time

from cachetop.app.traffic import Traffic, warn
from cachetop.collectors.collector import Commit

_IDLE_SECONDS = 0.25
_LULL_SECONDS = 0.05
_MOST_WAITED_SECONDS = 0.15
_LONGEST_BURST_SECONDS = 10
_WARNINGS_A_MINUTE = 10


class Intake:
    def __init__(self, traffic: Traffic) -> None:
        self._traffic, self._collector = traffic, traffic.collector
        self._minute_ends, self._warnings = 0.0, 0
        self._has_judged_content = not traffic.selection.paths

    @property
    def ended(self) -> bool:
        """With no path there is no end: other processes add to the database."""
        return bool(self._traffic.selection.paths) and self._collector.ended

    def read_backlog(self) -> None:
        self._traffic.catch_up()
        self._read_rest_of_burst()

    def read_more(self) -> None:
        """Returns soon, whether or not anything came."""
        self._collector.wait(_IDLE_SECONDS)
        if self._read():
            self._read_rest_of_burst()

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
        for commit in self._collector.collect():
            self._warn_of(commit)
            has_read = True
        return has_read

    def _warn_of(self, commit: Commit) -> None:
        if commit.skips and time.monotonic() > self._minute_ends:
            self._minute_ends, self._warnings = time.monotonic() + 60, 0
        for path, skip in commit.skips:
            self._warnings += 1
            if self._warnings <= _WARNINGS_A_MINUTE:
                warn(f"{path}:{skip.line}: skipped: {skip.reason}")
            elif self._warnings == _WARNINGS_A_MINUTE + 1:
                warn(f"more lines are being skipped; only {_WARNINGS_A_MINUTE} a minute are shown")

    def _warn_if_unrecognised(self) -> None:
        if self._has_judged_content or self.ended:
            return
        sources = self._traffic.queries.sources()
        self._has_judged_content = any(source.lines for source in sources)
        if self._has_judged_content and not any(source.formats for source in sources):
            warn("nothing recognisable so far: waiting for a usage record of a known format")
