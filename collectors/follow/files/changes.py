"""Finds the files that have changed since a mark, at the cost of one `stat` each and with no source loaded."""

import os
import stat
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from cachetop.collectors.follow.files.listing import is_wanted, matches_of
from cachetop.collectors.follow.files.whole_files import WAL
from cachetop.collectors.follow.framing.cursor import SETTLING_NS
from cachetop.durations import DAY

IDLE_SESSION_NS = DAY * 10**9
"""A folder beside a transcript holds its subagents, and none goes on for so long after the session's last line."""


class Changes(NamedTuple):
    """What changed under some roots."""

    roots: list[str]
    """Those that are files themselves."""
    files: list[str]
    marks: dict[str, int]
    """For each root with a change, the mark to give next time, once the changes have been read."""


def changes_under(roots: Sequence[str], marks: Mapping[str, int]) -> Changes:
    """A mark is a file's `ctime`, which a copy or a move sets too, and which comes from its own file system's clock."""
    found, settled = Changes([], [], {}), time.time_ns() - SETTLING_NS
    for root in roots:
        mark, changed = marks.get(root, 0), dict[str, int]()
        for path in matches_of(os.path.abspath(root)):  # noqa: PTH100 - as the follower spells it
            if os.path.isdir(path):  # noqa: PTH112
                changed |= (within := dict(_changed_within(path, mark, set())))
                found.files.extend(within)
            elif (at := max(_changed_at(path), _changed_at(os.path.realpath(path) + WAL))) > mark:
                changed[path] = at
                found.roots.append(path)
        if changed:
            found.marks[root] = min(settled, max(changed.values()))
    return found


def _changed_at(path: str) -> int:
    with suppress(OSError):
        return os.stat(path).st_ctime_ns  # noqa: PTH116
    return 0


def _changed_within(folder: str, mark: int, visited: set[tuple[int, int]]) -> Iterator[tuple[str, int]]:
    statuses = _statuses_in(folder)
    for name, status in statuses.items():
        if stat.S_ISDIR(status.st_mode):
            transcript = statuses.get(f"{name}.jsonl")
            is_idle = transcript and transcript.st_ctime_ns < mark - IDLE_SESSION_NS
            if is_wanted(name) and not is_idle and (identity := (status.st_dev, status.st_ino)) not in visited:
                visited.add(identity)
                yield from _changed_within(f"{folder}/{name}", mark, visited)
        elif status.st_ctime_ns > mark and is_wanted(name := name.removesuffix(WAL)):
            yield f"{folder}/{name}", status.st_ctime_ns


def _statuses_in(folder: str) -> dict[str, os.stat_result]:
    statuses = {}
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in os.listdir(descriptor):  # noqa: PTH208
                try:  # noqa: SIM105 - this runs for every file, and `suppress` is slower
                    statuses[name] = os.stat(name, dir_fd=descriptor)
                except OSError:
                    pass
        finally:
            os.close(descriptor)
    return statuses
