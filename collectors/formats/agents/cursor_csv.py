"""Cursor's usage export: a CSV with no ids, sessions or bodies."""

import csv
import re
from typing import Any

from cachetop.collectors.apis.base import label
from cachetop.collectors.formats.common.base import BrokenRecord, Context, content_id, time_in
from cachetop.domain.calls.records import MAX_TOKENS, Call, Details, Usage

NAME = "Cursor CSV"
_SEPARATORS = ",;\t|"
_LONGEST_ROW = 10_000
_UNCACHED, _READ, _WRITE, _OUTPUT = "Input (w/o Cache Write)", "Cache Read", "Input (w/ Cache Write)", "Output Tokens"
_COUNTS = (_UNCACHED, _READ, _WRITE, _OUTPUT)
_TOTAL = "Total Tokens"
_YES = ("yes", "true", "on", "1")
_SHORT_CONTEXT = 200_000
"""Tokens. No model that Cursor offers in Max Mode has long-context rates below this."""
_BLANK = ("", "-")
_COLUMNS = ("Date", "Model", "User", "Max Mode", _TOTAL, *_COUNTS)
# A count is whole, so a mark before three digits can only be a thousands separator.
_COUNT = r"\+?(\d+|[1-9]\d{0,2}(?:([,.'’\s])\d{3})(?:\2\d{3})*|\d{1,2}(?:,\d\d)+,\d{3})(?:[.,]0{1,2})?"


def read_row(line: str, context: Context) -> list[Call] | None:
    """One line of text. None until a header has been seen, and for lines that are no rows of its table."""
    if len(line) > _LONGEST_ROW:
        return None
    if "cache" in line.lower() and (table := _read_header(line)):
        context.memory[NAME] = table
        context.met(NAME)
        return []
    table = context.memory.get(NAME)
    if table is None:
        return None
    cells = _cells(line, table["separator"])
    if sum(map(bool, cells)) <= 1:
        return [] if not any(cells) else None
    if any(cells[table["width"] :]) or len(cells) <= max(table["columns"][name] for name in _COUNTS):
        raise BrokenRecord(f"the row has {len(cells)} cells and the header has {table['width']}")
    row = {name: cells[index] for name, index in table["columns"].items() if index < len(cells)}
    return _read_cells(row, table, context)


def _cells(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []


def _plain(name: str) -> str:
    name = name.lower().replace("without", "wo").replace("with", "w")
    return re.sub("[^a-z]|tokens", "", name)


def _read_header(line: str) -> dict[str, Any] | None:
    separator = max(_SEPARATORS, key=line.count)
    names = [_plain(cell) for cell in _cells(line, separator)]
    columns = {name: names.index(_plain(name)) for name in _COLUMNS if _plain(name) in names}
    if _UNCACHED not in columns and _WRITE not in columns:
        return None
    for name in _COUNTS:
        if (found := names.count(_plain(name))) != 1:
            raise BrokenRecord(f"the header has {found or 'no'} columns named {name!r}")
    return {"separator": separator, "columns": columns, "width": len(names)}


def _read_cells(row: dict[str, str], table: dict[str, Any], context: Context) -> list[Call]:
    date, model = row.get("Date", ""), row.get("Model", "")
    if not model and not any(map(str.isdigit, date)):
        return []  # A spreadsheet's row of totals.
    uncached, read, write, output = (_count(name, row[name]) for name in _COUNTS)
    usage = Usage(uncached, read, write, output)
    total = usage.prompt + usage.output
    blank = [name for name in _COUNTS if row[name] in _BLANK]
    if blank and _count(_TOTAL, row.get(_TOTAL, "")) > total:
        raise BrokenRecord(f"{blank[0]} is empty, and {_TOTAL} shows that it is not 0")
    ts, max_mode = _time(date, table), row.get("Max Mode", "").lower() in _YES
    if max_mode and usage.prompt > _SHORT_CONTEXT:
        context.warn("a Max Mode row sums a turn, so the long-context rates that its size chooses may be too high")
    call = Call(
        id=content_id(b"", ts, model, row.get("User"), uncached, read, write, output),
        anonymous=True,
        usage=usage if total else None,
        ts=ts,
        provider="cursor",
        model=label(model),
        service="cursor",
        tenant=label(row.get("User")),
        details=Details(error=None if total else "no tokens were billed", max_mode=max_mode),
    )
    return [call]


def _count(name: str, cell: str) -> int:
    if cell in _BLANK:
        return 0
    if short := re.fullmatch(r"(\d)[.,]?(\d*)[eE]\+(\d\d)", cell):
        whole, places = short[1] + short[2], int(short[3]) + 1
        if len(whole) >= places and not whole[places:].strip("0"):  # Any shorter, and it may have been rounded.
            cell = whole[:places]
    found = re.fullmatch(_COUNT, cell) if len(cell) < 30 else None
    count = int(re.sub(r"\D", "", found[1])) if found else None
    if count is None or count > MAX_TOKENS:
        raise BrokenRecord(f"{name} {cell[:40]!r} is not a count of tokens")
    return count


def _time(cell: str, table: dict[str, Any]) -> float | None:
    if re.fullmatch(r"\d{1,6}(?:[.,]\d+)?", cell):
        raise BrokenRecord(f"Date {cell[:40]!r} is a spreadsheet's day number: write it as YYYY-MM-DD")
    # One date that can be read only one way settles the order for the rows after it.
    if (parts := re.match(r"(\d\d?)[/-](\d\d?)[/-]", cell)) and max(int(parts[1]), int(parts[2])) > 12:
        table["day_first"] = int(parts[1]) > 12
    return time_in("Date", cell, day_first=table.get("day_first"))
