"""Follows files, folders and pipes, and hands over each call in them once."""

import os
import select
import socket
import stat
import threading
import time
import weakref
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress

from cachetop.collectors.follow.files.listing import SWEEP_SECONDS, Listing
from cachetop.collectors.follow.files.log_file import LogFile
from cachetop.collectors.follow.files.logs import Files
from cachetop.collectors.follow.files.transcripts import ended_before
from cachetop.collectors.follow.files.watcher import Watcher
from cachetop.collectors.follow.files.whole_files import is_known_database
from cachetop.collectors.follow.framing.reader import READING_BYTES
from cachetop.collectors.follow.framing.unreadable import SQLITE
from cachetop.collectors.follow.streams import Stream
from cachetop.domain.calls.sources import Reading, Source
from cachetop.errors import CachetopError, reason_for

STDIN = "-"
WORTH_LEAVING_BYTES = 32 * 2**20
"""Less takes a quarter of a second to read, and a whole history answers more."""

_WATCHER_START_SECONDS = 0.2
_LOOK_AGAIN_SECONDS = 0.1
_LONG_POLL_SECONDS = 1.0
_LONG_BACKLOG_FILES = 64


class Follower:
    """Gives readings of the paths, from where the known sources stopped.

    Use it from one thread. Only `close` may be called from another.
    """

    def __init__(
        self,
        paths: Sequence[str],
        known: Iterable[Source],
        *,
        keep_text: bool,
        live: bool,
        optional: Sequence[str] = (),
        files: Sequence[str] = (),
    ) -> None:
        """`paths` must be readable. `optional` ones may appear later, and a `*` in them is any one name.

        `files` are read as if they had been found in a folder.
        """
        self._live, self._paths = live, list(dict.fromkeys(paths))
        # Not released by `close`, when another thread may still be reading from them.
        descriptors = ExitStack()
        weakref.finalize(self, descriptors.close).atexit = False
        self._streams: list[Stream] = []
        roots = []
        for path in self._paths:
            if (descriptor := _open_if_stream(path)) is None:
                roots.append(_absolute(path))
            else:
                stream = Stream("stdin" if path == STDIN else path, descriptor, keep_text=keep_text)
                self._streams.append(descriptors.enter_context(closing(stream)))
        # Among files that can be read, one that cannot is only a skip.
        if paths and not self._streams and not optional and all(map(_refusal, self._paths)):
            raise CachetopError(f"cannot read {paths[0]}: {_refusal(paths[0])}")
        roots += map(_absolute, optional)
        self._listing = Listing(roots, [_absolute(path) for path in optional if "*" in path])
        self._listing.adopt(*files)
        self._files = Files(self._listing, known, keep_text=keep_text, live=live)
        self._has_waited = False
        """A poll that follows a wait can trust the watchers, and need not look at every file."""
        self._next_look = 0.0
        self._watchers_ready_at: float | None = None
        """Set while watchers that began during a poll may have missed a change."""
        self._is_closed = False
        self._lock = threading.Lock()
        self._watchers: dict[bool, Watcher] = {}
        self._noticed: set[str] = set()
        self._bell, self._ringer = map(descriptors.enter_context, socket.socketpair())
        self._ringer.setblocking(False)

    @property
    def has_streams(self) -> bool:
        return bool(self._streams)

    @property
    def ended(self) -> bool:
        """Whether all inputs are streams, and have closed."""
        return self.has_streams and not self._listing.roots and all(stream.ended for stream in self._streams)

    @property
    def has_unread_pipe(self) -> bool:
        return any(stream.has_unread for stream in self._streams)

    def pending_bytes(self) -> int:
        """About how much of the files is still to be read, by the poll that is under way or by the next."""
        return sum(self.unread_files().values())

    def unread_files(self) -> dict[str, int]:
        """The same for each file."""
        # In a long backlog, looking at every file again would slow the reading and change little.
        if len(self._listing.changed) < _LONG_BACKLOG_FILES:
            self._listing.refresh_all()
        return self._files.unread()

    @property
    def left(self) -> Collection[str]:
        return self._files.left

    def leave(self, paths: Collection[str]) -> None:
        """These files are not read, in place of those that were left before."""
        self._listing.changed.update(self._files.left)
        self._files.left = paths

    def leave_sessions_before(self, moment: float) -> float | None:
        """Leaves the transcripts of the sessions that were over by then, and says when the last of those ended."""
        self.leave(())
        unread, stamps = self.unread_files(), self._listing.files
        ended = ended_before({path: stamps[path] for path in unread}, moment)
        if sum(map(unread.__getitem__, ended)) < WORTH_LEAVING_BYTES:
            return None
        self.leave(ended)
        return max(ended.values())

    def also_follow(self, folders: Iterable[str]) -> None:
        """They need not exist."""
        self._listing.roots.update(dict.fromkeys(map(_absolute, folders)))

    def resume(self, known: Iterable[Source]) -> None:
        """Go on from these positions. A stream cannot go back."""
        self._files.resume(known)

    def poll(self) -> Iterator[Reading]:
        """Everything new. A reading that was handed over is not repeated, so stop only between them."""
        self._refresh(everything=not self._has_waited or self._watchers_ready_at is not None)
        self._has_waited, began = False, time.monotonic()
        self._next_look = began + _LOOK_AGAIN_SECONDS
        yield from self._files.poll(lambda: self._look_again(began))
        yield from self._poll_streams()

    def poll_pipes(self, most: int = READING_BYTES) -> Iterator[Reading]:
        """What has come through each pipe by now, up to about `most` bytes."""
        for stream in self._streams:
            if not stream.ended and (reading := stream.read(min(most, READING_BYTES))):
                if stream.refusal and len(self._paths) == 1:
                    name = "standard input" if self._paths == [STDIN] else self._paths[0]
                    raise CachetopError(f"cannot read {name}: {stream.refusal}")
                yield reading

    def wait(self, timeout: float) -> None:
        """Return once something may have changed: within a second, as some file systems give no notice."""
        if self._is_closed:
            return
        # A new watcher misses what happens while it starts, so look at everything soon after.
        self._has_waited = not self._start_watchers()
        if not self._listing.changed and not any(stream.has_more for stream in self._streams):
            self._sleep(min(timeout, SWEEP_SECONDS if self._has_waited else _WATCHER_START_SECONDS))

    def close(self) -> None:
        """Stops watching, and ends a `wait` that is under way."""
        with self._lock:
            self._is_closed = True
            watchers, self._watchers = self._watchers, {}
        self._ringer.close()
        for watcher in watchers.values():
            watcher.stop()

    def _refresh(self, *, everything: bool) -> None:
        if everything:
            self._listing.refresh_all()
            if self._watchers_ready_at and time.monotonic() >= self._watchers_ready_at:
                self._watchers_ready_at = None
        else:
            with self._lock:
                noticed, self._noticed = self._noticed, set()
            self._listing.refresh_likely(noticed)

    def _look_again(self, poll_began: float) -> None:
        """Notices the files that change while a backlog is read, so that they need not wait for its end."""
        if (now := time.monotonic()) < self._next_look:
            return
        if now - poll_began >= _LONG_POLL_SECONDS and self._start_watchers():
            self._watchers_ready_at = now + _LONG_POLL_SECONDS
        self._refresh(everything=self._watchers_ready_at is not None and now >= self._watchers_ready_at)
        self._next_look = time.monotonic() + _LOOK_AGAIN_SECONDS

    def _poll_streams(self) -> Iterator[Reading]:
        while True:
            yield from self.poll_pipes()
            if self._live or self._is_closed or all(stream.ended for stream in self._streams):
                return
            if not any(stream.has_more for stream in self._streams):
                self._sleep(None)

    def _sleep(self, timeout: float | None) -> None:
        awaited: list[Stream | socket.socket] = [stream for stream in self._streams if not stream.ended]
        if self._bell in select.select([self._bell, *awaited], [], [], timeout and max(0, timeout))[0]:
            self._bell.recv(4096)

    def _start_watchers(self) -> bool:
        """Watch the folders that exist by now, and say whether any is new."""
        listing, started = self._listing, False
        trees = {root for root in listing.roots if root in listing.folders}
        parents = {root.rpartition(os.sep)[0] or os.sep for root in listing.roots if root in listing.files}
        for recursive, folders in ((True, trees), (False, parents)):
            with self._lock:
                before = self._watchers.get(recursive)
                if self._is_closed or not folders or (before and folders <= before.folders):
                    continue
                self._watchers[recursive] = Watcher(folders, recursive=recursive, notify=self._notice)
            started = True
            if before:
                before.stop()
        return started

    def _notice(self, paths: set[str]) -> None:
        if paths := set(filter(self._listing.concerns, paths)):
            with self._lock:
                self._noticed |= paths
            with suppress(OSError):
                self._ringer.send(b"!")


def _absolute(path: str) -> str:
    return os.path.abspath(path)  # noqa: PTH100 - links keep their names, which say more than their targets


def _refusal(path: str) -> str | None:
    with suppress(OSError), LogFile(path) as file:
        refusal = file.refusal()
        return None if refusal == SQLITE and not file.compression and is_known_database(_absolute(path)) else refusal
    return None


def _open_if_stream(path: str) -> int | None:
    """A descriptor for a pipe, or None for a file or folder that can be read."""
    try:
        if path == STDIN:
            return os.dup(0)
        mode = os.stat(path).st_mode  # noqa: PTH116 - Path("") would be the current folder
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (OSError, ValueError) as error:
        raise CachetopError(f"cannot read {path}: {reason_for(error)}") from error
    if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
        os.close(descriptor)
        return None
    return descriptor
