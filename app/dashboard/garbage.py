"""When the search for reference cycles runs. Left to itself it comes on in a large repaint, and stalls that key."""

import asyncio
import gc

_WORTH_A_SEARCH = 30_000
_SEARCH_AT_ONCE = 250_000
"""New objects. A repaint of the whole screen makes up to 50,000."""


def search_between_keys(loop: asyncio.AbstractEventLoop) -> None:
    def search_if_worth_it() -> None:
        if gc.get_count()[0] > _WORTH_A_SEARCH:
            gc.collect()
        loop.call_later(1, search_if_worth_it)

    gc.set_threshold(_SEARCH_AT_ONCE)
    loop.call_later(1, search_if_worth_it)
