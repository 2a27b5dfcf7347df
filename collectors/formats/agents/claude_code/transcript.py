"""Claude Code transcripts. They run to gigabytes, so a line costs one typed decode that skips its text."""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from zlib import crc32

from msgspec import UNSET, ValidationError
from msgspec.structs import astuple, replace

from cachetop.collectors.apis.anthropic import Bill, platform_of
from cachetop.collectors.apis.base import Json, checked, dig, label
from cachetop.collectors.apis.endpoints import maker_of
from cachetop.collectors.apis.refusals import with_refusals
from cachetop.collectors.formats.agents.claude_code.activity import (
    is_too_few,
    kind_asked_for,
    note_line,
    note_tool_calls,
)
from cachetop.collectors.formats.agents.claude_code.lines import LINE, NAME, Attachment, Line, Message, content_size
from cachetop.collectors.formats.agents.common.activity import details_of, note_event
from cachetop.collectors.formats.agents.common.calls import agent_call
from cachetop.collectors.formats.agents.common.folders import config_folder, folders_in, object_in, repository_of
from cachetop.collectors.formats.agents.common.names import name_session, note_ending, release_label
from cachetop.collectors.formats.common.base import (
    FAULTS_OF_READERS,
    Context,
    Format,
    Record,
    content_id,
    folder_name,
    remember,
    time_in,
)
from cachetop.collectors.times import earlier_time, parse_time
from cachetop.domain.calls.records import NO_DETAILS, Call, Details, SessionNames, Usage
from cachetop.domain.prompts.jsontext import Bytes, decode

NOT_REBUILT = "some requests could not be rebuilt from Claude Code's api-request lines, so their misses have no diff"
OTHER_DIALECT = "assistant lines with token counts outside `message.usage` are not counted"

_HOUSEKEEPING = frozenset(
    {"file-history-snapshot", "queue-operation", "permission-mode", "last-prompt", "worktree-state", "tools-used"}
    | {"ai-title", "custom-title", "agent-name", "cost-state", "atis-latch"}
    | {"api-request", "api-request-shape", "api-request-blob", "api-request-route"}
)
_PASSED_OVER = _HOUSEKEEPING | {"mode"}
"""In a known transcript. Elsewhere `mode` could be anyone's word."""
_NOTED = frozenset({"ai-title", "custom-title", "cost-state"})
_SIDE_AGENTS = ("aprompt_suggestion-", "acompact-", "aside_question-")
_LARGEST_META_FILE = 2**16 - 1
"""It holds a few short fields, and only one of them is wanted."""
_BYTES_A_TOKEN = 3
"""Of an answer's content as it is logged, over 511 public calls whose output was counted."""
_RECENT_LINES = 32
_UUID_LENGTH = 36
_RECENT_THREADS = 24
_NOT_IN_A_NAME = re.compile("[^A-Za-z0-9]")
_SESSION_ID = re.compile(rb'"sessionId": ?"([-\w]+)"')
_TOKEN_COUNT = re.compile(rb'[tT]oken(?:s|Count)"\s*:\s*\d')
_labels_of = lru_cache(maxsize=64)(release_label)


def read(record: Record, context: Context) -> list[Call] | None:
    """Calls are `assistant` lines, those that `progress` lines relay included, and `model_call` attachments."""
    kind, is_known = str(record.get("type")), NAME in context.memory
    is_streamed = is_known and "session_id" in record and kind in ("user", "system")
    is_answer = kind == "assistant" and "usage" in record.child("message")
    if "parentUuid" in record or is_streamed or is_answer or kind in _NOTED:
        memory = context.memory.setdefault(NAME, {"times": {}, "threads": {}, "roots": {}})
        calls: list[Call] = []
        try:
            _read_line(decode(LINE, record.data), record.data, memory, context, calls)
        except ValidationError:
            if kind in ("assistant", "progress"):
                raise
        return calls
    is_repeat = is_known and ("total_cost_usd" in record or kind == "stream_event")
    if is_repeat or "leafUuid" in record or kind in _HOUSEKEEPING:
        return []
    # A transcript is named after its session, so it is known even if its first line is of a new kind.
    session = label(record.get("sessionId")) or ""
    is_named = len(session) == _UUID_LENGTH and context.path.endswith(f"{session}.jsonl")
    if session and "type" in record and (is_known or is_named):
        if _TOKEN_COUNT.search(record.data):
            context.warn(f"Claude Code's lines of type {kind[:40]!r} hold token counts, and were not taken for calls")
        return []
    return None


def read_usual_lines(chunk: bytes, at: int, context: Context, calls: list[Call]) -> tuple[int, int]:
    """The short cut for a source that has shown itself to be a transcript. Stops before any line that needs `read`.

    Returns where it stopped, and how many lines it read.
    """
    view, memory, count = memoryview(chunk), context.memory[NAME], 0
    with suppress(ValueError, *FAULTS_OF_READERS):
        while (end := chunk.find(b"\n", at)) >= 0:
            line = LINE.decode(data := view[at:end])
            if line.parent_uuid is not UNSET or line.type in _NOTED:
                _read_line(line, data, memory, context, calls)
            elif line.type not in _PASSED_OVER:
                break
            at, count = end + 1, count + 1
    return at, count


def _read_line(line: Line, data: Bytes, memory: Json, context: Context, calls: list[Call]) -> None:
    """If it raises, it has changed nothing that would stop it raising again."""
    if line.type in _NOTED:
        _note_session(line, memory, context)
        return
    if "project" not in memory and line.cwd:
        memory["project"] = _project(line.cwd, context.path)
    if line.data and line.data.agent_id and isinstance(line.data.message, Line):
        line = _relayed(line, line.data.message, line.data.agent_id)
    if line.is_sidechain and not line.agent_id:
        line.agent_id = _sidechain_root(line, memory["roots"])
    name = line.session_id or line.streamed_session or ""
    if agent := line.agent_id or line.streamed_agent:
        name = f"{name}/{agent}"
    if (thread := memory["threads"].get(name)) is None:
        remember(memory["threads"], name, thread := {}, _RECENT_THREADS)

    message = line.message
    if line.attachment and line.attachment.type == "model_call":
        calls += _read_side_call(line, line.attachment, thread, memory)
    elif line.type != "assistant":
        note_line(line, thread, context)
    elif line.is_api_error_message:
        note_event(thread, "api_error")
    elif type(message) is Message and message.model != "<synthetic>":
        _read_answer(line, message, data, name, memory, context, calls)
    if line.uuid:
        times = memory["times"]
        times[line.uuid] = line.timestamp
        if len(times) > 2 * _RECENT_LINES:  # Cheaper than forgetting one for each line.
            memory["times"] = dict(list(times.items())[-_RECENT_LINES:])


def _note_session(line: Line, memory: Json, context: Context) -> None:
    """A title that the user gave outranks Claude's own. The running totals are written at each exit."""
    if line.type == "cost-state":
        if thread := memory["threads"].get(line.session_id):
            note_event(thread, "resumed")
            if "compacted_at" not in thread:
                note_ending(context, line.session_id, thread.get("id"), "closed")
    elif line.session_id and (title := label(line.custom_title or line.ai_title)):
        if line.custom_title:
            memory["renamed"] = line.session_id
        elif memory.get("renamed") == line.session_id:
            return
        name_session(memory, context, line.session_id, title, agent=NAME)


def _project(cwd: str, path: str) -> str | None:
    """The folder that the session began in, which the transcript's own folder spells with dashes."""
    cwd = repository_of(cwd)
    folders, start = path.split("/"), cwd.rstrip("/")
    while start and _NOT_IN_A_NAME.sub("-", start) not in folders:
        start = start.rpartition("/")[0]
    return folder_name(start or cwd)


def _relayed(outer: Line, inner: Line, agent: str) -> Line:
    """A subagent's line inside a `progress` line. It names no parent, so that is the agent's last line."""
    inner.session_id, inner.agent_id, inner.version = outer.session_id, agent, outer.version
    inner.cwd, inner.parent_tool_use = outer.cwd, outer.parent_tool_use
    inner.timestamp = inner.timestamp or outer.timestamp
    inner.uuid = inner.parent_uuid = agent
    return inner


def _sidechain_root(line: Line, roots: dict[str, str]) -> str:
    """Before agent ids, subagents shared one file, and only their chains of parents told them apart."""
    if line.parent_uuid is None and line.type == "user" and line.uuid:
        root = line.uuid[:8]
    else:
        root = roots.get(line.parent_uuid or "", "sidechain")
    if line.uuid:
        remember(roots, line.uuid, root, _RECENT_LINES)
    return root


def _read_answer(
    line: Line, message: Message, data: Bytes, name: str, memory: Json, context: Context, calls: list[Call]
) -> None:
    """An answer has a line for each of its blocks. A later one that only counts more output amends the call."""
    if (bill := message.usage) is None:
        if _TOKEN_COUNT.search(data):
            context.warn(OTHER_DIALECT)
        return
    usage, details = bill.total(), bill.details(message.diagnostics, message.context_management)
    if message.stop_reason == "refusal":
        details = with_refusals(details, usage, message.stop_reason, message.stop_details, None)
    elif message.stop_reason == "end_turn" and (line.agent_id or line.streamed_agent):
        details = replace(details, finished=True)
    thread = memory["threads"][name]
    is_repeat = message.id is not None and message.id == thread.get("id")
    if not is_repeat:
        _begin_answer(line, thread, memory, context)
        memory["threads"][name] = memory["threads"].pop(name)  # The thread that spoke last is forgotten last.
    note_tool_calls(line, message, thread, context)
    is_placeholder = message.stop_reason is None and _is_yet_to_be_counted(usage.output, message, data, thread)
    checksum = hash(astuple(usage))  # Of numbers alone, so the same in every process.
    has_same_counts, was_placeholder = is_repeat and checksum == thread["checksum"], thread.get("placeholder")
    thread["id"], thread["checksum"], thread["placeholder"] = message.id, checksum, is_placeholder
    uncounted = Usage(output=max(0, thread["written"] // _BYTES_A_TOKEN - usage.output)) if is_placeholder else None
    if is_repeat and details is NO_DETAILS:
        if has_same_counts and not was_placeholder:
            return
        last = calls[-1] if calls and calls[-1].id == message.id and calls[-1].threads == (name,) else None
        if last and last.usage and _says_more(usage, last.usage, was_placeholder=last.details.placeholder_output):
            if is_placeholder or last.details.placeholder_output:
                last.details = replace(last.details, placeholder_output=is_placeholder, uncounted=uncounted)
            last.usage = usage
            return
    details = details_of(
        thread["marks"], details, client_version=line.version, agent=NAME, placeholder_output=is_placeholder,
        uncounted=uncounted,
    )  # fmt: skip
    if line.effort or line.agent_id or line.streamed_agent:
        details = _with_rarer_details(details, line, thread)
    call = Call(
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
        details=details,
        labels=_labels_of(line.version),
    )
    if line.request_ref and not is_repeat:
        _add_request(call, str(line.request_ref), context)
        thread["ts"] = call.ts
    calls.append(call)


def _says_more(later: Usage, earlier: Usage, *, was_placeholder: bool) -> bool:
    return later.output > earlier.output or (was_placeholder and later == earlier)


def _is_yet_to_be_counted(output: int, message: Message, data: Bytes, thread: Json) -> bool:
    """Whether the count is still the stream's opening one. If so, the line's block is added to what was written."""
    was_so = thread.get("written") and thread["output"] == output
    if not (was_so or is_too_few(output, message)):
        return False
    thread["written"], thread["output"] = thread.get("written", 0) + content_size(data), output
    return True


def _with_rarer_details(details: Details, line: Line, thread: Json) -> Details:
    agent = line.agent_id or line.streamed_agent
    return replace(
        details,
        subagent=agent and (thread.get("kind") or agent),
        side_call=bool(agent and agent.startswith(_SIDE_AGENTS)),
        settings=(("effort", label(line.effort) or "other"),) if line.effort else (),
    )


def _begin_answer(line: Line, thread: Json, memory: Json, context: Context) -> None:
    # A line is stamped when its block was written. Its parent is nearer to the request's start.
    written, asked = line.timestamp, memory["times"].get(line.parent_uuid)
    thread["ts"] = earlier_time(written, asked) or _earliest(written, asked) or context.line_ts
    # A fork's file repeats calls from before a compaction after its mark.
    if "compacted_at" in thread and (parse_time(written) or float("inf")) >= (parse_time(thread["compacted_at"]) or 0):
        del thread["compacted_at"]
    thread["marks"] = None if "compacted_at" in thread else thread.pop("pending", None)
    thread["written"] = 0
    if line.agent_id or line.streamed_agent:
        if "id" not in thread and (kind := _kind_of_subagent(line, memory, context.path)):
            thread["kind"] = kind
    elif line.session_id and thread.get("branch") != (checksum := crc32(repr(line.git_branch).encode())):
        thread["branch"] = checksum
        branch = None if line.git_branch == "HEAD" else label(line.git_branch)
        context.sessions.append(SessionNames(session=line.session_id, agent=NAME, branch=branch))


def _read_side_call(line: Line, attachment: Attachment, thread: Json, memory: Json) -> list[Call]:
    """A call that is no turn, such as the one that compacts. Its model is in an earlier line than its counts."""
    thread["model"] = label(dig(attachment.sent, "model")) or thread.get("model")
    if not (counts := dig(attachment.came, "usage")) or not line.uuid:
        return []
    bill = checked(counts, Bill)
    call = agent_call(
        f"claude-{line.uuid}",
        bill.total(),
        thread["model"],
        replace(bill.details(None, None), client_version=line.version, agent=NAME, side_call=True),
        ts=_earliest(line.timestamp, memory["times"].get(line.parent_uuid)),
        service=memory.get("project"),
        session=line.session_id,
        threads=(f"{line.session_id}/{line.uuid}",),
    )
    return [call]


def _kind_of_subagent(line: Line, memory: Json, path: str) -> str | None:
    """Such as `Explore`: from the file beside its own transcript, from its line, or from its parent's tool call."""
    has_own_file = path.endswith(f"agent-{line.agent_id}.jsonl")
    meta = object_in(Path(path).with_suffix(".meta.json"), _LARGEST_META_FILE) if has_own_file else {}
    parent = memory["threads"].get(line.session_id or line.streamed_session, {})
    named = label(meta.get("agentType") or line.attribution_agent)
    return named or kind_asked_for(parent, line.parent_tool_use or line.streamed_agent)


def _add_request(call: Call, request_id: str, context: Context) -> None:
    from cachetop.collectors.formats.agents.claude_code.requests import logged_request
    from cachetop.domain.prompts.split import split_request

    if request := logged_request(context.path, request_id):
        call.ts = parse_time(request.timestamp) or call.ts
        call.prompt = split_request(request.body, "anthropic", keep_text=context.keep_text) if request.body else None
        if call.prompt is None:
            context.warn(NOT_REBUILT)


def _earliest(*stamps: object) -> float | None:
    return min(filter(None, [time_in("timestamp", stamp) for stamp in stamps]), default=None)


def _session_in(path: str, end: bytes) -> str | None:
    named = _SESSION_ID.findall(end) if path.endswith(".jsonl") and b'"parentUuid":' in end else None
    return named[-1].decode() if named else None


def _roots() -> list[Path]:
    homes = folders_in("CLAUDE_CONFIG_DIR", Path.home() / ".claude", config_folder() / "claude")
    return [home / "projects" for home in homes]


FORMAT = Format(
    NAME,
    read,
    read_lines=read_usual_lines,
    signs={"type", "parentUuid", "leafUuid", "total_cost_usd"},
    closed=True,
    roots=_roots,
    session_in=_session_in,
    is_companion=lambda path: path.name.endswith(".meta.json") or path.name == "custom-title.json",
)
