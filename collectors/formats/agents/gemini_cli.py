"""Gemini CLI sessions: JSON lines, or the single document that older versions wrote, as did early Qwen Code."""

from pathlib import Path, PurePath

from msgspec import Struct
from msgspec.json import encode

from cachetop.collectors.apis.base import Count, Json, as_object, checked, inclusive_usage, label, objects
from cachetop.collectors.formats.agents import qwen_code
from cachetop.collectors.formats.agents.common import activity
from cachetop.collectors.formats.agents.common.calls import agent_call, warn_of_counts, with_reasoning
from cachetop.collectors.formats.agents.common.folders import folders_in
from cachetop.collectors.formats.agents.common.names import name_session, note_first_prompt
from cachetop.collectors.formats.common.base import Context, Format, Record, content_id, read_each, time_in
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.records import Call

NAME = "Gemini CLI"
_UUID_LENGTH = 36
_HASH_LENGTH = 64
_MOST_TOOLS = 32
_EDITS = frozenset({"$patch", "$rewindTo"})


class _Tokens(Struct):
    """The id of a message that has none is made from how this prints, so its name and its fields have to stay."""

    input: Count = None
    cached: Count = None
    output: Count = None
    thoughts: Count = None
    tool: Count = None
    total: Count = None


def read(record: Record, context: Context) -> list[Call] | None:
    """Calls are the messages of type `gemini` that have `tokens`. Each is written again whenever it changes."""
    is_session = "sessionId" in record and ("projectHash" in record or ("startTime" in record and "messages" in record))
    if is_session or ("$set" in record and NAME in context.memory):
        state = context.memory.setdefault(NAME, {})
        fields = record if is_session else record.child("$set")
        messages = objects(fields.get("messages"))
        if any(message.get("type") == "qwen" for message in messages):
            state["agent"] = qwen_code.NAME
        _note_session(fields, state, context)
        if not is_session and "sessionId" in fields:
            activity.note_event(state, "resumed")
        return read_each("message", messages, lambda message: _read_message(message, state, context), context)
    if NAME in context.memory and not _EDITS.isdisjoint(record.members):
        return []
    kind = record.get("type")
    is_remark = kind in ("user", "info", "warning", "error") and "id" in record and "content" in record
    if (kind == "gemini" and ("tokens" in record or "content" in record)) or (is_remark and NAME in context.memory):
        return _read_message(record.whole(), context.memory.setdefault(NAME, {}), context)
    return None


def _note_session(fields: Record, state: Json, context: Context) -> None:
    """A subagent's file lies in a folder named after its parent."""
    session = state["session"] = label(fields.get("sessionId")) or state.get("session")
    state["is_subagent"] = state.get("is_subagent") or fields.get("kind") == "subagent"
    if session and ("sessionId" in fields or "summary" in fields):
        folder = PurePath(context.path).parent
        parent = folder.name if state["is_subagent"] and folder.parent.name == "chats" else None
        name_session(state, context, session, fields.get("summary"), agent=state.get("agent", NAME), parent=parent)


def _read_message(message: Json, state: Json, context: Context) -> list[Call]:
    ts = time_in("timestamp", message.get("timestamp"))
    is_new = (ts or 0) > state.get("answered", 0)
    if message.get("type") == "user":
        state["asked"] = ts
        if (ts or 0) > max(state.get("answered", 0), state.get("heard", 0)):
            state["heard"] = ts
            _note_user(message.get("content"), state, context)
    elif message.get("type") == "error" and is_new:
        activity.note_event(state, "api_error")
    if (kind := message.get("type")) not in ("gemini", "qwen"):
        warn_of_counts(NAME, kind, encode(message.get("tokens")), context)
        return []
    asked, tools = state.pop("asked", None), objects(message.get("toolCalls"))
    # Older versions write no message for a tool's result, only the time at which the tool ended.
    state["asked"] = max((parse_time(tool.get("timestamp")) or 0 for tool in tools), default=None)
    if not message.get("tokens"):
        state["asked"] = state["asked"] or asked
        return []
    tokens = checked(message["tokens"], _Tokens)
    if is_new:
        _begin_answer(ts, state)
    is_latest = bool(ts) and ts == state["answered"]
    if is_latest:
        state["results"] = [_result_of(tool, context) for tool in tools[:_MOST_TOOLS] if tool.get("result")]
    prompt, output = (tokens.input or 0) + (tokens.tool or 0), (tokens.output or 0) + (tokens.thoughts or 0)
    model, agent = label(message.get("model")), state.get("agent", NAME)
    if kind == "qwen":  # Its providers count reasoning within the output.
        output = with_reasoning(tokens.output or 0, tokens.thoughts, tokens.total and tokens.total - prompt, model)
    thread = state.get("session") or context.path
    own_id = label(message.get("id")) or content_id(b"", ts, tokens)
    subagent = label(state["session"]) if state.get("is_subagent") else None
    call = agent_call(
        own_id if len(own_id) == _UUID_LENGTH else f"{thread}:{own_id}",
        inclusive_usage(prompt, tokens.cached or 0, None, output),
        model,
        activity.details_of(state["marks"] if is_latest else None, agent=agent, subagent=subagent),
        ts=min(filter(None, (ts, asked)), default=context.line_ts),
        provider="google" if kind == "gemini" else None,
        service=_project(context.path),
        session=state.get("session"),
        threads=(thread,),
    )
    return [call]


def _note_user(content: object, state: Json, context: Context) -> None:
    text = content if isinstance(content, str) else "".join(str(part.get("text", "")) for part in objects(content))
    if "<state_snapshot>" in text:
        activity.note_event(state, "compacted")
    elif text.startswith("<session_context>"):
        activity.note_addition(state, "attachment", "session context", len(text))
    elif text:
        activity.note_prompt(state, len(text))
        note_first_prompt(state, context, state.get("session"), text)


def _begin_answer(ts: float | None, state: Json) -> None:
    for result in state.pop("results", ()):
        activity.note_addition(state, *result)
    marks = state.pop("pending", {})
    if marks.get("compacted"):  # Compacting writes the same line as resuming does.
        marks.pop("resumed", None)
    state.update(answered=ts, marks=marks)


def _result_of(tool: Json, context: Context) -> tuple[str, str, int, int]:
    arguments, size = as_object(tool.get("args")), len(encode(tool["result"]))
    if subagent := label(arguments.get("agent_name")):
        return "subagent", subagent, size, 0
    name, text = activity.tool_name_from(tool.get("name"), arguments, None, context)
    return "tool_result", name, size, text


def _project(path: str) -> str | None:
    """The folder above `chats`. Older versions name it by a hash."""
    name = next((up.parent.name for up in PurePath(path).parents if up.name == "chats"), "")
    return (name[:8] if len(name) == _HASH_LENGTH else name) or None


def _roots() -> list[Path]:
    """The follower expands the star, so it also finds projects that begin later."""
    return [home / ".gemini" / "tmp" / "*" / "chats" for home in folders_in("GEMINI_CLI_HOME", Path.home())]


FORMAT = Format(NAME, read, signs={"type", "sessionId", "$set"} | _EDITS, closed=True, roots=_roots)
