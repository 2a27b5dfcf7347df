"""What every log format is given, and what it gives back."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from cachetop.domain.records import Call


class BrokenRecord(ValueError):
    """One of ours, but unusable. The message names the field and never quotes prompt text."""


class Context(Struct, kw_only=True):
    """One source, as a format sees it."""

    path: str
    keep_text: bool = True
    memory: dict[str, Any] = {}
    """What formats remember between records, by format name. Stored with the offset: keep it small JSON."""
    formats: list[str] = []
    """The names of the formats met so far."""
    line_ts: float | None = None
    """The time given by the text or wrapper round the current record."""
    line_service: str | None = None
    """The container or unit that the wrapper names."""


class Format(Struct, frozen=True):
    name: str
    read: Callable[[Mapping[str, Any], Context], list[Call] | None]
    """Takes a record's top-level members. None means that the record is not of this format."""
