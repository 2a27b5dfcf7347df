"""Where the money of many sessions went, as an outline that every form shares, and as lines for a terminal."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cachetop.app.output.lines import style
from cachetop.app.text.tables import fitted, screen_width, wrapped
from cachetop.domain.problems.totals import Totals
from cachetop.explain.context.all_sessions import GROUPS, NAMELESS, REPLIES, RESULTS, Spending, SummedPart, summed
from cachetop.explain.context.tally import PartName
from cachetop.explain.wording import days_between, dollars, plural, printable, short_count, short_part

HEADING = "Where it went"
HOW_IT_IS_SHARED = "A part is paid for by every request that reads it again. ~ is estimated from the bills' growth."
WHAT_NEXT = "`cachetop context --all` has more parts, and `cachetop whatif` says which settings and habits cost less."
_SMALLEST_SHARE = 0.005
_BAR_CELLS = 16
_NARROW = 70
_PREFIXES = {"mcp": "MCP server ", "skill": "skill "}


class Detail(NamedTuple):
    """How many rows are listed."""

    in_a_group: int
    files: int
    """Under each tool."""


BRIEF, FULL = Detail(3, 1), Detail(6, 3)


class Row(NamedTuple):
    depth: int
    usd: str
    share: float
    name: str
    """It may hold logged text."""
    note: str = ""


def outline(found: Spending, detail: Detail) -> list[Row]:
    """Each group, then its dearest parts. Tool results go by tool, and under that by file or program."""
    if not (whole := found.usd):
        return []

    def row(depth: int, part: SummedPart, name: str, note: str = "") -> Row:
        return Row(depth, dollars(part.usd, estimated=part.estimated), part.usd / whole, name, note)

    def dearest(parts: Sequence[SummedPart], most: int) -> list[SummedPart]:
        return [part for part in parts[:most] if part.usd >= whole * _SMALLEST_SHARE]

    rows = []
    for group in dearest(summed(found.parts, lambda part: PartName("", part.group)), len(GROUPS)):
        rows.append(row(0, group, group.name))
        members = [part for part in found.parts if part.group == group.name and part.name != NAMELESS]
        if group.name != RESULTS:
            shown = dearest(members, detail.in_a_group) if group.name != REPLIES else []
            rows += (row(1, part, _PREFIXES.get(part.kind, "") + part.name, _note(part)) for part in shown)
            continue
        for tool in dearest(summed(members, _tool_of), detail.in_a_group):
            files = [part for part in members if _tool_of(part).name == tool.name and " " in part.name]
            rows.append(row(1, tool, tool.name))
            rows += (row(2, part, part.name.partition(" ")[2], _note(part)) for part in dearest(files, detail.files))
    return rows


def _tool_of(part: SummedPart) -> PartName:
    """An MCP server's tools count as one."""
    prefix, *rest = (name := part.name.partition(" ")[0]).split("__")
    return PartName(part.kind, f"MCP server {rest[0]}" if prefix == "mcp" and rest else name)


def _note(part: SummedPart) -> str:
    size = f"up to {short_count(part.tokens)} tokens, " if part.tokens and part.kind != "subagent" else ""
    return f"{size}in {plural(part.sessions, 'session')}"


def extent(found: Spending) -> str:
    """Such as "$430.12 in 273 sessions"."""
    sessions = plural(found.sessions, "session")
    return f"{dollars(found.usd)} in {f'the latest {sessions}' if found.is_cut else sessions}"


def outline_lines(rows: Sequence[Row], width: int | None) -> Iterator[str]:
    """With colours, for `show`."""
    cost = max((len(row.usd) for row in rows), default=0)
    bar_cells = 0 if width and width < _NARROW else _BAR_CELLS
    names = [("  " * row.depth + printable(row.name)) for row in rows]
    room = max(12, width - cost - bar_cells - 9) if width else None
    longest, notes = max(map(len, names), default=0), max((len(row.note) for row in rows), default=0)
    has_notes = room is None or min(longest, room // 2) + 2 + notes <= room
    size = longest if room is None else min(longest, room - (notes + 2) * has_notes)
    for row, name in zip(rows, names, strict=True):
        is_group = row.depth == 0
        bar = style(("█" * round(row.share * bar_cells)).ljust(bar_cells), fg="cyan", dim=not is_group)
        figures = style(f"{row.usd:>{cost}} {row.share:4.0%}", bold=is_group)
        note = style(f"  {row.note}", dim=True) if has_notes and row.note else ""
        name = fitted("  " * row.depth + short_part(name.lstrip(), size - 2 * row.depth), size)
        yield f" {figures} {bar} {style(name if note else name.rstrip(), bold=is_group)}{note}"


def all_sessions_lines(found: Spending, totals: Totals, warning: str | None) -> Iterator[str]:
    """What `context --all` prints. `totals` are those of all the chosen requests."""
    width = screen_width()
    days = days_between(totals.first_seen, totals.last_seen)
    facts = (f"{extent(found)} and {plural(found.requests, 'request')}", days)
    yield from (f"{style(HEADING, bold=True)}  {', '.join(filter(None, facts))}", "")
    yield from (*outline_lines(outline(found, FULL), width), "")
    left_out = ((found.unpriced, "unpriced"), (totals.requests - found.requests, "in no session"))
    notes = [f"Left out of the dollars: {plural(count, 'request')} {why}." for count, why in left_out if count]
    for note in filter(None, (warning, *notes)):
        yield from (style(line, fg="yellow") for line in wrapped(f"! {note}", width))
    for note in (HOW_IT_IS_SHARED, "--json lists every part, and `cachetop whatif` says what to change."):
        yield from (style(line, dim=True) for line in wrapped(note, width))
