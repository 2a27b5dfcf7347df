"""Reads a long load in a second process, while the first one judges and stores.

The second process is a fresh interpreter, not a fork, since a fork must not inherit an open SQLite database.
"""

import fcntl
import os
import select
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile

import msgspec

from cachetop.collectors.follow.follower import Follower, Handover
from cachetop.cycles import without_cycle_search
from cachetop.domain.calls.identity import without_repeats
from cachetop.domain.calls.sources import Reading

_PIPE_BYTES = 2**20
_BYTES_AHEAD = 8 * 2**20
_LENGTH_BYTES = 4
_WORTHWHILE_BYTES = 8 * 2**20


def is_worth_a_second_process(follower: Follower) -> bool:
    """Whether there is a core to spare, and more to read than could be read while the process starts."""
    return (os.cpu_count() or 1) > 1 and follower.pending_bytes() > _WORTHWHILE_BYTES


def read_in_second_process(follower: Follower, meanwhile: Callable[[], object]) -> Iterator[Reading | None]:
    """The readings that the follower has not handed over yet, with None wherever the next is not ready.

    `meanwhile` is called while the process starts. The readings stop early at any trouble, and at request bodies,
    which cost more to send across than to read. So resume the follower afterwards, from what has been stored.
    """
    try:
        # -P keeps the current folder, which may hold anyone's code, off the import path.
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
    except OSError:
        return
    assert child.stdin and child.stdout
    decode, pipe = msgspec.msgpack.Decoder(Reading).decode, child.stdout
    with suppress(BrokenPipeError), child:
        try:
            _widen(child.stdin.fileno())
            _widen(pipe.fileno())
            child.stdin.write(msgspec.msgpack.encode(follower.handover()))
            child.stdin.close()
            meanwhile()
            while (size := int.from_bytes(pipe.read(_LENGTH_BYTES))) and len(message := pipe.read(size)) == size:
                yield decode(message)
                if not select.select([pipe], [], [], 0)[0]:
                    yield None
        finally:
            child.kill()


def _widen(pipe: int) -> None:
    with suppress(AttributeError, OSError):  # Only Linux widens a pipe. Elsewhere the two overlap less.
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _send_readings() -> None:
    given = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Handover)
    follower = Follower(given.paths, given.known, keep_text=given.keep_text, live=False, optional=given.optional)
    sink, unsent = sys.stdout.fileno(), bytearray()
    os.set_blocking(sink, False)
    for reading in takewhile(lambda each: not each.has_bodies, follower.poll()):
        reading.calls = without_repeats(reading.calls)
        message = msgspec.msgpack.encode(reading)
        unsent += len(message).to_bytes(_LENGTH_BYTES) + message
        _write(unsent, sink, leaving=_BYTES_AHEAD)
    _write(unsent, sink, leaving=0)


def _write(unsent: bytearray, sink: int, *, leaving: int) -> None:
    """Writes what the pipe takes, and waits only while more than `leaving` bytes are left."""
    while unsent and select.select([], [sink], [], None if len(unsent) > leaving else 0)[1]:
        del unsent[: os.write(sink, unsent)]


if __name__ == "__main__":
    with without_cycle_search():
        _send_readings()
    os._exit(0)  # The first process waits for the pipe to close, and should not wait for the clean-up too.
