"""Gemini CLI sessions: JSON lines, or the single document that older versions wrote."""

from pathlib import PurePath

from msgspec import Struct

from cachetop.collectors.apis.base import Count, Json, checked, inclusive_usage, label, objects
from cachetop.collectors.formats.base import Context, Format, Record, content_id, read_each, time_in
from cachetop.collectors.times import parse_time
from cachetop.domain.records import Call, Details

NAME = "Gemini CLI"
_UUID_LENGTH = 36
_HASH_LENGTH = 64


class _Tokens(Struct):
    input: Count = None
    cached: Count = None
    output: Count = None
    thoughts: Count = None
    tool: Count = None


def read(record: Record, context: Context) -> list[Call] | None:
    is_session = "sessionId" in record and ("projectHash" in record or ("startTime" in record and "messages" in record))
    if is_session or ("$set" in record and NAME in context.memory):
        state = context.memory.setdefault(NAME, {})
        fields = record if is_session else record.child("$set")
        state["session"] = label(fields.get("sessionId")) or state.get("session")
        messages = objects(fields.get("messages"))
        if not is_session and "sessionId" in fields:
            state["resumed"] = True
        return read_each("message", messages, lambda message: _read_message(message, state, context), context)
    kind = record.get("type")
    is_remark = kind in ("user", "info", "warning", "error") and "id" in record and "content" in record
    if (kind == "gemini" and ("tokens" in record or "content" in record)) or (is_remark and NAME in context.memory):
        return _read_message(record.whole(), context.memory.setdefault(NAME, {}), context)
    return None


def _read_message(message: Json, state: Json, context: Context) -> list[Call]:
    ts = time_in("timestamp", message.get("timestamp"))
    if message.get("type") == "user":
        state["asked"] = ts
        if (ts or 0) > state.get("answered", 0) and "<state_snapshot>" in str(message.get("content")):
            state["compacted"] = True
    if message.get("type") != "gemini":
        return []
    asked = state.pop("asked", None)
    # Older versions write no message for a tool's result, only the time at which the tool ended.
    ended = (parse_time(tool.get("timestamp")) or 0 for tool in objects(message.get("toolCalls")))
    state["asked"] = max(ended, default=None)
    if not message.get("tokens"):
        state["asked"] = state["asked"] or asked
        return []
    tokens = checked(message["tokens"], _Tokens)
    if (ts or 0) > state.get("answered", 0):
        compacted, resumed = state.pop("compacted", False), state.pop("resumed", False)
        state.update(answered=ts, marks={"compacted": compacted, "resumed": resumed and not compacted})
    prompt, output = (tokens.input or 0) + (tokens.tool or 0), (tokens.output or 0) + (tokens.thoughts or 0)
    thread = state.get("session") or context.path
    own_id = label(message.get("id")) or content_id(b"", ts, tokens)
    call = Call(
        id=own_id if len(own_id) == _UUID_LENGTH else f"{thread}:{own_id}",
        restated=True,
        usage=inclusive_usage(prompt, tokens.cached or 0, None, output),
        ts=min(filter(None, (ts, asked)), default=context.line_ts),
        provider="google",
        model=label(message.get("model")),
        service=_project(context.path),
        session=state.get("session"),
        threads=(thread,),
        details=Details(**state["marks"]) if ts and ts == state["answered"] else Details(),
    )
    return [call]


def _project(path: str) -> str | None:
    """The folder above `chats`. Older versions name it by a hash."""
    name = next((up.parent.name for up in PurePath(path).parents if up.name == "chats"), "")
    return (name[:8] if len(name) == _HASH_LENGTH else name) or None


FORMAT = Format(NAME, read)
