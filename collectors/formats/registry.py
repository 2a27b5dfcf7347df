"""Recognise a JSON record by its content, wherever in a structured log it stands."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Raw, ValidationError
from msgspec.json import Decoder

from cachetop.collectors.formats import (
    bare,
    batch,
    bedrock_log,
    claude_code,
    codex,
    exchange,
    gemini_cli,
    har,
    litellm,
    otel,
    raw_bodies,
)
from cachetop.collectors.formats.base import BrokenRecord, Context, Format, Record, opens_with
from cachetop.domain.jsontext import ANY, decode
from cachetop.domain.records import Call

# The first to claim a record has it, so formats that hold a response come before the response itself.
FORMATS = (
    claude_code.FORMAT,
    codex.FORMAT,
    gemini_cli.FORMAT,
    raw_bodies.FORMAT,
    har.FORMAT,
    litellm.FORMAT,
    bedrock_log.FORMAT,
    otel.FORMAT,
    batch.FORMAT,
    exchange.FORMAT,
    bare.BODY,
)
# A line often repeats the counts of a response that it also holds.
_LAST_RESORT = (bare.USAGE,)
MAX_DEPTH = 8

_ITEMS = Decoder(list[Raw])
_MAY_HOLD_A_CALL = re.compile(rb"oken|response")
# What a model was told can quote anything, usage included.
_PROMPT_MEMBERS = frozenset({"messages", "contents", "system", "tools", "prompt", "toolUseResult"})
_ROLL_UPS = ("total", "cumulative")


def read_record(data: bytes | memoryview, context: Context) -> list[Call] | None:
    """The calls in one JSON object, or None where it holds nothing of ours.

    Raises `BrokenRecord` for one of ours that cannot be used, and another `ValueError` for text that is not
    one JSON object.
    """
    context.faults.clear()
    try:
        record = Record.parse(data)
    except ValidationError:
        raise ValueError("not a JSON object") from None
    try:
        calls = _search(record, FORMATS, context, MAX_DEPTH)
        return _search(record, _LAST_RESORT, context, MAX_DEPTH) if calls is None else calls
    except ValidationError as error:
        raise BrokenRecord(str(error)) from None


def is_companion(path: Path) -> bool:
    """Whether a scan of a folder should pass over this file without a word."""
    return path.name.endswith(".meta.json") or raw_bodies.is_paired(path)


def _search(record: Record, formats: Sequence[Format], context: Context, depth: int) -> list[Call] | None:
    for log_format in formats:
        if (calls := log_format.read(record, context)) is not None:
            context.met(log_format.name)
            return calls
    found = None
    for name, member in record.members.items():
        if name in _PROMPT_MEMBERS or name.lower().startswith(_ROLL_UPS):
            continue
        for child in _objects_in(member, record, depth):
            if (calls := _search(child, formats, context, depth - 1)) is not None:
                found = found or []
                found += calls
        if found and formats is _LAST_RESORT:
            break  # Counts under a second name are the same call's.
    return found


def _objects_in(member: Raw, outer: Record, depth: int) -> Iterator[Record]:
    if depth <= 0 or not _MAY_HOLD_A_CALL.search(member):
        return
    if opens_with(member, b"{"):
        yield Record.parse(member, outer)
    elif opens_with(member, b"["):
        for item in decode(_ITEMS, member):
            yield from _objects_in(item, outer, depth - 1)
    elif memoryview(member)[:7].tobytes().startswith((b'"event:', b'"data:')):
        yield Record(member, {"response": member}, outer)
    elif opens_with(member, b'"'):
        text = str(decode(ANY, member))
        with suppress(ValueError):
            yield Record.parse(text[text.index("{") : text.rindex("}") + 1].encode(), outer)
