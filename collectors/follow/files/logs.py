"""Reads what is new in each file, and keeps track of a log through its rotations.

A log keeps one key as long as it is written under one name, so that its anonymous calls go on being
numbered. When a new file takes that name, the old one is read to its end and then gets a key of its own.
"""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from cachetop.collectors.follow.files.file_pass import read_to_end
from cachetop.collectors.follow.files.known_sources import KnownSources, new_source
from cachetop.collectors.follow.files.listing import Listing, stamp_at
from cachetop.collectors.follow.files.log_file import LogFile, describe
from cachetop.collectors.follow.files.rotated_names import (
    before_compression,
    family,
    is_rotation_of,
    may_hold_logs,
    oldest_first,
)
from cachetop.collectors.follow.files.turns import Readings, Turns
from cachetop.collectors.follow.files.whole_files import WholeFile, document_format, is_named_as_database
from cachetop.collectors.follow.framing.cursor import SETTLING_NS, Cursor, Stamp, cursor_of, with_cursor, with_skips
from cachetop.collectors.follow.framing.reader import Reader
from cachetop.collectors.follow.framing.unreadable import SQLITE, UTF16
from cachetop.collectors.follow.revisions import reopened_if_outdated
from cachetop.collectors.formats.registry import is_companion
from cachetop.domain.calls.labels import as_utf8
from cachetop.domain.calls.sources import Reading, Skip, Source


class Files:
    """Turns the changes that a listing has noted into readings."""

    def __init__(self, listing: Listing, known: Iterable[Source], *, keep_text: bool, live: bool) -> None:
        self._listing = listing
        self._keep_text = keep_text
        self._live = live
        self._deferred: set[str] = set()
        self.left: Collection[str] = ()
        """The files that are not to be read for now."""
        self.resume(known)

    def resume(self, known: Iterable[Source]) -> None:
        """Goes on from these positions, in place of its own."""
        self._known = KnownSources(map(reopened_if_outdated, known))
        self._unfinished: dict[str, Reader] = {}
        """Readers that hold part of a record, kept so that it need not be read again."""
        self._listing.changed.update(self._listing.files)
        for source, cursor in self._known:
            if cursor.is_database:
                self._listing.databases.add(source.path)
            if cursor.home != source.path and cursor.home in self._listing.roots:
                self._listing.adopt(source.path)

    def unread(self) -> dict[str, int]:
        """About how many bytes of each file are to be read, as of the listing's last look."""
        files, unread = self._listing.files, self._known.unread
        paths = (path for path in self._listing.changed if path in files and path not in self.left)
        return {path: size for path in paths if (size := unread(path, files[path])) is not None}

    def poll(self, look_again: Callable[[], object]) -> Iterator[Reading]:
        """Reads every changed file. `look_again` may refresh the listing while a backlog is being read."""
        listing = self._listing
        listing.changed |= self._deferred
        self._deferred = set()
        may_look = self._live
        while listing.changed:
            listing.changed -= {path for path in listing.changed if not self._has_changed(path)}
            turns = Turns(self._turn, listing.files, newest_first=self._live)
            self._give_turns(turns, listing.changed)
            while reading := turns.next_reading():
                self._known.update(reading.source)
                yield reading
                if may_look and turns.takes_more:
                    look_again()
                    if listing.just_changed:
                        self._give_turns(turns, listing.just_changed)
            may_look = False  # Or a file that never stops growing would keep the poll from ending.

    def _give_turns(self, turns: Turns, paths: set[str]) -> None:
        self._known.expect_moves()
        turns.add(paths)
        self._listing.just_changed.clear()

    def _turn(self, path: str) -> Readings:
        """Where a log was rotated, its older parts come first, whichever of the files is the newest."""
        listing, parts = self._listing, [path]
        if self._live and self._known.was_replaced(path, listing.files.get(path)):
            start, place = family(path), oldest_first(path)
            older = (each for each in listing.changed if each.startswith(start) and oldest_first(each) < place)
            parts[:0] = sorted(older, key=oldest_first)
        for part in parts:
            stamp = listing.files.get(part)
            if part in listing.changed and self._needs_a_look(part):
                yield from self._update(part)
            # The listing may have been refreshed while the consumer had its turn.
            if listing.files.get(part) == stamp:
                listing.changed.discard(part)

    def _has_changed(self, path: str) -> bool:
        if path in self.left:
            return False
        stamp = self._listing.files.get(path)
        return path in self._listing.roots if stamp is None else self._known.unread(path, stamp) is not None

    def _needs_a_look(self, path: str) -> bool:
        if not self._has_changed(path) or (path not in self._listing.roots and is_companion(Path(path))):
            return False
        if self._live and self._is_settling(path):
            self._deferred.add(path)
            return False
        return True

    def _is_settling(self, path: str) -> bool:
        """Whether the file is better read in a moment: it is being compressed, or awaits its second look."""
        stamp = self._listing.files.get(path)
        if not stamp or not 0 <= time.time_ns() - stamp.modified_ns < SETTLING_NS:
            return False
        # Once whole, a compressed file is known for the one that it replaces, and is not read again.
        return before_compression(path) in self._listing.files or self._known.awaits_second_look(path, stamp)

    def _update(self, path: str) -> Iterator[Reading]:
        if (storable := as_utf8(path)) != path:
            yield self._failure(storable, "its name is not UTF-8; rename it")
            return
        try:
            is_named = path in self._listing.roots and path not in self._listing.databases
            if document := document_format(path, is_named=is_named):
                yield from self._whole_file(path, Stamp.at(path)).read_document(document)
            elif path in self._listing.databases or self._is_database(path):
                yield from self._whole_file(path, self._listing.note_database(path)).read_database()
            else:
                with LogFile(path) as file:
                    if self._known.unread(path, file.stamp) is not None:
                        yield from self._recognise(file)
        except FileNotFoundError:
            if (source := self._known.written_as(path)) and path in self._listing.roots:
                yield from self._finish_rotated(source, path)
        except OSError as error:
            yield self._failure(path, describe(error))

    def _failure(self, path: str, reason: str) -> Reading:
        source = self._known.at(path) or new_source(path)
        failure = [Skip(source.lines + 1, reason)]
        # With no stamp it is tried again by the next run, since `chmod` leaves a stamp as it is.
        source = with_cursor(with_skips(source, [], provisional=failure), stamp=None)
        return Reading(source=source, calls=[], skips=failure)

    def _is_database(self, path: str) -> bool:
        if path not in self._listing.roots and not is_named_as_database(path.rpartition(os.sep)[2]):
            return False
        with LogFile(path) as file:
            return not file.compression and file.refusal() == SQLITE

    def _whole_file(self, path: str, stamp: Stamp) -> WholeFile:
        self._deferred.add(path)  # In case it is unsettled.
        source, unread = self._known.at(path) or new_source(path), self._known.unread(path, stamp) or 0
        return WholeFile(source, stamp, unread=unread, keep_text=self._keep_text, live=self._live)

    def _recognise(self, file: LogFile) -> Iterator[Reading]:
        path, source = file.path, self._known.at(file.path)
        seen = self._known.cursor_at(path).seen
        if source and seen.size and file.continues(seen):
            yield from self._read(file, source)
        elif moved := self._known.moved_to(file, self._listing.files):
            yield from self._read(file, moved)
        elif previous := self._known.written_as(path):
            yield from self._succeed(previous, file)
        elif source and not seen.size:
            yield from self._read(file, source)
        elif path in self._listing.roots or may_hold_logs(path) or file.refusal() in (None, UTF16):
            yield from self._read(file, new_source(path))

    def _succeed(self, previous: Source, file: LogFile) -> Iterator[Reading]:
        """Other content stands under the log's name: it was rotated, truncated or rewritten."""
        yield from self._finish_rotated(previous, file.path)
        previous = self._known.written_as(file.path) or previous
        cursor = cursor_of(previous)
        was_rotated = previous.path != file.path
        if not was_rotated and not cursor.seen.size:
            yield from self._read(file, previous)
            return
        is_rewritten = _is_rewritten(file, cursor, was_rotated=was_rotated)
        if was_rotated and not self._known.has_twin(previous):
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
                self._known.expect_moves()
                yield from self._update(path)

    def _read(self, file: LogFile, source: Source) -> Iterator[Reading]:
        home = cursor_of(source).home or file.path
        reader = self._reader(file, with_cursor(structs.replace(source, path=file.path), home=home))
        unread = self._known.unread(file.path, file.stamp) or 0
        is_at_end = yield from read_to_end(file, reader, unread=unread, live=self._live)
        if not is_at_end:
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
    with suppress(OSError), os.scandir(Path(home).parent) as entries:
        related = (entry for entry in entries if entry.inode() == inode or entry.path.startswith(family(home)))
        return sorted((entry.path for entry in related if entry.is_file() and entry.path != home), key=oldest_first)
    return []
