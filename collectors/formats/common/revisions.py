"""Tells the sources that an earlier reader left unfinished, so that they are read again from the top.

Calls keep their ids, so only those that were missed are added.
"""

from collections.abc import Collection

from cachetop.collectors.apis.base import Json

_KEY = "revision"
_REVISION = 1
"""Raise it, and list the format below, when a reader learns to find more in what it has already passed."""
_REVISED_FORMATS = frozenset({"pi", "Cline"})


def note_revision(memory: Json) -> None:
    """Notes in a source's memory that today's readers have read it from its start."""
    memory[_KEY] = _REVISION


def is_revised(formats: Collection[str]) -> bool:
    """Whether a source may hold more than an earlier reader found. Calls of other formats in it may have no ids."""
    return bool(formats) and _REVISED_FORMATS.issuperset(formats)


def is_current(memory: Json) -> bool:
    """Whether today's readers have read the source with this memory."""
    return memory.get(_KEY) == _REVISION
