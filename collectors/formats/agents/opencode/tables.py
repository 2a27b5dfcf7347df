"""What the tables of opencode 1 and 2 share. Only sessions and messages are read: other tables hold credentials."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, ValidationError

from cachetop.collectors.apis.base import Count, Json, label
from cachetop.collectors.formats.agents.common.activity import details_of
from cachetop.collectors.formats.agents.common.calls import agent_call
from cachetop.collectors.formats.agents.common.folders import data_folder, project_name
from cachetop.collectors.formats.agents.common.names import name_session, settings_of
from cachetop.collectors.formats.common.base import Context, content_id, remember, time_in
from cachetop.collectors.formats.common.whole_files import Query
from cachetop.domain.calls.records import Call, Usage

NAME = "opencode"
FILE_NAME = "opencode*.db"
"""Each release channel has its own."""
_PAGE = 2000
_OVERLAP_MS = 5000
"""Several processes share the database, so a row may be committed after one that was stamped later."""
_RECENT_ROWS = 64
_UNTITLED = re.compile(r"(?:New|Child) session - \d{4}-")


class _Cache(Struct):
    read: Count = None
    write: Count = None


class Tokens(Struct):
    """A message's counts. The input leaves out the cached tokens, whatever the provider."""

    input: Count = None
    output: Count = None
    reasoning: Count = None
    total: Count = None
    cache: _Cache | None = None

    @property
    def prompt(self) -> tuple[int, int, int]:
        cache = self.cache or _Cache()
        return self.input or 0, cache.read or 0, cache.write or 0


class Model(Struct, rename={"provider": "providerID"}):
    id: str | None = None
    provider: str | None = None
    variant: str | None = None


class Row(Struct):
    """A message, and what its session's row adds."""

    updated: int
    id: str
    created: int
    data: Any
    session: str
    parent: str | None
    directory: str | None
    version: str | None
    kind: str = "assistant"
    seq: int = 0


def name_sessions(table: str, query: Query, state: Json, context: Context) -> None:
    """Reports the sessions in this table that have changed since the last look."""
    changed = f"SELECT id, parent_id, title, time_updated FROM {table} WHERE time_updated >= ? ORDER BY time_updated"
    for session, parent, title, updated in query(changed, (since := state.get("titled", 0),)):
        state["titled"] = max(since, updated) if isinstance(updated, int) else since
        own_title = None if _UNTITLED.match(str(title)) else title
        name_session(state, context, session, own_title, agent=NAME, parent=parent)


def changed_rows(select: str, query: Query, state: Json) -> Iterator[list[Row]]:
    """Pages of the messages that have changed since the last look. A row is updated when its answer ends.

    `select` takes the time of update and the id to go on from, and the size of a page.
    """
    position: tuple[int, str] = (state.setdefault("updated", 0) - _OVERLAP_MS, "")
    recent = state.setdefault("recent", {})
    while True:
        rows, fresh = [Row(*row) for row in query(select, (*position, _PAGE))], []
        for row in rows:
            if not isinstance(row.updated, int):
                raise ValueError("`time_updated` is no longer a number")
            position = row.updated, row.id
            if recent.get(row.id) != row.updated:
                remember(recent, row.id, row.updated, _RECENT_ROWS)
                state["updated"] = max(state["updated"], row.updated)
                fresh.append(row)
        yield fresh
        if len(rows) < _PAGE:
            return


def calls_in(rows: list[Row], read: Callable[[Row], Call | None], context: Context) -> list[Call]:
    """A broken row loses only itself."""
    calls = []
    for row in rows:
        try:
            calls.append(read(row))
        except (ValueError, RecursionError) as error:
            reason = error if isinstance(error, ValidationError) else "its time or data cannot be read"
            context.faults.append(f"message {label(row.id)}: {reason}")
    return [call for call in calls if call]


def bytes_of(data: object) -> bytes:
    """A column that holds JSON, as text or as a blob."""
    return data if isinstance(data, bytes) else str(data).encode()


def call_of(
    row: Row, usage: Usage, model: Model, agent: str | None, activity: Json | None, *, is_summary: bool
) -> Call:
    """The call that a message reports."""
    details = details_of(
        activity,
        agent=NAME,
        subagent=row.parent and label(agent or row.session),
        side_call=is_summary,
        settings=settings_of(effort=None if model.variant == "default" else model.variant),
        client_version=label(row.version),
    )
    return agent_call(
        # A fork copies its parent's messages under new ids, but with their times.
        f"opencode-{content_id(b'', row.created, model.id, usage.prompt, usage.read, usage.output)}",
        usage,
        label(model.id),
        details,
        ts=time_in("time_created", row.created),
        seller=model.provider,
        service=project_name(label(row.directory)),
        session=row.session,
        threads=(row.session,),
    )


def roots() -> list[Path]:
    """The database itself, and not its folder, which also holds credentials."""
    return [data_folder() / "opencode" / FILE_NAME]
