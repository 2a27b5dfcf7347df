"""Reading on a second core while the first one judges and stores."""

import fcntl
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import NoReturn

import msgspec

from cachetop.domain.sources import Reading

_BYTES_AHEAD = 2**20
"""Room for a batch of calls, to be read while the last one is stored."""
_LENGTH_BYTES = 4


def can_read_ahead() -> bool:
    """Forking is safe only while this is the one thread."""
    return threading.active_count() == 1 and (os.cpu_count() or 1) > 1


def read_ahead(readings: Iterator[Reading]) -> Iterator[Reading]:
    """A child process carries on with the iterator, which is of no more use here.

    It stops early at any trouble, and at request bodies, which cost more to send across than to read.
    So the caller reads on afterwards from what it has stored.
    """
    source, sink = os.pipe()
    try:
        child = os.fork()
    except OSError:
        child = None
    if child == 0:
        os.close(source)
        _send(readings, sink)
    os.close(sink)
    decode = msgspec.msgpack.Decoder(Reading).decode
    try:
        with open(source, "rb") as pipe:  # noqa: PTH123 - a descriptor
            while (size := int.from_bytes(pipe.read(_LENGTH_BYTES))) and len(message := pipe.read(size)) == size:
                yield decode(message)
    finally:
        if child:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _send(readings: Iterator[Reading], sink: int) -> NoReturn:
    """Never returns, and runs no clean-up: the database and the temporary files are the parent's."""
    try:
        with suppress(AttributeError, OSError):  # Only Linux widens a pipe. Elsewhere the two overlap less.
            fcntl.fcntl(sink, fcntl.F_SETPIPE_SZ, _BYTES_AHEAD)
        with open(sink, "wb") as pipe:
            for reading in takewhile(lambda each: not each.has_bodies, readings):
                message = msgspec.msgpack.encode(reading)
                pipe.write(len(message).to_bytes(_LENGTH_BYTES) + message)
    finally:
        os._exit(0)
