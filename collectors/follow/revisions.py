"""Reads a source again where today's readers find more in it than those that read it did.

Calls keep their ids, so only those that were missed are added. `Source.not_before` keeps deleted ones away.
"""

from msgspec import json

from cachetop.collectors.follow.framing.cursor import cursor_of, with_cursor
from cachetop.collectors.formats.common.base import REVISION
from cachetop.domain.calls.sources import Source

_REVISED = frozenset({"pi", "Cline", "opencode", "Codex"})
"""Their readers, and those of all databases, note the `REVISION` at which they read a source."""
_REVISED_SINCE_FORMAT_1 = frozenset({"Claude Code", "Codex", "Gemini CLI"})
"""Database format 1 passed over some of their calls, and all titles, events and prompts."""


def is_revised(source: Source, since_format_1: bool) -> bool:
    """Whether it is of a format whose reader has learnt to find more."""
    return not (_REVISED_SINCE_FORMAT_1 if since_format_1 else _REVISED).isdisjoint(source.formats)


def reopened_if_outdated(source: Source) -> Source:
    """A source in which an earlier reader may have missed calls is read again, though its file has not changed."""
    cursor = cursor_of(source)
    # Calls of any other format in the same source may have no ids, and would count twice.
    is_safe = cursor.is_database or (source.formats and _REVISED.issuperset(source.formats))
    if not is_safe or json.decode(cursor.memory).get("revision") == REVISION:
        return source
    if not cursor.seen.size:  # A database or a document, whose reader knows where to go on.
        return with_cursor(source, stamp=None)
    return Source(key=source.key, path=source.path, not_before=source.not_before)
