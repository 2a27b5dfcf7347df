"""Tells a sweep which stored calls have been written again since it began, since they may have gained text.

It finds new calls by their seqs, but these keep theirs. The lists are notes, and are kept only while a sweep runs.
"""

import os
import time
from collections.abc import Collection

from cachetop.durations import DAY
from cachetop.history.engine import Engine
from cachetop.history.tables.notes import drop_notes, notes_under, read_notes, write_note

ABANDONED_SECONDS = DAY
"""A sweep that has not asked for so long was killed."""
_SWEEP = "sweep"


def note_rewritten(engine: Engine, seqs: Collection[int]) -> None:
    """Call it in the last turn of the transaction that writes them."""
    for sweep in _running_sweeps(engine) if seqs else ():
        rows = [(f"rewritten {sweep} {seq}", seq) for seq in sorted(seqs)]
        engine.insert("notes", ("name", "value"), rows, "ON CONFLICT DO NOTHING")


class Rewrites:
    """One sweep's list. Use it only in transactions that are alone."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._name, self._server = engine, os.urandom(8).hex(), engine.server
        _running_sweeps(engine)
        self._renew()

    def take(self) -> list[int] | None:
        """The seqs since the last time. None if some may be missing, as after a failover."""
        engine = self._engine
        if engine.server != self._server or read_notes(engine, f"{_SWEEP} {self._name}") == [None]:
            return None
        self._renew()
        if seqs := list(notes_under(engine, f"rewritten {self._name}").values()):
            drop_notes(engine, f"rewritten {self._name}")
        return seqs

    def close(self) -> None:
        _drop(self._engine, self._name)

    def _renew(self) -> None:
        write_note(self._engine, f"{_SWEEP} {self._name}", int(time.time()))


def _running_sweeps(engine: Engine) -> list[str]:
    """The lists of the others are dropped."""
    running = []
    for sweep, asked in notes_under(engine, _SWEEP).items():
        if time.time() - asked > ABANDONED_SECONDS:
            _drop(engine, sweep)
        else:
            running.append(sweep)
    return running


def _drop(engine: Engine, sweep: str) -> None:
    drop_notes(engine, f"{_SWEEP} {sweep}")
    drop_notes(engine, f"rewritten {sweep}")
