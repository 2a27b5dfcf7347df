"""The tasks of Cline before version 3, and of Roo Code: each is a folder, whose `ui_messages.json` has the counts."""

import os
import re
from bisect import bisect_left
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import NamedTuple

from msgspec import Raw, Struct, ValidationError
from msgspec.json import Decoder

from cachetop.collectors.apis.base import Count, Json, dig, exclusive_usage, inclusive_usage, label, objects
from cachetop.collectors.formats.agents.common.activity import Event, details_of, note_event
from cachetop.collectors.formats.agents.common.calls import agent_call
from cachetop.collectors.formats.agents.common.folders import (
    content_of,
    folders_in,
    object_in,
    project_name,
    settings_folder,
)
from cachetop.collectors.formats.agents.common.names import name_session, title_from
from cachetop.collectors.formats.common.base import Context, content_id, time_in
from cachetop.collectors.formats.common.whole_files import DocumentFormat
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.records import Call
from cachetop.domain.prompts.jsontext import decode

NAME = "Cline"
NO_MODEL = "this task's files do not say which model some requests went to, so those are unpriced"
SUBAGENT_TOTALS = "Cline logs only the totals of its subagents, so each such record stands for several requests"
DELETED = "requests were deleted from this task when a checkpoint was restored, and are missing unless read before"

_FILE = "ui_messages.json"
_ROO = "rooveterinaryinc.roo-cline"
_EXTENSIONS = ("saoudrizwan.claude-dev", _ROO)
_EVENTS: dict[object, Event] = {
    "user_feedback": "user_turn",
    "api_req_failed": "api_error",
    "api_req_retried": "api_error",
    "api_req_retry_delayed": "api_error",
    "condense_context": "compacted",
    "resume_task": "resume",
    "resume_completed_task": "resume",
}
_OPENING = re.compile(rb'(?:\xef\xbb\xbf)?\s*\[\s*\{(?=[^{]*"ts"\s*:)[^{]*"say"\s*:')
_MODEL = re.compile(rb"<model>([\w./:@-]{1,100})</model>")
_WORKSPACE = re.compile(rb"# Current Work(?:ing|space) Directory \(([^\n\"]{1,300}?)\) Files")


class _Entry(Struct, rename="camel"):
    ts: object = None
    say: str | None = None
    ask: str | None = None
    text: str | None = None
    model_info: object = None


class _Counts(Struct, rename="camel"):
    tokens_in: Count = None
    tokens_out: Count = None
    cache_reads: Count = None
    cache_writes: Count = None
    cancel_reason: object = None

    @property
    def cached(self) -> int:
        return (self.cache_reads or 0) + (self.cache_writes or 0)


class _Sent(Struct):
    role: str | None = None
    ts: object = None
    content: Raw = Raw()


class _Request(NamedTuple):
    entry: _Entry
    started: float | None
    counts: _Counts
    activity: Json | None


_ENTRIES, _COUNTS = Decoder(list[_Entry]), Decoder(_Counts, strict=False)
_HISTORY = Decoder(list[_Sent])


def read(document: bytes, context: Context) -> list[Call]:
    """Calls are the `api_req_started` entries, which gain their counts when the answer ends."""
    entries, path = decode(_ENTRIES, document), Path(context.path)
    session = path.parent.name if path.name == _FILE else f"task-{content_id(b'', entries and entries[0].ts)}"
    state: Json = context.memory.setdefault(NAME, {})
    agent = "Roo Code" if _ROO in context.path or b"apiProtocol" in document else NAME
    title = entries[0].text if entries and entries[0].say in ("task", "text") else None
    name_session(state, context, session, title_from(title), agent=agent)
    requests = _requests_in(entries, context)
    # Whether `tokensIn` includes the cached tokens varies with version and provider. If it does, it is never less.
    disjoint = (request for request in requests if request.counts.cached > (request.counts.tokens_in or 0))
    exclusive = {label(dig(request.entry.model_info, "modelId")) for request in disjoint}
    task, calls = _Task(path.parent, document), []
    next_starts = [request.started for request in requests[1:]] + [None]
    for at, (entry, started, counts, activity) in enumerate(requests):
        model, seller = (label(dig(entry.model_info, name)) for name in ("modelId", "providerId"))
        tokens = counts.tokens_in, counts.cache_reads, counts.cache_writes, counts.tokens_out
        usage = exclusive_usage(*tokens) if model in exclusive else inclusive_usage(*tokens)
        if not (model := model or task.model_between(started, next_starts[at])):
            context.warn(NO_MODEL)
        is_total = entry.say == "subagent_usage"
        call = agent_call(
            f"cline-{content_id(b'', session, entry.ts)}",
            usage,
            model,
            details_of(activity, agent=agent, summed_calls=0 if is_total else None),
            ts=started,
            seller=seller,
            service=task.project,
            session=session,
            threads=(f"{session}/subagents" if is_total else session,),
        )
        calls.append(call)
    return _new_or_changed(calls, state)


def _requests_in(entries: list[_Entry], context: Context) -> list[_Request]:
    requests = []
    thread: Json = {}
    for number, entry in enumerate(entries, 1):
        if event := _EVENTS.get(entry.say or entry.ask):
            note_event(thread, event)
        elif entry.say == "deleted_api_reqs":
            context.warn(DELETED)
        elif entry.say in ("api_req_started", "subagent_usage") and entry.text:
            try:
                counts, started = decode(_COUNTS, entry.text.encode()), time_in("ts", entry.ts)
            except ValueError as error:
                reason = error if isinstance(error, ValidationError) else "its time or counts cannot be read"
                context.faults.append(f"entry {number}: {reason}")
                continue
            if entry.say == "subagent_usage":
                context.warn(SUBAGENT_TOTALS)
                requests.append(_Request(entry, started, counts, None))
            elif counts.tokens_in or counts.tokens_out or counts.cached:
                requests.append(_Request(entry, started, counts, thread.pop("pending", None)))
            if counts.cancel_reason:
                note_event(thread, "interrupt" if counts.cancel_reason == "user_cancelled" else "api_error")
    return requests


def _new_or_changed(calls: list[Call], state: Json) -> list[Call]:
    """The file is read whole at each change. As a rule it has only gained calls, and those before need no repeating."""

    def checksum(some: list[Call]) -> str:
        return content_id(b"", [(call.id, call.usage, call.model) for call in some])

    known = state.get("calls", 0)
    is_unchanged = state.get("checksum") == checksum(calls[:known])
    state.update(calls=len(calls), checksum=checksum(calls))
    return calls[known:] if is_unchanged else calls


class _Task:
    """What the other files in a task's folder add: its project and, for entries that name none, its model."""

    def __init__(self, folder: Path, document: bytes) -> None:
        history = content_of(folder / "api_conversation_history.json")
        workspace = _WORKSPACE.search(document) or _WORKSPACE.search(history)
        self.project = project_name(workspace[1].decode(errors="replace")) if workspace else None
        self._named = {name.decode() for name in _MODEL.findall(history)}
        self._stamped = _stamped_models(history) if len(self._named) > 1 else []
        self._switches = objects(object_in(folder / "task_metadata.json").get("model_usage"))

    def model_between(self, started: float | None, next_started: float | None) -> str | None:
        """Cline stamps a switch just before a request's entry, and Roo the request's own message just after it."""
        for switch in reversed(self._switches):
            if started and (parse_time(switch.get("ts")) or inf) <= started:
                return label(switch.get("model_id"))
        if started and self._stamped:
            at = bisect_left(self._stamped, (started,))
            if at < len(self._stamped) and self._stamped[at][0] < (next_started or inf):
                return self._stamped[at][1]
            return self._stamped[at - 1][1] if at else None  # A retry sends the same message again.
        return next(iter(self._named)) if len(self._named) == 1 else None


def _stamped_models(history: bytes) -> list[tuple[float, str]]:
    """Roo ends each user message with details that name the model. Anything before them may be a file's text."""
    with suppress(ValueError):
        messages = (sent for sent in decode(_HISTORY, history) if sent.role == "user")
        found = ((parse_time(sent.ts), _MODEL.findall(sent.content)) for sent in messages)
        return sorted((ts, names[-1].decode()) for ts, names in found if ts and names)
    return []


def _is_companion(path: Path) -> bool:
    """Whether this is one of the other files in a task's folder."""
    return path.parent.parent.name == "tasks" and path.name != _FILE and path.with_name(_FILE).exists()


def _roots() -> list[Path]:
    """The extensions' storage in VS Code and in every editor that is built on it, and that of Cline's CLI before 3."""
    home = Path.home()
    editors = (Path(os.environ.get("APPDATA") or settings_folder()) / "*", home / ".vscode-server" / "data")
    storage = [editor / "User" / "globalStorage" / name for editor in editors for name in _EXTENSIONS]
    storage += [folder / "data" for folder in folders_in("CLINE_DIR", home / ".cline")]
    return [folder / "tasks" for folder in storage]


FORMAT = DocumentFormat(NAME, _FILE, read, _OPENING, roots=_roots, is_companion=_is_companion)
