"""Standard input and named pipes."""

import os
import select
import zlib
from collections.abc import Iterator

from cachetop.collectors.follow.ledger import new_source
from cachetop.collectors.follow.logfile import GZIP_MAGIC, READ_ERRORS, UTF16, UTF16_MARKS, describe
from cachetop.collectors.follow.reader import READING_BYTES, Reader
from cachetop.domain.sources import Reading, Skip

_CHUNK_BYTES = 2**20
_GZIP_WINDOW = 16 + zlib.MAX_WBITS


class Stream:
    def __init__(self, name: str, descriptor: int, *, keep_text: bool) -> None:
        self.ended = False
        self.has_more = False
        """The last reading stopped at its size limit."""
        self._file = os.fdopen(descriptor, "rb", buffering=0)
        self._reader = Reader(new_source(name), keep_text=keep_text)
        self._chunks = self._decompressed(self._received())

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        self.ended = True
        self._file.close()

    def read(self) -> Reading | None:
        """What has arrived, up to the size of one reading. Never blocks."""
        reader, start, failures = self._reader, self._reader.position, []
        try:
            while reader.position - start < READING_BYTES:
                chunk = next(self._chunks, None)
                if not chunk:
                    self.ended = chunk is None
                    reader.settle()
                    break
                reader.feed(chunk)
        except UnicodeError:
            self.ended, failures = True, [Skip(1, UTF16)]
        except READ_ERRORS as error:
            self.ended, failures = True, [Skip(reader.line, describe(error))]
        self.has_more = not self.ended and reader.position - start >= READING_BYTES
        if self.ended:
            return reader.reading(reader.position - start, failures or reader.loose_ends())
        return reader.reading(reader.position - start, []) if reader.position > start else None

    def _received(self) -> Iterator[bytes]:
        """Yields an empty chunk whenever nothing is waiting."""
        while not self._file.closed:
            chunk = self._file.read(_CHUNK_BYTES) if select.select([self], [], [], 0)[0] else None
            if chunk == b"":
                return
            yield chunk or b""

    def _decompressed(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for first in chunks:
            if first.startswith(UTF16_MARKS):
                raise UnicodeError
            if first.startswith(GZIP_MAGIC):
                yield from _inflated(first, chunks)
                return
            yield first
            if first:
                yield from chunks


def _inflated(data: bytes, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """`gzip.GzipFile` cannot pause when a pipe runs dry."""
    inflater = zlib.decompressobj(_GZIP_WINDOW)
    while True:
        if inflater.eof and data:
            inflater = zlib.decompressobj(_GZIP_WINDOW)
        text = inflater.decompress(data, _CHUNK_BYTES)
        data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        if text:
            yield text
        elif not data:
            received = next(chunks, None)
            if received is None:
                break
            data = received
            if not data:
                yield b""
    if not inflater.eof:
        raise EOFError
