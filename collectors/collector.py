"""Moves what the follower reads into the history, and keeps the history in order."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cachetop.collectors.follow.cursor import cursor_of
from cachetop.collectors.follow.discovery import agent_log_roots
from cachetop.collectors.follow.follower import Follower
from cachetop.domain.identity import without_repeats
from cachetop.domain.published import published_prices
from cachetop.domain.records import Call
from cachetop.domain.sources import Reading, Skip, Source
from cachetop.errors import HistoryBusy
from cachetop.history.opening import History
from cachetop.ingest.labelling import add_labels, withhold_agent_text
from cachetop.ingest.merging import merge
from cachetop.ingest.rejudging import Rejudged, is_up_to_date, rejudge
from cachetop.ingest.writer import Writer
from cachetop.settings import load_settings, spool_path

_BATCH_BYTES = 32 * 2**20
_FIRST_BATCH_CALLS, _BATCH_CALLS = 4000, 12_000
"""Batches grow with the load, since a commit rewrites most of the index of ids however few calls it adds."""
_IDLE_BATCH_CALLS = 1000
"""So many are stored at once where the alternative is to wait for more."""
_SHARED_BATCH_CALLS = 2000
"""Other collectors may be waiting for a transaction's locks."""
_LONG_LOAD_BYTES = 4 * 2**20
_LIVE_BATCH_CALLS = 1000
_LIVE_BATCH_SECONDS = 0.1
_UPKEEP_SECONDS = 2
_SPOOL_SOURCE_SECONDS = 7 * 86_400


class Commit(NamedTuple):
    """What one transaction stored."""

    size: int
    """Bytes of input."""
    calls: int
    skips: list[tuple[str, Skip]]
    """Each with the path that it is in."""
    warnings: Sequence[tuple[str, str]] = ()
    """What it found missing or did not understand in a source for the first time, after that source's path."""
    rejudged: Rejudged | None = None
    """Set where it judged stored calls again, after an upgrade, and read nothing."""


class Collector:
    """Use it from one thread. Only `close` may be called from another.

    On a history that is open for reading alone, it has no paths and does nothing.
    """

    def __init__(
        self, history: History, paths: Sequence[str], *, discover: bool, live: bool, labels: Mapping[str, str] = {}
    ) -> None:
        """`discover` adds the hook's spool and this computer's agent logs. `labels` go on every call."""
        self._history, self._store, self._live, self._labels = history, history.store, live, labels
        self._settings = load_settings()
        self._writer = Writer(self._store, history.collector, self._settings.text_days) if history.writable else None
        self._connections = self._store.connections
        self._next_upkeep = 0.0
        self._may_read_ahead = self._must_resume = False
        self._unstored: list[Reading] = []
        """What came from a stream, which cannot be read again, in a transaction that failed."""
        self.warnings: dict[str, None] = {}
        """About the labels that it could not add."""
        self.searched = [str(spool_path()), *agent_log_roots()] if discover else []
        names_spool = history.is_shared and spool_path().resolve() in (Path(path).resolve() for path in paths)
        self._owns_spool = discover or names_spool
        if self._writer and self._owns_spool and (spent := _spent_spool_files(self._sources())):
            self._writer.drop_sources(spent)
        self._follower = Follower(
            paths, self._sources(), keep_text=self._settings.keep_text, live=live, optional=self.searched
        )

    @property
    def ended(self) -> bool:
        """Every input is a stream, has closed and is stored."""
        return self._follower.ended and not self._unstored

    def pending_bytes(self) -> int:
        """About how much of the files is still to be read."""
        return self._follower.pending_bytes()

    def collect(self, *, upkeep: bool = True) -> Iterator[Commit]:
        """Reads everything new, a transaction at a time. After an error, the next call goes on with nothing lost.

        Without `upkeep` it does nothing that takes long, such as repricing or judging the history again.
        """
        if (writer := self._writer) is None:
            return
        is_new = not upkeep and not is_up_to_date(self._store)
        if is_new and self._store.next_seq() > 1:
            raise HistoryBusy(f"{self._history.name} has yet to be judged by the new rules")
        if (upkeep or is_new) and time.monotonic() >= self._next_upkeep:
            yield from self._keep_up(writer)
        if self._unstored:
            commit = _commit_of(self._unstored, writer.sources)
            writer.add(self._unstored, {each.source.key for each in self._unstored})
            self._unstored = []
            yield commit
        self._may_read_ahead = upkeep and not self._live and not self._follower.has_streams
        while True:
            if self._must_resume or self._connections != self._store.connections:
                writer.reload_sources()
                self._follower.resume(self._sources())
                self._must_resume, self._connections = False, self._store.connections
            try:
                yield from self._commits(writer)
            except Exception:
                self._must_resume = True  # So that the next attempt reads the same lines again.
                raise
            if not self._must_resume:
                break
        if upkeep and not self._live:
            self._reclaim_spool()

    def store(self, readings: Sequence[Reading]) -> None:
        """Commits readings that come from no file, and keeps no position for them."""
        assert self._writer is not None
        if time.monotonic() >= self._next_upkeep:
            list(self._keep_up(self._writer))
        self._writer.add_unsourced([self._prepared(_folded(reading)) for reading in readings])

    def merge(self, other: History) -> Iterator[int]:
        """Adds the calls of another history, and yields how many each transaction took."""
        assert self._writer is not None
        return merge(other, self._writer, self._prepare_calls, keep_titles=not self._withholds_agent_text)

    def wait(self, timeout: float) -> None:
        """Returns once something may have changed, and within a second."""
        self._follower.wait(timeout)

    def close(self) -> None:
        self._follower.close()

    @property
    def _withholds_agent_text(self) -> bool:
        return self._history.is_shared and not self._settings.share_agent_text

    def _sources(self) -> Iterable[Source]:
        return self._writer.sources.values() if self._writer else ()

    def _commits(self, writer: Writer) -> Iterator[Commit]:
        for batch in self._batches():
            streams = self._follower.has_streams
            self._unstored = [each for each in batch if streams and not cursor_of(each.source).stamp]
            commit = _commit_of(batch, writer.sources)
            is_whole = writer.add(batch, {each.source.key for each in self._unstored})
            self._unstored = []
            self._must_resume = self._must_resume or not is_whole
            yield commit
            if not is_whole:
                return

    def _batches(self) -> Iterator[list[Reading]]:
        batch: list[Reading] = []
        ceiling = _SHARED_BATCH_CALLS if self._history.is_shared else _BATCH_CALLS
        held, calls, most_calls = 0, 0, min(_FIRST_BATCH_CALLS, ceiling)
        started = time.monotonic()
        for reading in self._readings():
            if reading:
                batch.append(self._prepared(reading))
                held, calls = held + reading.size * reading.has_bodies, calls + len(reading.calls)
            overdue = self._live and (calls >= _LIVE_BATCH_CALLS or time.monotonic() - started > _LIVE_BATCH_SECONDS)
            if overdue or held >= _BATCH_BYTES or calls >= (most_calls if reading else _IDLE_BATCH_CALLS):
                yield batch
                most_calls = min(most_calls + calls // 8, ceiling)
                batch, held, calls, started = [], 0, 0, time.monotonic()
        if batch:
            yield batch

    def _readings(self) -> Iterator[Reading | None]:
        """Once a load of usage proves long, a second process reads the rest. None says that it has nothing ready."""
        run = 0
        for reading in map(_folded, self._follower.poll()):
            run = 0 if reading.has_bodies else run + reading.size
            yield reading
            if run >= _LONG_LOAD_BYTES and self._may_read_ahead:
                from cachetop.collectors.follow.second_process import is_worth_a_second_process, read_in_second_process

                self._may_read_ahead = False
                if is_worth_a_second_process(self._follower):
                    self._must_resume = True
                    yield from read_in_second_process(self._follower, meanwhile=published_prices)
                    return

    def _prepared(self, reading: Reading) -> Reading:
        self._prepare_calls(reading.calls)
        if self._withholds_agent_text:
            reading.sessions = [replace(each, title=None) for each in reading.sessions]
        return reading

    def _prepare_calls(self, calls: list[Call]) -> None:
        if self._labels:
            add_labels(calls, self._labels, self.warnings.setdefault)
        if self._withholds_agent_text:
            withhold_agent_text(calls)

    def _keep_up(self, writer: Writer) -> Iterator[Commit]:
        store = self._store
        for progress in rejudge(store, self._history.collector, writer.pricing, self._settings.text_days):
            self._must_resume = True  # An upgrade may have marked some logs as unread.
            yield Commit(0, 0, [], rejudged=progress)
        writer.pricing.refresh()
        if store.retention.expire_text(time.time()):
            store.calls.forget()
        if self._live:
            self._reclaim_spool()
        self._next_upkeep = time.monotonic() + _UPKEEP_SECONDS

    def _reclaim_spool(self) -> None:
        if self._owns_spool and spool_path().is_dir():
            from cachetop.collectors.capture.run_folder import remove_abandoned_runs
            from cachetop.collectors.capture.spool import reclaim

            remove_abandoned_runs()
            reclaim({source.path: source.offset for source in self._sources()})


def _commit_of(batch: Sequence[Reading], stored: Mapping[str, Source]) -> Commit:
    skips = [(each.source.path, skip) for each in batch for skip in each.skips]
    sources = {each.source.key: each.source for each in batch}
    warnings = [
        (source.path, warning) for key, source in sources.items() for warning in source.warnings
        if key not in stored or warning not in stored[key].warnings
    ]  # fmt: skip
    return Commit(sum(each.size for each in batch), sum(len(each.calls) for each in batch), skips, warnings)


def _spent_spool_files(sources: Iterable[Source]) -> set[str]:
    """Every recorded process has a file of its own, so they must not be remembered for ever."""
    folder, before_ns = f"{spool_path().absolute()}/", (time.time() - _SPOOL_SOURCE_SECONDS) * 1e9
    return {
        source.key for source in sources
        if source.path.startswith(folder) and (stamp := cursor_of(source).stamp) and stamp.modified_ns < before_ns
        and not Path(source.path).exists()
    }  # fmt: skip


def _folded(reading: Reading) -> Reading:
    reading.calls = without_repeats(reading.calls)
    return reading
