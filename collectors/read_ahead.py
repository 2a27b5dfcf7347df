"""Reading on a second core while the first one judges and stores."""

import fcntl
import os
import select
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import NoReturn

import msgspec

from cachetop.domain.sources import Reading

_PIPE_BYTES = 2**20
_BYTES_AHEAD = 8 * 2**20
_LENGTH_BYTES = 4


def can_read_ahead() -> bool:
    """Forking is safe only while this is the one thread."""
    return threading.active_count() == 1 and (os.cpu_count() or 1) > 1


def read_ahead(readings: Iterator[Reading], meanwhile: Callable[[], object]) -> Iterator[Reading | None]:
    """A child process carries on with the iterator, which is of no more use here. None precedes a wait.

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
            meanwhile()
            while (size := int.from_bytes(pipe.read(_LENGTH_BYTES))) and len(message := pipe.read(size)) == size:
                yield decode(message)
                if not select.select([pipe], [], [], 0)[0]:
                    yield None
    finally:
        if child:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _send(readings: Iterator[Reading], sink: int) -> NoReturn:
    """Never returns, and runs no clean-up: the database and the temporary files are the parent's."""
    try:
        with suppress(AttributeError, OSError):  # Only Linux widens a pipe. Elsewhere the two overlap less.
            fcntl.fcntl(sink, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        os.set_blocking(sink, False)
        unsent = bytearray()
        for reading in takewhile(lambda each: not each.has_bodies, readings):
            message = msgspec.msgpack.encode(reading)
            unsent += len(message).to_bytes(_LENGTH_BYTES) + message
            _write(unsent, sink, leaving=_BYTES_AHEAD)
        _write(unsent, sink, leaving=0)
    finally:
        os._exit(0)


def _write(unsent: bytearray, sink: int, *, leaving: int) -> None:
    """Writes what the pipe takes, and waits only while more than `leaving` bytes are left."""
    while unsent and select.select([], [sink], [], None if len(unsent) > leaving else 0)[1]:
        del unsent[: os.write(sink, unsent)]
