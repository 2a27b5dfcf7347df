"""A progress bar on standard error, which appears only on a terminal and only once the work proves long."""

import sys
import time
from contextlib import ExitStack

import click

_SHOWN_AFTER_SECONDS = 0.4


class Progress(ExitStack):
    """Each new label starts a bar of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.is_seen = sys.stderr.isatty()
        self._shown_from = time.monotonic() + _SHOWN_AFTER_SECONDS
        self._label = ""

    def show(self, label: str, done: int, total: int) -> None:
        if not self.is_seen or not total or time.monotonic() < self._shown_from:
            return
        if label != self._label:
            self.close()
            self._label = label
            self._bar = self.enter_context(click.progressbar(length=total, label=label, file=sys.stderr, width=30))
        self._bar.update(done - self._bar.pos)
