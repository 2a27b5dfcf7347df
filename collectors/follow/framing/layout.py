"""Tells the inner lines of an indented JSON record from the lines of the log round it."""

import re

from msgspec import Struct

from cachetop.collectors.follow.framing.extractor import Place

_STRING = rb'"(?:[^"\\]++|\\.?)*+(?:"|$)'
_SCALAR = rb"(?:%b|-?\d[\d.]*+(?:[eE][-+]?\d+)?|true|false|null|NaN|-?Infinity)" % _STRING
_JSON_LINE = re.compile(
    rb"""[\s,\[]*+ (?:
        $ | \}
        | \{ \s* (?: ["}] | $ )         # an object opens
        | %b \s* :                      # a member
        | %b? [\s\]}]*+ (?: , | $ )     # an item or the end of an array, unlike `[42] text`
    )"""
    % (_STRING, _SCALAR),
    re.VERBOSE,
)
_NO_PREFIX = re.compile(rb"(?:\xef\xbb\xbf)?[\s\[\],]*")
_INDENT = re.compile(rb"[ \t]*")
_WORD = re.compile(rb"\S+")
_DIGITS = re.compile(rb"\d+")


class Start(Struct, gc=False):
    """How a record began."""

    place: Place
    prefix: bytes
    """The text before it. Empty where that is only the punctuation of an array."""
    indent: int

    @classmethod
    def after(cls, before: bytes, place: Place) -> "Start":
        if _NO_PREFIX.fullmatch(before):
            return cls(place, b"", _indent(before))
        return cls(place, before, max(0, len(before) - len(before.rstrip()) - 1))


class InnerLine(Struct, gc=False):
    """A line that looks like JSON, less any margin."""

    text: memoryview
    first: bytes
    """Its first character after the indent."""
    deeper: int
    """By how much it is indented beyond the record's opening brace."""


def inner_line(start: Start, line: memoryview) -> InnerLine | None:
    """The line as part of the record that began at `start`, or None where it cannot be that."""
    margin, base = _margin(start, line) if start.prefix else (0, start.indent)
    text = line[margin:]
    if not _JSON_LINE.match(text):
        return None
    indent = _indent(text)
    return InnerLine(text, bytes(text[indent : indent + 1]), indent - base)


def _margin(start: Start, line: memoryview) -> tuple[int, int]:
    """Where the prefix ends that `kubectl logs --timestamps` and the like repeat, and the indent after it."""
    end = 0
    theirs = _WORD.finditer(line)
    for ours in start.prefix.split():
        word = next(theirs, None)
        if not word or _DIGITS.sub(b"0", word[0]) != _DIGITS.sub(b"0", ours):
            return end, 0
        end = word.end() + 1
    return end, start.indent


def _indent(text: bytes | memoryview) -> int:
    spaces = _INDENT.match(text)
    return spaces.end() if spaces else 0
