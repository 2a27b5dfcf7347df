"""What came through a pipe or `--listen`. It cannot be read again, so it is held until it is committed."""

from collections.abc import Callable, Sequence

from cachetop.collectors.keeping.keeper import SpoolKeeper
from cachetop.domain.calls.sources import Reading
from cachetop.errors import HistoryUnreachable, reason_for


class InTransit:
    """It is held in the outbox if there is one with room. Otherwise a pipe's stays in memory, and a sender waits."""

    def __init__(self, keeper: SpoolKeeper, warn: Callable[[str], object]) -> None:
        self._keeper, self._warn = keeper, warn
        self.in_memory: list[Reading] = []
        self.spooled_calls = 0
        """Those that this process has put in the outbox, and not yet committed."""

    @property
    def room(self) -> int:
        """Bytes that the outbox may take. It is 0 while something waits in memory, which must be stored first."""
        return outbox.room if (outbox := self._keeper.outbox) and not self.in_memory else 0

    def hold(self, reading: Reading) -> None:
        if (outbox := self._keeper.outbox) and outbox.room:
            try:
                outbox.put(reading)
                self.spooled_calls += len(reading.calls)
            except OSError as error:
                why = f"cannot write {outbox.folder} ({reason_for(error)})"
                self._warn(f"{why}, so a failover could lose calls from a pipe or --listen")
        if reading.origin == "pipe" and not reading.spooled:
            self.in_memory.append(reading)

    def release(self, batch: Sequence[Reading], *, is_whole: bool) -> None:
        """Call it once the batch is committed. What was left out of it is read again from the outbox."""
        self.in_memory = [each for each in self.in_memory if not any(each is stored for stored in batch)]
        if is_whole:
            self.spooled_calls = max(0, self.spooled_calls - sum(len(each.calls) for each in batch if each.spooled))

    def require_on_disk(self, readings: Sequence[Reading], database: str) -> None:
        """Their sender may be told that they are safe only if this does not raise."""
        if not (outbox := self._keeper.outbox) or not all(reading.spooled for reading in readings):
            raise HistoryUnreachable(f"{database} is away, and no more can be kept for it")
        outbox.sync()
