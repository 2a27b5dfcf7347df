"""Knows an agent's transcript, and when its session ended, without parsing it.

A transcript holds one session and is never rotated, so it can be read apart from all other files, or later.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import inf

from cachetop.collectors.follow.framing.brackets import MAX_BYTES
from cachetop.collectors.follow.framing.cursor import Stamp
from cachetop.collectors.formats.registry import session_in
from cachetop.collectors.times import parse_time

_END_BYTES = 2**15
_CHUNK_BYTES = 2**20
_TIMESTAMP = re.compile(rb'"timestamp": ?"([^"]{0,40})')


def by_session(paths: Iterable[str]) -> list[list[str]]:
    """The transcripts among them, with those of each session together."""
    sessions: defaultdict[str, list[str]] = defaultdict(list)
    for path in sorted(paths):
        if session := session_in(path, _end_of(path)):
            sessions[session].append(path)
    return list(sessions.values())


def ended_before(files: Mapping[str, Stamp], moment: float) -> dict[str, float]:
    """The transcripts of the sessions that were over by then, each with the time by which its session was."""
    sessions: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for path, stamp in files.items():
        if session := session_in(path, end := _end_of(path)):
            last = _latest_of(_TIMESTAMP.findall(end))
            # A copy has a new time of change too. But so has a file to which old lines were added after new ones.
            if last <= moment <= stamp.modified_ns / 1e9:
                last = _latest_in_file(path)
            sessions[session][path] = last
    ends = ((paths, max(paths.values())) for paths in sessions.values())
    return {path: end for paths, end in ends if end <= moment for path in paths}


def _end_of(path: str) -> bytes:
    with suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path costs more than the call
        return os.pread(file.fileno(), _END_BYTES, max(0, os.fstat(file.fileno()).st_size - _END_BYTES))
    return b""


def _latest_in_file(path: str) -> float:
    stamps: list[bytes] = []
    with suppress(OSError), open(path, "rb") as file:  # noqa: PTH123
        while text := file.read(_CHUNK_BYTES) + file.readline(MAX_BYTES):
            stamps += _TIMESTAMP.findall(text)
        return _latest_of(stamps)
    return inf


def _latest_of(stamps: list[bytes]) -> float:
    """The second after them all, since times in UTC sort as text to the second. With other times, or none, never."""
    are_utc = stamps and all(stamp.endswith((b"Z", b"+00:00")) for stamp in stamps)
    return ((are_utc and parse_time(max(stamps).decode(errors="replace"))) or inf) + 1
