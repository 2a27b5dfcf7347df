"""Qwen Code's chats. Their lines are framed as Claude Code's are, and hold messages and counts as Gemini's."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from cachetop.collectors.apis.base import (
    Json,
    as_object,
    counts_in,
    elapsed_ms,
    inclusive_usage,
    label,
    milliseconds,
    objects,
)
from cachetop.collectors.formats.agents.common import activity
from cachetop.collectors.formats.agents.common.calls import agent_call, is_second_report, warn_of_counts, with_reasoning
from cachetop.collectors.formats.agents.common.folders import folders_in
from cachetop.collectors.formats.agents.common.names import name_session, note_first_prompt
from cachetop.collectors.formats.common.base import (
    COUNTS_UNDERSTOOD,
    Context,
    Format,
    Record,
    content_id,
    remember,
    time_in,
)
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.records import Call, Usage
from cachetop.domain.prompts.rules import rules_for

NAME = "Qwen Code"
INFERRED_WRITES = (
    "Qwen Code does not log cache writes. It asks Anthropic's API to cache each whole prompt, "
    "so what such a call did not read is counted as written"
)

_OWN_MEMBERS = ("systemPayload", "usageMetadata", "provenance", "toolCallResult")
_EVENTS: dict[object, activity.Event] = {"slash_command": "slash_command", "qwen-code.api_error": "api_error"}
_TURN = re.compile(r".*########\d+|[0-9a-f]*")
"""The `prompt_id` of a turn of the conversation. Side calls name their purpose in theirs."""
_SHORTEST_UNIQUE_ID = 20
"""Local servers number their responses with a few digits, or give all the same id."""
_RECENT_THREADS = 16
_COUNTS = (
    "promptTokenCount",
    "cachedContentTokenCount",
    "candidatesTokenCount",
    "thoughtsTokenCount",
    "totalTokenCount",
)
_EVENT_COUNTS = (
    "input_token_count",
    "cached_content_token_count",
    "output_token_count",
    "thoughts_token_count",
    "total_token_count",
)


def read(record: Record, context: Context) -> list[Call] | None:
    """Calls are the `api_response` events, and the `assistant` lines that repeat none of them."""
    if "sessionId" not in record or "type" not in record or not (NAME in context.memory or _is_qwens(record)):
        return None
    state: Json = context.memory.setdefault(NAME, {"threads": {}, "bills": []})
    if not state.get("cwd"):
        activity.note_folder(state, record.get("cwd"))
    kind, payload = record.get("type"), as_object(record.get("systemPayload"))
    if session := label(record.get("sessionId")):
        branch = label(record.get("gitBranch"))
        name_session(state, context, session, payload.get("customTitle"), agent=NAME, branch=branch)
    if record.get("subtype") == "ui_telemetry":
        return _read_event(as_object(payload.get("uiEvent")), record, state, context)
    thread = _thread(label(record.get("agentId")), state)
    calls = _read_answer(record, thread, state, context) if kind == "assistant" else []
    if kind in ("user", "assistant", "tool_result"):
        _note_parts(record, thread, state, context)
    elif record.get("subtype") == "chat_compression":
        activity.note_event(thread, "compacted")
    elif trigger := _EVENTS.get(label(record.get("subtype"))):
        activity.note_event(thread, trigger)
    elif "usageMetadata" in record or kind != "system":
        warn_of_counts(NAME, kind, record.data, context)
    return calls


def _is_qwens(line: Record) -> bool:
    is_framed = "parentUuid" in line or ("usageMetadata" in line and line.get("type") == "assistant")
    return is_framed and (any(name in line for name in _OWN_MEMBERS) or "parts" in line.child("message"))


def _thread(subagent: str | None, state: Json) -> Json:
    if subagent is None:
        return state
    if subagent not in state["threads"]:
        remember(state["threads"], subagent, {}, _RECENT_THREADS)
    return as_object(state["threads"][subagent])


def _note_parts(line: Record, thread: Json, state: Json, context: Context) -> None:
    parts = objects(line.child("message").get("parts"))
    for part in parts:
        if use := as_object(part.get("functionCall")):
            activity.note_tool_use(thread, use.get("id"), use.get("name"), use.get("args"), state.get("cwd"), context)
        elif result := as_object(part.get("functionResponse")):
            activity.note_tool_result(thread, result.get("id"), activity.size_of(result.get("response")))
    if line.get("type") == "user":
        activity.note_prompt(thread, sum(activity.size_of(part.get("text")) for part in parts))
        if parts and thread is state:
            note_first_prompt(state, context, line.get("sessionId"), parts[0].get("text"))
    thread["asked"] = None if line.get("type") == "assistant" else parse_time(line.get("timestamp"))


def _read_event(event: Json, line: Record, state: Json, context: Context) -> list[Call]:
    """Events are in the main chat, those of subagents and side calls included."""
    name, prompt_id = label(event.get("event.name")), label(event.get("prompt_id")) or ""
    # A subagent's prompts are numbered as `SESSION#SUBAGENT#ROUND`.
    helper = next(iter(prompt_id.split("#")[1:2]), None) or label(event.get("subagent_name"))
    thread = _thread(helper, state)
    if name == "qwen-code.tool_call":
        if helper:  # The main thread's have lines of their own.
            size = event.get("content_length")
            tool, arguments = event.get("function_name"), event.get("function_args")
            activity.note_tool_use(thread, "", tool, arguments, state.get("cwd"), context)
            activity.note_tool_result(thread, "", size if isinstance(size, int) else 0)
    elif name in _EVENTS:
        activity.note_event(thread, _EVENTS[name])
    elif name == "qwen-code.api_response":
        return _read_response(event, line, helper, state, context)
    else:
        warn_of_counts(NAME, name, line.data, context)
    return []


def _read_response(event: Json, line: Record, helper: str | None, state: Json, context: Context) -> list[Call]:
    model = label(event.get("model"))
    if (usage := _usage_of(counts_in(event, _EVENT_COUNTS), model)) is None:
        return []
    ended = time_in("timestamp", event.get("event.timestamp") or line.get("timestamp"))
    is_side_call = not helper and not _TURN.fullmatch(label(event.get("prompt_id")) or "")
    if is_second_report("event", [usage.prompt, usage.read], state["bills"]):
        return []
    call = _call(line, usage, model, ended, helper, {} if is_side_call else _thread(helper, state), state)
    call.duration_ms, call.ttft_ms = milliseconds(event.get("duration_ms")), milliseconds(event.get("ttft_ms"))
    call.ts = ended and ended - (call.duration_ms or 0) / 1000
    subagent = helper and (label(event.get("subagent_name")) or helper)
    call.details = replace(call.details, subagent=subagent, side_call=is_side_call)
    if len(response_id := label(event.get("response_id")) or "") >= _SHORTEST_UNIQUE_ID:
        call.id, call.restated = response_id, False
    rules = rules_for(call.provider, model)
    if event.get("auth_type") == "anthropic" and rules.marked and usage.prompt >= (rules.minimum or 0):
        call.usage = replace(usage, uncached=0, write=usage.uncached)
        context.warn(INFERRED_WRITES)
    return [call]


def _read_answer(line: Record, thread: Json, state: Json, context: Context) -> list[Call]:
    model, helper = label(line.get("model")), label(line.get("agentId"))
    usage = _usage_of(counts_in(line.get("usageMetadata"), _COUNTS), model)
    if usage is None:
        for name in line.members.keys() - {"message"}:
            warn_of_counts(NAME, "assistant", line.members[name], context)
        return []
    ended, asked = line.time("timestamp"), thread.get("asked")
    # One answer may be written in several lines, under one `uuid`.
    uuid, latest = label(line.get("uuid")), state.get("answered")
    state["answered"] = uuid
    if uuid and uuid == latest:
        return []
    is_repeat = is_second_report("answer", [usage.prompt, usage.read], state["bills"])
    if is_repeat or (helper and _chat_of(Path(context.path), label(line.get("sessionId")))):
        context.memory[COUNTS_UNDERSTOOD] = True
        return []
    call = _call(line, usage, model, ended, helper, thread, state)
    call.ts, call.duration_ms = min(filter(None, (asked, ended)), default=None), elapsed_ms(asked, ended)
    call.details = replace(call.details, subagent=helper and (label(line.get("agentName")) or helper))
    return [call]


def _usage_of(counts: list[int], model: str | None) -> Usage | None:
    prompt, cached, answer, thoughts, total = counts
    output = with_reasoning(answer, thoughts, total - prompt if total else None, model)
    return inclusive_usage(prompt, cached, None, output) if prompt + output else None


def _call(
    line: Record, usage: Usage, model: str | None, ended: float | None, helper: str | None, thread: Json, state: Json
) -> Call:
    # The session is no part of the id, since a branch copies its parent's lines.
    call_id = f"qwen-{content_id(b'', ended or line.get('uuid'), helper, usage.prompt, usage.read, usage.output)}"
    details = activity.details_of(thread.pop("pending", None), agent=NAME, client_version=label(line.get("version")))
    session = label(line.get("sessionId"))
    threads = ("/".join(filter(None, (session, helper))),)
    return agent_call(call_id, usage, model, details, service=state.get("project"), session=session, threads=threads)


def _chat_of(transcript: Path, session: str | None) -> Path | None:
    """The chat whose events have the calls of this subagent's transcript, if it is at hand."""
    folders = (transcript.parent, transcript.parent.parent.parent / "chats")
    chats = (folder / f"{session}.jsonl" for folder in folders)
    return next((chat for chat in chats if chat != transcript and os.path.isfile(chat)), None)  # noqa: PTH113 - never raises


def _is_companion(path: Path) -> bool:
    return path.parent.parent.name == "subagents" and _chat_of(path, path.parent.name) is not None


def _roots() -> list[Path]:
    homes = folders_in("QWEN_RUNTIME_DIR", *folders_in("QWEN_HOME", Path.home() / ".qwen"))
    # Early versions wrote Gemini CLI's documents, under `tmp`.
    return [home / folder / "*" / "chats" for home in homes for folder in ("projects", "tmp")]


FORMAT = Format(NAME, read, signs={"sessionId"}, closed=True, roots=_roots, is_companion=_is_companion)
