"""Sessions of pi, and of OpenClaw, which is built on it."""

from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from cachetop.collectors.apis.anthropic import platform_of
from cachetop.collectors.apis.base import Json, as_object, counts_in, elapsed_ms, label, objects
from cachetop.collectors.formats.agents.common import activity
from cachetop.collectors.formats.agents.common.calls import (
    agent_call,
    warn_if_newer,
    warn_of_counts,
    warn_of_unread_answer,
)
from cachetop.collectors.formats.agents.common.folders import folders_in
from cachetop.collectors.formats.agents.common.names import name_session, note_ending, note_first_prompt, settings_of
from cachetop.collectors.formats.common.base import Context, Format, Record, content_id, time_in
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.records import Call, Details, Usage

NAME = "pi"
OPENCLAW = "OpenClaw"
_VERSION = 3
_PASSED_OVER = frozenset(
    {"custom", "label", "leaf"}
    # What `pi --mode json` prints repeats each message in these.
    | {"message_start", "message_update", "turn_end", "agent_end", "tool_execution_update", "tool_execution_end"}
)
_Emptied = Literal["compacted", "cleared"]
_SUMMARIES: dict[str, _Emptied] = {"compaction": "compacted", "branch_summary": "compacted", "reset": "cleared"}
_EVENTS: dict[str, activity.Event] = {"custom_message": "system_message", "context_edit": "microcompact"}
_OPENCLAW_COMPANIONS = ("sessions.json", ".trajectory.jsonl", ".trajectory-path.json")
_COUNTS = ("input", "cacheRead", "cacheWrite", "output", "cacheWrite1h")


def read(record: Record, context: Context) -> list[Call] | None:
    """A session is known by its header or, if that is missing, by the spelling of its counts."""
    kind = str(record.get("type"))
    is_header = kind == "session" and "id" in record and "cwd" in record
    if NAME not in context.memory:
        holder = record.child("message") if kind == "message" else record
        if not is_header and (kind not in ("message", "usage") or "cacheRead" not in holder.child("usage")):
            return None
        context.note_revision()
    if is_header or NAME not in context.memory:
        context.memory[NAME] = {"agent": OPENCLAW} if "openclaw/" in context.path.replace("\\", "/") else {}
    return read_entry(record, context.memory[NAME], context)


def read_entry(entry: Record, state: Json, context: Context) -> list[Call] | None:
    """Calls are whatever used tokens: answers, summaries, tools that asked a model, and `usage` entries."""
    kind = str(entry.get("type"))
    if kind in ("message", "message_end") and "message" in entry:
        return _read_message(as_object(entry.get("message")), entry, state, context)
    if kind == "usage" or (kind == "entry_appended" and entry.child("entry").get("type") == "usage"):
        return _read_usage(entry if kind == "usage" else entry.child("entry"), state, context)
    if kind in _SUMMARIES:
        return _read_summary(entry, _SUMMARIES[kind], state, context)
    if kind == "compaction_end" and entry.get("result"):
        return _read_summary(entry.child("result"), "compacted", state, context)
    if kind == "session":
        warn_if_newer(state.get("agent", NAME), entry.get("version"), _VERSION, context)
        state.setdefault("session", label(entry.get("id")))
        state["thinking"] = label(entry.get("thinkingLevel"))
        activity.note_folder(state, entry.get("cwd"))
        _name(None, state, context)
    elif kind == "session_info":
        _name(entry.get("name"), state, context)
    elif kind == "thinking_level_change":
        state["thinking"] = label(entry.get("thinkingLevel"))
    elif kind == "model_change":
        state.update(model=label(entry.get("modelId")), provider=label(entry.get("provider")))
    elif kind in _EVENTS:
        activity.note_event(state, _EVENTS[kind])
    elif kind not in _PASSED_OVER and not warn_of_counts(state.get("agent", NAME), kind, entry.data, context):
        return None
    return []


def _name(title: object, state: Json, context: Context) -> None:
    if session := state.get("session"):
        name_session(state, context, session, title, agent=state.get("agent", NAME))


def _read_message(message: Json, entry: Record, state: Json, context: Context) -> list[Call]:
    role, content = message.get("role"), message.get("content")
    if role == "assistant":
        return _read_answer(message, entry, state, context)
    if role == "user":
        activity.note_prompt(state, activity.size_of(content))
        words = next((block.get("text") for block in objects(content) if "text" in block), content)
        note_first_prompt(state, context, state.get("session"), words)
    elif role == "system" and "settings" in state:
        activity.note_event(state, "system_message")
    elif role == "toolResult":
        activity.note_tool_result(state, message.get("toolCallId"), activity.size_of(content))
        # A tool that asked models of its own gives only their total, and names none.
        details = Details(subagent=label(message.get("toolName")) or "tool", summed_calls=0)
        return _calls_of(message, entry, details, state, context)
    return []


def _read_answer(message: Json, entry: Record, state: Json, context: Context) -> list[Call]:
    stop = message.get("stopReason")
    is_unfinished, settings = stop in ("aborted", "error"), settings_of(thinking=state.get("thinking"))
    details = activity.details_of(state.get("pending"), settings=settings, placeholder_output=is_unfinished)
    calls = _calls_of(message, entry, details, state, context)
    for call in calls:
        # The message is stamped when its request started, and the entry when it ended.
        call.duration_ms = elapsed_ms(parse_time(message.get("timestamp")), parse_time(entry.get("timestamp"))) or None
        state.pop("pending", None)
        state.update(model=call.model, provider=label(message.get("provider")), settings=settings, ts=call.ts)
        state["last_call"] = call.id
    if not calls:
        warn_of_unread_answer(state.get("agent", NAME), "message", message, context)
    if is_unfinished:
        activity.note_event(state, "interrupt" if stop == "aborted" else "api_error")
    for block in objects(message.get("content")):
        if block.get("type") == "toolCall":
            tool, arguments = block.get("name"), block.get("arguments")
            activity.note_tool_use(state, block.get("id"), tool, arguments, state.get("cwd"), context)
    return calls


def _read_usage(entry: Record, state: Json, context: Context) -> list[Call]:
    """A warming sends the last request again, so it is a turn of the thread. What happened since is not in it."""
    if entry.get("kind") != "cache_warm":
        return _calls_of(entry.whole(), entry, Details(side_call=True), state, context)
    details = Details(settings=tuple(map(tuple, state.get("settings", ()))))
    for call in (calls := _calls_of(entry.whole(), entry, details, state, context)):
        state["last_call"] = call.id
    return calls


def _read_summary(entry: Record, event: _Emptied, state: Json, context: Context) -> list[Call]:
    """pi has the session's model write a summary. An extension may have asked any."""
    activity.note_event(state, event)
    note_ending(context, state.get("session"), state.get("last_call"), event)
    asked = {} if entry.get("fromHook") else {name: state.get(name) for name in ("model", "provider")}
    return _calls_of(asked | entry.whole(), entry, Details(side_call=True), state, context)


def _calls_of(bill: Json, entry: Record, details: Details, state: Json, context: Context) -> list[Call]:
    uncached, read, write, output, write_1h = counts_in(bill.get("usage"), _COUNTS)
    usage = Usage(uncached, read, write, output, min(write_1h, write))
    if not usage.prompt + usage.output:
        return []
    started = time_in("timestamp", bill.get("timestamp") or entry.get("timestamp"))
    model, response_id = label(bill.get("model")), label(bill.get("responseId"))
    call = agent_call(
        # The session is no part of the id, since a fork copies its parent's messages.
        response_id or f"pi-{content_id(b'', started, entry.get('id'), model, usage.prompt, usage.output)}",
        usage,
        model,
        replace(details, agent=state.get("agent", NAME)),
        seller=bill.get("provider"),
        ts=started or context.line_ts or state.get("ts"),
        provider=platform_of(response_id),
        service=state.get("project"),
        session=state.get("session"),
        threads=(state.get("session") or context.path,),
    )
    return [call]


def openclaw_agents() -> list[Path]:
    """Patterns for the folders of OpenClaw's agents."""
    return [home / "agents" / "*" for home in folders_in("OPENCLAW_STATE_DIR", Path.home() / ".openclaw")]


def _roots() -> list[Path]:
    homes = (*folders_in("PI_CODING_AGENT_DIR", Path.home() / ".pi" / "agent"), *openclaw_agents())
    return [*(home / "sessions" for home in homes), *folders_in("PI_CODING_AGENT_SESSION_DIR")]


def _is_companion(path: Path) -> bool:
    """OpenClaw keeps an index and traces beside its sessions, and both repeat their counts."""
    return path.name.endswith(_OPENCLAW_COMPANIONS) and path.match("agents/*/sessions/*")


FORMAT = Format(NAME, read, signs={"type"}, closed=True, roots=_roots, is_companion=_is_companion)
