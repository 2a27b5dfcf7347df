"""One file's content, gzipped or not, and whether it is the content that a source has read."""

import gzip
import hashlib
import os
import zlib
from collections.abc import Iterator
from typing import Self

from cachetop.collectors.follow.cursor import Fingerprint, Stamp

GZIP_MAGIC = b"\x1f\x8b"
UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
UTF16 = "the text is UTF-16; save it as UTF-8"
READ_ERRORS = (OSError, EOFError, zlib.error)

_CHUNK_BYTES = 2**20
_SAMPLE_BYTES = 1024


class LogFile:
    """Offsets count uncompressed bytes, so they hold when rotation compresses a file."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._raw = open(path, "rb")  # noqa: PTH123, SIM115 - closed by __exit__
        self.stamp = Stamp.of(os.fstat(self._raw.fileno()))
        self.is_gzip = os.pread(self._raw.fileno(), len(GZIP_MAGIC), 0) == GZIP_MAGIC
        self._content = gzip.GzipFile(fileobj=self._raw) if self.is_gzip else self._raw

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._raw.close()

    @property
    def is_utf16(self) -> bool:
        return self.sample(0, 2) in UTF16_MARKS

    @property
    def is_binary(self) -> bool:
        """Zeros in front are only the hole that copytruncate leaves."""
        return b"\0" in self.sample(0, _SAMPLE_BYTES).lstrip(b"\0") and not self.is_utf16

    @property
    def unread(self) -> int:
        """Bytes on disk past the last chunk."""
        return max(0, self.stamp.size - self._raw.tell())

    def chunks(self, start: int, end: int | None = None) -> Iterator[bytes]:
        """Stops at the size that the file had when opened, so a fast writer cannot keep us here."""
        if end is None and not self.is_gzip:
            end = self.stamp.size
        self._content.seek(start)
        while end is None or start < end:
            chunk = self._content.read1(_CHUNK_BYTES if end is None else min(_CHUNK_BYTES, end - start))
            if not chunk:
                return
            start += len(chunk)
            yield chunk

    def starts_like(self, seen: Fingerprint) -> bool:
        return _digest(self.sample(0, _head_size(seen.size))) == seen.head

    def continues(self, seen: Fingerprint) -> bool:
        return not seen.size or (self.starts_like(seen) and _digest(self.before(seen.size)) == seen.tail)

    def before(self, offset: int) -> bytes:
        return self.sample(max(0, offset - _SAMPLE_BYTES), offset)

    def sample(self, start: int, end: int) -> bytes:
        if not self.is_gzip:
            return os.pread(self._raw.fileno(), end - start, start)
        try:
            return b"".join(self.chunks(start, end))
        except READ_ERRORS:
            return b""


class Ends:
    """Keeps a fingerprint of the bytes as they are read, since the file may change at any moment."""

    def __init__(self, file: LogFile, position: int) -> None:
        self._size = position
        self._first = file.sample(0, min(position, _SAMPLE_BYTES))
        self._last = file.before(position)

    def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        self._first += chunk[: _SAMPLE_BYTES - len(self._first)]
        self._last = (self._last + chunk[-_SAMPLE_BYTES:])[-_SAMPLE_BYTES:]

    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self._size, _digest(self._first[: _head_size(self._size)]), _digest(self._last))


def _head_size(size: int) -> int:
    # Half at most, so that a short document keeps its head when it is rewritten with more in it.
    return min(size // 2, _SAMPLE_BYTES)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be read: {error.strerror.lower()}"
    return "the gzip data is cut short" if isinstance(error, EOFError) else "the gzip data is damaged"
