"""The tables of opencode 1, which stay in a database that opencode 2 has upgraded."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.json import Decoder, encode

from cachetop.collectors.apis.base import Json
from cachetop.collectors.formats.agents.common import activity
from cachetop.collectors.formats.agents.common.calls import warn_of_counts, with_reasoning
from cachetop.collectors.formats.agents.opencode import tables
from cachetop.collectors.formats.agents.opencode.tables import NAME, Model, Row, Tokens
from cachetop.collectors.formats.common.base import Context
from cachetop.collectors.formats.common.whole_files import DatabaseFormat, Query
from cachetop.domain.calls.records import Call, Usage
from cachetop.domain.prompts.jsontext import decode

UNREAD_SESSIONS = (
    "some sessions are only in `session_message`, as a preview of opencode 2 kept them, and are not counted"
)

_HAS_TABLE = "SELECT 1 FROM sqlite_master WHERE name = ?"
_ONLY_IN_THE_NEW_TABLE = """
    SELECT 1 FROM session_message n WHERE type = 'assistant'
        AND NOT EXISTS (SELECT 1 FROM message WHERE session_id = n.session_id) LIMIT 1
"""
_ANSWERS = """
    SELECT m.time_updated, m.id, m.time_created, m.data, m.session_id, s.parent_id, s.directory, s.version
    FROM message m LEFT JOIN session s ON s.id = m.session_id
    WHERE (m.time_updated, m.id) > (?, ?) AND instr(m.data, '"assistant"')
    ORDER BY m.time_updated, m.id LIMIT ?
"""
_MESSAGES_BEFORE = """
    SELECT id, time_created, data FROM message WHERE session_id = ? AND (time_created, id) < (?, ?)
    ORDER BY time_created DESC, id DESC LIMIT 4
"""
_PARTS = """
    SELECT json_extract(data, '$.type'), json_extract(data, '$.tool'), json_extract(data, '$.state.input.filePath'),
        json_extract(data, '$.state.input.command'),
        coalesce(json_extract(data, '$.state.input.subagent_type'), json_extract(data, '$.state.input.name')),
        length(coalesce(json_extract(data, '$.state.output'), json_extract(data, '$.text'), ''))
    FROM part WHERE message_id = ? AND json_valid(data) ORDER BY id
"""
_PRUNINGS = """
    SELECT DISTINCT CAST(json_extract(data, '$.state.time.compacted') AS INTEGER) FROM part
    WHERE session_id = ? AND instr(data, '"compacted"') AND json_valid(data)
"""


class _Error(Struct):
    name: str | None = None


class _Message(Struct, rename={"model_id": "modelID", "provider_id": "providerID"}):
    role: str | None = None
    tokens: Tokens | None = None
    model_id: str | None = None
    provider_id: str | None = None
    agent: str | None = None
    variant: str | None = None
    summary: object = None
    """True on the answer that sums up the conversation, to compact it."""
    error: _Error | None = None


_MESSAGE = Decoder(_Message, strict=False)


def read(query: Query, context: Context) -> Iterator[list[Call]]:
    """Calls are the assistant's messages that used any tokens."""
    state: Json = context.memory.setdefault(NAME, {})
    tables.name_sessions("session", query, state, context)
    for rows in tables.changed_rows(_ANSWERS, query, state):
        yield tables.calls_in(rows, partial(_read_answer, query=query, prunings={}, context=context), context)
    is_between_versions = query(_HAS_TABLE, ("session_message",)) and not query(_HAS_TABLE, ("session_v2",))
    if is_between_versions and query(_ONLY_IN_THE_NEW_TABLE, ()):
        context.warn(UNREAD_SESSIONS)


def bills_at(times: list[int], query: Query) -> set[tuple[int, int, int, int]]:
    """The time and the prompt's counts of each call that began at one of these times. Without the table, none."""
    bills = set()
    if times and query(_HAS_TABLE, ("message",)):
        select = "SELECT time_created, data FROM message WHERE time_created IN (SELECT value FROM json_each(?))"
        for created, data in query(select, (encode(times).decode(),)):
            with suppress(ValueError):
                if usage := _usage_of(_decoded(data)):
                    bills.add((created, usage.uncached, usage.read, usage.write))
    return bills


def _decoded(data: object) -> _Message:
    return decode(_MESSAGE, tables.bytes_of(data))


def _usage_of(message: _Message) -> Usage | None:
    if message.role != "assistant" or (tokens := message.tokens) is None:
        return None
    beyond_prompt = tokens.total - sum(tokens.prompt) if tokens.total else None
    output = with_reasoning(tokens.output or 0, tokens.reasoning, beyond_prompt, message.model_id)
    return Usage(*tokens.prompt, output) if any(tokens.prompt) or output else None


def _read_answer(row: Row, query: Query, prunings: dict[str, list[int]], context: Context) -> Call | None:
    message = _decoded(row.data)
    if (usage := _usage_of(message)) is None:
        warn_of_counts(NAME, message.role, tables.bytes_of(row.data), context)
        return None
    if row.session not in prunings:
        prunings[row.session] = [time for (time,) in query(_PRUNINGS, (row.session,)) if time]
    model = Model(message.model_id, message.provider_id, message.variant)
    noted = _activity_before(row, query, prunings[row.session], context)
    return tables.call_of(row, usage, model, message.agent, noted, is_summary=message.summary is True)


def _activity_before(row: Row, query: Query, prunings: list[int], context: Context) -> Json | None:
    """What happened from the session's previous call onwards. The results of tools are parts of that call's message."""
    thread: Json = {}
    for message_id, created, data in query(_MESSAGES_BEFORE, (row.session, row.created, row.id)):
        with suppress(ValueError):
            message = _decoded(data)
            if message.error:
                activity.note_event(thread, "interrupt" if message.error.name == "MessageAbortedError" else "api_error")
            elif message.summary is True:
                activity.note_event(thread, "compacted")
            _note_parts(query(_PARTS, (message_id,)), message, thread, row.directory, context)
            if _usage_of(message):
                if any(created < time <= row.created for time in prunings):
                    activity.note_event(thread, "microcompact")
                break
    return thread.get("pending")


def _note_parts(parts: list[Any], message: _Message, thread: Json, cwd: str | None, context: Context) -> None:
    for kind, tool, path, command, name, size in parts:
        if kind == "text" and message.role == "user":
            activity.note_prompt(thread, size)
        elif kind == "tool" and tool == "task":
            activity.note_addition(thread, "subagent", str(name or tool), size)
        elif kind == "tool" and tool == "skill":
            activity.note_addition(thread, "skill", "", size, activity.text_key(name, context))
            activity.note_event(thread, "skill")
        elif kind == "tool":
            named, text = activity.tool_name(str(tool), path, encode(command), cwd, context)
            activity.note_addition(thread, "tool_result", named, size, text)


FORMAT = DatabaseFormat(NAME, frozenset({"session", "message", "part"}), read, tables.FILE_NAME, roots=tables.roots)
