"""Kimi Code's wire logs, one for each agent of a session, and those of Kimi CLI, which came before it."""

from pathlib import Path

from cachetop.collectors.apis.base import Json, as_object, counts_in, dig, elapsed_ms, label, milliseconds
from cachetop.collectors.apis.endpoints import provider_named
from cachetop.collectors.formats.agents.common import activity
from cachetop.collectors.formats.agents.common.calls import agent_call, warn_if_newer, warn_of_counts
from cachetop.collectors.formats.agents.common.folders import folders_in, object_in
from cachetop.collectors.formats.agents.common.names import name_session, settings_of
from cachetop.collectors.formats.common.base import Context, Format, Record, content_id, time_in
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.records import Call, Usage

NAME = "Kimi Code"
NO_MODEL = "Kimi CLI's logs name no model, so their calls are unpriced"

_VERSION = 1
_FILE = "wire.jsonl"
_MAIN = "main"
_OWN_KINDS = ("usage.record", "llm.request", "context.append_loop_event", "context.append_message", "turn.prompt")
_EVENTS: dict[str, activity.Event] = {
    "context.apply_compaction": "compacted",
    "context.clear": "cleared",
    "CompactionEnd": "compacted",
    "turn.cancel": "interrupt",
    "skill.activated": "skill",
    "micro_compaction.apply": "microcompact",
    "StepInterrupted": "interrupt",
}
_TOTALS = ("subagent.", "goal.", "token_counting.", "task.", "turn.ended")
"""Kinds that repeat the counts of calls."""
_COUNTS = ("inputOther", "inputCacheRead", "inputCacheCreation", "output")
_OLDER_COUNTS = ("input_other", "input_cache_read", "input_cache_creation", "output")


def read(record: Record, context: Context) -> list[Call] | None:
    """Calls are the `usage.record` lines. A step's end repeats the counts, before them or after."""
    if "time" not in record and "protocol_version" not in record and "usageScope" not in record:
        return None
    kind = str(record.get("type"))
    is_header = kind == "metadata" and "protocol_version" in record
    if not (NAME in context.memory or is_header or kind in _OWN_KINDS):
        return None
    state = _state(record.get("created_at") or record.get("time"), context)
    if kind == "usage.record":
        return _read_usage(record, state, context)
    if is_header:
        warn_if_newer(NAME, record.get("protocol_version"), _VERSION, context)
    elif kind == "context.append_loop_event":
        _note_loop_event(as_object(record.get("event")), record, state, context)
    elif kind == "llm.request":
        _begin_request(record.get("time"), state)
        state.update(alias=label(record.get("modelAlias")), model=label(record.get("model")))
        state.update(effort=label(record.get("thinkingEffort")), is_side_call=record.get("kind") == "compaction")
        if "attempt" in record:
            activity.note_event(state, "api_error")
    elif kind in ("config.update", "profile.bind"):
        if not state.get("cwd"):
            activity.note_folder(state, record.get("cwd") or dig(record.get("environmentDisclosure"), "cwd"))
        state["profile"] = label(record.get("profileName")) or state.get("profile")
    elif kind in ("turn.prompt", "turn.steer"):
        activity.note_prompt(state, activity.size_of(record.get("input")))
        _name(state, context)
    elif kind in _EVENTS:
        activity.note_event(state, _EVENTS[kind])
    elif not kind.startswith(_TOTALS):
        warn_of_counts(NAME, kind, record.data, context)
    return []


def _state(began: object, context: Context) -> Json:
    """A log lies at `SESSION/agents/AGENT/wire.jsonl`. Elsewhere it is named by the time at which it began."""
    if NAME not in context.memory:
        path = Path(context.path)
        session, agent = f"kimi-{content_id(b'', began or context.path)}", _MAIN
        if path.name == _FILE and path.parent.parent.name in ("agents", "subagents"):
            session, agent = path.parents[2].name, path.parent.name
        elif path.match(f"sessions/*/*/{_FILE}"):
            session = path.parent.name
        context.memory[NAME] = {"session": session, "agent": agent, "step": {}}
    return as_object(context.memory[NAME])


def _name(state: Json, context: Context) -> None:
    """The session's title and folder are in its `state.json`. It gains a title only after its first prompt."""
    folder = next((up for up in Path(context.path).parents[:3] if up.name == state["session"]), None)
    facts = object_in(folder / "state.json") if folder else {}
    activity.note_folder(state, facts.get("cwd") or facts.get("workDir"))
    name_session(state, context, state["session"], facts.get("title"), agent=NAME)


def _begin_request(time: object, state: Json) -> None:
    """A step's tools may run before its usage is logged, and their results belong to the next request."""
    for addition in state["step"].pop("pending", {}).get("additions", ()):
        activity.note_addition(state, *addition)
    state.update(started=parse_time(time), timing=None, is_side_call=False)


def _note_loop_event(event: Json, line: Record, state: Json, context: Context) -> None:
    kind, step = event.get("type"), state["step"]
    if kind == "step.begin":
        _begin_request(line.get("time"), state)
    elif kind == "tool.call":
        tool, arguments = event.get("name"), event.get("args")
        activity.note_tool_use(step, event.get("toolCallId"), tool, arguments, state.get("cwd"), context)
    elif kind == "tool.result":
        activity.note_tool_result(step, event.get("toolCallId"), activity.size_of(dig(event, "result", "output")))
    elif kind == "step.end" and state.get("started"):
        first, rest = (milliseconds(event.get(name)) for name in ("llmFirstTokenLatencyMs", "llmStreamDurationMs"))
        state["timing"] = first, None if first is None or rest is None else first + rest


def _read_usage(line: Record, state: Json, context: Context) -> list[Call]:
    usage, alias = _usage_of(line.get("usage"), _COUNTS), label(line.get("model"))
    if usage is None:
        warn_of_counts(NAME, "usage.record", line.data, context)
        return []
    # An alias is `PROVIDER/MODEL` unless the user made it up. The request has the model's real name.
    route, _, named = (alias or "").partition("/")
    model = (state.get("model") if alias == state.get("alias") else None) or named or alias
    is_side_call = line.get("usageScope") == "session" or bool(state.get("is_side_call"))
    ended = line.time("time")
    # The session is no part of the id, since a fork copies its parent's lines.
    call_id = f"kimi-{content_id(b'', ended, alias, usage)}"
    call = _call(call_id, usage, model, ended, state, context, is_side=is_side_call)
    call.provider = provider_named(route if named else None) or call.provider
    return [call]


def read_older(record: Record, context: Context) -> list[Call] | None:
    """Kimi CLI's calls are the `StatusUpdate` messages that have `token_usage`, its subagents' included."""
    if record.members.keys() != {"timestamp", "message"}:
        return None
    if record.child("message").members.keys() != {"type", "payload"}:
        return None
    message, time = as_object(record.get("message")), record.get("timestamp")
    if NAME not in context.memory and message["type"] not in ("TurnBegin", "StatusUpdate"):
        return None
    state = _state(time, context)
    while message.get("type") == "SubagentEvent":
        payload = as_object(message.get("payload"))
        helper = label(payload.get("agent_id") or payload.get("task_tool_call_id")) or "subagent"
        message, state = as_object(payload.get("event")), {"session": state["session"], "agent": helper}
    kind, payload = str(message.get("type")), as_object(message.get("payload"))
    if usage := _usage_of(payload.get("token_usage"), _OLDER_COUNTS):
        context.warn(NO_MODEL)
        ended = time_in("timestamp", time)
        name = label(payload.get("message_id")) or f"kimi-{content_id(b'', ended, usage)}"
        return [_call(name, usage, None, ended, state, context, is_side=False)]
    if kind == "StepBegin":
        state["started"] = parse_time(time)
    elif kind == "TurnBegin":
        activity.note_prompt(state, activity.size_of(payload.get("user_input")))
    elif kind == "ToolCall":
        activity.note_tool_use(state, payload.get("id"), dig(payload, "function", "name"), None, None, context)
    elif kind == "ToolResult":
        size = activity.size_of(dig(payload, "return_value", "output"))
        activity.note_tool_result(state, payload.get("tool_call_id"), size)
    elif kind in _EVENTS:
        activity.note_event(state, _EVENTS[kind])
    else:
        warn_of_counts(NAME, kind, record.data, context)
    return []


def _usage_of(tokens: object, names: tuple[str, ...]) -> Usage | None:
    uncached, read, write, output = counts_in(tokens, names)
    return Usage(uncached, read, write, output) if uncached + read + write + output else None


def _call(
    name: str, usage: Usage, model: str | None, ended: float | None, state: Json, context: Context, *, is_side: bool
) -> Call:
    if "named" not in state:
        _name(state, context)
    started, timing = state.pop("started", None), state.pop("timing", None)
    ttft_ms, duration_ms = timing or (None, elapsed_ms(started, ended))
    is_main = state["agent"] == _MAIN
    details = activity.details_of(
        None if is_side else state.pop("pending", None),
        agent=NAME,
        subagent=None if is_main else state.get("profile") or state["agent"],
        side_call=is_side,
        settings=settings_of(effort=state.get("effort")),
    )
    return agent_call(
        name,
        usage,
        model,
        details,
        ts=min(filter(None, (started, ended)), default=context.line_ts),
        ttft_ms=ttft_ms,
        duration_ms=duration_ms,
        service=state.get("project"),
        session=state["session"],
        threads=(state["session"] if is_main else f"{state['session']}/{state['agent']}",),
    )


def _is_companion(path: Path) -> bool:
    """A session's folder, `sessions/PROJECT/SESSION`, also holds its state, its logs and what its tools printed."""
    if path.name == _FILE or "sessions" not in path.parts:
        return False
    if path.match("sessions/.index-*/*"):
        return True
    folders = (up for up in path.parents if up.parent.parent.name == "sessions")
    return any((folder / "agents" / _MAIN / _FILE).exists() or (folder / _FILE).exists() for folder in folders)


def _roots() -> list[Path]:
    home = Path.home()
    homes = (*folders_in("KIMI_CODE_HOME", home / ".kimi-code"), *folders_in("KIMI_SHARE_DIR", home / ".kimi"))
    return [folder / "sessions" for folder in homes]


FORMAT = Format(NAME, read, signs={"type"}, closed=True, roots=_roots, is_companion=_is_companion)
OLDER_FORMAT = Format(NAME, read_older, signs={"message"}, closed=True)
