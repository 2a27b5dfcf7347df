"""Sample records, and a consumer that counts calls as the store does."""

import json
from collections import Counter, defaultdict

import msgspec

from cachetop.collectors.follow.follower import Follower
from cachetop.domain.calls.sources import Source

NOON = 1781870400.0
NOON_ISO = "2026-06-19T12:00:00Z"


def response(number, *, anonymous=False, text="hi"):
    """Its number is its output count, so that a test can tell which records were read."""
    body = {
        "type": "message",
        "model": "claude-sonnet-4-5",
        "content": [{"type": "text", "text": text}],
        "usage": {"input_tokens": 5, "cache_read_input_tokens": 100, "output_tokens": number},
    }
    return body if anonymous else {"id": f"msg_{number}", **body}


def record(number, **options):
    return json.dumps(response(number, **options))


def indented(number, indent=2):
    return json.dumps(response(number), indent=indent)


def lines(*numbers, anonymous=True):
    return "".join(record(number, anonymous=anonymous) + "\n" for number in numbers)


def append(path, text):
    with path.open("ab") as file:
        file.write(text if isinstance(text, bytes) else text.encode())


def pieces(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


def docker(text, size=60, stream="stdout"):
    return [json.dumps({"log": part, "stream": stream, "time": NOON_ISO}) for part in pieces(text + "\n", size)]


def cri(text, size=60, stream="stdout"):
    *first, last = pieces(text, size) or [""]
    return [f"{NOON_ISO} {stream} P {part}" for part in first] + [f"{NOON_ISO} {stream} F {last}"]


def journald(text, size=60):
    *first, last = pieces(text, size) or [""]
    entry = {"__REALTIME_TIMESTAMP": str(int(NOON * 1e6)), "CONTAINER_NAME": "bot"}
    parts = [{**entry, "MESSAGE": part, "CONTAINER_PARTIAL_MESSAGE": "true"} for part in first]
    return [json.dumps(part) for part in (*parts, {**entry, "MESSAGE": last})]


def cloudwatch(text):
    return [json.dumps({"timestamp": int(NOON * 1000), "message": text})]


class Tail:
    """With `restarts`, each poll is by a new follower that has only what was stored."""

    def __init__(self, *paths, live=True, restarts=False, optional=()):
        self._arguments = [str(path) for path in paths], live, [str(path) for path in optional]
        self._restarts = restarts
        self._occurrences = defaultdict(Counter)
        self.sources, self.calls, self.handed_over = {}, {}, 0
        self.follower = self._start()

    def _start(self):
        paths, live, optional = self._arguments
        known = msgspec.json.decode(msgspec.json.encode(list(self.sources.values())), type=list[Source])
        return Follower(paths, known, keep_text=True, live=live, optional=optional)

    def poll(self):
        """The numbers of the calls that are new."""
        if self._restarts:
            self.follower = self._start()
        return [number for reading in self.follower.poll() for number in self.commit(reading)]

    def commit(self, reading):
        self.sources[reading.source.key] = reading.source
        self.handed_over += len(reading.calls)
        occurrences, before = self._occurrences[reading.source.key], len(self.calls)
        if reading.from_start:
            occurrences.clear()
        for call in reading.calls:
            occurrences[call.id] += call.anonymous
            self.calls[call.id, occurrences[call.id]] = call
        return self.numbers[before:]

    @property
    def numbers(self):
        return [call.usage.output for call in self.calls.values()]

    @property
    def skips(self):
        return [skip for source in self.sources.values() for skip in source.skips]

    @property
    def skipped(self):
        return sum(source.skipped for source in self.sources.values())
