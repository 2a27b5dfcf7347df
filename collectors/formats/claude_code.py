"""Claude Code transcripts. They run to gigabytes, so a line costs one typed decode that skips its content."""

import re
from contextlib import suppress
from typing import Any

from msgspec import UNSET, Raw, Struct, UnsetType, ValidationError, field
from msgspec.json import Decoder
from msgspec.structs import astuple, replace

from cachetop.collectors.apis.anthropic import Bill, platform_of
from cachetop.collectors.apis.endpoints import maker_of
from cachetop.collectors.formats.base import (
    Context,
    Format,
    Record,
    content_id,
    folder_name,
    remember,
    time_in,
)
from cachetop.collectors.times import earlier_time
from cachetop.domain.jsontext import Bytes, decode
from cachetop.domain.records import Call, Details

NAME = "Claude Code"
_HOUSEKEEPING = frozenset(
    {"file-history-snapshot", "queue-operation", "permission-mode", "last-prompt", "worktree-state"}
    | {"ai-title", "custom-title", "agent-name"}
)
_PASSED_OVER = _HOUSEKEEPING | {"mode"}
"""In a known transcript. Elsewhere `mode` could be anyone's word."""
_RECENT_LINES = 48
_RECENT_THREADS = 24
_TOOL_REFERENCE = re.compile(rb'"tool_reference"')
_HEAD_BYTES = 300
_LONGEST_CWD = 1000
_NOT_IN_A_NAME = re.compile("[^A-Za-z0-9]")
_NOTHING = Raw(b"null")


class _Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    usage: Bill | None = None
    content: Raw = _NOTHING
    diagnostics: object = None
    context_management: object = None


class _Attachment(Struct, rename="camel", gc=False):
    hook_name: object = None


class _Progress(_Attachment, gc=False):
    agent_id: str | None = None
    message: "_Line | str | None" = None


class _Line(Struct, rename="camel", gc=False):
    type: str | None = None
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | UnsetType | None = UNSET
    timestamp: object = None
    session_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    cwd: str | None = None
    version: str | None = None
    message: _Message | str | None = None
    data: _Progress | None = None
    attachment: _Attachment | None = None
    # As `claude --output-format stream-json` spells them.
    streamed_session: str | None = field(name="session_id", default=None)
    streamed_agent: str | None = field(name="parent_tool_use_id", default=None)


_LINE = Decoder(_Line, strict=False)


def read(record: Record, context: Context) -> list[Call] | None:
    kind = str(record.get("type"))
    is_streamed = NAME in context.memory and "session_id" in record and kind in ("user", "system")
    if "parentUuid" in record or is_streamed or (kind == "assistant" and "usage" in record.child("message")):
        memory = context.memory.setdefault(NAME, {"times": {}, "threads": {}, "roots": {}})
        try:
            call = _read_line(decode(_LINE, record.data), record.data, memory, context)
        except ValidationError:
            if kind in ("assistant", "progress"):
                raise
            return []
        return [call] if call else []
    is_repeat = NAME in context.memory and ("total_cost_usd" in record or kind == "stream_event")
    return [] if is_repeat or "leafUuid" in record or kind in _HOUSEKEEPING else None


def read_usual_lines(chunk: bytes, at: int, context: Context, calls: list[Call]) -> tuple[int, int]:
    """The short cut for a source that has shown itself to be a transcript. Stops before any line that needs `read`.

    Returns where it stopped, and how many lines it read.
    """
    view, memory, count = memoryview(chunk), context.memory[NAME], 0
    with suppress(ValueError, RecursionError):
        while (end := chunk.find(b"\n", at)) >= 0:
            line = _LINE.decode(data := view[at:end])
            if line.parent_uuid is not UNSET:
                if call := _read_line(line, data, memory, context):
                    calls.append(call)
            elif line.type not in _PASSED_OVER:
                break
            at, count = end + 1, count + 1
    return at, count


def _read_line(line: _Line, data: Bytes, memory: dict[str, Any], context: Context) -> Call | None:
    """If it raises, it has changed nothing that would stop it raising again."""
    if "project" not in memory and line.cwd:
        memory["project"] = _project(line.cwd, context.path)
    if line.data and line.data.agent_id and isinstance(line.data.message, _Line):
        line = _relayed(line, line.data.message, line.data.agent_id)
    if line.is_sidechain and not line.agent_id:
        line.agent_id = _sidechain_root(line, memory["roots"])

    call, message = None, line.message
    if line.type == "assistant" and isinstance(message, _Message):
        call = _read_answer(line, message, data, memory, context)
    elif mark := _mark(line):
        _thread(line, memory)[1].setdefault("pending", {})[mark] = True
    if line.uuid:
        remember(memory["times"], line.uuid, line.timestamp, _RECENT_LINES)
    return call


def _project(cwd: str, path: str) -> str | None:
    """The folder that the session began in, which the transcript's own folder spells with dashes."""
    cwd = cwd.replace("\\", "/").partition("/.claude/worktrees/")[0]
    folders, start = path.split("/"), cwd[:_LONGEST_CWD].rstrip("/")
    while start and _NOT_IN_A_NAME.sub("-", start) not in folders:
        start = start.rpartition("/")[0]
    return folder_name(start or cwd)


def _relayed(outer: _Line, inner: _Line, agent: str) -> _Line:
    """A subagent's line inside a `progress` line. It names no parent, so that is the agent's last line."""
    inner.session_id, inner.agent_id, inner.version = outer.session_id, agent, outer.version
    inner.timestamp = inner.timestamp or outer.timestamp
    inner.uuid = inner.parent_uuid = agent
    return inner


def _sidechain_root(line: _Line, roots: dict[str, str]) -> str:
    """Before agent ids, subagents shared one file, and only their chains of parents told them apart."""
    if line.parent_uuid is None and line.type == "user" and line.uuid:
        root = line.uuid[:8]
    else:
        root = roots.get(line.parent_uuid or "", "sidechain")
    if line.uuid:
        remember(roots, line.uuid, root, _RECENT_LINES)
    return root


def _mark(line: _Line) -> str | None:
    """The field of `Details` that this line sets on its thread's next call."""
    if isinstance(line.message, _Message):
        return "tool_search" if _TOOL_REFERENCE.search(line.message.content, 0, _HEAD_BYTES) else None
    if line.subtype == "compact_boundary":
        return "compacted"
    hook = line.attachment or line.data
    return "resumed" if hook and hook.hook_name == "SessionStart:resume" else None


def _thread(line: _Line, memory: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    session, agent = line.session_id or line.streamed_session or "", line.agent_id or line.streamed_agent
    name = f"{session}/{agent}" if agent else session
    threads = memory["threads"]
    if state := threads.pop(name, None):
        threads[name] = state
    else:
        remember(threads, name, state := {}, _RECENT_THREADS)
    return name, state


def _read_answer(line: _Line, message: _Message, data: Bytes, memory: dict[str, Any], context: Context) -> Call | None:
    if (bill := message.usage) is None or message.model == "<synthetic>":
        return None
    usage, details = bill.total(), bill.details(message.diagnostics, message.context_management, client=line.version)
    name, thread = _thread(line, memory)
    is_repeat = message.id is not None and message.id == thread.get("id")
    checksum = hash(astuple(usage))  # Of numbers alone, so the same in every process.
    if is_repeat and checksum == thread["checksum"] and details == Details(client_version=line.version):
        return None
    if not is_repeat:
        # A line is stamped when its block was written. Its parent is nearer to the request's start.
        written, asked = line.timestamp, memory["times"].get(line.parent_uuid)
        thread["ts"] = earlier_time(written, asked) or _earliest(written, asked) or context.line_ts
        thread["marks"] = thread.pop("pending", None)
    thread["id"], thread["checksum"] = message.id, checksum
    return Call(
        id=message.id or content_id(data),
        usage=usage,
        anonymous=not message.id,
        restated=bool(message.id),
        ts=thread["ts"],
        provider=platform_of(message.id) or maker_of(message.model) or "unknown",
        model=message.model,
        service=memory.get("project") or context.line_service,
        session=line.session_id or line.streamed_session,
        threads=(name or context.path,),
        details=replace(details, **thread["marks"]) if thread["marks"] else details,
    )


def _earliest(*stamps: object) -> float | None:
    return min(filter(None, [time_in("timestamp", stamp) for stamp in stamps]), default=None)


FORMAT = Format(NAME, read)
