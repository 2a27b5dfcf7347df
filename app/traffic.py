"""Opens the history that a command's arguments stand for, and brings it up to date."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from cachetop.app.options import Selection
from cachetop.app.output.lines import warn
from cachetop.app.output.progress import Progress
from cachetop.cycles import without_cycle_search
from cachetop.domain.prompts.rules import LONGEST_LIFE
from cachetop.errors import CachetopError, HistoryBusy
from cachetop.explain.wording import plural
from cachetop.history.opening import History, is_history_file, is_url
from cachetop.settings import database_path

if TYPE_CHECKING:
    from cachetop.collectors.collector import Collector
    from cachetop.collectors.progress import Commit

_WARNINGS_SHOWN = 10
_GLANCE_SECONDS = 0.1


class NothingRecognised(CachetopError):
    """The paths can be read, and hold no record of any format that we know."""


class Traffic:
    """A history and the collector that feeds it. `queries` shares the collector's connection and thread."""

    def __init__(self, selection: Selection, stack: ExitStack, *, live: bool, keep: bool, glances: bool) -> None:
        """A server is not asked anything yet. One that `glances` at a kept history never waits for a lock."""
        self.selection = selection
        self.kept = keep or selection.db is not None or not selection.paths
        """False for a throwaway database."""
        self.is_partial = False
        """A glance has left some of the logs unread."""
        self._stack = stack
        self._skips = 0
        self._warnings: list[tuple[str, str]] = []
        for path in filter(is_history_file, selection.paths):
            raise CachetopError(f"{path} is a cachetop database: read it with --db, or merge it with `cachetop ingest`")
        discover = not selection.paths and selection.db is None
        collects = keep or discover or bool(selection.paths)
        self._discover, self._live, self._glances = discover, live, glances and self.kept
        location = self._location(live, collects)
        self.history = History(location, writable=collects, durable=self.kept, waits=not self._glances)
        stack.callback(self.history.close)
        self.queries = self.history.queries
        if collects or live:
            _ = self.collector  # It opens the paths, so one that cannot be read fails here.

    @cached_property
    def collector(self) -> "Collector":
        """A command that only reads never asks for it, and so imports no reader of logs."""
        with without_cycle_search():
            from cachetop.collectors.collector import Collector

        paths, labels = self.selection.paths, dict(self.selection.labels)
        collector = Collector(
            self.history, paths, discover=self._discover, live=self._live, glances=self._glances, labels=labels
        )
        self._stack.callback(collector.close)
        return collector

    def catch_up(self, *, warnings: bool = True, since: float | None = None) -> None:
        """Reads all there is, with warnings, and a progress bar if it takes long.

        With `since`, it leaves agents' sessions that cannot bear on the requests from then on.
        """
        if not self.history.writable:
            return
        with without_cycle_search():
            if since is None:
                self._read(warnings=warnings)
            else:
                self._read_what_bears_on(since, warnings=warnings)
        if self._skips > _WARNINGS_SHOWN:
            warn(f"and {plural(self._skips - _WARNINGS_SHOWN, 'more skipped line')}; `cachetop doctor` lists them")
        for warning in self.collector.warnings:
            warn(warning)

    def _read_what_bears_on(self, since: float, *, warnings: bool) -> None:
        """What has been read may show that earlier sessions are needed too."""
        from cachetop.explain.limits import present_windows

        reach, needed, now = inf, since, time.time()
        while needed < reach:
            reach = needed
            self.queries.whole_since = self.collector.leave_sessions_before(reach)
            self._read(warnings=warnings)
            if self.queries.whole_since is None:
                return
            # Only a request with a body is compared with other sessions', and a limit's rise is shared among them all.
            has_bodies = any(each.with_bodies for each in self.queries.sources())
            windows = [each.latest for each in present_windows(self.queries.limit_readings(now), now)]
            needed = min([since - LONGEST_LIFE * has_bodies, *(each.resets_at - each.seconds for each in windows)])

    def _read(self, *, warnings: bool) -> None:
        with Progress() as progress:
            read, total = 0, self.collector.pending_bytes() if progress.is_seen else 0
            for commit in self.collector.collect():
                if warnings:
                    self._warn_of(commit)
                self._warnings += commit.warnings
                read += commit.size
                if commit.rejudged:
                    progress.show("Judging stored requests by the new rules", *commit.rejudged)
                else:
                    progress.show("Reading", read, total)

    def _warn_of(self, commit: "Commit") -> None:
        """Says which lines were skipped or set aside, for the first few."""
        skips = (f"{path}:{skip.line}: skipped: {skip.reason}" for path, skip in commit.skips)
        for sentence in (*skips, *commit.faults):
            self._skips += 1
            if self._skips <= _WARNINGS_SHOWN:
                warn(sentence)

    def warn_of_sources(self) -> None:
        """Says what was missing or not understood in what has just been read."""
        if not self._warnings:
            return
        from cachetop.explain.caveats import by_warning  # A status line has no use for it, and starts often.

        standing = {(each.path, warning) for each in self.queries.sources() for warning in each.warnings}
        for sentence in by_warning(each for each in self._warnings if each in standing):
            warn(sentence)

    def require_records(self) -> None:
        """Says which paths gave nothing, and raises if there was text in them and none gave anything."""
        sources = self.history.store.sources.all().values() if self.selection.paths else ()
        barren, has_text, reasons = [], False, dict[str, None]()
        for path in self.selection.paths:
            within = [each for each in sources if _is_within(each.path, path)]
            is_left = any(_is_within(each, path) for each in self.collector.left)
            if not (is_left or any(each.formats for each in within)) and (within or not self.kept):
                barren.append("standard input" if path == "-" else path)
                has_text = has_text or any(each.lines or each.offset for each in within) or _holds_bytes(path)
                reasons |= dict.fromkeys(warning for each in within for warning in each.warnings)
        if barren:
            reason = " ".join(list(reasons)[:2]) or "no usage record of a known format"
            message = f"nothing recognisable in {', '.join(barren)}: {reason}"
            if has_text and len(barren) == len(self.selection.paths):
                raise NothingRecognised(message)
            warn(message)

    def _location(self, live: bool, collects: bool) -> str | None:
        db = None if self.selection.db is None else str(self.selection.db)
        if db and not (collects or is_url(db) or Path(db).exists()):
            raise CachetopError(f"there is no database at {db}; `cachetop ingest PATH --db {db}` makes one")
        if self.kept:
            return db or str(database_path())
        if not live:
            return None
        from cachetop.collectors.scratch import scratch_folder

        return str(self._stack.enter_context(scratch_folder()) / "throwaway.db")


def _is_within(source: str, path: str) -> bool:
    root = "stdin" if path == "-" else os.path.abspath(path)  # noqa: PTH100 - as the follower spells it
    return source in (root, path) or source.startswith(f"{root.rstrip('/')}/")


def _holds_bytes(path: str) -> bool:
    """A last line with no newline is not counted as read, since more of it may come."""
    return Path(path).is_file() and Path(path).stat().st_size > 0


@contextmanager
def open_traffic(selection: Selection, *, live: bool = False, keep: bool = False) -> Iterator[Traffic]:
    """Nothing has been read yet. `keep` opens the stored history for writing, with or without paths and `--db`."""
    with ExitStack() as stack:
        yield Traffic(selection, stack, live=live, keep=keep, glances=False)


@contextmanager
def read_traffic(selection: Selection, *, prints_warnings: bool = False, whole: bool = True) -> Iterator[Traffic]:
    """Everything has been read or, if not `whole`, all that bears on the selected time.

    With `prints_warnings` the output has them, so a terminal need not show them twice.
    """
    with open_traffic(selection) as traffic:
        # A later command on a `--db` is given no logs, and could not read the rest.
        traffic.catch_up(since=None if whole or selection.db is not None else selection.filter.since)
        traffic.require_records()
        if not (prints_warnings and sys.stdout.isatty()):
            traffic.warn_of_sources()
        yield traffic


@contextmanager
def glance_at_traffic(selection: Selection) -> Iterator[Traffic]:
    """A moment's worth has been read, newest first, unless another process is writing. It never waits for a lock.

    Raises `HistoryBusy` where the history needs a migration first.
    """
    with ExitStack() as stack:
        traffic = Traffic(selection, stack, live=True, keep=False, glances=True)
        if not traffic.kept:
            traffic.catch_up(warnings=False)
        else:
            traffic.is_partial, deadline = True, time.monotonic() + _GLANCE_SECONDS
            with suppress(HistoryBusy), without_cycle_search():
                late = any(time.monotonic() > deadline for _ in traffic.collector.collect())
                traffic.is_partial = late and traffic.collector.pending_bytes() > 0
        yield traffic
