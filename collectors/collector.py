"""Moves what the follower reads into the history, and keeps the history in order."""

import math
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from cachetop.collectors.batching import in_batches
from cachetop.collectors.follow.follower import Follower
from cachetop.collectors.follow.other_processes import is_worth_sending, read_in_other_processes, readers_for
from cachetop.collectors.follow.revisions import is_revised
from cachetop.collectors.formats.registry import agent_log_roots
from cachetop.collectors.glancing import Glance
from cachetop.collectors.keeping.in_transit import InTransit
from cachetop.collectors.keeping.keeper import SpoolKeeper
from cachetop.collectors.progress import Commit, Unstored, commit_of
from cachetop.domain.calls.identity import without_repeats
from cachetop.domain.calls.sources import Reading, Source
from cachetop.domain.calls.subscription import LimitReading
from cachetop.domain.pricing.published import published_prices
from cachetop.errors import HistoryBusy, HistoryUnreachable
from cachetop.history.opening import History
from cachetop.ingest.labelling import add_labels, leave_out_expired, withhold_agent_text, withhold_all_text
from cachetop.ingest.merging import merge
from cachetop.ingest.rejudging import rejudge
from cachetop.ingest.writer import Writer
from cachetop.settings import load_settings, spool_path

_LONG_LOAD_BYTES = 4 * 2**20
_UPKEEP_SECONDS = 2
_DELETING_SECONDS = 0.3
"""Of each upkeep, for old calls. New ones wait meanwhile."""


class Collector:
    """Use it from one thread. Only `close` may be called from another.

    On a history that is open for reading alone, it has no paths and does nothing.
    """

    def __init__(
        self,
        history: History,
        paths: Sequence[str],
        *,
        discover: bool,
        live: bool,
        glances: bool = False,
        labels: Mapping[str, str] = {},
    ) -> None:
        """`discover` adds the hook's spool and this computer's agent logs. `labels` go on every call.

        One that `glances` collects once, and does nothing that takes long, such as repricing or judging again.
        """
        self._history, self._store, self._live, self._labels = history, history.store, live, labels
        self._settings = load_settings()
        self._writer = Writer(self._store, history.collector, self._settings.days_of_text) if history.writable else None
        self._days = self._settings.history_days if history.address else 0  # A throwaway shows all that it is given.
        self._history_days = self._store.retention.history_days(history.collector, self._days)
        self._keeper = SpoolKeeper(history, paths, self._settings, live=live)
        self._server: object = None
        self._next_upkeep = 0.0
        self._may_read_ahead = self._must_resume = self._has_tidied = False
        self.warnings: dict[str, None] = {}
        """About the labels that it could not add, and an outbox that it could not write."""
        self._in_transit = InTransit(self._keeper, self.warnings.setdefault)
        self._upkeep = not glances
        self.searched = optional = [str(spool_path()), *agent_log_roots()] if discover else []
        self._glance = Glance(self._store, optional[1:]) if glances and discover and self._writer else None
        files: list[str] = []
        if self._glance:
            optional, files = [optional[0], *self._glance.changes.roots], self._glance.changes.files
        if self._writer and not history.is_shared:  # A server may be away, so it is first asked by `collect`.
            self._load_sources(self._writer)
        self._follower = Follower(
            paths, self._sources(), keep_text=self._settings.keep_text, live=live, optional=optional, files=files
        )

    @property
    def ended(self) -> bool:
        """Every input is a stream, has closed and is stored."""
        return self._follower.ended and not (self._in_transit.in_memory or self._in_transit.spooled_calls)

    @property
    def has_room(self) -> bool:
        """Whether it can take calls while the database is away."""
        return self._in_transit.room > 0

    def pending_bytes(self) -> int:
        """About how much of the files is still to be read."""
        return self._follower.pending_bytes()

    def unstored(self) -> Unstored:
        """It needs no database. Call it between two `collect`s, or once the last has been given up."""
        self._follower.resume(self._sources())
        lost = sum(len(reading.calls) for reading in self._in_transit.in_memory)
        return Unstored(self.pending_bytes(), self._in_transit.spooled_calls, lost, self._follower.has_unread_pipe)

    def collect(self) -> Iterator[Commit]:
        """Reads everything new, a transaction at a time. After an error, the next call goes on with nothing lost."""
        if (writer := self._writer) is None:
            return
        try:
            yield from self._collect(writer)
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
            self._in_transit.require_on_disk(readings, self._history.name)
            return []

    def spool(self, bodies: Sequence[Reading]) -> None:
        """While the server is away, leaves readings of bodies in the outbox."""
        self._must_resume = True
        self._in_transit.require_on_disk([self._prepared(_folded(each)) for each in bodies], self._history.name)

    def spool_pipes(self) -> bool:
        """While the server is away, moves what has come through the pipes to the outbox. False if nothing came."""
        readings = list(self._follower.poll_pipes(room)) if (room := self._in_transit.room) else []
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

    def store_limits(self, readings: Sequence[LimitReading]) -> None:
        """Keeps what a status line was told, which no log holds."""
        if self._writer:
            self._writer.add_limits(readings)

    def leave_sessions_before(self, moment: float) -> float | None:
        """Agents' sessions that were over by then are not read, if they are many. Says when the last of them ended."""
        return self._follower.leave_sessions_before(moment)

    @property
    def left(self) -> Collection[str]:
        """The paths of those sessions' transcripts."""
        return self._follower.left

    def take_in_spools(self) -> None:
        """The next `collect` reads this database's spools, whose writers start new files, so that all can go."""
        self._keeper.close_files()
        self._follower.also_follow(map(str, self._keeper.owned()))

    def prune_spools(self, before: float) -> None:
        """Removes from this database's spools the text that was ingested by then."""
        self._keeper.reclaim(self._sources(), pruned_until=before)
        self._keeper.prune_held_text(before)

    def wait(self, timeout: float) -> None:
        """Returns once something may have changed, and within a second."""
        self._follower.wait(timeout)

    def close(self) -> None:
        self._follower.close()

    def _sources(self) -> Collection[Source]:
        return self._writer.sources.values() if self._writer else ()

    def _load_sources(self, writer: Writer) -> None:
        writer.sources = self._glance.sources() if self._glance else self._store.sources.all()

    def _collect(self, writer: Writer) -> Iterator[Commit]:
        if (server := self._store.server()) != self._server:
            self._must_resume, self._server = True, server
        if not self._upkeep:  # First, since its caller may not wait for the end.
            self._expire_text(may_take_long=False)
            self._keeper.reclaim(self._sources())
        is_outdated = not self._upkeep and not self._store.is_up_to_date()
        if is_outdated and self._store.next_seq() > 1:  # Only an empty history is quick to judge again.
            raise HistoryBusy(f"{self._history.name} has yet to be judged by the new rules")
        if (self._upkeep or is_outdated) and time.monotonic() >= self._next_upkeep:
            yield from self._keep_up(writer)
        if self._in_transit.in_memory:
            yield self._commit(writer, self._in_transit.in_memory)
        self._may_read_ahead = self._upkeep and not self._live and not self._follower.has_streams
        while True:
            while self._must_resume:
                yield from self._resume(writer)
            yield from self._commits(writer, self._readings())
            if not self._must_resume:
                break
        if self._glance:
            self._glance.finish()
        if self._upkeep and not self._has_tidied:
            self._tidy(writer)
        if self._upkeep and not self._live:
            self._keeper.reclaim(self._sources())

    def _resume(self, writer: Writer) -> Iterator[Commit]:
        """Goes on from what the database has, which after a failover may be less than it had."""
        self._load_sources(writer)
        self._follower.resume(self._sources())
        self._must_resume = False
        if outbox := self._keeper.outbox:
            yield from self._commits(writer, outbox.after(self._keeper.outbox_offsets()))
            if not self._must_resume:
                self._in_transit.spooled_calls = 0

    def _commits(self, writer: Writer, readings: Iterable[Reading | None]) -> Iterator[Commit]:
        backlog = self.pending_bytes() if self._live and self._upkeep and not self._has_tidied else 0
        for batch in in_batches(readings, live=self._live, is_shared=self._history.is_shared, backlog=backlog):
            yield (commit := self._commit(writer, batch))
            if not commit.is_whole:
                return
            self._make_room()

    def _commit(self, writer: Writer, batch: Sequence[Reading]) -> Commit:
        commit = commit_of(batch, writer.sources)
        is_whole, faults = writer.add(batch)
        self._in_transit.release(batch, is_whole=is_whole)
        self._must_resume = self._must_resume or not is_whole
        return commit._replace(faults=faults, is_whole=is_whole)

    def _readings(self) -> Iterator[Reading | None]:
        """Once a load proves long, other processes read the rest. None says that they have nothing ready."""
        sendable_bytes = 0
        for reading in map(_folded, self._follower.poll()):
            sendable_bytes = sendable_bytes + reading.size if is_worth_sending(reading) else 0
            yield self._prepared(reading)
            if sendable_bytes >= _LONG_LOAD_BYTES and self._may_read_ahead:
                self._may_read_ahead = False
                if readers := readers_for(self._follower.pending_bytes()):
                    self._must_resume = True
                    for each in read_in_other_processes(self._follower, readers, meanwhile=published_prices):
                        yield each and self._prepared(each)
                    return

    def _prepared(self, reading: Reading) -> Reading:
        """Labelled, without the text that may not leave this machine, and held if it cannot be read again."""
        if self._days:
            leave_out_expired(reading, self._days, self.warnings.setdefault)
        if self._labels:
            add_labels(reading.calls, self._labels, self.warnings.setdefault)
        if self._history.is_shared and not self._settings.share_agent_text:
            withhold_agent_text(reading)
        if reading.origin != "file":
            self._in_transit.hold(reading)
        return reading

    def _make_room(self) -> None:
        if self._keeper.outbox and self._keeper.outbox.is_crowded:
            self._keeper.reclaim(self._sources())

    def _keep_up(self, writer: Writer) -> Iterator[Commit]:
        text_days = self._settings.days_of_text
        for progress in rejudge(self._store, self._history.collector, writer.pricing, text_days, is_revised):
            self._must_resume = True  # An upgrade may have marked some logs as unread.
            yield Commit(0, 0, [], rejudged=progress)
        writer.pricing.refresh()
        self._expire_text(may_take_long=True)
        self._history_days.apply(_DELETING_SECONDS if self._live else math.inf)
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

        remove_abandoned_folders()
        if spent := self._keeper.spent(self._sources()):
            writer.drop_sources(spent)
        self._has_tidied = True


def _folded(reading: Reading) -> Reading:
    reading.calls = without_repeats(reading.calls)
    return reading
