"""Codex rollouts, and the totals that `codex exec --json` prints."""

import re
from collections import namedtuple
from pathlib import Path

from cachetop.collectors.apis.base import Json, as_object, counts_in, dig, label, tier
from cachetop.collectors.apis.counts import read_counts
from cachetop.collectors.apis.detect import parsed
from cachetop.collectors.apis.endpoints import provider_named
from cachetop.collectors.formats.agents.common import activity
from cachetop.collectors.formats.agents.common.calls import agent_call, is_second_report
from cachetop.collectors.formats.agents.common.folders import folders_in, project_name
from cachetop.collectors.formats.agents.common.names import name_session, note_ending, note_first_prompt, settings_of
from cachetop.collectors.formats.common.base import COUNTS_UNDERSTOOD, Context, Format, Record, content_id
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.records import Call, Details, Reasoning, SessionNames, Usage
from cachetop.domain.calls.subscription import limit_reading, number_in
from cachetop.domain.calls.witness import Witness
from cachetop.durations import HOUR, MINUTE

NAME = "Codex"
ONLY_TOTALS = "`codex exec --json` gives only totals: a thread whose rollout is not read counts as one request"

_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted", "token_usage_record")
_EVENTS: dict[str, activity.Event] = {"turn_aborted": "interrupt", "error": "api_error", "stream_error": "api_error"}
_EXEC = "Codex exec"
_REPLAY_SECONDS = 1
_TIME_IN_AN_ID = re.compile(r"([0-9a-f]{8}-[0-9a-f]{4})-7[0-9a-f]{3}-")
_NOT_FROM_THE_USER = re.compile(rb'"text":\s*"(?:(<skill>)|<[a-z_]+>|# AGENTS\.md instructions)')
_CountsInIds = namedtuple("Usage", "uncached read write output write_1h reported split")  # type: ignore[name-match]


def read(record: Record, context: Context) -> list[Call] | None:
    """Calls are `token_usage_record` lines and `token_count` events, which newer versions write side by side."""
    kind = record.get("type")
    if "payload" not in record:
        return _read_exec_event(kind, record, context)
    if kind not in _TYPES:
        return [] if kind == "world_state" and NAME in context.memory else None
    state: Json = context.memory.setdefault(NAME, {"unpaired": []})
    payload, ts = record.child("payload"), record.time("timestamp")
    event = str(payload.get("type")) if kind == "event_msg" else ""
    if kind == "session_meta":
        context.note_revision()
        _note_session(payload, ts, state, context)
    elif kind == "turn_context":
        _note_turn(payload, state)
    elif kind == "response_item":
        _note_item(payload, ts, state, context)
    elif kind == "compacted" or event == "context_compacted":
        activity.note_event(state, "compacted")
        note_ending(context, state.get("session"), state.get("last_call"), "compacted")
    elif kind == "token_usage_record" and payload.get("usage"):
        return _read_usage_record(payload, ts, state, context)
    elif event == "token_count":
        _note_limits(as_object(payload.get("rate_limits")), ts, state, context)
        return _read_count(as_object(payload.get("info")), ts, state, context)
    elif event == "thread_settings_applied":
        state["tier"] = tier(payload.child("thread_settings").get("service_tier"))
    elif event == "thread_name_updated" and state.get("session"):
        name_session(state, context, state["session"], payload.get("thread_name"))
    elif event == "user_message":
        activity.note_event(state, "user_turn")
        if "prompted" not in state:
            note_first_prompt(state, context, state.get("session"), payload.get("message"))
    elif event in _EVENTS:
        activity.note_event(state, _EVENTS[event])
    return []


def _note_session(meta: Record, ts: float | None, state: Json, context: Context) -> None:
    """A fork's first line is its own. Copies of its ancestors' lines follow."""
    session, parent = label(meta.get("id")), label(meta.get("forked_from_id"))
    if "session" not in state:
        origin = dig(meta.get("source"), "subagent")
        spawn = as_object(dig(origin, "thread_spawn"))
        spawner = label(spawn.get("parent_thread_id"))
        state.update(
            session=session,
            project=project_name(label(meta.get("cwd"))),
            vendor=label(meta.get("model_provider")),
            version=label(meta.get("cli_version")),
            subagent=(origin and label(spawn.get("agent_role") or spawn.get("agent_nickname") or origin)) or None,
            ancestor=parent or spawner or session,
            forked_at=ts if parent or spawner else None,
        )
        if session:
            branch = label(dig(meta.get("git"), "branch"))
            context.sessions.append(SessionNames(session=session, agent=NAME, branch=branch, parent=spawner))
    elif parent and session == state["ancestor"]:
        state["ancestor"] = parent
    elif session == state["session"]:
        activity.note_event(state, "resumed")
        state["version"] = label(meta.get("cli_version")) or state.get("version")
    elif session != state["ancestor"]:  # Several rollouts in one stream.
        state.clear()
        state["unpaired"] = []
        _note_session(meta, ts, state, context)


def _note_turn(turn: Record, state: Json) -> None:
    state.update(model=label(turn.get("model")), turn=label(turn.get("turn_id")), started=None)
    state["settings"] = {name: label(turn.get(name)) for name in ("effort", "summary", "verbosity")}
    if "service_tier" in turn:
        state["tier"] = tier(turn.get("service_tier"))


def _note_item(item: Record, ts: float | None, state: Json, context: Context) -> None:
    """A request starts with the last input before the model's first output.

    A call's counts may be logged after the results of the tools that it asked for, so what is noted from its first
    output onwards is held apart, for the call after it.
    """
    kind, role = str(item.get("type")), item.get("role")
    if role in ("user", "developer"):
        state["asked"] = ts
        _note_message(item, state)
    elif kind.endswith("_output"):
        state["asked"] = ts
        activity.note_tool_result(state, item.get("call_id"), len(item.members.get("output", b"")))
        if kind == "tool_search_output":
            activity.note_event(state, "tool_search")
    else:
        if not state.get("started"):
            state["started"] = state.pop("asked", None)
        if state["started"] and "marks" not in state:
            state["marks"] = state.pop("pending", None)
        if "call_id" in item:
            arguments = as_object(parsed(str(item.get("arguments"))))
            name = activity.tool_name_from(item.get("name") or kind, arguments, None, context)
            result_kind = "subagent" if name[0] == "wait_agent" else "tool_result"
            activity.note_tool_call(state, item.get("call_id"), name, result_kind)


def _note_message(item: Record, state: Json) -> None:
    content = item.members.get("content", b"")
    injected = _NOT_FROM_THE_USER.search(content, 0, 200)
    if injected and injected[1]:
        activity.note_event(state, "skill")
        activity.note_addition(state, "skill", "", len(content))
    elif injected or item.get("role") == "developer":
        activity.note_event(state, "system_message")
        activity.note_addition(state, "attachment", "instructions and notices", len(content))
    else:
        activity.note_prompt(state, len(content))


def _note_limits(limits: Json, ts: float | None, state: Json, context: Context) -> None:
    """Every call repeats them, so only a change is reported. A fork's copies have the fork's time."""
    if ts is None or _is_replayed(ts, state):
        return
    pool = "" if limits.get("limit_id") in (None, "codex") else label(limits.get("limit_name") or limits["limit_id"])
    for name in ("primary", "secondary"):
        window = as_object(limits.get(name))
        seconds = number_in(window.get("window_minutes")) * MINUTE
        end = parse_time(window.get("resets_at")) or ts + number_in(window.get("resets_in_seconds"))
        reading = limit_reading(NAME, seconds, end, window.get("used_percent"), ts, pool or "")
        if reading and state.get(name) != (seen := [pool, reading.used_percent, reading.resets_at // HOUR]):
            state[name] = seen
            context.limits.append(reading)


def _read_usage_record(record: Record, ts: float | None, state: Json, context: Context) -> list[Call]:
    bill, call_id = record.get("usage"), label(record.get("response_id"))
    calls = _calls("token_usage_record", _usage_of(bill), bill, call_id, ts, state, context)
    if state.get("forked_at") and record.get("thread_id") not in (None, state["session"]):
        context.memory[COUNTS_UNDERSTOOD] = True
        return []
    for call in calls:
        call.model = label(record.get("model")) or call.model
    return calls


def _read_count(info: Json, ts: float | None, state: Json, context: Context) -> list[Call]:
    if not info.get("last_token_usage"):
        return []
    usage = _usage_of(info["last_token_usage"])
    total = repr(_as_in_ids(_usage_of(info["total_token_usage"]))) if info.get("total_token_usage") else repr(ts)
    if total == state.get("total"):
        return []
    state["total"] = total
    # A copy in a fork has the same turn and running total, so it is the same call.
    call_id = content_id(total.encode(), state.get("ancestor") or context.path, state.get("turn"), _as_in_ids(usage))
    return _calls("token_count", usage, info["last_token_usage"], f"codex-{call_id}", ts, state, context)


def _calls(
    kind: str, usage: Usage, bill: object, call_id: str | None, ts: float | None, state: Json, context: Context
) -> list[Call]:
    counts = [usage.prompt, usage.read, usage.output]
    if not usage.prompt + usage.output or is_second_report(kind, counts, state["unpaired"]):
        return []
    started = state.pop("started", None) or state.pop("asked", None) or ts
    noted = state.pop("marks") if "marks" in state else state.pop("pending", None)
    earlier_reasoning = _earlier_reasoning(usage, bill, noted or {}, state)
    if _is_replayed(ts, state):
        context.memory[COUNTS_UNDERSTOOD] = True
        return []
    details = activity.details_of(
        noted,
        tier=state.get("tier"),
        client_version=state.get("version"),
        settings=settings_of(**state.get("settings", {}), service_tier=state.get("tier")),
        earlier_reasoning=earlier_reasoning,
        agent=NAME,
        subagent=state.get("subagent"),
    )
    call = agent_call(
        call_id or content_id(b"", state.get("session"), ts, _as_in_ids(usage)),
        usage,
        state.get("model"),
        details,
        ts=started or context.line_ts,
        provider=provider_named(state.get("vendor")) or "openai",
        service=state.get("project"),
        session=state.get("session"),
        threads=(state.get("session") or context.path,),
    )
    state["last_call"] = call.id
    return [call]


def _earlier_reasoning(usage: Usage, bill: object, noted: Json, state: Json) -> Reasoning | None:
    """Adds a call's reasoning to its turn's. For a turn's first call, gives that of the turn before."""
    is_new_turn = "user_turn" in noted.get("events", ()) or state.get("reasoned_in") != state.get("turn")
    ended = state.pop("reasoning", None) if is_new_turn or noted.get("compacted") else None
    state["reasoned_in"] = state.get("turn")
    if tokens := counts_in(bill, ("reasoning_output_tokens",))[0]:
        start, so_far = state.get("reasoning") or (usage.prompt, 0)
        state["reasoning"] = [start, so_far + tokens]
    return Reasoning(*ended) if ended and not noted.get("compacted") else None


def _usage_of(usage: object) -> Usage:
    counts = read_counts(usage, "inclusive")
    return counts.usage if counts else Usage(reported=False)


def _as_in_ids(usage: Usage) -> tuple[int, ...]:
    """Stored ids were made from how `Usage` printed when it had these fields, so that spelling has to stay."""
    return _CountsInIds(*(getattr(usage, name) for name in _CountsInIds._fields))


def _is_replayed(ts: float | None, state: Json) -> bool:
    """Whether a fork copied this call from its parent: its turn is older than the fork, as their ids show.

    Where the ids hold no time, all that was written in the fork's first second is taken for a copy.
    """
    if not state.get("forked_at"):
        return False
    turn, session = (_TIME_IN_AN_ID.match(state.get(name) or "") for name in ("turn", "session"))
    if turn and session:
        return turn[1] < session[1]
    return bool(ts and ts < state["forked_at"] + _REPLAY_SECONDS)


def _read_exec_event(kind: object, event: Record, context: Context) -> list[Call] | None:
    if kind == "thread.started" and "thread_id" in event:
        context.memory[_EXEC] = label(event.get("thread_id"))
        return []
    if kind != "turn.completed" or "cached_input_tokens" not in event.child("usage"):
        return [] if _EXEC in context.memory and str(kind).startswith(("turn.", "item.")) else None
    context.warn(ONLY_TOTALS)
    session = context.memory.get(_EXEC)
    total = Call(
        # A resumed thread's totals include its earlier turns, so the fullest stands for them all.
        id=f"codex-exec-{session}" if session else content_id(event.data),
        anonymous=not session,
        restated=bool(session),
        usage=_usage_of(event.get("usage")),
        ts=context.line_ts,
        provider="openai",
        service=context.line_service,
        session=session,
        details=Details(agent=NAME, summed_calls=0),
        witnesses=(Witness(kind=_EXEC, sums=session or ""),),
    )
    return [total]


def _roots() -> list[Path]:
    homes = folders_in("CODEX_HOME", Path.home() / ".codex")
    return [home / name for home in homes for name in ("sessions", "archived_sessions")]


def _session_in(path: str, end: bytes) -> str | None:
    return path if path.rpartition("/")[2].startswith("rollout-") and b'"payload":' in end else None


FORMAT = Format(NAME, read, signs={"type"}, closed=True, roots=_roots, session_in=_session_in)
