"""Whose prices a call has. Each keeps those of the collector that stored it, so collectors never undo each other."""

import time

import msgspec

from cachetop.domain.pricing.price_list import PriceList
from cachetop.history.store import Store
from cachetop.ingest.judging import repriced
from cachetop.user_prices import Overrides, fingerprint_of, load_overrides

_PAGE = 5000


class Pricing:
    """The price lists of one collector, and of the others whose calls it has to judge again."""

    def __init__(self, store: Store, collector: int) -> None:
        self._store, self._collector = store, collector
        self._overrides = load_overrides()
        self._own = PriceList(self._overrides, time.time())
        self._fingerprint: str | None = None
        self._others: dict[str, PriceList] = {}
        self._looked_up: dict[int, PriceList] = {}

    def of(self, collector: int) -> PriceList:
        """The prices for the calls that this collector stored."""
        if collector == self._collector:
            return self._own
        if collector not in self._looked_up:
            text = (self._store.prices_of(collector) or ("{}",))[0]
            if text not in self._others:
                self._others[text] = PriceList(msgspec.json.decode(text, type=Overrides), time.time())
            self._looked_up[collector] = self._others[text]
        return self._looked_up[collector]

    def refresh(self) -> None:
        """Reprices this collector's calls if its prices have changed. Verdicts stay as they are."""
        self._looked_up.clear()
        overrides, store = load_overrides(), self._store
        if overrides != self._overrides:
            self._overrides, self._own = overrides, PriceList(overrides, time.time())
        # Only a change here counts, or two installs that share a home would reprice each other's work for ever.
        if (fingerprint := fingerprint_of(overrides)) == self._fingerprint:
            return
        stored = store.prices_of(self._collector)
        if stored is None or stored[1] != fingerprint:
            text = msgspec.json.encode(overrides).decode()
            with store.writing():
                store.set_prices(self._collector, text, "")
            if stored is not None:
                self._reprice()
            with store.writing():
                store.set_prices(self._collector, text, fingerprint)
        self._fingerprint = fingerprint

    def _reprice(self) -> None:
        store, done = self._store, 0
        while True:
            with store.writing(alone=True):
                if not (page := store.bills_of(self._collector, done, _PAGE)):
                    return
                stored = store.judgements(page)
                fresh = ((seq, repriced(call, stored[seq], self._own)) for seq, call in page.items())
                store.write(revised={seq: now for seq, now in fresh if now != stored[seq]})
            done = max(page)
