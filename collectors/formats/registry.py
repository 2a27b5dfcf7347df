"""Recognise a JSON record by its content, wherever in a structured log it stands."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Raw, ValidationError
from msgspec.json import Decoder

from cachetop.collectors.formats import bare, claude_code, exchange
from cachetop.collectors.formats.base import BrokenRecord, Context, Format, Record, opens_with
from cachetop.domain.jsontext import ANY, decode
from cachetop.domain.records import Call

# The first to claim a record has it, so formats that hold a response come before the response itself.
FORMATS = (
    claude_code.FORMAT,
    exchange.FORMAT,
    bare.BODY,
)
MAX_DEPTH = 8

_ITEMS = Decoder(list[Raw])
_MAY_HOLD_A_CALL = re.compile(rb"oken|response")
# What a model was told can quote anything, usage included.
_PROMPT_MEMBERS = frozenset({"messages", "contents", "system", "tools", "prompt", "toolUseResult"})


def read_record(data: bytes | memoryview, context: Context) -> list[Call] | None:
    """The calls in one JSON object, or None where it holds nothing of ours.

    Raises `BrokenRecord` for one of ours that cannot be used, and another `ValueError` for text that is not
    one JSON object.
    """
    try:
        if claude_code.NAME in context.memory:
            calls = claude_code.read_expected(data, context)
            if calls is not None:
                return calls
        try:
            record = Record.parse(data)
        except ValidationError:
            raise ValueError("not a JSON object") from None
        return _search(record, context, MAX_DEPTH)
    except ValidationError as error:
        raise BrokenRecord(str(error)) from None


def is_companion(path: Path) -> bool:
    """Whether a scan of a folder should pass over this file without a word."""
    return path.name.endswith(".meta.json")


def _search(record: Record, context: Context, depth: int) -> list[Call] | None:
    for log_format in FORMATS:
        if (calls := _read_as(log_format, record, context)) is not None:
            return calls
    # Loose usage comes last, since a line often repeats the counts of a response that it also holds.
    inner = None
    for name, member in record.members.items():
        if name not in _PROMPT_MEMBERS and name != "usage":
            for child in _objects_in(member, record, depth):
                if (calls := _search(child, context, depth - 1)) is not None:
                    inner = (inner or []) + calls
    return inner or _read_as(bare.USAGE, record, context) or inner


def _read_as(log_format: Format, record: Record, context: Context) -> list[Call] | None:
    calls = log_format.read(record, context)
    if calls is not None:
        context.met(log_format.name)
    return calls


def _objects_in(member: Raw, outer: Record, depth: int) -> Iterator[Record]:
    if depth <= 0 or not _MAY_HOLD_A_CALL.search(member):
        return
    if opens_with(member, b"{"):
        yield Record.parse(member, outer)
    elif opens_with(member, b"["):
        for item in decode(_ITEMS, member):
            yield from _objects_in(item, outer, depth - 1)
    elif opens_with(member, b'"'):
        text = str(decode(ANY, member))
        try:
            yield Record.parse(text[text.index("{") : text.rindex("}") + 1].encode(), outer)
        except ValueError:
            return
