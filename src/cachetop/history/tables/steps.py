"""Long work on a history, as short transactions between which its collectors go on."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from cachetop.history.engine import Engine

STEP_SECONDS = 0.1
"""What a step should take. A collector that comes meanwhile waits so long."""
FEWEST_ROWS, MOST_ROWS = 50, 5000
"""With fewer, most of a step would go on its two dozen round trips."""
LONGEST_SECONDS = 0.5
"""Where even the fewest rows take longer than this, a step takes on fewer still."""
_SHORTEST_PAUSE = 0.025
"""A writer that waits for SQLite's lock sleeps for up to 18 ms between its tries."""


class Steps:
    """Each step is alone in the history. The pause before the next is as long, so collectors have half the time."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.rows = FEWEST_ROWS
        """How many the next step should take on. What a row costs differs a hundredfold between histories."""
        self._next_start = 0.0

    @contextmanager
    def step(self) -> Iterator[None]:
        time.sleep(max(0, self._next_start - time.monotonic()))
        asked = time.monotonic()
        with self._engine.step():
            began = time.monotonic()
            yield
            worked = time.monotonic() - began
        ended = time.monotonic()
        self.rows = rows_after(self.rows, worked)
        # On a server, collectors queue behind a step from the moment that it asks.
        self._next_start = ended + max(_SHORTEST_PAUSE, ended - (asked if self._engine.is_shared else began))


def rows_after(rows: int, seconds: float) -> int:
    """For the step after one that took so long."""
    fitting = rows * STEP_SECONDS / max(seconds, STEP_SECONDS / 2)
    bearable = rows * LONGEST_SECONDS / max(seconds, STEP_SECONDS)
    return max(1, min(FEWEST_ROWS, int(bearable)), min(MOST_ROWS, int(fitting)))
