"""What is stored with a source so that reading can go on where it stopped."""

import os
import time

import msgspec
from msgspec import Raw, Struct, structs

from cachetop.domain.calls.sources import MAX_SKIPS_KEPT, Skip, Source

SETTLING_NS = 2 * 10**9
"""The coarsest clock that a file system keeps."""
_NO_MEMORY = Raw(b"{}")


class Stamp(Struct, frozen=True, array_like=True, gc=False):
    """What `stat` says. While it stays the same, the file is not opened."""

    device: int
    inode: int
    size: int
    modified_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)

    @classmethod
    def at(cls, path: str) -> "Stamp":
        return cls.of(os.stat(path))  # noqa: PTH116 - a Path costs more than the call

    @property
    def is_recent(self) -> bool:
        """The last change was so recent that the next one might not alter the stamp."""
        return abs(time.time_ns() - self.modified_ns) < SETTLING_NS

    @property
    def identity(self) -> tuple[int, int]:
        return self.device, self.inode


class Fingerprint(Struct, frozen=True, array_like=True, gc=False):
    """Hashes of the two ends of the bytes seen. A file that has both is this one, under any name."""

    size: int = 0
    head: str = ""
    tail: str = ""


class Cursor(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Stored as JSON, so fields may be added but never renamed. It holds none of the log's text."""

    stamp: Stamp | None = None
    unread: int = 0
    """Bytes of the stamped file that are still to be looked at."""
    seen: Fingerprint = Fingerprint()
    home: str = ""
    """The name that the log is written under. Rotation moves a file away from it."""
    is_retired: bool = False
    """A newer file has taken its place at `home`."""
    is_refilled: bool = False
    """The file began again, and no anonymous call has come since."""
    replay: tuple[int, int] | None = None
    """The offset and line where an unfinished record began. Reading from there again rebuilds it."""
    provisional_skips: int = 0
    """How many of the source's skips are withdrawn if the file goes on."""
    is_database: bool = False
    """It is another program's SQLite database, and the stamp takes in its write-ahead log."""
    is_unsettled: bool = False
    """A database or document was read so soon after a change that the next one might not alter its stamp."""
    memory: Raw = _NO_MEMORY
    """What the formats remember. It is the bulk of a cursor, and is decoded only if the file changes."""


_DECODER = msgspec.json.Decoder(Cursor)


def cursor_of(source: Source) -> Cursor:
    """The cursor that is stored with a source, which is empty for a new one."""
    return _DECODER.decode(source.cursor or b"{}")


def with_cursor(source: Source, **changes: object) -> Source:
    """The source with these fields of its cursor changed."""
    cursor = structs.replace(cursor_of(source), **changes)
    return structs.replace(source, cursor=msgspec.json.encode(cursor))


def with_skips(source: Source, skips: list[Skip], *, provisional: list[Skip]) -> Source:
    """Count more skips, in place of the provisional ones counted last time."""
    lasting = source.skipped - cursor_of(source).provisional_skips
    kept = (*source.skips[:lasting], *skips, *provisional)[:MAX_SKIPS_KEPT]
    counted = structs.replace(source, skipped=lasting + len(skips) + len(provisional), skips=kept)
    return with_cursor(counted, provisional_skips=len(provisional))
