"""Finds the JSON records in lines of text: after a prefix, in an array, or indented over many lines."""

import re
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct, structs

from cachetop.collectors.follow.framing.brackets import MAX_BYTES, MAX_DEPTH, OPENING, end_of_whole_objects, scan
from cachetop.collectors.follow.framing.extractor import Extractor, Place
from cachetop.collectors.follow.framing.layout import InnerLine, Start, inner_line
from cachetop.collectors.times import find_time
from cachetop.domain.prompts.jsontext import ANY, decode

CUT = "the JSON record is cut short"
HALF_WRITTEN = "the last record is half written"
HEADLESS = "the start of the JSON record is missing"
INVALID = "not valid JSON"
PYTHON_REPR = "a printed Python object, not JSON: log model_dump_json() or json.dumps() of it"
TOO_DEEP = f"JSON nested more than {MAX_DEPTH} levels deep"
TOO_LONG = f"longer than the limit of {MAX_BYTES // 2**20} MB"

_LEFT_BRACE, _RIGHT_BRACE = b"{}"
_MAX_PREFIX = 400
_MEMBER_NAME = re.compile(rb'(?:^"?|(?:[,{]\s*|^\s+|\s\s)")[^"\s]*"\s*:[\s\[]*$')
_DEEP_ARRAY = re.compile(rb"(?:\s*\[){%d}" % (MAX_DEPTH + 1))
_FIRST_KEY = re.compile(rb'\{\s*"[^"]{1,40}"')
_QUOTED = re.compile(rb'(?<![^=\s])"(?:[^"\\]++|\\.)*+"')
_COUNTS = re.compile(rb"(?:input|prompt|cached)_?[tT]oken")
_PYTHON_COUNTS = re.compile(rb"(?:\{'|Usage\().{0,400}?(?:input|prompt)_tokens(?:': |=)\d")


class _Unfinished(Struct):
    start: Start
    text: bytearray
    depth: int
    is_flat: bool = False
    """Its inner lines are not indented."""

    @property
    def is_record(self) -> bool:
        """False for a brace at the end of a line of prose or code."""
        prefix = self.start.prefix
        return not prefix or (b'"' in self.text and not prefix[:1].isspace())

    def admit(self, line: memoryview) -> InnerLine | None:
        """An object that is indented no deeper is the next record, unless it is plainly an item of ours."""
        inner = inner_line(self.start, line)
        if inner is None or inner.deeper > 0 or inner.first not in (b"{", b"["):
            return inner
        ending = bytes(inner.text[-1:])
        if self.text.endswith(b"["):
            return inner if ending == b"," or (self.is_flat and ending != b"}") else None
        item_before = b"}," if inner.first == b"{" else b"],"
        return inner if self.is_flat and self.text.endswith(item_before) else None


class Framer:
    """Takes the lines of one channel in order, and hands on each JSON record that they hold."""

    def __init__(self, extractor: Extractor, take: Callable[[memoryview, Place], None]) -> None:
        """`take` is given each record, and raises `ValueError` for invalid JSON."""
        self._extractor = extractor
        self._take = take
        self._open: _Unfinished | None = None
        self._wreck: Start | None = None
        """A broken indented record. The objects in its remaining lines must not pass for records."""
        self._heading: Start | None = None
        """The last line, if it ended in a colon: its time is that of a record on the next."""

    @property
    def pending(self) -> Place | None:
        """Where the text began that later lines may still depend on."""
        start = self._wreck or (self._open.start if self._open else self._heading)
        return start.place if start else None

    @property
    def unfinished(self) -> Place | None:
        return self._open.start.place if self._open and self._open.is_record else None

    def line(self, text: memoryview, place: Place) -> None:
        """Takes the next line, without its newline."""
        if self._open and self._extend(self._open, text, place):
            return
        if not text or (self._wreck and self._is_wreckage(self._wreck, text)):
            return
        if self._heading:
            place, self._heading = _under(self._heading, text, place), None
        if text[0] == _LEFT_BRACE and text[-1] == _RIGHT_BRACE and self._took(text, place):
            return
        if OPENING.search(text):
            self._find_records(text, place)
        else:
            self._read_text(bytes(text), place)

    def is_whole(self, text: bytes) -> bool:
        """Whether a line that lacks its newline needs nothing more."""
        if self._open and (inner := self._open.admit(memoryview(text))):
            return scan(inner.text, 0, self._open.depth).depth == 0
        if OPENING.search(text):
            return b"{" not in text[end_of_whole_objects(text) :]
        return b"\r" in text or bool(_quoted_json(text)) or self._extractor.try_row(_decoded(text)) is True

    def fault_of_last_line(self, text: bytes) -> str | None:
        """Why a line that is not whole is lost, or None if it is unrelated text."""
        if opening := OPENING.search(text):
            return TOO_DEEP if scan(text, opening.start()).depth > MAX_DEPTH else HALF_WRITTEN
        fault = _fault_of_text(text) or self._extractor.try_row(_decoded(text))
        return fault if isinstance(fault, str) else None

    def _took(self, data: memoryview, place: Place) -> bool:
        try:
            self._take(data, place)
        except ValueError:
            return False
        return True

    def _find_records(self, text: memoryview, place: Place) -> None:
        at = 0
        while opening := OPENING.search(text, at):
            begin = opening.start()
            before = bytes(text[at:begin])
            if _MEMBER_NAME.search(before[-_MAX_PREFIX:]):
                self._extractor.skip(place, HEADLESS)
                self._wreck = Start.after(before[: before.index(b'"')][:_MAX_PREFIX], place)
                return
            start = Start.after(before[:_MAX_PREFIX], place)
            # Where a lone carriage return ends each line, a prefix after one has a time of its own.
            if start.prefix and (place.ts is None or (at and b"\r" in before)):
                own = before.rpartition(b"\r")[2][:_MAX_PREFIX]
                place = start.place = structs.replace(place, ts=find_time(_decoded(own)) or place.ts)
            if begin and not at and text[-1] == _RIGHT_BRACE and self._took(text[begin:], place):
                return
            at = self._read_record(text, begin, start, is_first=not at)

    def _read_record(self, text: memoryview, begin: int, start: Start, *, is_first: bool) -> int:
        """Deal with the record that opens at `begin`, and say where the line goes on."""
        reach = scan(text, begin)
        data = text[begin : reach.end]
        if reach.depth > MAX_DEPTH:
            self._extractor.skip(start.place, TOO_DEEP)
            return len(text)
        if reach.depth == 0 and self._took(data, start.place):
            return reach.end
        if is_first and self._took_glued(text[begin:], start.place):
            return len(text)
        if reach.depth == 0:
            self._refuse(start, data)
        else:
            self._open = _Unfinished(start, bytearray(data), reach.depth)
            if reach.in_string:
                self._give_up(self._open, CUT)
        return reach.end

    def _took_glued(self, text: memoryview, place: Place) -> bool:
        """A writer that died in mid-line leaves its successor's first record on that same line."""
        first = _FIRST_KEY.match(text) if text[-1] == _RIGHT_BRACE else None
        again = first and re.compile(re.escape(first[0])).search(text, 1)
        if not again or not self._took(text[again.start() :], place):
            return False
        self._extractor.skip(place, CUT)
        return True

    def _extend(self, record: _Unfinished, line: memoryview, place: Place) -> bool:
        """Add a line to the open record. False where the line is something else."""
        inner = record.admit(line)
        if inner is None:
            self._give_up(record, CUT)
            return False
        if not inner.first:
            return True
        reach = scan(inner.text, 0, record.depth)
        record.text += b"\n"
        record.text += inner.text[: reach.end]
        record.depth = reach.depth
        record.is_flat |= inner.deeper == 0
        if reach.in_string:
            self._give_up(record, CUT)
        elif reach.depth > MAX_DEPTH:
            self._give_up(record, TOO_DEEP)
        elif len(record.text) > MAX_BYTES:
            self._give_up(record, TOO_LONG)
        elif reach.depth == 0:
            self._open = None
            data = memoryview(bytes(record.text))
            if not self._took(data, record.start.place):
                self._refuse(record.start, data)
            self._find_records(inner.text[reach.end :], place)
        return True

    def _refuse(self, start: Start, data: memoryview) -> None:
        """A dict in a traceback's source line, or in prose, deserves no warning."""
        if not start.prefix or (not start.prefix[:1].isspace() and _COUNTS.search(data)):
            self._extractor.skip(start.place, INVALID)

    def _give_up(self, record: _Unfinished, reason: str) -> None:
        self._open = None
        if record.is_record:
            self._extractor.skip(record.start.place, reason)
            self._wreck = record.start if b"\n" in record.text else None

    def _is_wreckage(self, wreck: Start, line: memoryview) -> bool:
        inner = inner_line(wreck, line)
        if inner is None:
            is_over = OPENING.search(line) is not None
        else:
            is_over = inner.deeper <= 0 and inner.first in (b"{", b"[")
            if inner.first == b'"' and inner.deeper < 0:
                wreck.indent += inner.deeper
        if is_over:
            self._wreck = None
        return inner is not None and not is_over

    def _read_text(self, text: bytes, place: Place) -> None:
        if fault := _fault_of_text(text):
            self._extractor.skip(place, fault)
        elif quoted := _quoted_json(text):
            ts = place.ts or find_time(_decoded(text[: text.index(b"{")][:_MAX_PREFIX]))
            for inner in quoted:
                self._find_records(memoryview(inner), structs.replace(place, ts=ts))
        elif text.rstrip().endswith(b":"):
            self._heading = Start(place, text[:_MAX_PREFIX], 0)
        else:
            for row in text.split(b"\r"):
                self._extractor.row(_decoded(row), place)
        if place.line == 1:
            self._extractor.first_line(_decoded(text))


def _under(heading: Start, text: memoryview, place: Place) -> Place:
    if text[0] != _LEFT_BRACE or place.ts is not None:
        return place
    # It begins at the heading, so that it gets the same time when it is rebuilt after a restart.
    begins = heading.place if len(text) == 1 else place
    return structs.replace(begins, ts=find_time(_decoded(heading.prefix)))


def _quoted_json(text: bytes) -> list[bytes]:
    """JSON held in a quoted value, as logfmt writes it."""
    values = []
    for quoted in _QUOTED.findall(text) if b'{\\"' in text else ():
        with suppress(ValueError):
            values.append(str(decode(ANY, quoted)).encode())
    return [value for value in values if OPENING.search(value)]


def _fault_of_text(text: bytes) -> str | None:
    if b"_tokens" in text and _PYTHON_COUNTS.search(text):
        return PYTHON_REPR
    if text.startswith(b"{") and not text.startswith((b"{'", b"{}")):
        return INVALID
    return TOO_DEEP if _DEEP_ARRAY.match(text) else None


def _decoded(text: bytes) -> str:
    return text.decode("utf-8-sig", "replace")
