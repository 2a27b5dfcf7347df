"""The spools of one collector: it takes those that it is given, and empties those that its database owns."""

import os
import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from cachetop.collectors.capture.spool.folder import cap_in_bytes, gauge_of
from cachetop.collectors.capture.spool.gauge import files_in
from cachetop.collectors.follow.framing.cursor import cursor_of
from cachetop.collectors.keeping.held_text import forget_batched_text, forget_text_of_runs
from cachetop.collectors.keeping.owners import give, owner_of, spools_among
from cachetop.collectors.keeping.reclaiming import FAILOVER_SECONDS, Committed, close_files, reclaim
from cachetop.domain.calls.sources import Source, key_of_spool_file
from cachetop.durations import DAY
from cachetop.history.opening import History
from cachetop.settings import Settings, spool_path

if TYPE_CHECKING:
    from cachetop.collectors.keeping.outbox import Outbox

_REMEMBERED_SECONDS = 7 * DAY


class SpoolKeeper:
    """A throwaway, or a history that is only read, takes no spool."""

    def __init__(self, history: History, paths: Sequence[str], settings: Settings, *, live: bool) -> None:
        """Only a collector that stays takes another home's spool: a command may well be given a copy of one."""
        self._history, self._settings, self._cap = history, settings, cap_in_bytes(settings)
        self._given = spools_among(paths, of_other_homes=live) if history.address and history.writable else []
        for spool in self._given:
            give(spool, history.address or "")

    @cached_property
    def outbox(self) -> "Outbox | None":
        """Only a server's collector has one."""
        if not (self._history.is_shared and self._history.writable):
            return None
        from cachetop.collectors.keeping.outbox import Outbox

        return Outbox(self._history.name, self._cap)

    def owned(self) -> list[Path]:
        """The hooks' spools that belong to this database by now."""
        return [each for each in {spool_path(), *self._given} if owner_of(each) == self._history.address]

    def outbox_offsets(self) -> dict[str, int]:
        """How much of each of the outbox's files the server has."""
        return {name: committed.offset for name, committed in self._committed_of_outbox().items()}

    def reclaim(self, sources: Iterable[Source], *, pruned_until: float = 0) -> None:
        """Removes the files whose calls are safe, or were committed by `pruned_until`."""
        safe_until = max(pruned_until, time.time() - (FAILOVER_SECONDS if self._history.is_shared else 0))
        for spool in self.owned():
            if names := (gauge := gauge_of(spool)).recount():
                keys = {each.key: name for each in sources if (name := _name_within(each.path, spool, names))}
                if reclaim(spool, self._committed(keys), safe_until, self._cap):
                    gauge.recount()
        if self.outbox and (committed := self._committed_of_outbox()):
            if deleted := reclaim(self.outbox.folder, committed, safe_until, self._cap):
                with self._history.store.writing():
                    self._history.store.sources.drop(list(map(key_of_spool_file, deleted)))
            self.outbox.gauge.recount()

    def expire_held_text(self) -> None:
        for spool in self.owned():
            forget_batched_text(spool, time.time() - max(1, self._settings.days_of_text) * DAY)

    def close_files(self) -> None:
        for spool in (*self.owned(), *([self.outbox.folder] if self.outbox else ())):
            close_files(spool)

    def prune_held_text(self, before: float) -> None:
        for spool in self.owned():
            forget_batched_text(spool, before)
            forget_text_of_runs(before)

    def spent(self, sources: Iterable[Source]) -> set[str]:
        """The keys of spool files that are long gone. Each process has its own, so they must not be kept for ever."""
        folders = tuple(f"{spelling}/" for each in self.owned() for spelling in (each.absolute(), each.resolve()))
        before_ns = (time.time() - _REMEMBERED_SECONDS) * 1e9
        return {
            source.key for source in sources
            if source.path.startswith(folders) and (stamp := cursor_of(source).stamp) and stamp.modified_ns < before_ns
            and not Path(source.path).exists()
        }  # fmt: skip

    def _committed_of_outbox(self) -> dict[str, Committed]:
        names = files_in(self.outbox.folder) if self.outbox else {}
        return self._committed({key_of_spool_file(name): name for name in names})

    def _committed(self, names: dict[str, str]) -> dict[str, Committed]:
        """The database is asked, since after a failover it may have less than this process remembers."""
        stored = self._history.store.sources.saved_at(names) if names else []
        return {names[source.key]: Committed(source.offset, saved) for source, saved in stored}


def _name_within(path: str, spool: Path, names: dict[str, os.stat_result]) -> str | None:
    name = path.rpartition(os.sep)[2]
    try:
        return name if name in names and (spool / name).samefile(path) else None
    except OSError:
        return None
