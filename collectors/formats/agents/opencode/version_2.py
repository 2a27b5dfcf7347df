"""The tables of opencode 2."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from msgspec import Struct, field
from msgspec.json import Decoder, encode

from cachetop.collectors.apis.base import Json, as_object, dig, elapsed_ms, label, objects
from cachetop.collectors.formats.agents.common import activity
from cachetop.collectors.formats.agents.common.calls import warn_of_unread_answer
from cachetop.collectors.formats.agents.opencode import tables
from cachetop.collectors.formats.agents.opencode.tables import NAME, Model, Row, Tokens
from cachetop.collectors.formats.agents.opencode.version_1 import bills_at
from cachetop.collectors.formats.common.base import Context
from cachetop.collectors.formats.common.whole_files import DatabaseFormat, Query
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.records import Call, Usage
from cachetop.domain.prompts.jsontext import ANY, decode

_MEMORY = "opencode 2"
_CALLING_KINDS = ("assistant", "compaction")
_KINDS_WITHOUT_COUNTS = "'user', 'idle', 'system', 'synthetic', 'shell'"
_EVENTS: dict[str, activity.Event] = {"system": "system_message", "synthetic": "system_message", "skill": "skill"}
_MOST_MESSAGES_BETWEEN = 32

_MESSAGES = f"""
    SELECT m.time_updated, m.id, m.time_created, m.data, m.session_id, s.parent_id, s.directory, s.version,
        m.type, m.seq
    FROM session_message m LEFT JOIN session_v2 s ON s.id = m.session_id
    WHERE (m.time_updated, m.id) > (?, ?) AND m.type NOT IN ({_KINDS_WITHOUT_COUNTS})
    ORDER BY m.time_updated, m.id LIMIT ?
"""
_FIRST_WRITERS = """
    SELECT copy.id, first.session_id, min(first.rowid) FROM session_message copy
    JOIN session_message first ON first.time_created = copy.time_created AND first.rowid < copy.rowid
    WHERE copy.id IN (SELECT value FROM json_each(?)) AND first.data = copy.data GROUP BY copy.id
"""
_MESSAGE_BEFORE = """
    SELECT seq, type, data FROM session_message WHERE session_id = ? AND seq < ? ORDER BY seq DESC LIMIT 1
"""
_MODEL_BEFORE = """
    SELECT json_extract(data, '$.model.id'), json_extract(data, '$.model.providerID') FROM session_message
    WHERE session_id = ? AND type = 'assistant' AND seq < ? AND json_valid(data) ORDER BY seq DESC LIMIT 1
"""


class _Message(Struct):
    tokens: Tokens | None = None
    model: Model = field(default_factory=Model)
    agent: str | None = None
    time: object = None


_MESSAGE = Decoder(_Message, strict=False)


def read(query: Query, context: Context) -> Iterator[list[Call]]:
    """Calls are the assistant's messages and the compactions that used any tokens."""
    state: Json = context.memory.setdefault(_MEMORY, {})
    tables.name_sessions("session_v2", query, state, context)
    for rows in tables.changed_rows(_MESSAGES, query, state):
        # An upgrade copies opencode 1's messages, without the total that tells how their reasoning was counted.
        copied = bills_at([row.created for row in rows], query)
        # A fork's copies begin its thread, but their cost stays with the session that made the calls.
        ids = encode([row.id for row in rows]).decode()
        writers = {name: first for name, first, _ in query(_FIRST_WRITERS, (ids,))}
        yield tables.calls_in(rows, partial(_read_message, copied, writers, query, context), context)


def _read_message(
    copied: set[tuple[int, int, int, int]], writers: dict[str, str], query: Query, context: Context, row: Row
) -> Call | None:
    data = tables.bytes_of(row.data)
    message = decode(_MESSAGE, data) if row.kind in _CALLING_KINDS else _Message()
    tokens = message.tokens or Tokens()
    usage = Usage(*tokens.prompt, (tokens.output or 0) + (tokens.reasoning or 0))
    if not usage.prompt + usage.output:
        warn_of_unread_answer(NAME, row.kind, as_object(decode(ANY, data)), context)
        return None
    if (row.created, *tokens.prompt) in copied:
        return None
    model, is_summary = message.model, row.kind == "compaction"
    if is_summary and not model.id:  # A failed one names none, and asked the session's.
        model = Model(*map(label, next(iter(query(_MODEL_BEFORE, (row.session, row.seq))), ())))
    noted = None if is_summary else _activity_before(row, query, context)
    call = tables.call_of(row, usage, model, message.agent, noted, is_summary=is_summary)
    # `completed` comes only after the tools have run.
    call.duration_ms = elapsed_ms(parse_time(row.created), parse_time(dig(message.time, "streamed")))
    call.session = writers.get(row.id, row.session)
    return call


def _activity_before(row: Row, query: Query, context: Context) -> Json | None:
    """What happened from the session's previous call onwards. The results of tools are in that call's message."""
    thread: Json = {}
    seq = row.seq
    for _ in range(_MOST_MESSAGES_BETWEEN):
        if not (found := query(_MESSAGE_BEFORE, (row.session, seq))):
            break
        ((seq, kind, data),) = found
        with suppress(ValueError):
            message = as_object(decode(ANY, tables.bytes_of(data)))
            _note(kind, message, thread, label(row.directory), context)
            if kind == "assistant" and not message.get("error"):
                break
    return thread.get("pending")


def _note(kind: str, message: Json, thread: Json, cwd: str | None, context: Context) -> None:
    if kind in _EVENTS:
        activity.note_event(thread, _EVENTS[kind])
    elif kind == "user":
        activity.note_prompt(thread, activity.size_of(message.get("text")))
    elif kind == "compaction" and message.get("status") == "completed":
        activity.note_event(thread, "compacted")
    elif message.get("outcome") == "interrupted" or dig(message, "error", "type") == "aborted":
        activity.note_event(thread, "interrupt")
    elif message.get("error"):
        activity.note_event(thread, "api_error")
    for part in objects(message.get("content")):
        if part.get("type") == "tool":
            activity.note_tool_use(thread, part.get("id"), part.get("name"), dig(part, "state", "input"), cwd, context)
            activity.note_tool_result(thread, part.get("id"), activity.size_of(dig(part, "state", "content")))


FORMAT = DatabaseFormat(NAME, frozenset({"session_v2", "session_message"}), read, tables.FILE_NAME)
