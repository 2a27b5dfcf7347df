"""A server of one's own forgets a prefix to make room for others, and never because time has passed."""

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.replicas import is_own_server
from cachetop.domain.calls.verdict import Finding
from cachetop.domain.matching.index import Earlier, replica_keys

EVICTED = Finding("evicted", inferred=True)


def was_evicted(call: Call, last_use: Call, earlier: Earlier) -> bool:
    """For an unchanged prefix that went unread: whether its replica has served another prompt since its last use."""
    if not is_own_server(call) or (key := replica_keys(call)[0]) != replica_keys(last_use)[0]:
        return False
    since = (other for other in earlier(key) if other.order > last_use.order)
    return any(not (other.prompt and call.prompt and other.prompt.digests == call.prompt.digests) for other in since)
