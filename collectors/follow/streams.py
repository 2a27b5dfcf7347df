"""Reads standard input and named pipes, without ever blocking."""

import os
import select
from collections.abc import Iterator

from cachetop.collectors.follow.files.compression import CHUNK_BYTES, compression_of
from cachetop.collectors.follow.files.known_sources import new_source
from cachetop.collectors.follow.files.log_file import READ_ERRORS, describe
from cachetop.collectors.follow.framing.reader import READING_BYTES, Reader
from cachetop.collectors.follow.framing.unreadable import HEAD_BYTES, refusal_of
from cachetop.domain.calls.sources import Reading, Skip


class Stream:
    """Reads whatever has come through a pipe, compressed or not."""

    def __init__(self, name: str, descriptor: int, *, keep_text: bool) -> None:
        self.ended = False
        self.has_more = False
        """The last reading stopped at its size limit."""
        self.refusal: str | None = None
        """Why it is no log that can be read."""
        self._file = os.fdopen(descriptor, "rb", buffering=0)
        self._reader = Reader(new_source(name), keep_text=keep_text)
        self._chunks = _decompressed(self._received())

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        self.ended = True
        self._file.close()

    @property
    def has_unread(self) -> bool:
        return not self.ended and bool(self.has_more or select.select([self], [], [], 0)[0])

    def read(self, most: int = READING_BYTES) -> Reading | None:
        """What has arrived, up to about `most` bytes. Never blocks."""
        reader, start, failures = self._reader, self._reader.position, []
        try:
            while reader.position - start < most:
                chunk = next(self._chunks, None)
                if not chunk:
                    self.ended = chunk is None
                    reader.settle()
                    break
                if not reader.position and (refusal := refusal_of(chunk[:HEAD_BYTES])):
                    self.ended, self.refusal, failures = True, refusal, [Skip(1, refusal)]
                    break
                reader.feed(chunk)
        except READ_ERRORS as error:
            self.ended, failures = True, [Skip(reader.line, describe(error))]
        self.has_more = not self.ended and reader.position - start >= most
        if not self.ended and reader.position == start:
            return None
        reading = reader.reading(reader.position - start, (failures or reader.loose_ends()) if self.ended else [])
        reading.origin = "pipe"
        return reading

    def _received(self) -> Iterator[bytes]:
        """Yields an empty chunk whenever nothing is waiting."""
        while not self._file.closed:
            chunk = self._file.read(CHUNK_BYTES) if select.select([self], [], [], 0)[0] else None
            if chunk == b"":
                return
            yield chunk or b""


def _decompressed(chunks: Iterator[bytes]) -> Iterator[bytes]:
    for first in chunks:
        if compression := compression_of(first):
            yield from compression.unpacked(first, chunks)
            return
        yield first
        if first:
            yield from chunks
