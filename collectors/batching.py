"""Decides how many readings go into one transaction."""

import time
from collections.abc import Iterable, Iterator
from math import inf

from cachetop.domain.calls.sources import Reading

_BATCH_BYTES = 32 * 2**20
_FIRST_BATCH_CALLS, _BATCH_CALLS = 4000, 12_000
"""Batches grow with the load, since a commit rewrites most of the index of ids however few calls it adds."""
_IDLE_BATCH_CALLS = 1000
"""So many are stored at once where the alternative is to wait for more."""
_SHARED_BATCH_CALLS = 2000
"""Other collectors may be waiting for a transaction's locks."""
_LIVE_BATCH_CALLS = 1000
_LIVE_BATCH_SECONDS = 0.1
LONG_BACKLOG_BYTES = 32 * 2**20
"""So much takes several batches anyway. The newest file then has the first to itself, and is shown at once."""


def in_batches(
    readings: Iterable[Reading | None], *, live: bool, is_shared: bool, backlog: int = 0
) -> Iterator[list[Reading]]:
    """None among the readings says that nothing more is ready yet. `backlog` is the bytes that a view begins with."""
    batch: list[Reading] = []
    ceiling = _SHARED_BATCH_CALLS if is_shared else _BATCH_CALLS
    held, calls, most_calls = 0, 0, min(_FIRST_BATCH_CALLS, ceiling)
    started = -inf if backlog >= LONG_BACKLOG_BYTES else time.monotonic()
    for reading in readings:
        if reading:
            batch.append(reading)
            held += reading.size if reading.has_bodies else 0
            calls += len(reading.calls)
        overdue = live and (calls >= _LIVE_BATCH_CALLS or time.monotonic() - started > _LIVE_BATCH_SECONDS)
        if overdue or held >= _BATCH_BYTES or calls >= (most_calls if reading else _IDLE_BATCH_CALLS):
            yield batch
            most_calls = min(most_calls + calls // 8, ceiling)
            batch, held, calls, started = [], 0, 0, time.monotonic()
    if batch:
        yield batch
