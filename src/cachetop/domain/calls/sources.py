"""What the follower hands to the history: calls, and how far each source has been read."""

from typing import Literal

from msgspec import Struct

from cachetop.domain.calls.records import Call, SessionNames
from cachetop.domain.calls.subscription import LimitReading
from cachetop.domain.calls.text_keys import Texts

MAX_SKIPS_KEPT = 20


class Skip(Struct, frozen=True):
    """A record that could not be read. The reason never quotes the record."""

    line: int
    reason: str


class Source(Struct, frozen=True, kw_only=True):
    """One file or stream. Stored as JSON, so fields may be added but never renamed."""

    key: str
    """Stays the same when the file is renamed. Anonymous calls are numbered within one key."""
    path: str
    formats: tuple[str, ...] = ()
    """Empty while nothing in it has been recognised."""
    offset: int = 0
    lines: int = 0
    records: int = 0
    with_bodies: int = 0
    skipped: int = 0
    skips: tuple[Skip, ...] = ()
    """The first `MAX_SKIPS_KEPT` of them."""
    warnings: tuple[str, ...] = ()
    """What was missing or not understood in the records that were read, as sentences."""
    opening: str | None = None
    """For a file whose records another host could write too: a hash of how it begins, which only its copies share."""
    not_before: float = 0.0
    """Its calls from before then are left out if it is read again after an upgrade, since they were deleted."""
    cursor: bytes = b""
    """Whatever else the follower needs in order to resume."""


class Spooled(Struct, frozen=True, array_like=True):
    """Where in a spool a reading is kept."""

    path: str
    start: int
    end: int


def key_of_spool_file(path: str) -> str:
    """That of the source which says how much of such a file is stored. It stays the same when the file is closed."""
    return f"spool {path.rpartition('/')[2].partition('.')[0]}"


class Reading(Struct, kw_only=True):
    """A stretch of one source. The history commits the calls and the new position together."""

    source: Source
    calls: list[Call]
    """In the order of the file."""
    skips: list[Skip] = []
    """Those of this stretch, for warnings."""
    sessions: list[SessionNames] = []
    limits: list[LimitReading] = []
    texts: Texts = {}
    """Those that its calls and its source's cursor refer to, or later ones will."""
    origin: Literal["file", "pipe", "body"] = "file"
    """Only a file can be read again. A body was sent over HTTP, and its source is not stored."""
    spooled: Spooled | None = None
    size: int = 0
    """Bytes of the file that this stretch covers, for progress."""
    from_start: bool = False
    """The same records are being read again from the top, so occurrence numbers start over."""

    @property
    def has_bodies(self) -> bool:
        return any(call.prompt for call in self.calls)
