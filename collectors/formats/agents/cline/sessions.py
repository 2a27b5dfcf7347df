"""The sessions of Cline 3 and its SDK. Each agent of a session has one document, `NAME.messages.json`."""

import re
from pathlib import Path

from cachetop.collectors.apis.base import (
    Json,
    as_object,
    dig,
    elapsed_ms,
    inclusive_usage,
    label,
    objects,
    stated_counts,
)
from cachetop.collectors.formats.agents.common.activity import details_of, note_blocks, note_event
from cachetop.collectors.formats.agents.common.calls import agent_call, warn_if_newer, warn_of_unread_answer
from cachetop.collectors.formats.agents.common.folders import folders_in, object_in, project_name
from cachetop.collectors.formats.agents.common.names import name_session, title_from
from cachetop.collectors.formats.common.base import (
    COUNTS_UNDERSTOOD,
    Context,
    Format,
    Record,
    content_id,
    read_each,
    time_in,
)
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.records import Call

NAME = "Cline"
TURN_TOTALS = "Cline logged only the totals of some turns, so each such record stands for several requests"
NO_REASONING = "Cline leaves reasoning tokens out of its counts where the provider states them, so spend may be too low"
IMPORTED = "Cline imported this session from another agent, whose calls count only from that agent's own log"

_FORMAT_NAME = "Cline session"
_VERSION = 1
_ENDING = ".messages.json"
_SUMMARIES = ("compaction", "compaction_summary")
_ID_GIVEN_ON_IMPORT = re.compile(r"(?!msg_)[\w-]{21}")
_COUNTS = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens")


def read(record: Record, context: Context) -> list[Call] | None:
    """Calls are the assistant's messages that have `metrics`."""
    if "messages_path" in record and "session_id" in record:  # A session's manifest, with its running totals.
        context.memory[COUNTS_UNDERSTOOD] = True
        return []
    if not all(name in record for name in ("sessionId", "messages", "updated_at")):
        return None
    warn_if_newer(NAME, record.get("version"), _VERSION, context)
    session = _Session(record, context)
    return read_each("message", enumerate(objects(record.get("messages"))), session.read_message, context)


class _Session:
    """One agent's messages, read in order."""

    def __init__(self, document: Record, context: Context) -> None:
        self._context, self._origin = context, as_object(document.get("origin"))
        self._id = label(document.get("sessionId")) or context.path
        lead, _, helper = self._id.partition("__")
        self._subagent = helper and (label(document.get("agent")) or "subagent")
        # Only the lead has a manifest, and a record of where it was last compacted.
        folder, name = Path(context.path).parent, Path(lead).name
        manifest = object_in(folder / f"{name}.json")
        compaction = {} if helper else object_in(folder / f"{name}.compaction.json")
        self._cwd, self._compacted_at = label(manifest.get("cwd")), compaction.get("source_message_count")
        self._thread: Json = {}
        self._asked: float | None = None
        self._unbilled = 0
        """The answers of this turn that have no metrics. Older versions put the turn's total on its last."""
        title = None if helper else title_from(dig(manifest, "metadata", "title"))
        branch = label(dig(manifest, "metadata", "git", "branch"))
        name_session({}, context, self._id, title, agent=NAME, branch=branch, parent=lead if helper else None)

    def read_message(self, numbered: tuple[int, Json]) -> list[Call]:
        at, message = numbered
        if at == self._compacted_at or dig(message, "metadata", "kind") in _SUMMARIES:
            note_event(self._thread, "compacted")
        is_answer = message.get("role") == "assistant"
        asked, self._asked = self._asked, None if is_answer else parse_time(message.get("ts"))
        calls = self._calls_of(message, asked) if is_answer else []
        has_results = any(block.get("type") == "tool_result" for block in objects(message.get("content")))
        if not is_answer and not has_results:
            self._unbilled = 0
            if dig(message, "metadata", "userRunSpan") == 0:  # Cline's own reminder.
                note_event(self._thread, "system_message")
                return calls
        note_blocks(self._thread, message, self._cwd, self._context)
        return calls

    def _calls_of(self, message: Json, asked: float | None) -> list[Call]:
        context, usage = self._context, inclusive_usage(*stated_counts(message.get("metrics"), _COUNTS))
        if not usage.prompt + usage.output:
            warn_of_unread_answer(NAME, "assistant", message, context)
            self._unbilled += "metrics" not in message
            return []
        if self._origin.get("mode") == "import" and _ID_GIVEN_ON_IMPORT.fullmatch(str(message.get("id"))):
            context.warn(IMPORTED)
            return []
        summed, self._unbilled = self._unbilled + 1 if self._unbilled else None, 0
        if summed:
            context.warn(TURN_TOTALS)
        model = label(dig(message, "modelInfo", "id") or message.get("modelId"))
        if any(block.get("type") == "thinking" and block.get("thinking") for block in objects(message.get("content"))):
            context.warn(NO_REASONING)
        ended = time_in("ts", message.get("ts"))
        details = details_of(
            self._thread.pop("pending", None),
            agent=NAME,
            subagent=self._subagent or None,
            summed_calls=summed,
            client_version=label(self._origin.get("version")),
        )
        call = agent_call(
            # The session is no part of the id, since a fork copies its parent's messages.
            f"cline-{content_id(b'', message.get('id'), ended or self._id, model, usage.prompt)}",
            usage,
            model,
            details,
            seller=dig(message, "modelInfo", "provider") or message.get("providerId"),
            ts=min(filter(None, (asked, ended)), default=None),
            duration_ms=elapsed_ms(asked, ended),
            service=project_name(self._cwd),
            session=self._id,
            threads=(self._id,),
        )
        return [call]


def _is_companion(path: Path) -> bool:
    """The other files in a session's folder repeat its counts."""
    in_a_session = path.parent.parent.name == "sessions" and not path.name.endswith(_ENDING)
    return in_a_session and path.with_name(path.parent.name + _ENDING).exists()


def _roots() -> list[Path]:
    data = folders_in("CLINE_DATA_DIR", *(home / "data" for home in folders_in("CLINE_DIR", Path.home() / ".cline")))
    return folders_in("CLINE_SESSION_DATA_DIR", *(folder / "sessions" for folder in data))


FORMAT = Format(_FORMAT_NAME, read, signs={"updated_at", "messages_path"}, roots=_roots, is_companion=_is_companion)
