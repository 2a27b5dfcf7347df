"""Finds the JSON records in lines of text: after a prefix, in an array, or indented over many lines."""

import re
from collections.abc import Callable

from msgspec import Struct, structs

from cachetop.collectors.follow.brackets import MAX_BYTES, MAX_DEPTH, OPENING, end_of_whole_objects, scan
from cachetop.collectors.follow.harvest import Harvest, Place
from cachetop.collectors.times import find_time

CUT = "the JSON record is cut short"
INVALID = "not valid JSON"
PYTHON_REPR = "a printed Python object, not JSON; log json.dumps() of it"
TOO_DEEP = f"JSON nested more than {MAX_DEPTH} levels deep"
TOO_LONG = f"longer than the limit of {MAX_BYTES // 2**20} MB"

_LEFT_BRACE, _RIGHT_BRACE = b"{}"
_MAX_PREFIX = 400
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_SCALAR = rb"(?:%b|-?\d[\d.]*+(?:[eE][-+]?\d+)?|true|false|null|NaN|-?Infinity)" % _STRING
_INNER_LINE = re.compile(
    rb'[\s,\[]*+(?:$|\{\s*(?:["}]|$)|%b\s*:|%b?[\s\]}]*+(?:,|$))' % (_STRING, _SCALAR)
)  # fmt: skip
_INDENT = re.compile(rb"[ \t]*")
_NO_PREFIX = re.compile(rb"(?:\xef\xbb\xbf)?[\s\[\],]*")
_MEMBER_NAME = re.compile(rb'"\s*:[\s\[]*$')
_DEEP_ARRAY = re.compile(rb"(?:\s*\[){%d}" % (MAX_DEPTH + 1))
_FIRST_MEMBER = re.compile(rb'\{\s*"[^"]{1,40}"')
_COUNTS = re.compile(rb'[tT]oken(?:s|Count)"')
_PYTHON_COUNTS = re.compile(rb"(?:\{'|\bUsage\().{0,400}?(?:input|prompt)_tokens(?:': |=)\d")
_WORD = re.compile(rb"\S+ *")
_DIGITS = re.compile(rb"\d+")


class _Start(Struct, gc=False):
    """How a record began."""

    place: Place
    prefix: bytes
    indent: int


class _Unfinished(Struct):
    start: _Start
    text: bytearray
    depth: int
    is_flat: bool = False
    """Its inner lines are not indented."""


class Framer:
    def __init__(self, harvest: Harvest, take: Callable[[memoryview, Place], None]) -> None:
        """`take` is given each record, and raises `ValueError` for invalid JSON."""
        self._harvest = harvest
        self._take = take
        self._open: _Unfinished | None = None
        self._wreck: _Start | None = None
        """A broken indented record. The objects in its remaining lines must not pass for records."""

    @property
    def pending(self) -> Place | None:
        """Where the text began that later lines may still belong to."""
        start = self._open.start if self._open else self._wreck
        return start.place if start else None

    @property
    def unfinished(self) -> Place | None:
        return self._open.start.place if self._open and _was_record(self._open) else None

    def line(self, text: memoryview, place: Place) -> None:
        if self._open and self._extend(self._open, text, place):
            return
        if self._wreck and self._is_wreckage(self._wreck, text):
            return
        if not text or (text[0] == _LEFT_BRACE and text[-1] == _RIGHT_BRACE and self._took(text, place)):
            return
        if OPENING.search(text):
            self._find_records(text, place)
        else:
            self._read_text(bytes(text), place)

    def is_whole(self, text: memoryview) -> bool:
        """Whether a line that lacks its newline needs nothing more."""
        if self._open and (inner := _inner_line(self._open, text)) is not None:
            return scan(inner, 0, self._open.depth).depth == 0
        if end := end_of_whole_objects(text):
            return b"{" not in bytes(text[end:])
        return not OPENING.search(text) and self._harvest.is_whole_row(_decoded(text))

    def _took(self, data: memoryview, place: Place) -> bool:
        try:
            self._take(data, place)
        except ValueError:
            return False
        return True

    def _find_records(self, text: memoryview, place: Place) -> None:
        at, indent = 0, _indent(text)
        while opening := OPENING.search(text, at):
            begin = opening.start()
            prefix = bytes(text[at:begin]).lstrip(b"\0")[:_MAX_PREFIX]
            if not _NO_PREFIX.fullmatch(prefix):
                place = structs.replace(place, ts=find_time(_decoded(prefix)) or place.ts)
            start = _Start(place, prefix, indent)
            if _MEMBER_NAME.search(prefix):
                self._harvest.skip(place, "the start of the JSON record is missing")
                self._wreck = _Start(place, b"", 0)
                return
            if begin and not at and text[-1] == _RIGHT_BRACE and self._took(text[begin:], place):
                return
            at = self._read_record(text, begin, start)

    def _read_record(self, text: memoryview, begin: int, start: _Start) -> int:
        """Deal with the record that opens at `begin`, and say where the line goes on."""
        reach = scan(text, begin)
        data = text[begin : reach.end]
        if reach.depth > MAX_DEPTH:
            self._harvest.skip(start.place, TOO_DEEP)
            return len(text)
        if reach.depth == 0 and self._took(data, start.place):
            return reach.end
        if self._took_glued(text[begin:], start):
            return len(text)
        if reach.depth and not reach.in_string:
            self._open = _Unfinished(start, bytearray(data), reach.depth)
        elif _is_meant_as_record(start, data, is_cut=reach.in_string):
            self._harvest.skip(start.place, CUT if reach.in_string else INVALID)
        return reach.end

    def _took_glued(self, text: memoryview, start: _Start) -> bool:
        """A writer that died in mid-line leaves its successor's first record on that same line."""
        first = _FIRST_MEMBER.match(text)
        if not first or text[-1] != _RIGHT_BRACE or start.prefix.rstrip().endswith((b"[", b",")):
            return False
        again = re.compile(re.escape(first[0])).search(text, 1)
        if not again or not self._took(text[again.start() :], start.place):
            return False
        self._harvest.skip(start.place, CUT)
        return True

    def _extend(self, record: _Unfinished, text: memoryview, place: Place) -> bool:
        """Add a line to the open record. False where the line is something else."""
        inner = _inner_line(record, text)
        if inner is None:
            self._give_up(record, CUT)
            return False
        reach = scan(inner, 0, record.depth)
        record.text += b"\n"
        record.text += inner[: reach.end]
        record.depth = reach.depth
        record.is_flat |= len(inner) > 0 and _indent(inner) <= record.start.indent
        if reach.in_string:
            self._give_up(record, CUT)
        elif reach.depth > MAX_DEPTH:
            self._give_up(record, TOO_DEEP)
        elif len(record.text) > MAX_BYTES:
            self._give_up(record, TOO_LONG)
        elif reach.depth == 0:
            self._open = None
            data = memoryview(bytes(record.text))
            if not self._took(data, record.start.place) and _is_meant_as_record(record.start, data):
                self._harvest.skip(record.start.place, INVALID)
            self._find_records(inner[reach.end :], place)
        return True

    def _give_up(self, record: _Unfinished, reason: str) -> None:
        self._open = None
        if _was_record(record):
            self._harvest.skip(record.start.place, reason)
            self._wreck = record.start if b"\n" in record.text else None

    def _is_wreckage(self, wreck: _Start, text: memoryview) -> bool:
        inner = _without_margin(text, wreck.prefix)
        is_member = inner[_indent(inner) :][:1] == b'"'
        if (is_member or _indent(inner) > wreck.indent) and _INNER_LINE.match(inner):
            return True
        if OPENING.search(text) or inner[wreck.indent :][:1] == b"}":
            self._wreck = None
        return False

    def _read_text(self, text: bytes, place: Place) -> None:
        if b"_tokens" in text and _PYTHON_COUNTS.search(text):
            self._harvest.skip(place, PYTHON_REPR)
        elif text.startswith(b"{") and not text.startswith(b"{'"):
            self._harvest.skip(place, INVALID)
        elif _DEEP_ARRAY.match(text):
            self._harvest.skip(place, TOO_DEEP)
        else:
            for row in text.split(b"\r"):
                self._harvest.row(_decoded(row), place)


def _inner_line(record: _Unfinished, text: memoryview) -> memoryview | None:
    """The line as part of the open record, or None where it cannot be that."""
    inner = _without_margin(text, record.start.prefix)
    if not _INNER_LINE.match(inner):
        return None
    indent = _indent(inner)
    is_sibling = indent <= record.start.indent and inner[indent:][:1] in (b"{", b"[")
    if is_sibling and not (record.is_flat or inner[-1:] == b","):
        return None
    return inner


def _without_margin(text: memoryview, prefix: bytes) -> memoryview:
    """Drop what `kubectl logs --timestamps` and the like repeat on each line of a record."""
    if _NO_PREFIX.fullmatch(prefix):
        return text
    at = 0
    for ours, theirs in zip(_WORD.finditer(prefix), _WORD.finditer(text), strict=False):
        word = theirs[0].rstrip()
        if theirs.start() > at + len(ours[0]) or _DIGITS.sub(b"0", word) != _DIGITS.sub(
            b"0", ours[0].rstrip()
        ):
            break
        at = theirs.start() + len(word) + 1
    return text[at:]


def _was_record(record: _Unfinished) -> bool:
    """False for a brace at the end of a line of prose or code."""
    return b'"' in record.text and _is_meant_as_record(record.start, record.text, is_cut=True)


def _is_meant_as_record(start: _Start, text: memoryview | bytearray, *, is_cut: bool = False) -> bool:
    """Whether invalid JSON deserves a warning. A dict in a traceback's source line does not."""
    if _NO_PREFIX.fullmatch(start.prefix):
        return True
    return not start.indent and (is_cut or _COUNTS.search(text) is not None)


def _indent(text: memoryview) -> int:
    spaces = _INDENT.match(text)
    return spaces.end() if spaces else 0


def _decoded(text: bytes | memoryview) -> str:
    return str(text, "utf-8-sig", "replace")
