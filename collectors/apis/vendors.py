"""What genai-prices knows of vendors: their hosts, their names and their usage members.

Its import takes 0.2 s, so each question is asked once, and only about what is not one of the big APIs.
"""

import ipaddress
import re
from functools import cache, lru_cache

from cachetop.domain.pricing.published import published_prices
from cachetop.domain.pricing.sellers import unlisted_seller


def vendor_at(host: str, path: str) -> str | None:
    """The vendor that serves this address, as genai-prices names it."""
    if _is_the_users_own(host):
        return None
    for vendor in published_prices().providers:
        if re.match(vendor.api_pattern, f"https://{host}{path}"):
            return vendor.id
    return unlisted_seller(host)


@lru_cache(maxsize=64)
def vendor_named(name: str) -> str | None:
    """The vendor that a log calls by this name, such as `together_ai` or `xai`."""
    from genai_prices.data_snapshot import find_provider_by_id

    vendor = find_provider_by_id(published_prices().providers, name)
    return vendor.id if vendor else None


@cache
def units_by_path() -> dict[tuple[str, ...], set[str]]:
    """What vendors count under each path in a usage object, such as `cache_read_tokens`."""
    units: dict[tuple[str, ...], set[str]] = {}
    for vendor in published_prices().providers:
        for extractor in vendor.extractors or ():
            for mapping in extractor.mappings:
                path = (mapping.path,) if isinstance(mapping.path, str) else tuple(map(str, mapping.path))
                units.setdefault(path, set()).add(mapping.dest)
    return units


def _is_the_users_own(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return "." not in host or host.endswith((".local", ".internal", ".svc", ".modal.run"))
    return True
