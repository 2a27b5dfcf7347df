"""Reads a source again where today's readers find more in it than those that read it did.

Calls keep their ids, so only those that were missed are added. `Source.not_before` keeps deleted ones away.
"""

from msgspec import json

from cachetop.collectors.follow.framing.cursor import cursor_of, with_cursor
from cachetop.collectors.formats.common.base import REVISION
from cachetop.domain.calls.sources import Source

_REVISED = frozenset({"pi", "Cline"})
"""Their readers, and those of databases, note the `REVISION` at which they read a source."""
_REVISED_SINCE_FORMAT_1 = frozenset({"Claude Code", "Codex", "Gemini CLI"})
"""Database format 1 passed over some of their calls, and all titles, events and prompts."""


def is_outdated(source: Source, is_of_format_1: bool = False) -> bool:
    """Whether an earlier reader may have missed calls in it."""
    if is_of_format_1:
        return not _REVISED_SINCE_FORMAT_1.isdisjoint(source.formats)
    cursor = cursor_of(source)
    # Calls of any other format in the same source may have no ids, and would count twice.
    is_revised = cursor.is_database or (bool(source.formats) and _REVISED.issuperset(source.formats))
    return is_revised and json.decode(cursor.memory).get("revision") != REVISION


def reopened_if_outdated(source: Source) -> Source:
    """An outdated source is read again, though its file has not changed."""
    if not is_outdated(source):
        return source
    if not cursor_of(source).seen.size:  # A database or a document, whose reader knows where to go on.
        return with_cursor(source, stamp=None)
    return Source(key=source.key, path=source.path, not_before=source.not_before)
