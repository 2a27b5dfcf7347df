"""Opens the history that a command's arguments stand for, and brings it up to date."""

import gc
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from cachetop.app.options import Selection
from cachetop.app.wording import plural, printable
from cachetop.collectors.collector import Collector, Commit
from cachetop.errors import CachetopError
from cachetop.settings import database_path
from cachetop.store.database import Database
from cachetop.store.queries import Queries

_WARNINGS_SHOWN = 10
_PROGRESS_AFTER_SECONDS = 0.4


def warn(message: str) -> None:
    click.echo(f"cachetop: {printable(message)}", err=True)


class NothingRecognised(CachetopError):
    """The paths can be read, and hold no record of any format that we know."""


class Traffic:
    """A database and the collector that feeds it. `queries` shares the collector's connection and thread."""

    def __init__(self, selection: Selection, stack: ExitStack, *, live: bool, keep: bool) -> None:
        self.selection = selection
        self.kept = keep or selection.db is not None or not selection.paths
        """False for a throwaway database."""
        self._stack = stack
        self._skips = 0
        self.db = Database(self._database_path(live, keep), durable=self.kept)
        stack.callback(self.db.close)
        discover = not selection.paths and selection.db is None
        self.collector = Collector(self.db, selection.paths, discover=discover, live=live)
        stack.callback(self.collector.close)
        self.queries = Queries(self.db)

    def reader(self) -> Queries:
        """Queries on a connection of their own, for another thread of a live view."""
        db = Database(self.db.path)
        self._stack.callback(db.close)
        return Queries(db)

    def catch_up(self, *, warnings: bool = True) -> None:
        """Reads all there is, with warnings, and a progress bar if it takes long."""
        # Ingest makes no cycles, and collecting its many short-lived objects would cost a tenth of its time.
        gc.disable()
        try:
            with _progress(self.collector.pending_bytes) as advance:
                for commit in self.collector.collect():
                    if warnings:
                        self.warn_of(commit)
                    advance(commit.size)
        finally:
            gc.freeze()
            gc.enable()
        if self._skips > _WARNINGS_SHOWN:
            warn(f"and {plural(self._skips - _WARNINGS_SHOWN, 'more skipped line')}; `cachetop doctor` lists them")

    def warn_of(self, commit: Commit) -> None:
        for path, skip in commit.skips:
            self._skips += 1
            if self._skips <= _WARNINGS_SHOWN:
                warn(f"{path}:{skip.line}: skipped: {skip.reason}")

    def skipped_lines(self) -> int:
        return sum(source.skipped for source in self.queries.sources())

    def require_records(self) -> None:
        """Says which paths gave nothing, and raises if there was text in them and none gave anything."""
        sources = self.queries.sources() if self.selection.paths else []
        barren, has_text = [], False
        for path in self.selection.paths:
            root = "stdin" if path == "-" else os.path.abspath(path)  # noqa: PTH100 - as the follower spells it
            within = [
                each for each in sources if each.path in (root, path) or each.path.startswith(f"{root.rstrip('/')}/")
            ]
            if not any(each.formats for each in within) and (within or not self.kept):
                barren.append("standard input" if path == "-" else path)
                has_text = has_text or any(each.lines or each.offset for each in within) or _holds_bytes(path)
        if barren:
            message = f"nothing recognisable in {', '.join(barren)}: no usage record of a known format"
            if has_text and not self._skips and len(barren) == len(self.selection.paths):
                raise NothingRecognised(message)
            warn(message)

    def _database_path(self, live: bool, keep: bool) -> Path | None:
        db, paths = self.selection.db, self.selection.paths
        if db and not (paths or keep or db.exists()):
            raise CachetopError(f"there is no database at {db}; `cachetop ingest PATH --db {db}` makes one")
        if self.kept:
            return db or database_path()
        if not live:
            return None
        from tempfile import TemporaryDirectory

        return Path(self._stack.enter_context(TemporaryDirectory(prefix="cachetop-"))) / "throwaway.db"


def _holds_bytes(path: str) -> bool:
    """A last line with no newline is not counted as read, since more of it may come."""
    return Path(path).is_file() and Path(path).stat().st_size > 0


@contextmanager
def open_traffic(selection: Selection, *, live: bool = False, keep: bool = False) -> Iterator[Traffic]:
    """Nothing has been read yet. `keep` stores the paths' records even without `--db`."""
    with ExitStack() as stack:
        traffic = Traffic(selection, stack, live=live, keep=keep)
        with traffic.db.explained():
            yield traffic


@contextmanager
def read_traffic(selection: Selection, *, keep: bool = False) -> Iterator[Traffic]:
    """Everything has been read."""
    with open_traffic(selection, keep=keep) as traffic:
        traffic.catch_up()
        traffic.require_records()
        yield traffic


@contextmanager
def _progress(pending_bytes: Callable[[], int]) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda size: None
        return
    total, shown_from = pending_bytes(), time.monotonic() + _PROGRESS_AFTER_SECONDS
    bar = click.progressbar(length=max(1, total), label="Reading", file=sys.stderr, width=30, hidden=True)

    def advance(size: int) -> None:
        bar.hidden = not total or time.monotonic() < shown_from
        bar.update(size)

    with bar:
        yield advance
