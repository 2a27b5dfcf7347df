"""Spreads a server's requests over replicas, each with a cache of its own."""

from collections import defaultdict
from collections.abc import Sequence

from cachetop.whatif.simulator.requests import Request
from cachetop.whatif.simulator.stack import NO_PARENT, Link, Run, Stack


def runs_on(replicas: Sequence[str], links: Sequence[Link]) -> list[list[Run]]:
    """For each request, the depths of what it shares with the earlier requests of its own replica."""
    caches: defaultdict[str, _Replica] = defaultdict(_Replica)
    return [caches[name].use(at, links) for at, name in enumerate(replicas)]


def kept_together(replicas: Sequence[str], requests: Sequence[Request], links: Sequence[Link]) -> list[str]:
    """Sticky routing: a conversation stays on the replica that its first request went to."""
    homes: list[str] = []
    for replica, request, link in zip(replicas, requests, links, strict=True):
        homes.append(
            homes[link.parent] if link.shared and _continues(request, requests[link.parent], link) else replica
        )
    return homes


def _continues(request: Request, parent: Request, link: Link) -> bool:
    if request.call.session and parent.call.session:
        return request.call.session == parent.call.session
    sends_it_all = request.prefixes and parent.prefixes and parent.prefixes[-1] in request.prefixes
    return bool(sends_it_all) or link.shared + request.rules.slack >= parent.tokens


class _Replica:
    def __init__(self) -> None:
        self._stack, self._served = Stack(), 0
        self._reach: dict[int, tuple[int, int]] = {}
        """By request, on any replica: how far into it the prompts served here have gone, and the one that did."""

    def use(self, at: int, links: Sequence[Link]) -> list[Run]:
        end, local = links[at].size, Link(NO_PARENT, 0, links[at].size)
        while at != NO_PARENT and not local.shared:
            reached, sender = self._reach.get(at, (0, NO_PARENT))
            if end > reached:
                self._reach[at] = end, self._served
            local = Link(sender, min(end, reached), local.size)
            at, end, _ = links[at]
        self._served += 1
        return self._stack.use(local)
