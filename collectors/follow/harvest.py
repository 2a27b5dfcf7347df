"""Hands records to the formats, and gathers what comes back."""

from collections.abc import Callable
from copy import deepcopy
from typing import TypeVar

from msgspec import Struct

from cachetop.collectors.formats.base import BrokenRecord, Context
from cachetop.collectors.formats.cursor_csv import read_row
from cachetop.collectors.formats.registry import read_record
from cachetop.domain.records import Call
from cachetop.domain.sources import Skip

T = TypeVar("T")


class Place(Struct, gc=False):
    """Where in its source some text began, and what its wrapper or prefix says about it."""

    offset: int
    line: int
    ts: float | None = None
    service: str | None = None


class Harvest:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.calls: list[Call] = []
        self.skips: list[Skip] = []

    def record(self, data: memoryview, place: Place) -> bool:
        """Whether the record is ours. Raises `ValueError` unless it is one valid JSON object."""
        return self._read(read_record, data, place)

    def row(self, text: str, place: Place) -> None:
        self._read(read_row, text, place)

    def try_row(self, text: str) -> bool | str:
        """Whether the text would be read as a row, or why it would be skipped. Changes nothing."""
        try:
            return read_row(text, deepcopy(self.context)) is not None
        except BrokenRecord as error:
            return str(error)

    def skip(self, place: Place, reason: str) -> None:
        self.skips.append(Skip(place.line, reason))

    def _read(self, read: Callable[[T, Context], list[Call] | None], data: T, place: Place) -> bool:
        context = self.context
        context.line_ts, context.line_service = place.ts, place.service
        try:
            calls = read(data, context)
        except BrokenRecord as error:
            self.skip(place, str(error))
            return True
        if calls:
            self.calls += calls
        return calls is not None
