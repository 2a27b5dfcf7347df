"""Extracts calls from the records of a source, by handing each record to the formats."""

from collections.abc import Callable
from copy import deepcopy
from typing import TypeVar

from msgspec import Struct

from cachetop.collectors.follow.framing.unreadable import refusal_of_heading
from cachetop.collectors.follow.framing.wrappers import MAY_BE_WRAPPED
from cachetop.collectors.formats.common.base import BrokenRecord, Context
from cachetop.collectors.formats.registry import read_row
from cachetop.collectors.formats.search import read_record, read_usual_lines
from cachetop.domain.calls.records import Call
from cachetop.domain.calls.sources import Skip

T = TypeVar("T")


class Place(Struct, gc=False):
    """Where in its source some text began, and what its wrapper or prefix says about it."""

    offset: int
    line: int
    ts: float | None = None
    service: str | None = None


class Extractor:
    """Gathers the calls and the skipped lines of one source, until its reader takes them."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.calls: list[Call] = []
        self.skips: list[Skip] = []

    def plain_lines(self, chunk: bytes, at: int, lines: int) -> tuple[int, int]:
        """The hot path: read on while each line is one bare record. Returns the new `at` and `lines`."""
        view, context, may_be_wrapped = memoryview(chunk), self.context, MAY_BE_WRAPPED.match
        context.line_ts = context.line_service = None
        while True:
            if context.memory:
                at, count = read_usual_lines(chunk, at, context, self.calls)
                lines += count
            if (end := chunk.find(b"\n", at)) < 0 or may_be_wrapped(chunk, at):
                break
            try:
                if calls := read_record(view[at:end], context):
                    self.calls += calls
                    if context.faults:
                        self.skips += [Skip(lines + 1, fault) for fault in context.faults]
                        context.faults.clear()
            except BrokenRecord as error:
                self.skips.append(Skip(lines + 1, str(error)))
            except ValueError:
                break
            at, lines = end + 1, lines + 1
        return at, lines

    def record(self, data: memoryview, place: Place) -> None:
        """Raises `ValueError` unless it is one valid JSON object."""
        self._read(read_record, data, place)

    def row(self, text: str, place: Place) -> None:
        """Offers a line that is not JSON to the format of rows."""
        self._read(read_row, text, place)

    def first_line(self, text: str) -> None:
        """Says why the source is not read, if its first line, which was no record and no header of ours, shows it."""
        if not self.context.memory and (reason := refusal_of_heading(text)):
            self.context.warn(reason)

    def try_row(self, text: str) -> bool | str:
        """Whether the text would be read as a row, or why it would be skipped. Changes nothing."""
        try:
            return read_row(text, deepcopy(self.context)) is not None
        except BrokenRecord as error:
            return str(error)

    def skip(self, place: Place, reason: str) -> None:
        self.skips.append(Skip(place.line, reason))

    def _read(self, read: Callable[[T, Context], list[Call] | None], data: T, place: Place) -> None:
        self.context.line_ts, self.context.line_service = place.ts, place.service
        try:
            self.calls += read(data, self.context) or ()
            while self.context.faults:
                self.skip(place, self.context.faults.pop(0))
        except BrokenRecord as error:
            self.skip(place, str(error))
