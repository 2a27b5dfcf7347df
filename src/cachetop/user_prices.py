"""The user's own price file, and the price list that it makes with the published prices."""

import os
import time
from importlib.util import find_spec

import msgspec

from cachetop import __version__
from cachetop.domain.calls.verdict import RULES_VERSION
from cachetop.domain.pricing.own_prices import ListedPrice
from cachetop.domain.pricing.price_list import PriceList
from cachetop.domain.prompts.prompt import digest_of
from cachetop.errors import CachetopError
from cachetop.settings import prices_path, read_toml

Overrides = dict[str, ListedPrice]


def load_overrides() -> Overrides:
    """The prices in `prices.toml`, by model."""
    overrides = {}
    for model, table in read_toml(prices_path()).items():
        try:
            overrides[model] = msgspec.convert(table, ListedPrice)
        except msgspec.ValidationError as error:
            raise CachetopError(
                f'{prices_path()}: ["{model}"] needs input, read and output in dollars a million tokens: {error}'
            ) from error
    return overrides


def load_prices() -> PriceList:
    """Today's price list."""
    return PriceList(load_overrides(), time.time())


def fingerprint_of(overrides: Overrides) -> str:
    """It changes with anything that a price is made from."""
    made_from = (__version__, RULES_VERSION, _library_size(), sorted(overrides.items()))
    return digest_of(msgspec.json.encode(made_from)).hex()


def _library_size() -> int:
    """Stands for the version of genai-prices, which costs more to look up than a whole repeat report."""
    spec = find_spec("genai_prices")
    folders = (spec and spec.submodule_search_locations) or []
    return sum(entry.stat().st_size for folder in folders for entry in os.scandir(folder) if entry.is_file())
