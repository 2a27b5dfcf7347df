"""Sessions of GitHub's Copilot CLI. Recent versions log each call; older ones only totals, when they shut down."""

from pathlib import Path

from cachetop.collectors.apis.base import (
    Json,
    Tokens,
    as_object,
    checked,
    counts_in,
    dig,
    inclusive_usage,
    label,
    milliseconds,
)
from cachetop.collectors.formats.agents.common import activity
from cachetop.collectors.formats.agents.common.calls import agent_call
from cachetop.collectors.formats.agents.common.folders import folders_in
from cachetop.collectors.formats.agents.common.names import name_session, settings_of
from cachetop.collectors.formats.common.base import Context, Format, Record, content_id, remember
from cachetop.domain.calls.records import Call, Details, SessionNames, Usage

NAME = "Copilot CLI"
ONLY_TOTALS = (
    "Copilot CLI logged only totals, which it writes when it shuts down: each such record stands for several requests, "
    "their misses cannot be seen, and a session that is still open or has crashed is missing"
)
_MOST_MODELS = 16
_EVENTS: dict[str, activity.Event] = {
    "session.resume": "resumed", "session.context_cleared": "cleared", "session.error": "api_error",
    "abort": "interrupt", "skill.invoked": "skill",
}  # fmt: skip
_TURNS = (None, "conversation-agent", "conversation-subagent", "conversation-user")
_COUNTS = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens")


def read(record: Record, context: Context) -> list[Call] | None:
    """Calls are the `session.usage_record` events. What a `session.shutdown` counts beyond them is given as a total."""
    kind, data = str(record.get("type")), record.child("data")
    is_lone_shutdown = kind == "session.shutdown" and "modelMetrics" in data and NAME not in context.memory
    if is_lone_shutdown or (kind == "session.start" and "copilotVersion" in data):
        context.memory[NAME] = _begin_session(data, context)
    elif NAME not in context.memory or ("." not in kind and kind not in _EVENTS):
        return None
    state: Json = context.memory[NAME]
    if kind == "session.usage_record":
        return [_read_call(as_object(data.get("usage")), record, state, context)]
    if kind == "session.shutdown" and (metrics := as_object(data.get("modelMetrics"))):
        return _read_shutdown(metrics, record, state, context)
    if kind == "assistant.message":
        state["answers"] += 1
        if not state["recorded"]:
            context.warn(ONLY_TOTALS)
    elif kind == "session.title_changed" and state["session"]:
        name_session(state, context, state["session"], data.get("title"))
    elif not _subagent_of(record, data.get("parentToolCallId")):
        _note(kind, data, state, context)
    return []


def _begin_session(start: Record, context: Context) -> Json:
    session, place = label(start.get("sessionId")), as_object(start.get("context"))
    if session:
        context.sessions.append(SessionNames(session=session, agent=NAME, branch=label(place.get("branch"))))
    version = label(start.get("copilotVersion"))
    state: Json = {"session": session, "version": version, "totals": {}, "recorded": {}, "answers": 0}
    activity.note_folder(state, place.get("cwd"))
    return state


def _subagent_of(event: Record, parent_tool_call: object) -> str | None:
    return label(event.get("agentId") or parent_tool_call)


def _note(kind: str, data: Record, state: Json, context: Context) -> None:
    """What happens in the main conversation between two calls."""
    if kind in _EVENTS:
        activity.note_event(state, _EVENTS[kind])
    elif kind == "session.compaction_complete" and data.get("success"):
        activity.note_event(state, "compacted")
    elif kind == "user.message":
        activity.note_prompt(state, len(data.members.get("content", b"")))
    elif kind == "tool.execution_start":
        arguments = as_object(data.get("arguments"))
        name = activity.tool_name_from(data.get("toolName"), arguments, state.get("cwd"), context)
        activity.note_tool_call(state, data.get("toolCallId"), name, "subagent" if name[0] == "task" else "tool_result")
    elif kind == "tool.execution_complete":
        activity.note_tool_result(state, data.get("toolCallId"), len(data.child("result").members.get("content", b"")))


def _read_call(bill: Json, event: Record, state: Json, context: Context) -> Call:
    counts, model = _counts_of(bill, 1), label(bill.get("model"))
    ended, duration_ms = event.time("timestamp"), milliseconds(bill.get("duration"))
    before = state["recorded"].get(model or "") or [0] * len(counts)
    remember(state["recorded"], model or "", [sum(pair) for pair in zip(counts, before, strict=True)], _MOST_MODELS)
    subagent = _subagent_of(event, bill.get("parentToolCallId"))
    is_side_call = bill.get("interactionType") not in _TURNS
    details = activity.details_of(
        None if subagent or is_side_call else state.pop("pending", None),
        agent=NAME,
        subagent=subagent,
        side_call=is_side_call,
        settings=settings_of(effort=bill.get("reasoningEffort")),
        client_version=state["version"],
    )
    prompt, read, write, output = counts[1:]
    is_reported = bill.get("cacheDetailsReported") is not False or read + write > 0
    usage = inclusive_usage(prompt, read, write, output) if is_reported else inclusive_usage(prompt, None, None, output)
    call = _call(label(bill.get("apiCallId")), event, model, usage, details, state)
    call.ts = ended - (duration_ms or 0) / 1000 if ended else context.line_ts
    call.ttft_ms, call.duration_ms = milliseconds(bill.get("timeToFirstTokenMs")), duration_ms
    call.threads = ("/".join(filter(None, [state["session"] or context.path, subagent])),)
    return call


def _read_shutdown(metrics: Json, event: Record, state: Json, context: Context) -> list[Call]:
    ended = event.time("timestamp")
    totals = {model: _counts_of(dig(bill, "usage"), dig(bill, "requests", "count")) for model, bill in metrics.items()}
    earlier = state["totals"] if _carries_on(totals, state["totals"], state["answers"]) else {}
    recorded, calls = state["recorded"], []
    state.update(totals={}, recorded={}, answers=0)
    for model, counts in totals.items():
        remember(state["totals"], model, counts, _MOST_MODELS)
        known = [sums[model] for sums in (earlier, recorded) if model in sums]
        requests, *tokens = (max(0, now - sum(parts)) for now, *parts in zip(counts, *known, strict=True))
        if any(tokens):
            context.warn(ONLY_TOTALS)
            details = Details(agent=NAME, summed_calls=requests, client_version=state["version"])
            calls.append(_call(None, event, label(model), inclusive_usage(*tokens), details, state))
            calls[-1].ts = ended or context.line_ts
    return calls


def _call(call_id: str | None, event: Record, model: str | None, usage: Usage, details: Details, state: Json) -> Call:
    call_id = call_id or f"copilot-{content_id(b'', event.get('id'), event.get('timestamp'), model, usage.prompt)}"
    return agent_call(call_id, usage, model, details, service=state.get("project"), session=state["session"])


def _counts_of(usage: object, requests: object) -> list[int]:
    """Requests, then tokens in the order that `inclusive_usage` takes them."""
    return [checked(requests or 0, Tokens), *counts_in(usage, _COUNTS)]


def _carries_on(totals: dict[str, list[int]], earlier: dict[str, list[int]], answers: int) -> bool:
    """Whether a resumed session's totals include its earlier ones, as in some versions, or began again at zero.

    They do if none has fallen, and that fits the number of answers logged since at least as well.
    """
    if any(
        now < then for model, old in earlier.items() for now, then in zip(totals.get(model, [-1]), old, strict=False)
    ):
        return False
    requests, before = (sum(counts[0] for counts in sums.values()) for sums in (totals, earlier))
    return abs(requests - before - answers) <= abs(requests - answers)


def _roots() -> list[Path]:
    homes = folders_in("COPILOT_HOME", Path.home() / ".copilot")
    return [home / "session-state" / "*" / "events.jsonl" for home in homes]


FORMAT = Format(NAME, read, signs={"data"}, closed=True, roots=_roots)
