"""The change that keeps a service's requests in one of OpenAI's caches."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class SetCacheKey:
    """This `prompt_cache_key` on every request, in place of any other."""

    key: str

    def edit(self) -> Mapping[str, Any]:
        """The members of the request to set."""
        return {"prompt_cache_key": self.key}
