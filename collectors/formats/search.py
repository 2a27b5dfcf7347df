"""Searches a JSON record for calls, by offering it and the objects within it to the formats."""

import re
from collections.abc import Iterator
from functools import lru_cache

from msgspec import ValidationError

from cachetop.collectors.formats.common.base import FAULTS_OF_READERS, BrokenRecord, Context, Format, Record, read_each
from cachetop.collectors.formats.common.nesting import MAX_DEPTH, inner_records, kind_of
from cachetop.collectors.formats.common.witnesses import name_place
from cachetop.collectors.formats.registry import BUNDLES, FORMATS
from cachetop.collectors.formats.unknown import loose_usage
from cachetop.domain.calls.records import Call
from cachetop.errors import internal_error

_FAST_PATHS = {log_format.name: log_format.read_lines for log_format in FORMATS if log_format.read_lines}
_CLOSED = "closed"
"""In the memory of a source whose own lines are of a closed format."""
_COUNT = re.compile(rb'"(?:input|prompt)_?[tT]okens?\w*"\s*:\s*[1-9]')
_MOST_MEMBERS_CACHED = 100


def read_record(data: bytes | memoryview, context: Context) -> list[Call] | None:
    """The calls in one JSON object, or None where it holds nothing of ours.

    Raises `BrokenRecord` for one of ours that cannot be used, and another `ValueError` for text that is not
    one JSON object.
    """
    context.faults.clear()
    try:
        record = Record.parse(data)
    except ValidationError:
        raise ValueError("not a JSON object") from None
    try:
        return _read(record, context)
    except ValidationError as error:
        raise BrokenRecord(str(error)) from None
    except RecursionError:
        raise BrokenRecord("the record is nested too deeply") from None
    except FAULTS_OF_READERS as error:
        raise BrokenRecord(internal_error(error)) from None


def read_usual_lines(chunk: bytes, at: int, context: Context, calls: list[Call]) -> tuple[int, int]:
    """Take the fast path of the source's format, if it has one. Returns the new offset and the number of lines read."""
    for name, read_lines in _FAST_PATHS.items():
        if name in context.memory:
            end, count = read_lines(chunk, at, context, calls)
            if count:
                return end, count
    return at, 0


def _read(record: Record, context: Context) -> list[Call] | None:
    if _CLOSED not in context.memory:
        calls = _search(record, context, MAX_DEPTH)
        return loose_usage.read_calls(record, context, MAX_DEPTH) if calls is None else calls
    calls = _search(record, context, 0)
    if calls is None and _COUNT.search(record.data):
        kind = kind_of(record)
        context.warn(f"records of {f'the kind `{kind}`' if kind else 'another kind'} hold usage that is not counted")
    return calls


def _search(record: Record, context: Context, depth: int) -> list[Call] | None:
    """The calls in the record, or in the objects within it, that a format claims."""
    names = tuple(record.members)
    for log_format in _formats_for(names) if len(names) < _MOST_MEMBERS_CACHED else _formats_for.__wrapped__(names):
        if (calls := log_format.read(record, context)) is not None:
            context.met(log_format.name)
            if log_format.closed and record.outer is None:
                context.memory[_CLOSED] = True
            name_place(calls, log_format.name)
            return calls
    for sign, records_in in BUNDLES.items():
        if sign in record and record.outer is None:
            return _read_bundle(list(records_in(record)), context)
    members = inner_records(record, depth, without="usage")
    claimed = [calls for inner in members for calls in _search_each(inner, context, depth) if calls is not None]
    return [call for calls in claimed for call in calls] if claimed else None


def _search_each(records: list[Record], context: Context, depth: int) -> Iterator[list[Call] | None]:
    """Rows of one table that lack the response which others have are read for their counts."""
    results = [(row, _search(row, context, depth - 1 - row.listed)) for row in records]
    columns = {tuple(row.members) for row, calls in results if calls}
    for row, calls in results:
        lacks_response = calls is None and tuple(row.members) in columns and "prompt_tokens" in row
        yield loose_usage.read_calls(row, context, 1) if lacks_response else calls


def _read_bundle(records: list[Record], context: Context) -> list[Call] | None:
    calls = read_each("record", records, lambda inner: _read(inner, context) or [], context)
    return calls if context.formats else None


@lru_cache(maxsize=256)
def _formats_for(names: tuple[str, ...]) -> list[Format]:
    return [log_format for log_format in FORMATS if not log_format.signs.isdisjoint(names)]
