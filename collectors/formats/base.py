"""What every log format is given, and what it gives back."""

from collections.abc import Callable, Iterable
from hashlib import sha256
from typing import Any, TypeVar

from msgspec import Raw, Struct, ValidationError
from msgspec.json import Decoder

from cachetop.collectors.times import UnreadableTime, read_time
from cachetop.domain.jsontext import ANY, Bytes, decode
from cachetop.domain.records import Call

T = TypeVar("T")

_MEMBERS = Decoder(dict[str, Raw])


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
    faults: list[str] = []
    """Why parts of the current record were skipped while the rest was read. The caller reports them."""

    def met(self, name: str) -> None:
        if name not in self.formats:
            self.formats.append(name)


class Record(Struct, frozen=True):
    """A JSON object whose members are decoded only when asked for: one of them may be a whole prompt."""

    data: Bytes
    members: dict[str, Raw]
    outer: "Record | None" = None
    """The object of a structured log that holds this one."""

    @classmethod
    def parse(cls, data: Bytes, outer: "Record | None" = None) -> "Record":
        return cls(data, decode(_MEMBERS, data), outer)

    def __contains__(self, name: str) -> bool:
        return name in self.members

    def get(self, name: str) -> object:
        return decode(ANY, self.members[name]) if name in self.members else None

    def child(self, name: str) -> "Record":
        """The object under `name`, or an empty one."""
        member = self.members.get(name)
        return Record.parse(member if member is not None and opens_with(member, b"{") else b"{}", self)

    def whole(self) -> dict[str, Any]:
        return {name: decode(ANY, member) for name, member in self.members.items()}


class Format(Struct, frozen=True):
    name: str
    read: Callable[[Record, Context], list[Call] | None]
    """None means that the record is not of this format."""


def read_each(noun: str, parts: Iterable[T], read: Callable[[T], list[Call]], context: Context) -> list[Call]:
    """The calls in a record that holds many. A broken part loses only itself."""
    calls: list[Call] = []
    faults = []
    for number, part in enumerate(parts, 1):
        try:
            calls += read(part)
        except (BrokenRecord, ValidationError) as error:
            faults.append(f"{noun} {number}: {error}")
    if faults and not calls:
        raise BrokenRecord(faults[0])
    context.faults += faults
    return calls


def opens_with(value: Raw, sign: bytes) -> bool:
    return memoryview(value)[:1] == sign


def time_in(field: str, value: object, *, day_first: bool | None = None) -> float | None:
    try:
        return read_time(value, day_first=day_first)
    except UnreadableTime as error:
        shown = f" {str(value)[:40]!r}" if isinstance(value, str | int | float) else ""
        raise BrokenRecord(f"{field}{shown} {error}") from None


def content_id(data: Bytes, *others: object) -> str:
    """An id for a call that came without one."""
    digest = sha256(data)
    digest.update(repr(others).encode())
    return digest.hexdigest()[:16]


def remember(memory: dict[str, Any], key: str, value: object, limit: int) -> None:
    """Keep the newest `limit` entries."""
    memory[key] = value
    if len(memory) > limit:
        del memory[next(iter(memory))]


def folder_name(path: str) -> str | None:
    """The last part of a path written on any system."""
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2] or None
