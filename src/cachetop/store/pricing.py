"""The user's price file, and keeping stored dollars in line with it."""

import os
import time
from importlib.util import find_spec

import msgspec

from cachetop import __version__
from cachetop.domain.price_list import ListedPrice, PriceList
from cachetop.domain.prompt import digest_of
from cachetop.domain.verdict import Verdict
from cachetop.errors import CachetopError
from cachetop.settings import prices_path, read_toml
from cachetop.store import rollups
from cachetop.store.calls import FACT_COLUMNS, call_of
from cachetop.store.database import Database
from cachetop.store.verdicts import DOLLAR_COLUMNS, dollars_row


def load_prices() -> tuple[PriceList, str]:
    """The price list, and a fingerprint of all that it is made from."""
    overrides = {}
    for model, table in read_toml(prices_path()).items():
        try:
            overrides[model] = msgspec.convert(table, ListedPrice)
        except msgspec.ValidationError as error:
            raise CachetopError(
                f'{prices_path()}: ["{model}"] needs input, read and output in dollars a million tokens: {error}'
            ) from error
    made_from = (__version__, _library_size(), sorted(overrides.items()))
    return PriceList(overrides, time.time()), digest_of(msgspec.json.encode(made_from)).hex()


def reprice(db: Database, prices: PriceList) -> None:
    """Verdicts stay as they are."""
    update = f"UPDATE calls SET {', '.join(f'{name} = ?' for name in DOLLAR_COLUMNS)} WHERE seq = ?"
    select = (
        f"SELECT outcome, lost, idle, ttl, {', '.join(FACT_COLUMNS)} FROM calls WHERE seq > ? ORDER BY seq LIMIT 5000"
    )
    done = 0
    while page := db.execute(select, (done,)).fetchall():
        for outcome, lost, idle, ttl, done, *row in page:
            verdict = Verdict(outcome=outcome, lost=lost, idle=idle, ttl=ttl)
            db.execute(update, (*dollars_row(call_of(row)[0], verdict, prices), done))
    rollups.rebuild(db)


def _library_size() -> int:
    """Stands for the version of genai-prices, which costs more to look up than a whole repeat report."""
    spec = find_spec("genai_prices")
    folders = (spec and spec.submodule_search_locations) or []
    return sum(entry.stat().st_size for folder in folders for entry in os.scandir(folder) if entry.is_file())
