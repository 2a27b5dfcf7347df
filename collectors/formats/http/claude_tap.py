"""claude-tap's compact archives, which keep each long value once and refer to it by its hash."""

from collections.abc import Iterator

from cachetop.collectors.apis.base import Json, as_object, dig, objects
from cachetop.collectors.formats.common.base import Record

SIGN = "__claude_tap_compact_trace__"
_REFERENCE = "__claude_tap_blob_ref__"
_DEEPEST = 4


def records_in(archive: Record) -> Iterator[Record]:
    """The archive's exchanges, with their values put back."""
    blobs = as_object(archive.get("blobs"))
    for entry in objects(archive.get("records")):
        yield Record.of(as_object(_restored(entry.get("record", entry), blobs, _DEEPEST)))


def _restored(value: object, blobs: Json, depth: int) -> object:
    if isinstance(value, dict) and _REFERENCE in value:
        return dig(blobs, str(dig(value, _REFERENCE, "hash")), "payload") or value
    if depth and isinstance(value, dict):
        return {name: _restored(member, blobs, depth - 1) for name, member in value.items()}
    return [_restored(item, blobs, depth - 1) for item in value] if depth and isinstance(value, list) else value
