"""Changes one place in a JSON document, and leaves every other byte as it was.

Text here is Latin-1, a character for each byte, which makes it a plain copy of the request.
"""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from cachetop.collectors.capture.exchanges.jsonbytes import encode

Steps = tuple[str | int, ...]
"""Keys and indexes, from a value down to one inside it."""
_SPACE = r"[ \t\r\n]*"
_OPENING = re.compile(rf"{_SPACE}([\[{{]){_SPACE}")
_KEY = re.compile(rf'("[^"\\]*(?:\\.[^"\\]*)*"){_SPACE}:{_SPACE}')
_SEPARATOR = re.compile(rf"{_SPACE}(?:,{_SPACE}|([\]}}]))")
scan = json.JSONDecoder().raw_decode


class Span(NamedTuple):
    """Where one member of an object, or one item of a list, stands."""

    key: str | int
    start: int
    value: int
    """Where it starts without its key."""
    end: int


class Splice(NamedTuple):
    start: int
    end: int
    text: str


def spelled(value: object) -> str:
    return encode(value).decode("latin-1")


def decoded(text: str) -> Any:
    return scan(text)[0] if text.isascii() else json.loads(text.encode("latin-1"))


def spans_in(text: str, at: int = 0, end_of: Callable[[Any, int], int] | None = None) -> tuple[list[Span], int]:
    """What the object or list at `at` holds, and where it ends. Raises `ValueError`.

    `end_of` takes a key and the start of its value, for a caller who knows the end without parsing the value.
    """
    spans, (at, closing) = list[Span](), before_values(text, at)
    if text.startswith(closing, at):
        return spans, at + 1
    while True:
        key: str | int = len(spans)
        value = at
        if closing == "}":
            if not (named := _KEY.match(text, at)):
                raise ValueError("a member has no key")
            key, value = scan(named[1])[0] if "\\" in named[1] else named[1][1:-1], named.end()
        end = end_of(key, value) if end_of else scan(text, value)[1]
        spans.append(Span(key, at, value, end))
        at, goes_on = after_value(text, end, closing)
        if not goes_on:
            return spans, at


def before_values(text: str, at: int) -> tuple[int, str]:
    """Where the content of the object or list at `at` starts, and the bracket that ends it. Raises `ValueError`."""
    if not (opening := _OPENING.match(text, at)):
        raise ValueError("neither an object nor a list")
    return opening.end(), "}" if opening[1] == "{" else "]"


def after_value(text: str, end: int, closing: str) -> tuple[int, bool]:
    """What follows the comma or bracket after a value, and whether it was a comma. Raises `ValueError`."""
    if not (separator := _SEPARATOR.match(text, end)) or separator[1] not in (None, closing):
        raise ValueError("a value is followed by neither a comma nor an end")
    return separator.end(), not separator[1]


def span_at(text: str, steps: Steps) -> Span:
    """Raises `LookupError` where there is no such value."""
    span = Span(0, 0, 0, len(text))
    for step in steps:
        span = {inner.key: inner for inner in spans_in(text, span.value)[0]}[step]
    return span


def setting(spans: list[Span], end: int, key: str | int, value: str | None) -> Splice:
    """Gives a key this value, or with None takes it out. `spans` and `end` are as `spans_in` returns them."""
    found = [at for at, span in enumerate(spans) if span.key == key]
    if len(found) > 1:
        raise ValueError("a key stands twice")
    if not found:
        member = "" if value is None else f"{',' if spans else ''}{spelled(key)}:{value}"
        return Splice(end - 1, end - 1, member)
    at, span = found[0], spans[found[0]]
    if value is not None:
        return Splice(span.value, span.end, value)
    if at:
        return Splice(spans[at - 1].end, span.end, "")
    return Splice(span.start, spans[1].start if len(spans) > 1 else span.end, "")


def with_value(text: str, steps: Steps, value: str | None) -> str:
    """The document with this value at those steps, or with None without what stands there."""
    holder = span_at(text, steps[:-1]).value
    return spliced(text, [setting(*spans_in(text, holder), steps[-1], value)])


def spliced(text: str, splices: Iterable[Splice]) -> str:
    pieces, at = list[str](), 0
    for start, end, new in sorted(splices):
        pieces += (text[at:start], new)
        at = end
    return "".join([*pieces, text[at:]])


def spliced_bytes(body: bytes, splices: Iterable[Splice]) -> bytes:
    """As `spliced`, with one copy of a whole request in place of three."""
    pieces, view, at = list[bytes | memoryview](), memoryview(body), 0
    for start, end, new in sorted(splices):
        pieces += (view[at:start], new.encode("latin-1"))
        at = end
    return b"".join([*pieces, view[at:]])
