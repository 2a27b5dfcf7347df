"""What a status bar's collector looks at: the spool, and the agents' files that changed since all was last read."""

import os
from collections.abc import Sequence
from contextlib import suppress

from cachetop.collectors.capture.spool.gauge import files_in
from cachetop.collectors.follow.files.changes import changes_under
from cachetop.domain.calls.sources import Source
from cachetop.domain.prompts.prompt import key_of
from cachetop.errors import CachetopError
from cachetop.history.store import Store
from cachetop.settings import spool_path


class Glance:
    """It costs little for each file that has not changed, since that one's source is never loaded."""

    def __init__(self, store: Store, roots: Sequence[str]) -> None:
        self._store = store
        marks = zip(roots, store.notes(*map(_note_of, roots)), strict=True)
        self.changes = changes_under(roots, {root: mark for root, mark in marks if mark})

    def sources(self) -> dict[str, Source]:
        """Those that the changed files may be. One that has moved, as Codex's archived sessions do, keeps its name."""
        names, spool = set(map(_name_of, (*self.changes.roots, *self.changes.files))), spool_path()
        if not names and not files_in(spool):
            return {}
        folders = (f"{spool.absolute()}/", f"{spool.resolve()}/")
        return self._store.sources.all(lambda path: _name_of(path) in names or path.startswith(folders))

    def finish(self) -> None:
        """Call it once all the changes are stored. If it cannot write, the next glance looks at them again."""
        if self.changes.marks:
            with suppress(CachetopError), self._store.writing():
                for root, mark in self.changes.marks.items():
                    self._store.write_note(_note_of(root), mark)


def _note_of(root: str) -> str:
    return f"read until {key_of(os.fsencode(os.path.abspath(root)))}"  # noqa: PTH100


def _name_of(path: str) -> str:
    return path.rpartition(os.sep)[2]
