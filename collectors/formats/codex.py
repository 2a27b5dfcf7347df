"""Codex rollouts."""

from cachetop.collectors.apis.base import Json, as_object, dig, label
from cachetop.collectors.apis.endpoints import provider_named
from cachetop.collectors.apis.responses import read_usage
from cachetop.collectors.formats.base import Context, Format, Record, content_id, folder_name, time_in
from cachetop.domain.records import Call, Details, Usage

NAME = "Codex"
_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted", "token_usage_record")
_REPLAY_SECONDS = 1
_UNPAIRED_KEPT = 32


def read(record: Record, context: Context) -> list[Call] | None:
    if "payload" not in record or (kind := record.get("type")) not in _TYPES:
        return None
    state: Json = context.memory.setdefault(NAME, {"marks": {}, "unpaired": []})
    payload, ts = record.child("payload"), time_in("timestamp", record.get("timestamp"))
    if kind == "session_meta":
        _note_session(payload, ts, state)
    elif kind == "turn_context":
        state.update(model=label(payload.get("model")), turn=label(payload.get("turn_id")), started=None)
    elif kind == "response_item":
        _note_item(payload, ts, state)
    elif kind == "compacted" or payload.get("type") == "context_compacted":
        state["marks"]["compacted"] = True
    elif kind == "token_usage_record" and payload.get("usage"):
        return _calls(kind, read_usage(payload.get("usage")), label(payload.get("response_id")), ts, state, context)
    elif payload.get("type") == "token_count":
        return _read_count(as_object(payload.get("info")), ts, state, context)
    return []


def _note_session(meta: Record, ts: float | None, state: Json) -> None:
    """A fork's first line is its own. Copies of its ancestors' lines follow."""
    session, parent = label(meta.get("id")), label(meta.get("forked_from_id"))
    if "session" not in state:
        spawner = label(dig(meta.get("source"), "subagent", "thread_spawn", "parent_thread_id"))
        state.update(
            session=session,
            project=folder_name(label(meta.get("cwd")) or ""),
            vendor=label(meta.get("model_provider")),
            ancestor=parent or spawner or session,
            forked_at=ts if parent or spawner else None,
        )
    elif parent and session == state["ancestor"]:
        state["ancestor"] = parent
    elif session == state["session"]:
        state["marks"]["resumed"] = True
    elif session != state["ancestor"]:  # Several rollouts in one stream.
        state.clear()
        state.update(marks={}, unpaired=[])
        _note_session(meta, ts, state)


def _note_item(item: Record, ts: float | None, state: Json) -> None:
    """A request starts with the last input before the model's first output."""
    if item.get("role") in ("user", "developer") or str(item.get("type")).endswith("_output"):
        state["asked"] = ts
    elif not state.get("started"):
        state["started"] = state.pop("asked", None)


def _read_count(info: Json, ts: float | None, state: Json, context: Context) -> list[Call]:
    if not info.get("last_token_usage"):
        return []
    usage = read_usage(info["last_token_usage"])
    total = repr(read_usage(info["total_token_usage"])) if info.get("total_token_usage") else repr(ts)
    if total == state.get("total"):
        return []
    state["total"] = total
    # A copy in a fork has the same turn and running total, so it is the same call.
    call_id = content_id(total.encode(), state.get("ancestor") or context.path, state.get("turn"), usage)
    return _calls("token_count", usage, f"codex-{call_id}", ts, state, context)


def _calls(kind: str, usage: Usage, call_id: str | None, ts: float | None, state: Json, context: Context) -> list[Call]:
    if not usage.prompt + usage.output or _is_second_report(kind, usage, state["unpaired"]):
        return []
    started = state.pop("started", None) or state.pop("asked", None) or ts
    marks, state["marks"] = state["marks"], {}
    if ts and state.get("forked_at") and ts < state["forked_at"] + _REPLAY_SECONDS:
        return []
    call = Call(
        id=call_id or content_id(b"", state.get("session"), ts, usage),
        restated=True,
        usage=usage,
        ts=started or context.line_ts,
        provider=provider_named(state.get("vendor")) or "openai",
        model=state.get("model"),
        service=state.get("project"),
        session=state.get("session"),
        threads=(state.get("session") or context.path,),
        details=Details(**marks),
    )
    return [call]


def _is_second_report(kind: str, usage: Usage, unpaired: list[list[object]]) -> bool:
    """Newer versions report each call twice, in either order, with nothing but the counts in common."""
    counts = [usage.prompt, usage.read, usage.output]
    for report in unpaired:
        if report[0] != kind and report[1:] == counts:
            unpaired.remove(report)
            return True
    unpaired[:] = [*unpaired[1 - _UNPAIRED_KEPT :], [kind, *counts]]
    return False


FORMAT = Format(NAME, read)
