"""Reads a long load in other processes, while the first one judges and stores.

Each is a fork that never touches the history's connection, and ends without closing anything that it inherited.
"""

import fcntl
import os
import select
import signal
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from itertools import chain, takewhile
from typing import BinaryIO, NoReturn

import msgspec

from cachetop.collectors.follow.files.transcripts import by_session
from cachetop.collectors.follow.follower import Follower
from cachetop.domain.calls.identity import without_repeats
from cachetop.domain.calls.sources import Reading
from cachetop.domain.prompts.prompt import Block

BYTES_A_READER = 8 * 2**20
"""Less is read about as soon as a process has started and sent it across."""
MOST_READERS = 4
"""Storing a call takes about as long as reading it, so more would only wait, even on logs with much text."""
BYTES_A_BLOCK = 4096
"""Shorter blocks are those of growing chats. A reader passes over those it has seen, but each would have to be sent."""
_PIPE_BYTES = 2**20
_BYTES_AHEAD = 48 * 2**20
"""More than one transaction takes."""
_LENGTH_BYTES = 4
_LOWER_PRIORITY = 5
"""Where cores are few the first process should have one to itself, since it is the last to finish."""


def is_worth_sending(reading: Reading) -> bool:
    """Whether it costs less to take from another process than to read."""
    return sum(len(call.prompt.blocks) for call in reading.calls if call.prompt) * BYTES_A_BLOCK <= reading.size


def readers_for(pending_bytes: int) -> int:
    """How many processes should read so much. A fork would inherit the locks that another thread holds."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if cores == 1 or threading.active_count() > 1:
        return 0
    return min(cores, MOST_READERS, pending_bytes // BYTES_A_READER)


def read_in_other_processes(
    follower: Follower, readers: int, meanwhile: Callable[[], object]
) -> Iterator[Reading | None]:
    """The readings that the follower has not handed over yet, with None wherever the next is not ready.

    Agents' sessions are dealt out among the readers. The first takes all other files, whose order matters. A reader
    stops early at any trouble, and at a reading that is not worth sending. So resume the follower afterwards, from
    what has been stored. `meanwhile` is called while the readers start.
    """
    unread = follower.unread_files().keys()
    sessions = by_session(unread) if readers > 1 else []
    shares = [set(chain(*sessions[at::readers])) for at in range(1, min(readers, len(sessions)))]
    with ExitStack() as stack:
        pipes: dict[int, bytearray] = {}
        with suppress(OSError):
            for left_to_others in (set[str]().union(*shares), *(unread - share for share in shares)):
                pipes[_start(follower, left_to_others, stack)] = bytearray()
        meanwhile()
        while pipes:
            if not select.select(pipes, [], [], 0)[0]:
                yield None
            for pipe in select.select(pipes, [], [])[0]:
                if received := os.read(pipe, _PIPE_BYTES):
                    pipes[pipe] += received
                    yield from map(_decoded, _whole_messages(pipes[pipe]))
                else:
                    del pipes[pipe]


def _start(follower: Follower, left_to_others: Collection[str], stack: ExitStack) -> int:
    """Returns the pipe through which the new reader sends. `stack` ends the reader."""
    pipe, sink = os.pipe()
    stack.callback(os.close, pipe)
    try:
        with suppress(AttributeError, OSError):  # Only Linux widens a pipe. Elsewhere the processes overlap less.
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        if not (child := os.fork()):
            _send_readings(follower, left_to_others, pipe, sink)
    finally:
        os.close(sink)
    stack.callback(_end, child)
    return pipe


def _end(child: int) -> None:
    with suppress(ChildProcessError, ProcessLookupError):  # Whoever started us may have had children reaped.
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _whole_messages(received: bytearray) -> Iterator[bytearray]:
    """Takes them off its start."""
    while len(received) >= (end := _LENGTH_BYTES + int.from_bytes(received[:_LENGTH_BYTES])):
        message = received[_LENGTH_BYTES:end]
        del received[:end]
        yield message


def _decoded(message: bytearray) -> Reading:
    """Prompts that shared a block share it again, or each would hold a copy."""
    reading, known = msgspec.msgpack.decode(message, type=Reading), dict[tuple[bytes, str], Block]()
    for call in reading.calls:
        if prompt := call.prompt:
            blocks = tuple(known.setdefault((block.digest, block.path), block) for block in prompt.blocks)
            call.prompt = msgspec.structs.replace(prompt, blocks=blocks)
    return reading


def _send_readings(follower: Follower, left_to_others: Collection[str], pipe: int, sink: int) -> NoReturn:
    try:
        from concurrent.futures import Future, ThreadPoolExecutor

        os.close(pipe)  # So that a write fails once the first process has gone.
        os.nice(_LOWER_PRIORITY)
        follower.leave({*follower.left, *left_to_others})
        unsent, ahead = deque[Future[int]](), 0
        with os.fdopen(sink, "wb") as file, ThreadPoolExecutor(1) as sender:
            for reading in takewhile(is_worth_sending, follower.poll()):
                reading.calls = without_repeats(reading.calls)
                message = msgspec.msgpack.encode(reading)
                unsent.append(sender.submit(_send, file, message))
                ahead += len(message)
                while unsent and (ahead > _BYTES_AHEAD or unsent[0].done()):
                    ahead -= unsent.popleft().result()
    finally:
        os._exit(0)


def _send(file: BinaryIO, message: bytes) -> int:
    file.writelines((len(message).to_bytes(_LENGTH_BYTES), message))
    file.flush()
    return len(message)
