"""Reads what is new in each file, and keeps track of a log through its rotations.

A log keeps one key as long as it is written under one name, so that its anonymous calls go on being
numbered. When a new file takes that name, the old one is read to its end and then gets a key of its own.
"""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from cachetop.collectors.follow.cursor import Cursor, cursor_of, with_cursor, with_skips
from cachetop.collectors.follow.filepass import FilePass
from cachetop.collectors.follow.ledger import Ledger, new_source
from cachetop.collectors.follow.listing import Listing, stamp_at
from cachetop.collectors.follow.logfile import LogFile, describe
from cachetop.collectors.follow.names import family, is_named_as_log, is_rotation_of, oldest_first
from cachetop.collectors.follow.reader import Reader
from cachetop.collectors.formats.registry import is_companion
from cachetop.domain.sources import Reading, Skip, Source

_COMPRESSING_NS = 2 * 10**9


class Files:
    def __init__(self, listing: Listing, known: Iterable[Source], *, keep_text: bool, live: bool) -> None:
        self._listing = listing
        self._keep_text = keep_text
        self._live = live
        self._deferred: set[str] = set()
        self.resume(known)

    def resume(self, known: Iterable[Source]) -> None:
        self._ledger = Ledger(known)
        self._unfinished: dict[str, Reader] = {}
        """Readers that hold part of a record, kept so that it need not be read again."""
        self._listing.changed.update(self._listing.files)
        for source, cursor in self._ledger:
            if cursor.home != source.path and cursor.home in self._listing.roots:
                self._listing.adopt(source.path)

    def pending_bytes(self) -> int:
        files = self._listing.files
        return sum(
            self._ledger.unread(path, files[path]) or 0
            for path in self._listing.changed
            if path in files and not self._is_companion(path)
        )

    def poll(self) -> Iterator[Reading]:
        changed = self._listing.changed
        changed |= self._deferred
        self._deferred = set()
        while changed:
            changed -= {path for path in changed if not self._needs_a_look(path)}
            self._ledger.expect_moves()
            for path in sorted(changed, key=oldest_first):
                stamp = self._listing.files.get(path)
                for reading in self._update(path):
                    self._ledger.update(reading.source)
                    yield reading
                # The listing may have been refreshed while the consumer had its turn.
                if self._listing.files.get(path) == stamp:
                    changed.discard(path)

    def _needs_a_look(self, path: str) -> bool:
        stamp = self._listing.files.get(path)
        if stamp is None:
            return path in self._listing.roots
        if self._ledger.unread(path, stamp) is None or self._is_companion(path):
            return False
        is_growing = self._live and 0 <= time.time_ns() - stamp.modified_ns < _COMPRESSING_NS
        if is_growing and path.endswith(".gz") and path.removesuffix(".gz") in self._listing.files:
            # Once whole, it is known for the file that it replaces, and is not read again.
            self._deferred.add(path)
            return False
        return True

    def _is_companion(self, path: str) -> bool:
        return path not in self._listing.roots and is_companion(Path(path))

    def _update(self, path: str) -> Iterator[Reading]:
        try:
            with LogFile(path) as file:
                if self._ledger.unread(path, file.stamp) is not None:
                    yield from self._recognise(file)
        except FileNotFoundError:
            if (source := self._ledger.written_as(path)) and path in self._listing.roots:
                yield from self._finish_rotated(source, path)
        except OSError as error:
            source = self._ledger.at(path) or new_source(path)
            failure = [Skip(source.lines + 1, describe(error))]
            # With no stamp it is tried again by the next run, since `chmod` leaves a stamp as it is.
            source = with_cursor(with_skips(source, [], provisional=failure), stamp=None)
            yield Reading(source=source, calls=[], skips=failure)

    def _recognise(self, file: LogFile) -> Iterator[Reading]:
        path, source = file.path, self._ledger.at(file.path)
        seen = cursor_of(source).seen if source else None
        if source and seen and seen.size and file.continues(seen):
            yield from self._read(file, source)
        elif moved := self._ledger.moved_to(file, self._listing.files):
            yield from self._read(file, moved)
        elif previous := self._ledger.written_as(path):
            yield from self._succeed(previous, file)
        elif source and seen and not seen.size:
            yield from self._read(file, source)
        elif path in self._listing.roots or is_named_as_log(path) or not file.is_binary:
            yield from self._read(file, new_source(path))

    def _succeed(self, previous: Source, file: LogFile) -> Iterator[Reading]:
        """Other content stands under the log's name: it was rotated, truncated or rewritten."""
        yield from self._finish_rotated(previous, file.path)
        previous = self._ledger.written_as(file.path) or previous
        cursor = cursor_of(previous)
        was_rotated = previous.path != file.path
        if not was_rotated and not cursor.seen.size:
            yield from self._read(file, previous)
            return
        is_rewritten = _is_rewritten(file, cursor, was_rotated=was_rotated)
        if was_rotated and not self._ledger.has_twin(previous):
            retired = structs.replace(previous, key=new_source(previous.path).key)
            yield Reading(source=with_cursor(retired, is_retired=True), calls=[])
        if was_rotated or is_rewritten:
            source = Source(key=previous.key, path=file.path)
        else:
            source = structs.replace(previous, offset=0, lines=0, cursor=b"")
        source = with_cursor(source, is_refilled=not was_rotated)
        for number, reading in enumerate(self._read(file, source)):
            reading.from_start |= is_rewritten and number == 0
            yield reading

    def _finish_rotated(self, source: Source, home: str) -> Iterator[Reading]:
        """Read what the log gained before it was rotated away, once or several times."""
        cursor = cursor_of(source)
        if cursor.stamp is None:
            return
        if Path(home).is_symlink():  # As in /var/log/containers: it is the target that rotates.
            home = os.path.realpath(home)
        siblings = _relatives(home, cursor.stamp.inode)
        for path in siblings:
            with suppress(OSError), LogFile(path) as file:
                is_same = cursor.seen.size or file.stamp.identity == cursor.stamp.identity
                if is_same and file.continues(cursor.seen):
                    self._listing.adopt(path)
                    if (source.path, cursor.stamp, cursor.unread) != (path, file.stamp, 0):
                        yield from self._read(file, source)
                    break
        for path in siblings:
            stamp = stamp_at(path)
            if is_rotation_of(path, home) and stamp and stamp.modified_ns >= cursor.stamp.modified_ns:
                self._listing.adopt(path)
                self._ledger.expect_moves()
                yield from self._update(path)

    def _read(self, file: LogFile, source: Source) -> Iterator[Reading]:
        home = cursor_of(source).home or file.path
        reader = self._reader(file, with_cursor(structs.replace(source, path=file.path), home=home))
        unread = self._ledger.unread(file.path, file.stamp) or 0
        file_pass = FilePass(file, reader, unread=unread, live=self._live)
        yield from file_pass.readings()
        if file_pass.was_cut_short:
            yield from self._update(file.path)
        elif reader.has_pending:
            self._unfinished[source.key] = reader

    def _reader(self, file: LogFile, source: Source) -> Reader:
        reader = self._unfinished.pop(source.key, None)
        if reader and reader.source == source:
            return reader
        reader = Reader(source, keep_text=self._keep_text)
        if start := cursor_of(source).replay:
            reader.replay(start, file.chunks(start[0], source.offset))
        return reader


def _is_rewritten(file: LogFile, before: Cursor, *, was_rotated: bool) -> bool:
    """Whether the file holds the same records again, as when a document grows or an editor saves it."""
    was_replaced = not was_rotated and before.stamp is not None and before.stamp.inode != file.stamp.inode
    could_hold_them = was_replaced or file.stamp.size >= before.seen.size
    return before.seen.size > 0 and could_hold_them and file.starts_like(before.seen)


def _relatives(home: str, inode: int) -> list[str]:
    """The files beside a log that it may have been rotated into."""
    try:
        with os.scandir(Path(home).parent) as entries:
            paths = [
                entry.path
                for entry in entries
                if (entry.inode() == inode or entry.path.startswith(family(home))) and entry.is_file()
            ]
    except OSError:
        return []
    return sorted((path for path in paths if path != home), key=oldest_first)
