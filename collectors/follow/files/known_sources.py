"""The sources read so far, found by path, by inode or by content."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from cachetop.collectors.follow.files.listing import stamp_at
from cachetop.collectors.follow.files.log_file import LogFile
from cachetop.collectors.follow.files.rotated_names import family
from cachetop.collectors.follow.framing.cursor import Cursor, Stamp, cursor_of
from cachetop.domain.calls.sources import Source

_NOTHING_READ = Cursor()


def new_source(path: str) -> Source:
    """A source of which nothing has been read, with a key of its own."""
    return Source(key=os.urandom(8).hex(), path=path)


class KnownSources:
    """Each source as it was last handed over, with its cursor."""

    def __init__(self, known: Iterable[Source]) -> None:
        self._sources: dict[str, Source] = {}
        self._cursors: dict[str, Cursor] = {}
        self._by_path: dict[str, dict[str, None]] = defaultdict(dict)
        """The keys at each path, oldest first."""
        self._by_home: dict[str, str] = {}
        self._displaced: dict[object, list[str]] | None = None
        entries = ((source, cursor_of(source)) for source in known)
        # Where several sources have had one name, the newest has it now.
        for source, cursor in sorted(entries, key=lambda entry: entry[1].stamp.modified_ns if entry[1].stamp else 0):
            self._enter(source, cursor)

    def __iter__(self) -> Iterator[tuple[Source, Cursor]]:
        return zip(self._sources.values(), self._cursors.values(), strict=True)

    def update(self, source: Source) -> None:
        """Notes a source as it has just been handed over."""
        self._enter(source, cursor_of(source))

    def at(self, path: str) -> Source | None:
        """The source that was last read at this path."""
        return self._sources.get(self._key_at(path))

    def cursor_at(self, path: str) -> Cursor:
        """That source's cursor, or an empty one."""
        return self._cursors.get(self._key_at(path), _NOTHING_READ)

    def has_twin(self, source: Source) -> bool:
        """Whether the same file has been read under another key too."""
        others = (self._cursors[key] for key in self._by_path[source.path] if key != source.key)
        return any(cursor.stamp == cursor_of(source).stamp for cursor in others)

    def written_as(self, path: str) -> Source | None:
        """The source that the log of this name last was, wherever its file is now."""
        return self._sources.get(self._by_home.get(path, ""))

    def unread(self, path: str, stamp: Stamp) -> int | None:
        """About how many bytes of the file are new, or None if it has not changed."""
        cursor = self.cursor_at(path)
        if not cursor.stamp or _has_left(cursor.stamp, stamp):
            return stamp.size
        if cursor.stamp == stamp and not cursor.unread:
            return 0 if cursor.is_unsettled else None
        return stamp.size - cursor.stamp.size + cursor.unread

    def awaits_second_look(self, path: str, stamp: Stamp) -> bool:
        """Whether the file was read to its end with this very stamp, but too soon after a change to be sure."""
        cursor = self.cursor_at(path)
        return cursor.is_unsettled and cursor.stamp == stamp and not cursor.unread

    def was_replaced(self, path: str, stamp: Stamp | None) -> bool:
        """Whether the file that was read at this path is gone, or has given way to another."""
        cursor = self._cursors.get(self._key_at(path) or self._by_home.get(path, ""), _NOTHING_READ)
        return cursor.stamp is not None and _has_left(cursor.stamp, stamp)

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
            source, cursor = self._sources[key], self._cursors[key]
            if cursor.seen.size and cursor.stamp and file.continues(cursor.seen):
                now = stamp_at(source.path)
                if _has_left(cursor.stamp, now) or now == file.stamp:
                    return source
        return None

    def _key_at(self, path: str) -> str:
        return next(reversed(self._by_path.get(path, ())), "")

    def _enter(self, source: Source, cursor: Cursor) -> None:
        if before := self._sources.get(source.key):
            del self._by_path[before.path][source.key]
        self._sources[source.key], self._cursors[source.key] = source, cursor
        self._by_path[source.path][source.key] = None
        if cursor.home and not cursor.is_retired:
            self._by_home[cursor.home] = source.key


def _has_left(was: Stamp, now: Stamp | None) -> bool:
    return now is None or now.identity != was.identity or now.size < was.size
