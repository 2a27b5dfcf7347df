"""Amp's threads. Each is one document."""

from bisect import bisect_left
from pathlib import Path
from urllib.parse import unquote

from msgspec.json import encode
from msgspec.structs import replace

from cachetop.collectors.apis.base import (
    Json,
    as_object,
    counts_in,
    dig,
    elapsed_ms,
    exclusive_usage,
    inclusive_usage,
    label,
    objects,
    stated_counts,
)
from cachetop.collectors.formats.agents.common.activity import details_of, note_blocks, note_event
from cachetop.collectors.formats.agents.common.calls import agent_call, warn_of_counts, warn_of_unread_answer
from cachetop.collectors.formats.agents.common.folders import data_folder, project_name
from cachetop.collectors.formats.agents.common.names import name_session
from cachetop.collectors.formats.common.base import Context, Format, Record, content_id, opens_with, read_each, time_in
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.records import Call, Details, Usage

NAME = "Amp"
_SAME_MOMENT_SECONDS = 1.0
"""A call's trace ends within milliseconds of its usage, and the next call takes longer than this."""
_COUNTS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens", "totalInputTokens")


def read(record: Record, context: Context) -> list[Call] | None:
    """Calls are the messages that have `usage`, and the events of older threads' ledgers that belong to none."""
    if "id" not in record or "model" in record or not opens_with(record.members["messages"], b"["):
        return None
    if not str(record.get("id")).startswith("T-") and not ("v" in record and "created" in record):
        return None
    thread = _Thread(record, context)
    calls = read_each("message", objects(record.get("messages")), thread.read_message, context)
    return calls + read_each("event", thread.ledger, thread.read_event, context)


class _Thread:
    """One thread's messages, read in order, and then its ledger."""

    def __init__(self, document: Record, context: Context) -> None:
        self._context, self._id = context, label(document.get("id")) or context.path
        start = as_object(dig(document.get("env"), "initial"))
        tree = next(iter(objects(start.get("trees"))), {})
        self._cwd = unquote(str(tree.get("uri") or "")).removeprefix("file://") or None
        self._version = label(dig(start, "platform", "clientVersion"))
        tags = start["tags"] if isinstance(start.get("tags"), list) else []
        self._first_model = next((str(tag)[6:] for tag in tags if str(tag).startswith("model:")), None)
        traces = (span for span in objects(dig(document.get("meta"), "traces")) if span.get("name") == "inference")
        spans = ((parse_time(span.get("endTime")), parse_time(span.get("startTime"))) for span in traces)
        self._spans = sorted((end, begin) for end, begin in spans if end and begin)
        self.ledger = objects(dig(document.get("usageLedger"), "events"))
        self._events = {label(event.get("toMessageId")): event for event in self.ledger if _is_a_turn(event)}
        self._billed: set[str | None] = set()
        self._counts: set[tuple[int, ...]] = set()
        self._activity: Json = {}
        self._asked: float | None = None
        """When the user spoke, if nothing has come since."""
        self._turn: float | None = None
        """When the user last spoke."""
        self._latest = parse_time(document.get("created"))
        self._parent = label(document.get("mainThreadID"))
        branch = (label(dig(tree, "repository", "ref")) or "").removeprefix("refs/heads/") or None
        name_session({}, context, self._id, document.get("title"), agent=NAME, branch=branch, parent=self._parent)

    def read_message(self, message: Json) -> list[Call]:
        asked, self._asked = self._asked, parse_time(dig(message, "meta", "sentAt"))
        self._turn, self._latest = self._asked or self._turn, self._asked or self._latest
        calls = self._calls_of(message, asked) if message.get("role") == "assistant" else []
        note_blocks(self._activity, message, self._cwd, self._context)
        for block in objects(message.get("content")):
            if block.get("type") == "summary":
                note_event(self._activity, "compacted")
            elif "run" in block:
                warn_of_counts(NAME, "tool_result", encode(as_object(block["run"]) | {"result": None}), self._context)
        if (end := dig(message, "state", "type")) in ("cancelled", "error"):
            note_event(self._activity, "interrupt" if end == "cancelled" else "api_error")
        return calls

    def _calls_of(self, message: Json, asked: float | None) -> list[Call]:
        bill, number = as_object(message.get("usage")), label(message.get("messageId"))
        stated, read, write, output, total = stated_counts(bill, _COUNTS)
        if stated == total or (read is None and write is None):
            usage = inclusive_usage(stated, read, write, output)
        else:  # The input leaves out the cached tokens, unless it is the total itself.
            usage = exclusive_usage(stated, read, write, output)
        if not usage.prompt + usage.output:
            warn_of_unread_answer(NAME, "assistant", message, self._context)
            return []
        self._billed.add(number)
        self._counts.add((stated or 0, usage.output))
        facts = (bill, message, self._events.get(number, {}) if number else {})
        model = next(filter(None, (label(fact.get("model")) for fact in facts)), self._first_model)
        ended = time_in("timestamp", next(filter(None, (fact.get("timestamp") for fact in facts)), None))
        started = self._start_of(ended) or asked
        is_unfinished = dig(message, "state", "type") in ("cancelled", "error", "streaming")
        details = details_of(self._activity.pop("pending", None), placeholder_output=is_unfinished)
        # A fork copies its parent's messages, with the times at which the user spoke.
        call = self._call((self._turn or self._id, number or ended, usage.prompt), usage, model, details)
        call.ts = min(filter(None, (started, ended)), default=self._latest)
        call.duration_ms, self._latest = elapsed_ms(started, ended), ended or self._latest
        return [call]

    def _start_of(self, ended: float | None) -> float | None:
        if ended is None:
            return None
        at = bisect_left(self._spans, (ended,))
        end, start = min(self._spans[max(0, at - 1) : at + 1], key=lambda span: abs(span[0] - ended), default=(0, None))
        return start if abs(end - ended) <= _SAME_MOMENT_SECONDS else None

    def read_event(self, event: Json) -> list[Call]:
        """An event has no cache counts. Most repeat a message, and the rest are such calls as that for the title."""
        counts, number = tuple(counts_in(event.get("tokens"), ("input", "output"))), label(event.get("toMessageId"))
        if not any(counts) or counts in self._counts or (number and number in self._billed and _is_a_turn(event)):
            return []
        ended, usage = time_in("timestamp", event.get("timestamp")), inclusive_usage(counts[0], None, None, counts[1])
        details = Details(side_call=not _is_a_turn(event))
        call = self._call((event.get("id"), ended, counts), usage, label(event.get("model")), details)
        call.ts = ended or self._latest
        return [call]

    def _call(self, identity: object, usage: Usage, model: str | None, details: Details) -> Call:
        details = replace(details, agent=NAME, subagent=self._parent and "subagent", client_version=self._version)
        call_id, project = f"amp-{content_id(b'', identity)}", project_name(self._cwd)
        return agent_call(call_id, usage, model, details, service=project, session=self._id, threads=(self._id,))


def _is_a_turn(event: Json) -> bool:
    return event.get("operationType") in (None, "inference")


def _roots() -> list[Path]:
    """The folder above holds Amp's key."""
    return [data_folder() / "amp" / "threads"]


FORMAT = Format(NAME, read, signs={"messages"}, roots=_roots)
