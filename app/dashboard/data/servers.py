"""Samples the counters of self-hosted servers, for `--scrape`."""

import threading
from typing import TYPE_CHECKING

from cachetop.errors import CachetopError

if TYPE_CHECKING:
    from cachetop.collectors.scrape import ServerStats

_SAMPLE_SECONDS = 3


class Server(threading.Thread):
    """One scraped server. `latest` is its newest sample or failure, once `start` or `sample` has been called."""

    def __init__(self, url: str) -> None:
        from cachetop.collectors.scrape import Scraper

        super().__init__(name="cachetop-scraper", daemon=True)
        self._scraper = Scraper(url)
        self._closed = threading.Event()
        self.address = self._scraper.address
        self.latest: ServerStats | CachetopError | None = None

    def close(self) -> None:
        self._closed.set()

    def sample(self) -> None:
        try:
            self.latest = self._scraper.sample()
        except CachetopError as error:
            self.latest = error

    def run(self) -> None:
        while not self._closed.is_set():
            self.sample()
            self._closed.wait(_SAMPLE_SECONDS)
