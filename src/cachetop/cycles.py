"""All tuning of Python's garbage collector, which searches for reference cycles. Nothing else imports `gc`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

# Counts of new objects. A repaint of the whole dashboard makes up to 50,000.
_WORTH_A_SEARCH = 30_000
_SEARCH_AT_ONCE = 250_000


@contextmanager
def without_cycle_search() -> Iterator[None]:
    """For bulk work that makes many objects and no cycles, such as imports, an ingest or a replay.

    Searching would take a tenth of its time. What is still alive at the end is left out of later searches.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        exempt_from_cycle_search()
        if was_enabled:
            gc.enable()


def exempt_from_cycle_search() -> None:
    """Leaves every object that exists now out of later searches. Call it after loading what stays for good."""
    gc.freeze()


def search_cycles_between_keys(loop: "AbstractEventLoop") -> None:
    """Has the dashboard's event loop search once a second. Otherwise a search starts in a repaint, and delays a key."""

    def search_if_worth_it() -> None:
        if gc.get_count()[0] > _WORTH_A_SEARCH:
            gc.collect()
        loop.call_later(1, search_if_worth_it)

    gc.set_threshold(_SEARCH_AT_ONCE)
    loop.call_later(1, search_if_worth_it)
