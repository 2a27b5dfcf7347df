"""Moves what the follower reads into the history, and keeps the history in order."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cachetop.collectors.follow.discovery import agent_log_roots
from cachetop.collectors.follow.follower import Follower
from cachetop.collectors.spools.keeper import SpoolKeeper
from cachetop.domain.identity import without_repeats
from cachetop.domain.published import published_prices
from cachetop.domain.sources import Reading, Skip, Source
from cachetop.errors import HistoryBusy, HistoryUnreachable, reason_for
from cachetop.history.opening import History
from cachetop.ingest.labelling import add_labels, withhold_agent_text, withhold_all_text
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
    faults: Sequence[str] = ()
    """A sentence for each record that could not be stored whole."""
    is_whole: bool = True
    """False if some of it was left out, to be read again."""


class Unstored(NamedTuple):
    """What a collector that stopped now would not have stored."""

    file_bytes: int
    spooled_calls: int
    """They are in the outbox, where the next collector finds them."""
    lost_calls: int
    has_unread_pipe: bool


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
        self._keeper = SpoolKeeper(history, paths, self._settings, live=live) if history.writable else None
        self._server: object = None
        self._next_upkeep = 0.0
        self._may_read_ahead = self._must_resume = self._has_tidied = False
        self._in_memory: list[Reading] = []
        """What came from a pipe and is in no spool, until it is committed."""
        self._spooled_calls = 0
        """Those that this collector has put in the outbox, and not yet committed."""
        self.warnings: dict[str, None] = {}
        """About the labels that it could not add, and an outbox that it could not write."""
        self.searched = [str(spool_path()), *agent_log_roots()] if discover else []
        if self._writer and not history.is_shared:  # A server may be away, so it is first asked by `collect`.
            self._writer.reload_sources()
        self._follower = Follower(
            paths, self._sources(), keep_text=self._settings.keep_text, live=live, optional=self.searched
        )

    @property
    def ended(self) -> bool:
        """Every input is a stream, has closed and is stored."""
        return self._follower.ended and not (self._in_memory or self._spooled_calls)

    @property
    def has_room(self) -> bool:
        """Whether it can take calls while the database is away."""
        return self._room() > 0

    def pending_bytes(self) -> int:
        """About how much of the files is still to be read."""
        return self._follower.pending_bytes()

    def unstored(self) -> Unstored:
        """It needs no database. Call it between two `collect`s, or once the last has been given up."""
        self._follower.resume(self._sources())
        lost = sum(len(reading.calls) for reading in self._in_memory)
        return Unstored(self.pending_bytes(), self._spooled_calls, lost, self._follower.has_unread_pipe)

    def collect(self, *, upkeep: bool = True) -> Iterator[Commit]:
        """Reads everything new, a transaction at a time. After an error, the next call goes on with nothing lost.

        Without `upkeep` it does nothing that takes long, such as repricing or judging the history again.
        """
        if (writer := self._writer) is None:
            return
        try:
            yield from self._collect(writer, upkeep)
        except Exception:
            self._must_resume = True  # So that the next attempt reads the same lines again.
            raise

    def store(self, bodies: Sequence[Reading]) -> list[str]:
        """Commits readings of bodies or, if the server is away, leaves them in the outbox. Returns their faults."""
        assert self._writer is not None
        self._make_room()
        readings = [self._prepared(_folded(reading)) for reading in bodies]
        try:
            if time.monotonic() >= self._next_upkeep:
                list(self._keep_up(self._writer))
            return list(self._commit(self._writer, readings).faults)
        except (HistoryUnreachable, HistoryBusy):
            self._must_resume = True
            self._require_spooled(readings)
            return []

    def spool(self, bodies: Sequence[Reading]) -> None:
        """While the server is away, leaves readings of bodies in the outbox."""
        self._must_resume = True
        self._require_spooled([self._prepared(_folded(reading)) for reading in bodies])

    def spool_pipes(self) -> bool:
        """While the server is away, moves what has come through the pipes to the outbox. False if nothing came."""
        readings = list(self._follower.poll_pipes(room)) if (room := self._room()) else []
        for reading in readings:
            self._must_resume = True
            self._prepared(_folded(reading))
        return bool(readings)

    def merge(self, other: History) -> Iterator[tuple[int, list[str]]]:
        """Adds the calls of another history, and yields how many each transaction took, and its faults."""
        assert self._writer is not None

        def prepare(reading: Reading) -> None:
            self._prepared(reading)
            if not self._settings.keep_text:
                withhold_all_text(reading)

        return merge(other, self._writer, prepare)

    def take_in_spools(self) -> None:
        """The next `collect` reads this database's spools, whose writers start new files, so that all can go."""
        assert self._keeper is not None
        self._keeper.close_files()
        self._follower.also_follow(map(str, self._keeper.owned()))

    def prune_spools(self, before: float) -> None:
        """Removes from this database's spools the text that was ingested by then."""
        assert self._keeper is not None
        self._keeper.reclaim(self._sources(), pruned_until=before)
        self._keeper.prune_held_text(before)

    def wait(self, timeout: float) -> None:
        """Returns once something may have changed, and within a second."""
        self._follower.wait(timeout)

    def close(self) -> None:
        self._follower.close()

    def _sources(self) -> Collection[Source]:
        return self._writer.sources.values() if self._writer else ()

    def _collect(self, writer: Writer, upkeep: bool) -> Iterator[Commit]:
        assert self._keeper is not None
        if (server := self._store.server()) != self._server:
            self._must_resume, self._server = True, server
        if not upkeep:  # First, since its caller may not wait for the end.
            self._expire_text(may_take_long=False)
            self._keeper.reclaim(self._sources())
        is_new = not upkeep and not is_up_to_date(self._store)
        if is_new and self._store.next_seq() > 1:
            raise HistoryBusy(f"{self._history.name} has yet to be judged by the new rules")
        if (upkeep or is_new) and time.monotonic() >= self._next_upkeep:
            yield from self._keep_up(writer)
        if self._in_memory:
            yield self._commit(writer, self._in_memory)
        self._may_read_ahead = upkeep and not self._live and not self._follower.has_streams
        while True:
            if self._must_resume:
                yield from self._resume(writer)
            if not self._must_resume:
                yield from self._commits(writer, self._readings())
            if not self._must_resume:
                break
        if upkeep and not self._has_tidied:
            self._tidy(writer)
        if upkeep and not self._live:
            self._keeper.reclaim(self._sources())

    def _resume(self, writer: Writer) -> Iterator[Commit]:
        """Goes on from what the database has, which after a failover may be less than it had."""
        assert self._keeper is not None
        writer.reload_sources()
        self._follower.resume(self._sources())
        self._must_resume = False
        if outbox := self._keeper.outbox:
            yield from self._commits(writer, outbox.after(self._keeper.outbox_offsets()))
            if not self._must_resume:
                self._spooled_calls = 0

    def _commits(self, writer: Writer, readings: Iterable[Reading | None]) -> Iterator[Commit]:
        for batch in self._batches(readings):
            yield (commit := self._commit(writer, batch))
            if not commit.is_whole:
                return
            self._make_room()

    def _commit(self, writer: Writer, batch: Sequence[Reading]) -> Commit:
        commit = _commit_of(batch, writer.sources)
        is_whole, faults = writer.add(batch)
        self._in_memory = [each for each in self._in_memory if not any(each is stored for stored in batch)]
        if is_whole:
            spooled = sum(len(each.calls) for each in batch if each.spooled)
            self._spooled_calls = max(0, self._spooled_calls - spooled)
        self._must_resume = self._must_resume or not is_whole
        return commit._replace(faults=faults, is_whole=is_whole)

    def _batches(self, readings: Iterable[Reading | None]) -> Iterator[list[Reading]]:
        batch: list[Reading] = []
        ceiling = _SHARED_BATCH_CALLS if self._history.is_shared else _BATCH_CALLS
        held, calls, most_calls = 0, 0, min(_FIRST_BATCH_CALLS, ceiling)
        started = time.monotonic()
        for reading in readings:
            if reading:
                batch.append(reading)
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
            yield self._prepared(reading)
            if run >= _LONG_LOAD_BYTES and self._may_read_ahead:
                from cachetop.collectors.follow.second_process import is_worth_a_second_process, read_in_second_process

                self._may_read_ahead = False
                if is_worth_a_second_process(self._follower):
                    self._must_resume = True
                    for each in read_in_second_process(self._follower, meanwhile=published_prices):
                        yield each and self._prepared(each)
                    return

    def _prepared(self, reading: Reading) -> Reading:
        """What cannot be read again is kept from here on: in the outbox if there is one, or else in memory."""
        if self._labels:
            add_labels(reading.calls, self._labels, self.warnings.setdefault)
        if self._history.is_shared and not self._settings.share_agent_text:
            withhold_agent_text(reading)
        if reading.origin != "file" and self._keeper and (outbox := self._keeper.outbox) and outbox.room:
            try:
                outbox.put(reading)
                self._spooled_calls += len(reading.calls)
            except OSError as error:
                why = f"cannot write {outbox.folder} ({reason_for(error)})"
                self.warnings[f"{why}, so a failover could lose calls from a pipe or --listen"] = None
        if reading.origin == "pipe" and not reading.spooled:
            self._in_memory.append(reading)
        return reading

    def _room(self) -> int:
        outbox = self._keeper and self._keeper.outbox
        return outbox.room if outbox and not self._in_memory else 0

    def _make_room(self) -> None:
        if self._keeper and self._keeper.outbox and self._keeper.outbox.is_crowded:
            self._keeper.reclaim(self._sources())

    def _require_spooled(self, readings: Sequence[Reading]) -> None:
        outbox = self._keeper and self._keeper.outbox
        if not outbox or not all(reading.spooled for reading in readings):
            raise HistoryUnreachable(f"{self._history.name} is away, and no more can be kept for it")
        outbox.sync()

    def _keep_up(self, writer: Writer) -> Iterator[Commit]:
        assert self._keeper is not None
        for progress in rejudge(self._store, self._history.collector, writer.pricing, self._settings.text_days):
            self._must_resume = True  # An upgrade may have marked some logs as unread.
            yield Commit(0, 0, [], rejudged=progress)
        writer.pricing.refresh()
        self._expire_text(may_take_long=True)
        self._keeper.expire_held_text()
        if self._live:
            self._keeper.reclaim(self._sources())
        self._next_upkeep = time.monotonic() + _UPKEEP_SECONDS

    def _expire_text(self, *, may_take_long: bool) -> None:
        if self._store.retention.expire_text(time.time(), may_take_long=may_take_long):
            self._store.calls.forget()

    def _tidy(self, writer: Writer) -> None:
        """Clears what earlier processes left."""
        from cachetop.collectors.scratch import remove_abandoned_folders

        assert self._keeper is not None
        remove_abandoned_folders()
        if spent := self._keeper.spent(self._sources()):
            writer.drop_sources(spent)
        self._has_tidied = True


def _commit_of(batch: Sequence[Reading], stored: Mapping[str, Source]) -> Commit:
    skips = [(each.source.path, skip) for each in batch for skip in each.skips]
    sources = {each.source.key: each.source for each in batch}
    warnings = [
        (source.path, warning) for key, source in sources.items() for warning in source.warnings
        if key not in stored or warning not in stored[key].warnings
    ]  # fmt: skip
    return Commit(sum(each.size for each in batch), sum(len(each.calls) for each in batch), skips, warnings)


def _folded(reading: Reading) -> Reading:
    reading.calls = without_repeats(reading.calls)
    return reading
