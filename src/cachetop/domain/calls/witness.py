"""One record that tells of a call. A call may have several: a transcript, a span, the hook, each hop of a gateway."""

from msgspec import Struct

AGENT_LOG, EXCHANGE_LOG, LOG_LINE, OTHER_RECORD = "agent's log", "exchange log", "log line", "other record"
"""The kinds that no format's name gives."""


class Witness(Struct, frozen=True, omit_defaults=True, kw_only=True, gc=False):
    """Stored as JSON, so fields may be added but never renamed."""

    # Its place. Two records from one place are two calls.
    kind: str
    """The kind of record, which is mostly the name of its format."""
    variant: str = ""
    """What sets places of one kind apart: a line's shape, a span's library, or the API that a gateway was called in."""

    # Where the request went, for a record that was made on the wire.
    address: str = ""
    """The host and port."""
    at_provider: bool = False
    """No gateway can stand behind it."""

    # Set once a call has several witnesses. Until then they are the call's own.
    id: str = ""
    ts: float | None = None
    duration_ms: float | None = None

    # Which log held it, for a record with no id.
    host: str = ""
    source: str = ""
    opening: str = ""
    """That of its `Source`, which a copy of the file shares."""

    # For a record that may be the total of other calls.
    sums: str = ""
    """The span or the session whose calls it would then sum."""
    trace: str = ""
    parent: str = ""
    """The span above it."""

    @property
    def place(self) -> tuple[str, str]:
        return self.kind, self.variant
