"""Where one session stands, from the two ends of its transcript. It takes no history, and no longer for a long file."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import ValidationError

from cachetop.collectors.apis.anthropic import Bill, platform_of
from cachetop.collectors.apis.base import Json, checked, dig
from cachetop.collectors.apis.endpoints import maker_of
from cachetop.collectors.formats.agents.claude_code.activity import RECAP, note_line
from cachetop.collectors.formats.agents.claude_code.lines import LINE, NAME, Line, Message
from cachetop.collectors.formats.agents.common.activity import details_of
from cachetop.collectors.formats.agents.common.folders import project_name
from cachetop.collectors.formats.common.base import Context
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.records import Call
from cachetop.domain.causes.loss import prefix_usage
from cachetop.domain.prompts.jsontext import decode
from cachetop.domain.prompts.rules import FIVE_MINUTES, ONE_HOUR

MOST_READ = 16 * 2**20
"""Bytes, from either end. What lies further in is not known."""
_READ_AT_ONCE = 2**17
_SIDE_CALLS = "subagents/model-calls/calls.jsonl.record"


class Standing(NamedTuple):
    turn: Call
    """The session's latest."""
    ttl: int
    last_use: float
    """The latest moment at which its cached prefix may have been read."""


def standing_of(path: Path) -> Standing | None:
    """None where the next prompt may not go on from the latest turn, or the transcript leaves that in doubt."""
    since: Json = {}
    context, latest, last_use, is_answered = Context(path=str(path), keep_text=False), None, 0.0, False
    for line in _own(_lines_from_the_end(path)):
        call = _call_in(line)
        if latest is None and call is None:
            note_line(line, since, context)
            details = details_of(since.pop("pending", None))
            if details.compacted or details.cleared or "microcompact" in details.events:
                return None
            # A prompt or a result with no answer yet has been sent, and has renewed or rewritten the cache.
            if any(addition.kind in ("user", "tool_result") for addition in details.additions):
                last_use, is_answered = max(last_use, parse_time(line.timestamp) or float("inf")), True
            elif line.subtype == RECAP:
                last_use = max(last_use, parse_time(line.timestamp) or 0)
        elif call and latest is None:
            assert isinstance(line.message, Message)
            if call.ts is None or (line.message.stop_reason == "tool_use" and not is_answered):
                return None  # A tool is still running, and its result goes out whatever becomes of the prompt.
            latest, last_use = call, max(last_use, call.ts)
        if latest and call and (usage := prefix_usage(call)).write:
            ttl = ONE_HOUR if usage.write_1h else FIVE_MINUTES
            return Standing(latest, ttl, max(last_use, _last_reread(path, latest)))
    return None


def first_turn(path: Path) -> Call | None:
    """With what was said before it."""
    thread: Json = {}
    context = Context(path=str(path), keep_text=False)
    with path.open("rb") as file:
        for line in _own(iter(lambda: file.readline(MOST_READ) if file.tell() < MOST_READ else b"", b"")):
            if call := _call_in(line):
                call.details = details_of(thread.get("pending"), call.details)
                return call
            note_line(line, thread, context)
    return None


def _last_reread(path: Path, turn: Call) -> float:
    """Calls that are no turns, such as those that keep the cache warm, have a file of their own."""
    with suppress(FileNotFoundError):
        for line in _decoded(_lines_from_the_end(path.with_suffix("") / _SIDE_CALLS)):
            if (ts := parse_time(line.timestamp) or 0) < (turn.ts or 0):
                break
            counts = line.attachment and dig(line.attachment.came, "usage")
            if counts and checked(counts, Bill).total().cached >= prefix_usage(turn).cached:
                return ts
    return 0.0


def _call_in(line: Line) -> Call | None:
    message = line.message
    if line.type != "assistant" or not isinstance(message, Message) or message.usage is None:
        return None
    if line.is_api_error_message or not (usage := message.usage.total()).prompt:
        return None
    return Call(
        id=message.id or line.uuid or "",
        usage=usage,
        ts=parse_time(line.timestamp),
        provider=platform_of(message.id) or maker_of(message.model) or "unknown",
        model=message.model,
        service=project_name(line.cwd),
        session=line.session_id,
        details=details_of(None, message.usage.details(None, None), agent=NAME),
    )


def _own(lines: Iterator[bytes]) -> Iterator[Line]:
    return (line for line in _decoded(lines) if not (line.is_sidechain or line.agent_id))


def _decoded(lines: Iterator[bytes]) -> Iterator[Line]:
    """Raises `ValueError` at a line that is no JSON, such as one that is still being written."""
    for data in filter(bytes.strip, lines):
        try:
            yield decode(LINE, data)
        except ValidationError:
            if b'"usage"' in data:
                raise


def _lines_from_the_end(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        size = end = file.seek(0, os.SEEK_END)
        unfinished = b""
        while end and size - end < MOST_READ:
            # The stretch grows with a long line, so that the line is copied only a few times.
            start = file.seek(max(0, end - max(_READ_AT_ONCE, len(unfinished))))
            unfinished, *lines = (file.read(end - start) + unfinished).split(b"\n")
            yield from reversed(lines)
            end = start
        if not end:
            yield unfinished
