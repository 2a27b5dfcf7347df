"""One file's content, compressed or not, and whether it is the content that a source has read."""

import hashlib
import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedIOBase
from typing import Self

from cachetop.collectors.follow.files.compression import CHUNK_BYTES, MAGIC_BYTES, DamagedData, compression_of
from cachetop.collectors.follow.framing.cursor import Fingerprint, Stamp
from cachetop.collectors.follow.framing.unreadable import HEAD_BYTES, refusal_of

READ_ERRORS = (OSError, DamagedData)

_SAMPLE_BYTES = 1024


class LogFile:
    """An open file. Offsets count uncompressed bytes, so they hold when rotation compresses it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._raw = open(path, "rb")  # noqa: PTH123, SIM115 - closed by __exit__
        self.stamp = Stamp.of(os.fstat(self._raw.fileno()))
        self.compression = compression_of(os.pread(self._raw.fileno(), MAGIC_BYTES, 0))
        self._unpacked: BufferedIOBase | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._raw.close()

    def refusal(self) -> str | None:
        """Why the content is no log that can be read, or None."""
        return refusal_of(self.sample(0, HEAD_BYTES))

    @property
    def unread(self) -> int:
        """Bytes on disk past the last chunk."""
        return max(0, self.stamp.size - self._raw.tell())

    def chunks(self, start: int, end: int | None = None) -> Iterator[bytes]:
        """Stops at the size that the file had when opened, so a fast writer cannot keep us here."""
        if self.compression is None:
            yield from _chunks(self._raw, start, self.stamp.size if end is None else end)
            return
        with self.compression.errors_explained():
            # After an error a decompressor may not be used again, so it is kept only after a whole read.
            content, self._unpacked = self._unpacked, None
            if content is None:
                self._raw.seek(0)
                content = self.compression.open(self._raw)
            yield from _chunks(content, start, end)
            self._unpacked = content

    def starts_like(self, seen: Fingerprint) -> bool:
        """Whether the content begins as that which was seen."""
        return _digest(self.sample(0, _head_size(seen.size))) == seen.head

    def continues(self, seen: Fingerprint) -> bool:
        """Whether the content is that which was seen, with or without more after it."""
        return not seen.size or (self.starts_like(seen) and _digest(self.before(seen.size)) == seen.tail)

    def before(self, offset: int) -> bytes:
        """The bytes just before an offset, of which a fingerprint is made."""
        return self.sample(max(0, offset - _SAMPLE_BYTES), offset)

    def sample(self, start: int, end: int) -> bytes:
        """A few bytes of the content, or as many of them as can be read."""
        if self.compression is None:
            return os.pread(self._raw.fileno(), end - start, start)
        found = b""
        with suppress(*READ_ERRORS):
            for chunk in self.chunks(start, end):
                found += chunk
        return found


def _chunks(content: BufferedIOBase, start: int, end: int | None) -> Iterator[bytes]:
    content.seek(start)
    while end is None or start < end:
        chunk = content.read1(CHUNK_BYTES if end is None else min(CHUNK_BYTES, end - start))
        if not chunk:
            return
        start += len(chunk)
        yield chunk


class RunningFingerprint:
    """Keeps a fingerprint of the bytes as they are read, since the file may change at any moment."""

    def __init__(self, file: LogFile, position: int) -> None:
        self._size = position
        self._first = file.sample(0, min(position, _SAMPLE_BYTES))
        self._last = file.before(position)

    def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        self._first += chunk[: _SAMPLE_BYTES - len(self._first)]
        self._last = (self._last + chunk[-_SAMPLE_BYTES:])[-_SAMPLE_BYTES:]

    @property
    def first_line(self) -> bytes:
        return self._first.removeprefix(BOM_UTF8).lstrip().partition(b"\n")[0].rstrip()

    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self._size, _digest(self._first[: _head_size(self._size)]), _digest(self._last))


def _head_size(size: int) -> int:
    # Half at most, so that a short document keeps its head when it is rewritten with more in it.
    return min(size // 2, _SAMPLE_BYTES)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def describe(error: Exception) -> str:
    """One of `READ_ERRORS`, as the reason for a skip."""
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be read: {error.strerror.lower()}"
    return str(error)
