"""The compressions that logs come in: gzip, zstd, xz and bzip2. Each library is imported when it is first needed."""

import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from io import BufferedIOBase, BufferedReader
from typing import Any, NamedTuple

MAGIC_BYTES = 10
"""So much of the start of some data tells its compression."""
SUFFIXES = (".gz", ".zst", ".zstd", ".xz", ".bz2")
CHUNK_BYTES = 2**20


class DamagedData(Exception):
    """Compressed data cannot be read any further. The message says why."""


class _GzipDecompressor:
    """Gives zlib's decompressor the interface that the other three share."""

    def __init__(self) -> None:
        self._inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)  # With gzip's header, or with zlib's.
        self.eof, self.unused_data = False, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        text = self._inflater.decompress(self._inflater.unconsumed_tail + data, max_length)
        self.eof, self.unused_data = self._inflater.eof, self._inflater.unused_data
        return text


class Compression(NamedTuple):
    """How to tell one compression, and the library that unpacks it."""

    name: str
    magic: bytes
    """A pattern for the first bytes."""
    module: str
    decompressor: Callable[[Any], Any]
    """Makes an incremental decompressor, given the module."""
    error: Callable[[Any], type[Exception]]
    """What the module raises for damaged data."""

    def open(self, file: BufferedReader) -> BufferedIOBase:
        """The content of a compressed file. Read it within `errors_explained`."""
        content: BufferedIOBase = import_module(self.module).open(file, "rb")
        return content

    @contextmanager
    def errors_explained(self) -> Iterator[None]:
        """Turns whatever the library raises for bad data into `DamagedData`."""
        try:
            yield
        except ImportError:
            raise DamagedData(f"this Python was built without {self.name}; unpack the file first") from None
        except EOFError:
            raise DamagedData(f"the {self.name} data is cut short") from None
        except (OSError, self.error(sys.modules.get(self.module))) as error:
            if isinstance(error, OSError) and error.errno:
                raise
            raise DamagedData(f"the {self.name} data is damaged") from None

    def unpacked(self, data: bytes, later: Iterator[bytes]) -> Iterator[bytes]:
        """Unpacks a stream, at most a megabyte at a time. An empty chunk, which is a pause, is passed on."""
        with self.errors_explained():
            module = import_module(self.module)
            decompressor = self.decompressor(module)
            while True:
                if decompressor.eof and data.strip(b"\0"):
                    decompressor = self.decompressor(module)
                if not decompressor.eof:
                    text = decompressor.decompress(data, CHUNK_BYTES)
                    data = decompressor.unused_data if decompressor.eof else b""
                    if text:
                        yield text
                    if text or data:
                        continue
                if (received := next(later, None)) is None:
                    break
                if not (data := received):
                    yield b""
            if not decompressor.eof:
                raise EOFError

    def unpacked_within(self, data: bytes, most_bytes: int) -> bytes | None:
        """The whole content, or None as soon as it proves to be larger than that."""
        content = bytearray()
        for chunk in self.unpacked(data, iter(())):
            content += chunk
            if len(content) > most_bytes:
                return None
        return bytes(content)


GZIP = Compression("gzip", rb"\x1f\x8b", "gzip", lambda _: _GzipDecompressor(), lambda _: zlib.error)
ZSTD = Compression(
    "zstd",
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # pzstd begins with a skippable frame.
    "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
    lambda zstd: zstd.ZstdDecompressor(),
    lambda zstd: zstd.ZstdError,
)
XZ = Compression("xz", rb"\xfd7zXZ\x00", "lzma", lambda lzma: lzma.LZMADecompressor(), lambda lzma: lzma.LZMAError)
BZIP2 = Compression(
    "bzip2", rb"BZh[1-9](?:1AY&SY|\x17rE8P)", "bz2", lambda bz2: bz2.BZ2Decompressor(), lambda _: OSError
)
COMPRESSIONS = (GZIP, ZSTD, XZ, BZIP2)


def compression_of(head: bytes) -> Compression | None:
    """The compression of data that begins with these bytes, or None for plain data."""
    return next((compression for compression in COMPRESSIONS if re.match(compression.magic, head)), None)
