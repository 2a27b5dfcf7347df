"""The files under the followed paths, kept up to date with as few system calls as will do."""

import glob
import heapq
import os
import stat
import time
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from cachetop.collectors.follow.files.whole_files import WAL, is_named_as_database, with_wal
from cachetop.collectors.follow.framing.cursor import Stamp

SWEEP_SECONDS = 1.0

_PASSED_OVER_NAMES = frozenset({".git", ".hg", ".svn", "node_modules", "__pycache__"})
_PASSED_OVER_ENDINGS = (
    ".db", ".sqlite", ".sqlite3", "-wal", "-shm", "-journal", ".lock", ".swp", ".pdf", ".jpg", ".png",
)  # fmt: skip
_BUSIEST = 64
_SWEPT_AT_ONCE = 256


class _Folder(NamedTuple):
    stamp: Stamp
    children: frozenset[str]
    is_settled: bool
    """False if its stamp was recent when it was listed."""


class Listing:
    """The stamp of each file under the roots, and which of the files have changed."""

    def __init__(self, roots: Sequence[str], patterns: Sequence[str]) -> None:
        self.roots = dict.fromkeys(roots)
        self.files: dict[str, Stamp] = {}
        self.folders: dict[str, _Folder] = {}
        self.changed: set[str] = set()
        """Files that appeared, changed or vanished. The caller empties it."""
        self.just_changed: set[str] = set()
        """The same, for a caller that must also tell when a file in `changed` changes again."""
        self.databases: set[str] = set()
        """Files whose stamps take in their write-ahead logs."""
        self._patterns = patterns
        self._owners: dict[tuple[int, int], str] = {}
        self._busiest: list[str] = []
        self._unswept: list[str] = []
        self._swept_at = time.monotonic()

    def adopt(self, *paths: str) -> None:
        """Follow these files, such as a rotated one, even where their folder is not followed."""
        self._visit(list(paths))

    def note_database(self, path: str) -> Stamp:
        """From now on, a change in the file's write-ahead log is a change in the file. Returns its stamp."""
        self.databases.add(path)
        self.files[path] = stamp = with_wal(path, Stamp.at(path))
        return stamp

    def concerns(self, path: str) -> bool:
        """Whether a change at this path could be a change in what is listed."""
        return self._nearest_known(path) is not None

    def refresh_all(self) -> None:
        """Looks at every file and folder."""
        self._expand_patterns()
        self._visit(self._everything())

    def refresh_likely(self, noticed: Iterable[str]) -> None:
        """Look at what the watcher noticed, the busiest files and, once a second, a share of the rest."""
        paths = {*self._busiest, *filter(None, map(self._nearest_known, noticed))}
        if time.monotonic() - self._swept_at >= SWEEP_SECONDS * 0.9:
            self._swept_at = time.monotonic()
            self._expand_patterns()
            self._unswept = self._unswept or self._everything()
            paths.update(self._unswept[-_SWEPT_AT_ONCE:], islice(self.roots, _BUSIEST))
            del self._unswept[-_SWEPT_AT_ONCE:]
        self._visit(sorted(paths))

    def _everything(self) -> list[str]:
        return list({**self.roots, **self.folders, **self.files})

    def _expand_patterns(self) -> None:
        for pattern in self._patterns:
            self.roots.update(dict.fromkeys(matches_of(pattern)))

    def _nearest_known(self, path: str) -> str | None:
        if (database := path.removesuffix(WAL)) in self.databases:
            return database
        if not is_wanted(path.rpartition(os.sep)[2]) and path not in self.roots:
            return None
        while path and not (path in self.files or path in self.folders or path in self.roots):
            path = path.rpartition(os.sep)[0]
        return path or None

    def _visit(self, paths: list[str]) -> None:
        stack, fresh = paths[::-1], []
        while stack:
            path = stack.pop()
            try:
                status = os.stat(path)  # noqa: PTH116 - a Path costs more than the call
            except OSError:
                self._forget(path)
                continue
            stamp = with_wal(path, Stamp.of(status)) if path in self.databases else Stamp.of(status)
            if self.files.get(path) == stamp or self._is_alias(path, stamp):
                continue
            if stat.S_ISDIR(status.st_mode):
                stack += self._list(path, stamp)
            elif stat.S_ISREG(status.st_mode):
                self._note(path, stamp)
                fresh.append(path)
        if fresh:
            known = self.files.keys() & {*self._busiest, *fresh}
            self._busiest = heapq.nlargest(_BUSIEST, known, key=lambda path: self.files[path].modified_ns)

    def _note(self, path: str, stamp: Stamp) -> None:
        self.files[path] = stamp
        self.changed.add(path)
        self.just_changed.add(path)

    def _is_alias(self, path: str, stamp: Stamp) -> bool:
        """Whether a link leads to what is already listed under another name. This also ends loops."""
        owner = self._owners.setdefault(stamp.identity, path)
        if owner != path and (theirs := stamp_at(owner)) and theirs.identity == stamp.identity:
            return True
        self._owners[stamp.identity] = path
        return False

    def _list(self, path: str, stamp: Stamp) -> list[str]:
        """The folder's children that are not listed yet, last first."""
        before = self.folders.get(path)
        if before and before.stamp == stamp and before.is_settled:
            return []
        is_settled = not stamp.is_recent
        try:
            with os.scandir(path) as entries:
                children = frozenset(entry.path for entry in entries if is_wanted(entry.name))
        except OSError:
            self._note(path, stamp)  # Opening it fails too, and is reported.
            return []
        self.folders[path] = _Folder(stamp, children, is_settled)
        for gone in before.children - children if before else ():
            self._forget(gone)
        return sorted(children - self.files.keys() - self.folders.keys(), reverse=True)

    def _forget(self, path: str) -> None:
        if stamp := self.files.pop(path, None):
            self.changed.add(path)
            if self._owners.get(stamp.identity) == path:
                del self._owners[stamp.identity]
        if folder := self.folders.pop(path, None):
            for child in folder.children:
                self._forget(child)


def stamp_at(path: str) -> Stamp | None:
    """The stamp of the file at this path now, or None if there is none."""
    try:
        return Stamp.at(path)
    except OSError:
        return None


def matches_of(pattern: str) -> list[str]:
    """The paths that exist, where a `*` is any one name."""
    return sorted(glob.glob("*".join(map(glob.escape, pattern.split("*")))))  # noqa: PTH207


def is_wanted(name: str) -> bool:
    """Whether a file or folder of this name within a followed folder may hold logs."""
    if name.endswith(_PASSED_OVER_ENDINGS):
        return is_named_as_database(name)
    return name not in _PASSED_OVER_NAMES
