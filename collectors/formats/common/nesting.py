"""The objects inside a record, and which of them cannot hold a call."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from msgspec import Raw
from msgspec.json import Decoder

from cachetop.collectors.apis.count_names import words_of
from cachetop.collectors.formats.common.base import Record, opens_with
from cachetop.domain.prompts.jsontext import ANY, decode

MAX_DEPTH = 8

_ITEMS = Decoder(list[Raw])
_MAY_HOLD_A_CALL = re.compile(rb"oken|response|usage")
_NAMES_COUNTS = ("usage", "Usage", "tokens")
# What a model or a tool was told, and what a tool answered, can quote anything.
_SENT = frozenset({"messages", "contents", "system", "prompt", "input", "inputs", "args", "arguments"})
_QUOTING_WORDS = frozenset({"tool", "tools", "function", "history", "previous", "prev", "observation"})
_BODIES = frozenset({"body", "data", "json", "payload", "content"})
_KINDS = ("type", "role", "event", "kind", "event_type", "eventName", "event.name", "object")
_RESULT_WORDS = frozenset({"result", "results", "output", "response", "return", "end", "complete", "completed"})
_LONGEST_KIND = 80
_SHORTEST_CALL = 24


def inner_records(record: Record, depth: int, without: str | None = None) -> Iterator[list[Record]]:
    """The objects in each member that may hold a call, as JSON, in lists or within text.

    The member named `without` is passed over.
    """
    if depth <= 0:
        return
    for name, member in record.members.items():
        if len(member) < _SHORTEST_CALL or name == without or _quotes(name, record.name):
            continue
        if name == "request" and "response" in record:
            continue
        if not (_MAY_HOLD_A_CALL.search(member) or name.endswith(_NAMES_COUNTS)):
            continue
        if is_tool_result(record):
            return
        if found := list(_objects_in(member, record, name, depth)):
            yield found


def messages_of(record: Record, depth: int) -> list[Record]:
    """The messages of a conversation, which `inner_records` passes over."""
    member = record.members.get("messages")
    return list(_objects_in(member, record, "messages", depth)) if member is not None else []


def kind_of(record: Record) -> str:
    """What a record calls itself, such as `llm.response`."""
    for name in () if record.members.keys().isdisjoint(_KINDS) else _KINDS:
        member = record.members.get(name)
        if member is not None and len(member) < _LONGEST_KIND and opens_with(member, b'"'):
            return str(record.get(name))
    return ""


def is_tool_result(record: Record) -> bool:
    """Whether the record calls itself what a tool answered."""
    words = set(words_of(kind_of(record)))
    if "function" in words:  # Serverless platforms call their own logs so.
        return not words.isdisjoint(("result", "output", "response"))
    return "tool" in words and (len(words) == 1 or not words.isdisjoint(_RESULT_WORDS))


@lru_cache(maxsize=1024)
def _quotes(name: str, outer_name: str) -> bool:
    words = words_of(name)
    is_of_request = not {"request", "req"}.isdisjoint(words + words_of(outer_name))
    is_quoted = not _QUOTING_WORDS.isdisjoint(words) and "metadata" not in words
    return name in _SENT or is_quoted or (is_of_request and not _BODIES.isdisjoint(words))


def _objects_in(member: Raw, outer: Record, name: str, depth: int, *, listed: bool = False) -> Iterator[Record]:
    if opens_with(member, b"{"):
        yield Record.parse(member, outer, name, listed=listed)
    elif opens_with(member, b"["):
        for item in decode(_ITEMS, member) if depth > 1 else ():
            if _MAY_HOLD_A_CALL.search(item):
                yield from _objects_in(item, outer, name, depth - 1, listed=True)
    elif memoryview(member)[:7].tobytes().startswith((b'"event:', b'"data:')):
        yield Record(member, {"response": member}, outer, name, listed)
    elif opens_with(member, b'"'):
        text = str(decode(ANY, member))
        with suppress(ValueError):
            yield Record.parse(text[text.index("{") : text.rindex("}") + 1].encode(), outer, name, listed=listed)
