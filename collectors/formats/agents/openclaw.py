"""OpenClaw's database, whose rows are pi's entries. It also holds credentials, so only the transcripts are queried."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import ValidationError

from cachetop.collectors.apis.base import Json, label
from cachetop.collectors.formats.agents.pi import OPENCLAW, openclaw_agents, read_entry
from cachetop.collectors.formats.common.base import BrokenRecord, Context, Format, Record, remember
from cachetop.collectors.formats.common.whole_files import DatabaseFormat, Query
from cachetop.domain.calls.records import Call

_FILE = "openclaw-agent.sqlite"
_PAGE = 200
"""Rows. One may hold 4 MB."""
_RECENT_SESSIONS = 32
_LANDMARKS = 16

_IS_PACKED = "SELECT 1 FROM pragma_table_info('transcript_events') WHERE name = 'event_zstd'"
_ROWS = "SELECT rowid, session_id, seq, created_at, CAST({event} AS BLOB) FROM transcript_events"
_LANDMARK = "SELECT 1 FROM transcript_events WHERE rowid = ? AND session_id = ? AND seq = ? AND created_at IS ?"


class _Row(NamedTuple):
    number: int
    session: str
    seq: int
    created: Any
    event: bytes | None


def read(query: Query, context: Context) -> Iterator[list[Call]]:
    """Rows are read in the order of their insertion.

    Deleting a transcript frees its row numbers for new rows, so reading goes on from a row that is still as it was.
    """
    memory: Json = context.memory.setdefault(OPENCLAW, {"landmarks": [], "sessions": {}})
    landmarks, sessions = memory["landmarks"], memory["sessions"]
    select = _ROWS.format(event="coalesce(event_json, unzstd(event_zstd))" if query(_IS_PACKED, ()) else "event_json")
    while landmarks and not query(_LANDMARK, landmarks[-1]):
        landmarks.pop()
        sessions.clear()
    after = f"{select} WHERE rowid > ? ORDER BY rowid LIMIT ?"
    while rows := [_Row(*row) for row in query(after, (landmarks[-1][0] if landmarks else 0, _PAGE))]:
        calls = []
        for row in rows:
            if (state := sessions.pop(row.session, None)) is None:
                state = {"agent": OPENCLAW, "session": label(row.session)}
                for header in query(f"{select} WHERE session_id = ? AND seq < ? ORDER BY seq LIMIT 1", row[1:3]):
                    calls += _read_row(_Row(*header), state, context)
            remember(sessions, row.session, state, _RECENT_SESSIONS)
            calls += _read_row(row, state, context)
        landmarks[:] = [*landmarks[1 - _LANDMARKS :], list(rows[-1][:-1])]
        yield calls


def _read_row(row: _Row, state: Json, context: Context) -> list[Call]:
    try:
        return read_entry(Record.parse(row.event or b""), state, context) or []
    except (ValueError, RecursionError) as error:
        reason = error if isinstance(error, ValidationError | BrokenRecord) else "its data cannot be read"
        context.faults.append(f"event {row.seq} of session {label(row.session)}: {reason}")
        return []


def read_archived(record: Record, context: Context) -> list[Call] | None:
    """An old transcript is moved to a file under `sessions/cold`, with a line for each of its rows."""
    event = record.child("row").get("event_json") if record.get("kind") == "event" else None
    if not isinstance(event, str):
        return None
    state = context.memory.setdefault(OPENCLAW, {"agent": OPENCLAW})
    try:
        entry = Record.parse(event.encode())
    except ValueError:
        raise BrokenRecord("`event_json` is not a JSON object") from None
    return read_entry(entry, state, context) or []


def _roots() -> list[Path]:
    return [folder / "agent" / _FILE for folder in openclaw_agents()]


FORMAT = DatabaseFormat(OPENCLAW, frozenset({"transcript_events"}), read, _FILE, roots=_roots)
ARCHIVE = Format(OPENCLAW, read_archived, signs={"row"}, closed=True)
