"""How a session is named in a row, and how subagents are placed under their parents."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TypeVar

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import MUTED
from cachetop.domain.calls.records import SessionNames
from cachetop.history.reading.results import JudgedCall

Row = TypeVar("Row")

_UUID = re.compile(r"([0-9a-f]{8})(-[0-9a-f]{4})-([0-9a-f])[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


def session_name(session: str | None, names: SessionNames | None, style: str = "") -> Text:
    """The agent's title for a session or else its id. Of a UUID, the start is enough for `--session`."""
    if names and names.title:
        return cells.name(names.title, style)
    if session and (parts := _UUID.fullmatch(session)):
        # Version 7 begins with the time, and its first eight digits stay the same for a minute.
        session = parts[1] + (parts[2] if parts[3] == "7" else "")
    return cells.name(session, style)


def full_name(record: JudgedCall, known: Mapping[str, SessionNames]) -> Text:
    """Who made a request, for a single column. What says most comes first, since the end may be cut off."""
    session, service, subagent = record.session, record.service, record.subagent
    names = known.get(session or "")
    if not (session or service):
        return cells.model(record.model)
    if subagent:
        return Text.assemble(("↳ ", MUTED), cells.name(subagent), "  ", session_name(session, names, MUTED))
    start = ("↳ " if names and names.parent else "", MUTED)
    if not (session and service):
        return Text.assemble(start, cells.name(service) if service else session_name(session, names))
    if names and names.title:
        return Text.assemble(start, session_name(session, names), "  ", cells.name(service, MUTED))
    return Text.assemble(start, cells.name(service), "  ", session_name(session, names, MUTED))


def under_parents(
    rows: Sequence[Row], name_of: Callable[[Row], Hashable], parent_of: Callable[[Row], Hashable | None]
) -> list[Row]:
    """The rows in the same order, except that each one whose parent is among them comes after that parent."""
    present, placed = set(map(name_of, rows)), set()
    children = defaultdict(list)
    for at, row in enumerate(rows):
        if (parent := parent_of(row)) is not None and parent in present:
            children[parent].append(at)
    nested = {at for each in children.values() for at in each}

    def family(first: int) -> Iterator[Row]:
        waiting = [first]
        while waiting:
            if (at := waiting.pop()) not in placed:
                placed.add(at)
                waiting += reversed(children.pop(name_of(rows[at]), ()))
                yield rows[at]

    # The nested ones are tried last, for sessions that name each other as parent.
    return [row for first in sorted(range(len(rows)), key=nested.__contains__) for row in family(first)]
