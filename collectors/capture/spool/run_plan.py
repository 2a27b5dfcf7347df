"""What `cachetop run` tells the hooks in the processes that it starts."""

import json
import os
from collections.abc import Mapping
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
    labels: Mapping[str, str] = {}
    """From `--label`, and from `--service` as `service`."""
    tally: str | None = None
    """The file that counts unrecorded calls."""
    variables: Mapping[str, tuple[str | None, str]] = {}
    """For each variable that names one of the run's proxies: what it held before, and what it holds now."""
    applying: str | None = None
    """With `--apply`, the folder in which the run's processes share the plan and its account."""

    def dump(self) -> str:
        return json.dumps(self._asdict())


def current_plan() -> RunPlan | None:
    return _parse(os.environ[VARIABLE]) if os.environ.get(VARIABLE) else None


@lru_cache(maxsize=1)
def _parse(text: str) -> RunPlan:
    members = json.loads(text)
    return RunPlan(**{name: members[name] for name in RunPlan._fields if name in members})
