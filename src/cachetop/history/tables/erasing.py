"""Removes from SQLite's files the copies that deleted text leaves behind.

A deleted row is overwritten at once. But the write-ahead log keeps earlier states of each page until it is emptied,
and a page that was split may keep a stale copy of a row until the whole file is written again.
"""

from contextlib import suppress

from cachetop.durations import DAY
from cachetop.errors import CachetopError
from cachetop.history.engine import Engine
from cachetop.history.tables.notes import COPIES_IN_LOG, COPIES_IN_PAGES, read_notes, write_note

QUICK_BYTES = 64 * 2**20
"""A file of this size is written again in about a quarter of a second."""
PATIENCE_SECONDS = DAY
"""A larger one holds up its writers for longer, so it is written again only once in this time."""


def note_deleted_text(engine: Engine, now: float) -> None:
    """Call it in the transaction that deletes, so that the next command erases if this one cannot."""
    if not engine.is_shared:
        write_note(engine, COPIES_IN_LOG, 1)
        write_note(engine, COPIES_IN_PAGES, read_notes(engine, COPIES_IN_PAGES)[0] or int(now))


def erase_if_due(engine: Engine, now: float, *, may_take_long: bool) -> None:
    """It waits for no reader. What it cannot do, as on a full disk, is left for the next time."""
    in_log, since = read_notes(engine, COPIES_IN_LOG, COPIES_IN_PAGES)
    with suppress(CachetopError):
        if since and (engine.size() <= QUICK_BYTES or (may_take_long and now - since >= PATIENCE_SECONDS)):
            _rewrite(engine)
            in_log = 1
        if in_log:
            _empty_log(engine, waits=False)


def erase(engine: Engine) -> bool:
    """All of it, now. False if another program is still reading the log."""
    if engine.is_shared:
        return True
    _rewrite(engine)
    return _empty_log(engine, waits=True)


def _rewrite(engine: Engine) -> None:
    engine.rewrite()
    with engine.writing():
        write_note(engine, COPIES_IN_LOG, 1)
        write_note(engine, COPIES_IN_PAGES, None)


def _empty_log(engine: Engine, *, waits: bool) -> bool:
    if is_empty := engine.empty_log(waits=waits):
        with engine.writing():
            write_note(engine, COPIES_IN_LOG, None)
    return is_empty
