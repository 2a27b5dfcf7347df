"""Finds the records that cannot be stored, by halving, so that they stop no others."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from cachetop.domain.calls.records import Call, SessionNames
from cachetop.errors import CachetopError, internal_error, is_fault_of_a_record
from cachetop.history.store import Store

T = TypeVar("T")

Group = tuple[list[Call], int | None]
"""The calls of one source, and the position before them."""
Storing = Callable[[Sequence[Group]], list[int | None]]

_ID_SHOWN = 60


class SettingAside:
    """For one transaction, each of whose steps it can undo."""

    def __init__(self, store: Store) -> None:
        self._store, self._set_aside = store, 0
        self._faults: list[str] = []

    def store(self, groups: Sequence[Group], storing: Storing) -> list[int | None]:
        """What `storing` returns. A call's bill is worth keeping even where its prompt cannot be."""
        copies = [([replace(call) for call in calls], position) for calls, position in groups]
        if not isinstance(result := self._tried(partial(storing, copies)), str):
            return result
        if middle := len(groups) // 2:
            return [*self.store(groups[:middle], storing), *self.store(groups[middle:], storing)]
        ((calls, position),) = groups
        if middle := len(calls) // 2:
            (position,) = self.store([(calls[:middle], position)], storing)
            return self.store([(calls[middle:], position)], storing)
        (call,) = calls
        bill = [([replace(call, prompt=None)], position)]
        if call.prompt and not isinstance(positions := self._tried(partial(storing, bill)), str):
            self._faults.append(f"the request {call.id[:_ID_SHOWN]} was stored without its prompt: {result}")
            return positions
        self._set_aside += 1
        self._faults.append(f"the request {call.id[:_ID_SHOWN]} cannot be stored, and was set aside: {result}")
        return [position]

    def save_names(self, names: Sequence[SessionNames], save: Callable[[Sequence[SessionNames]], None]) -> None:
        if (reason := self._tried(partial(save, names))) is None:
            return
        if middle := len(names) // 2:
            self.save_names(names[:middle], save)
            self.save_names(names[middle:], save)
        else:
            self._faults.append(f"the names of a session cannot be stored: {reason}")

    def finish(self) -> list[str]:
        """Counts what was set aside, and returns a sentence for each fault."""
        if self._set_aside:
            self._store.count_set_aside(self._set_aside)
        return self._faults

    def _tried(self, step: Callable[[], T]) -> T | str:
        """Its result, or why it failed."""
        try:
            with self._store.undone_on_failure():
                return step()
        except Exception as error:
            if not is_fault_of_a_record(error):
                raise
            return str(error) if isinstance(error, CachetopError) else internal_error(error)
