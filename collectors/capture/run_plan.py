"""What `cachetop run` tells the hooks in the processes that it starts."""

import json
import os
from functools import lru_cache
from typing import NamedTuple

VARIABLE = "CACHETOP_RUN"


class RunPlan(NamedTuple):
    """Paths are absolute and settings resolved, since the program may change folder, home or Python."""

    package: str
    """cachetop's `__init__.py`, which `boot` loads."""
    spool: str
    log: str
    """This run's own exchange log."""
    log_is_kept: bool
    keep_text: bool
    spool_megabytes: int
    upstreams: dict[str, str]
    """The origin that each of the run's proxies stands in for, by the proxy's `host:port`."""
    folder: str | None = None
    """Its `run_folder`. What is written there is left out of the log."""

    def dump(self) -> str:
        return json.dumps(self._asdict())

    def is_proxied(self, url: str) -> bool:
        return self.direct(url) != url

    def direct(self, url: str) -> str:
        """The URL as it would be without the run's proxy."""
        for address, origin in self.upstreams.items():
            before, found, rest = url.partition(address)
            if found and rest[:1] in ("", "/", "?") and before.count("/") == 2:
                scheme, _, host = origin.partition("://")
                return f"{scheme}://{before.partition('://')[2]}{host}{rest}"
        return url


def current_plan() -> RunPlan | None:
    return _parse(os.environ[VARIABLE]) if os.environ.get(VARIABLE) else None


@lru_cache(maxsize=1)
def _parse(text: str) -> RunPlan:
    members = json.loads(text)
    return RunPlan(**{name: members[name] for name in RunPlan._fields if name in members})
