"""The sources read so far, found by path, by inode or by content."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from cachetop.collectors.follow.files.listing import stamp_at
from cachetop.collectors.follow.files.log_file import LogFile
from cachetop.collectors.follow.files.rotated_names import family
from cachetop.collectors.follow.framing.cursor import Cursor, Stamp, cursor_of
from cachetop.domain.calls.sources import Source


def new_source(path: str) -> Source:
    """A source of which nothing has been read, with a key of its own."""
    return Source(key=os.urandom(8).hex(), path=path)


class KnownSources:
    """Each source as it was last handed over, with its cursor."""

    def __init__(self, known: Iterable[Source]) -> None:
        self._entries: dict[str, tuple[Source, Cursor]] = {}
        self._by_path: dict[str, dict[str, None]] = defaultdict(dict)
        """The keys at each path, oldest first."""
        self._by_home: dict[str, str] = {}
        self._displaced: dict[object, list[str]] | None = None
        entries = ((source, cursor_of(source)) for source in known)
        # Where several sources have had one name, the newest has it now.
        for source, cursor in sorted(entries, key=lambda entry: _modified(entry[1])):
            self._enter(source, cursor)

    def __iter__(self) -> Iterator[tuple[Source, Cursor]]:
        return iter(self._entries.values())

    def update(self, source: Source) -> None:
        """Notes a source as it has just been handed over."""
        self._enter(source, cursor_of(source))

    def at(self, path: str) -> Source | None:
        """The source that was last read at this path."""
        entry = self._entry_at(path)
        return entry[0] if entry else None

    def has_twin(self, source: Source) -> bool:
        """Whether the same file has been read under another key too."""
        others = (self._entries[key][1] for key in self._by_path[source.path] if key != source.key)
        return any(cursor.stamp == cursor_of(source).stamp for cursor in others)

    def written_as(self, path: str) -> Source | None:
        """The source that the log of this name last was, wherever its file is now."""
        entry = self._entries.get(self._by_home.get(path, ""))
        return entry[0] if entry else None

    def unread(self, path: str, stamp: Stamp) -> int | None:
        """About how many bytes of the file are new, or None if it has not changed."""
        entry = self._entry_at(path)
        before = entry and entry[1].stamp
        if not entry or not before or before.identity != stamp.identity or before.size > stamp.size:
            return stamp.size
        if before == stamp and not entry[1].unread:
            return 0 if entry[1].is_unsettled else None
        return stamp.size - before.size + entry[1].unread

    def awaits_second_look(self, path: str, stamp: Stamp) -> bool:
        """Whether the file was read to its end with this very stamp, but too soon after a change to be sure."""
        entry = self._entry_at(path)
        return bool(entry and entry[1].is_unsettled and entry[1].stamp == stamp and not entry[1].unread)

    def was_replaced(self, path: str, stamp: Stamp | None) -> bool:
        """Whether the file that was read at this path is gone, or has given way to another."""
        entry = self._entry_at(path) or self._entries.get(self._by_home.get(path, ""))
        return bool(entry and entry[1].stamp and _has_left(entry[1].stamp, stamp))

    def expect_moves(self) -> None:
        """Makes `moved_to` look afresh for the sources that have left their paths."""
        self._displaced = None

    def moved_to(self, file: LogFile, listed: Mapping[str, Stamp]) -> Source | None:
        """The source that left its own path and was renamed, copied or compressed into this file."""
        if self._displaced is None:
            self._displaced = defaultdict(list)
            for source, cursor in self:
                if cursor.stamp and _has_left(cursor.stamp, listed.get(source.path)):
                    self._displaced[cursor.stamp.identity].append(source.key)
                    self._displaced[family(source.path)].append(source.key)
        for key in self._displaced[file.stamp.identity] + self._displaced[family(file.path)]:
            source, cursor = self._entries[key]
            if cursor.seen.size and cursor.stamp and file.continues(cursor.seen):
                now = stamp_at(source.path)
                if _has_left(cursor.stamp, now) or now == file.stamp:
                    return source
        return None

    def _entry_at(self, path: str) -> tuple[Source, Cursor] | None:
        keys = self._by_path.get(path)
        return self._entries[next(reversed(keys))] if keys else None

    def _enter(self, source: Source, cursor: Cursor) -> None:
        if before := self._entries.get(source.key):
            del self._by_path[before[0].path][source.key]
        self._entries[source.key] = source, cursor
        self._by_path[source.path][source.key] = None
        if cursor.home and not cursor.is_retired:
            self._by_home[cursor.home] = source.key


def _has_left(was: Stamp, now: Stamp | None) -> bool:
    return now is None or now.identity != was.identity or now.size < was.size


def _modified(cursor: Cursor) -> int:
    return cursor.stamp.modified_ns if cursor.stamp else 0
