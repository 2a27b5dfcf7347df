"""What every log format is given, and what it gives back."""

import re
from collections.abc import Callable, Iterable, Iterator, Set
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Raw, Struct, ValidationError
from msgspec.json import Decoder, encode

from cachetop.collectors.times import UnreadableTime, read_time
from cachetop.domain.calls.records import Call, SessionNames
from cachetop.domain.calls.subscription import LimitReading
from cachetop.domain.calls.text_keys import Texts, without_title
from cachetop.domain.prompts.jsontext import ANY, Bytes, decode
from cachetop.errors import internal_error

T = TypeVar("T")

COUNTS_UNDERSTOOD = "counts understood"
"""In `Context.memory`, it says that the source's counts were read and rightly gave no call, as a fork's copies do."""
FAULTS_OF_READERS = (ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError)
"""What a record that no reader foresaw may raise. It is skipped, and must not stop those after it."""
REVISION = 3
"""Raise it when a reader learns to find more in what it has already passed. See `follow/revisions.py`."""
_WARNINGS_KEPT = 20
_FIGURES = re.compile(r"(?:[-+:.,/ 0-9TZe]|[AP]M){1,40}")
"""Words in the place of a time may be text, and a skip's reason is stored."""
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

    warnings: list[str] = []
    """What was missing or not understood in records that were read all the same. Kept with the source."""
    sessions: list[SessionNames] = []
    """Names of sessions met since the caller last took them."""
    limits: list[LimitReading] = []
    """The same for the readings of a subscription's limits."""
    texts: Texts = {}
    """And for short texts. A call or the memory may hold their keys, and never a text itself."""

    def warn(self, sentence: str) -> None:
        """Note once, for the whole source, what was missing or not understood. It never quotes prompt text."""
        if sentence not in self.warnings and len(self.warnings) < _WARNINGS_KEPT:
            self.warnings.append(sentence)

    def take_names(self) -> tuple[list[SessionNames], Texts]:
        """The `sessions` and `texts` so far. With `keep_text` off, a session has no title and no branch."""
        sessions, texts, self.sessions, self.texts = self.sessions, self.texts, [], {}
        return sessions if self.keep_text else list(map(without_title, sessions)), texts

    def note_revision(self) -> None:
        """Note that today's readers have read the source from its start."""
        self.memory["revision"] = REVISION

    def met(self, name: str) -> None:
        """Note that the source holds records of this format."""
        if name not in self.formats:
            self.formats.append(name)


class Record(Struct, frozen=True):
    """A JSON object whose members are decoded only when asked for: one of them may be a whole prompt."""

    data: Bytes
    members: dict[str, Raw]
    outer: "Record | None" = None
    """The object of a structured log that holds this one."""
    name: str = ""
    """The member of `outer` that it stands in."""
    listed: bool = False
    """It is an item of a list."""

    @classmethod
    def parse(cls, data: Bytes, outer: "Record | None" = None, name: str = "", *, listed: bool = False) -> "Record":
        """Raises `ValueError` unless the data is one JSON object."""
        return cls(data, decode(_MEMBERS, data), outer, name, listed)

    @classmethod
    def of(cls, members: dict[str, Any]) -> "Record":
        """The record for an object that is already decoded."""
        return cls.parse(encode(members))

    def __contains__(self, name: str) -> bool:
        return name in self.members

    def get(self, name: str) -> object:
        """The member's value, or None."""
        return decode(ANY, self.members[name]) if name in self.members else None

    def time(self, name: str) -> float | None:
        """The member as `time_in` reads it."""
        return time_in(name, self.get(name))

    def child(self, name: str) -> "Record":
        """The object under `name`, or an empty one."""
        member = self.members.get(name)
        return Record.parse(member if member is not None and opens_with(member, b"{") else b"{}", self, name)

    def levels(self) -> Iterator["Record"]:
        """This record and those that hold it, the nearest first."""
        level: Record | None = self
        while level is not None:
            yield level
            level = level.outer

    def whole(self) -> dict[str, Any]:
        """All the members, decoded."""
        return {name: decode(ANY, member) for name, member in self.members.items()}


class BaseFormat(Struct, frozen=True, kw_only=True):
    """Where an agent's files are found, whatever their kind. `formats/registry.py` lists every format."""

    roots: Callable[[], Iterable[Path]] = tuple
    """Paths or glob patterns on this computer. They need not exist yet, and must hold no credentials."""
    is_companion: Callable[[Path], bool] | None = None
    """Whether a file only accompanies them, so that a scan of a folder passes over it without a word."""


class Format(BaseFormat, frozen=True):
    """A log of JSON records."""

    name: str
    read: Callable[[Record, Context], list[Call] | None]
    """The calls in one JSON record. None means that the record is not of this format."""
    signs: Set[str]
    """`read` is offered only the records that have one of these members."""
    read_lines: Callable[[bytes, int, Context, list[Call]], tuple[int, int]] | None = None
    """A fast path, for a source that has `name` in `Context.memory`.

    Given a chunk and an offset, it appends the calls of whole lines until one needs `read`, and returns the offset
    at which it stopped and the number of lines read.
    """
    closed: bool = False
    """Once a line of a source is of this format, records that no format claims are not searched for calls."""
    session_in: Callable[[str, bytes], str | None] | None = None
    """Given a file's path and its last bytes, the session of which it is a transcript, if it is one.

    Only for an agent that gives each line a `timestamp`, and no call a later time than its line's.
    """


def read_each(noun: str, parts: Iterable[T], read: Callable[[T], list[Call]], context: Context) -> list[Call]:
    """The calls in a record that holds many. A broken part loses only itself."""
    calls: list[Call] = []
    faults = []
    for number, part in enumerate(parts, 1):
        try:
            calls += read(part)
        except (BrokenRecord, ValidationError) as error:
            faults.append(f"{noun} {number}: {error}")
        except FAULTS_OF_READERS as error:
            faults.append(f"{noun} {number}: {internal_error(error)}")
    if faults and not calls:
        raise BrokenRecord(faults[0])
    context.faults += faults
    return calls


def opens_with(value: Raw, sign: bytes) -> bool:
    """Whether undecoded JSON begins with this character, which tells its type."""
    return memoryview(value)[:1] == sign


def time_in(field: str, value: object, *, day_first: bool | None = None) -> float | None:
    """Epoch seconds. Raises `BrokenRecord`, naming the field, for a time that cannot be read."""
    try:
        return read_time(value, day_first=day_first)
    except UnreadableTime as error:
        is_figures = isinstance(value, str | int | float) and _FIGURES.fullmatch(str(value))
        shown = f" {str(value)!r}" if is_figures else ""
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
