"""Samples a self-hosted server in the background, and says what changed."""

import threading
import time
from queue import SimpleQueue

from cachetop.app.output.lines import show, style, warn
from cachetop.app.tailing.lines import server_line
from cachetop.collectors.scrape import WHY_IT_DIFFERS, Scraper, ServerStats
from cachetop.errors import CachetopError

_INTERVAL_SECONDS = 5


class Sampling:
    """Samples the server on a thread of its own."""

    def __init__(self, url: str, *, required: bool, to_stderr: bool) -> None:
        """The first sample is taken here. If it fails and is `required`, that is an error."""
        self._scraper, self._to_stderr = Scraper(url), to_stderr
        self._samples: SimpleQueue[ServerStats | str] = SimpleQueue()
        self._has_explained = False
        self._shown: ServerStats | str | None = None
        self._samples.put(self._scraper.sample() if required else self._sample())
        threading.Thread(target=self._run, name="cachetop-scraper", daemon=True).start()

    def print_new(self) -> None:
        """Prints the samples that differ from the one before."""
        while not self._samples.empty():
            if (sample := self._samples.get()) == self._shown:
                continue
            self._shown = sample
            if isinstance(sample, str):
                warn(sample)
            else:
                if not self._has_explained:
                    show(style(f"A server's hit ratio is its own. {WHY_IT_DIFFERS}", dim=True), err=True)
                self._has_explained = True
                show(server_line(sample, time.time()), err=self._to_stderr)

    def _sample(self) -> ServerStats | str:
        try:
            return self._scraper.sample()
        except CachetopError as error:
            return f"{error}; trying again every {_INTERVAL_SECONDS}s"

    def _run(self) -> None:
        while True:
            time.sleep(_INTERVAL_SECONDS)
            self._samples.put(self._sample())
