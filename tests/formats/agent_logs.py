"""Agents' logs on disk, and a way to find and follow them as cachetop does with no arguments."""

import json
from contextlib import closing

from cachetop.collectors.follow.follower import Follower
from cachetop.collectors.follow.framing.cursor import cursor_of, with_cursor
from cachetop.collectors.formats.registry import agent_log_roots
from tests.formats.logs import MODEL, NOON, at

MS = int(NOON * 1000)


class Discovered:
    """Follows the logs that are found with no arguments. Each poll is a restart."""

    def __init__(self, *paths, keep_text=True):
        self.sources, self._paths, self._keep_text = {}, list(map(str, paths)), keep_text

    def as_if_released(self, **memory):
        """Leaves each file read to its end, with the memory that an earlier reader would have stored."""
        for key, source in self.sources.items():
            assert cursor_of(source).stamp
            self.sources[key] = with_cursor(source, memory=memory, is_unsettled=False)

    def poll(self):
        options = {"keep_text": self._keep_text, "live": False, "optional": [] if self._paths else agent_log_roots()}
        with closing(Follower(self._paths, self.sources.values(), **options)) as follower:
            readings = list(follower.poll())
        self.sources |= {reading.source.key: reading.source for reading in readings}
        self.sessions = [names for reading in readings for names in reading.sessions]
        self.skips = [skip.reason for reading in readings for skip in reading.skips]
        self.warnings = [warning for source in self.sources.values() for warning in source.warnings]
        return [call for reading in readings for call in reading.calls]


def write(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


PI_SESSION = {"type": "session", "id": "s1", "cwd": "/home/a/shop"}


def pi_answer(seconds, tokens=(10, 2000, 300, 4), **more):
    usage = dict(zip(("input", "cacheRead", "cacheWrite", "output"), tokens, strict=True))
    message = {"role": "assistant", "model": MODEL, "usage": usage, "timestamp": MS + seconds * 1000} | more
    return {"type": "message", "timestamp": at(seconds + 9), "message": message}
