"""Servers of one's own, and the replicas that each have a cache to themselves."""

import re
from functools import lru_cache

from cachetop.domain.calls.records import Call

REPLICA = "replica"
"""The label that names a replica where the URL does not. It is also the path of a finding that it changed."""
_LOOPBACK = re.compile(r"^(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(?=:|$)")


def is_own_server(call: Call) -> bool:
    """Whether it is known to be vLLM or the like. An address that we do not know may also be a vendor's."""
    return call.provider == "self-hosted" and (call.details.server is not None or REPLICA in call.labels)


def lies_with_the_server(cause: str | None, path: str | None) -> bool:
    """Whether a finding is of capacity or routing, which all its services share and no edit of a request mends."""
    return cause == "evicted" or path == REPLICA


def cache_location(call: Call) -> str:
    """Where the call's cache is: its scope or, on a self-hosted route, its replica."""
    if call.provider != "self-hosted":
        return call.scope
    address = call.witnesses[-1].address if call.witnesses else ""
    return call.labels.get(REPLICA) or _replica_at(address, call.scope, call.labels.get("host"))


@lru_cache(maxsize=256)
def _replica_at(address: str, scope: str, machine: str | None) -> str:
    """A scope that was stored before format 7 lacks the port. Each machine has a loopback address of its own."""
    host, _, upstream = scope.partition(" ")
    return f"{_LOOPBACK.sub(lambda _: machine or 'localhost', address or host)} {upstream}".rstrip()
