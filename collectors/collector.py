"""Moves what the follower reads into the store."""

import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cachetop.collectors.follow.cursor import cursor_of
from cachetop.collectors.follow.discovery import agent_log_roots
from cachetop.collectors.follow.follower import Follower
from cachetop.domain.identity import without_repeats
from cachetop.domain.price_list import published_prices
from cachetop.domain.sources import Reading, Skip, Source
from cachetop.settings import load_settings, spool_path
from cachetop.store.database import Database
from cachetop.store.retention import DAY, has_expired_text, prune_text
from cachetop.store.writer import Writer

_BATCH_BYTES = 32 * 2**20
_FIRST_BATCH_CALLS, _BATCH_CALLS = 2500, 12_000
"""Batches grow with the load, since a commit rewrites most of the index of ids however few calls it adds."""
_IDLE_BATCH_CALLS = 1000
"""So many are stored at once where the alternative is to wait for more."""
_LONG_LOAD_BYTES = 4 * 2**20
_LIVE_BATCH_CALLS = 1000
_LIVE_BATCH_SECONDS = 0.1
_UPKEEP_SECONDS = 2
_SPOOL_SOURCE_DAYS = 7


class Commit(NamedTuple):
    size: int
    """Bytes of input."""
    calls: int
    skips: list[tuple[str, Skip]]
    """Each with the path that it is in."""


class Collector:
    """Use it from one thread. Only `close` may be called from another."""

    def __init__(self, db: Database, paths: Sequence[str], *, discover: bool, live: bool) -> None:
        """`discover` adds the hook's spool and this computer's agent logs."""
        self._db, self._discover, self._live = db, discover, live
        self._settings = load_settings()
        self._writer = Writer(db)
        self._next_upkeep = 0.0
        self._may_read_ahead = self._must_resume = False
        self.searched = [str(spool_path()), *agent_log_roots()] if discover else []
        if discover and (spent := _spent_spool_files(self._writer.sources.values())):
            self._writer.drop_sources(spent)
        self._follower = Follower(
            paths,
            self._writer.sources.values(),
            keep_text=self._settings.keep_text,
            live=live,
            optional=self.searched,
        )

    @property
    def ended(self) -> bool:
        """Every input is a stream, and has closed."""
        return self._follower.ended

    def pending_bytes(self) -> int:
        return self._follower.pending_bytes()

    def collect(self) -> Iterator[Commit]:
        """Reads everything new, a transaction at a time."""
        if time.monotonic() >= self._next_upkeep:
            self._keep_up()
        self._may_read_ahead = not self._live and not self._follower.has_streams
        self._must_resume = True
        while self._must_resume:
            self._must_resume = False
            try:
                yield from self._commits()
            except Exception:
                self._must_resume = True  # So that the next attempt reads the same lines again.
                raise
            finally:
                if self._must_resume:
                    self._follower.resume(self._writer.sources.values())
        if not self._live:
            self._reclaim_spool()

    def wait(self, timeout: float) -> None:
        self._follower.wait(timeout)

    def close(self) -> None:
        self._follower.close()

    def _commits(self) -> Iterator[Commit]:
        for batch in self._batches():
            overtaken = self._writer.add(batch)
            skips = [(each.source.path, skip) for each in batch for skip in each.skips]
            yield Commit(sum(each.size for each in batch), sum(len(each.calls) for each in batch), skips)
            if overtaken:
                self._must_resume = True
                return

    def _batches(self) -> Iterator[list[Reading]]:
        batch: list[Reading] = []
        held, calls, most_calls = 0, 0, _FIRST_BATCH_CALLS
        started = time.monotonic()
        for reading in self._readings():
            if reading:
                batch.append(reading)
                held, calls = held + reading.size * reading.has_bodies, calls + len(reading.calls)
            overdue = self._live and (calls >= _LIVE_BATCH_CALLS or time.monotonic() - started > _LIVE_BATCH_SECONDS)
            if overdue or held >= _BATCH_BYTES or calls >= (most_calls if reading else _IDLE_BATCH_CALLS):
                yield batch
                most_calls = min(most_calls + calls // 8, _BATCH_CALLS)
                batch, held, calls, started = [], 0, 0, time.monotonic()
        if batch:
            yield batch

    def _readings(self) -> Iterator[Reading | None]:
        """Once a load of usage proves long, the rest of it is read by a second process. None precedes a wait."""
        readings, run = map(_folded, self._follower.poll()), 0
        for reading in readings:
            yield reading
            run = 0 if reading.has_bodies else run + reading.size
            if run >= _LONG_LOAD_BYTES and self._may_read_ahead:
                from cachetop.collectors.read_ahead import can_read_ahead, read_ahead

                self._may_read_ahead = False
                if can_read_ahead():
                    self._must_resume = True
                    yield from read_ahead(readings, meanwhile=published_prices)
                    return

    def _keep_up(self) -> None:
        self._next_upkeep = time.monotonic() + _UPKEEP_SECONDS
        self._writer.refresh_prices()
        expiry = time.time() - self._settings.text_days * DAY
        with self._db.explained():
            # An hour's slack, so that a long-running collector prunes in batches.
            due = has_expired_text(self._db, expiry - 3600)
        if due:
            prune_text(self._db, expiry)
            self._writer.forget()
        if self._live:
            self._reclaim_spool()

    def _reclaim_spool(self) -> None:
        if self._discover and spool_path().is_dir():
            from cachetop.collectors.capture.run_folder import remove_abandoned_runs
            from cachetop.collectors.capture.spool import reclaim

            remove_abandoned_runs()
            reclaim({source.path: source.offset for source in self._writer.sources.values()})


def _spent_spool_files(sources: Iterable[Source]) -> set[str]:
    """Every recorded process has a file of its own, so they must not be remembered for ever."""
    folder, before_ns = f"{spool_path().absolute()}/", (time.time() - _SPOOL_SOURCE_DAYS * DAY) * 1e9
    return {
        source.key for source in sources
        if source.path.startswith(folder) and (stamp := cursor_of(source).stamp) and stamp.modified_ns < before_ns
        and not Path(source.path).exists()
    }  # fmt: skip


def _folded(reading: Reading) -> Reading:
    reading.calls = without_repeats(reading.calls)
    return reading
