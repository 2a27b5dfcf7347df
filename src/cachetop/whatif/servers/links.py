"""How many tokens each request of a server shares with an earlier one, from bytes and bills, with no tokenizer."""

from collections.abc import Sequence
from math import gcd

from cachetop.domain.calls.verdict import REASONING_PATH, REPLY_PATH
from cachetop.domain.causes.loss import prefix_usage
from cachetop.domain.prompts.rules import TEMPLATE_OPENING
from cachetop.whatif.servers.forks import Fork, forks_of, sizes_of_places
from cachetop.whatif.simulator.requests import Request
from cachetop.whatif.simulator.stack import Link

FEWEST_FOR_A_BLOCK = 3
"""Different reads. The common divisor of fewer may be one prefix's size, and not the size of the server's blocks."""
_LOST_AT_ANY_CAPACITY = (REASONING_PATH, REPLY_PATH)


def links_of(requests: Sequence[Request]) -> list[Link]:
    """For requests in order of start, as if they had all gone to one replica."""
    reads, forks = list(map(known_read, requests)), forks_of(requests)
    unit = gcd(*reads) if len(set(reads) - {0}) >= FEWEST_FOR_A_BLOCK else 1
    margin, sizes = unit + TEMPLATE_OPENING, sizes_of_places(forks, reads)
    reads_replies = _reads_replies(requests, forks, reads, margin)
    by_id = {request.call.id: at for at, request in enumerate(requests)}
    by_read: dict[tuple[str | None, int], int] = {}
    links: list[Link] = []
    for at, (request, (parent, shared, place, _), read) in enumerate(zip(requests, forks, reads, strict=True)):
        shared = sizes.get(place, shared)
        if reads_replies and place is None:
            shared += _reply_in(request, requests[parent])
        if read > shared + margin:  # Without bodies, only the bill shows that an opening is shared.
            others = parent, by_id.get(request.against or "", at), by_read.get((request.call.service, read), at)
            parent = next((each for each in others if 0 <= each < at and links[each].size >= read), parent)
        if read >= shared - margin or _is_lost_anyway(request):
            shared = read
        shared = min(shared, request.tokens, links[parent].size if parent >= 0 else 0) // unit * unit
        while parent >= 0 and shared <= links[parent].shared:
            parent = links[parent].parent
        links.append(Link(parent, shared, request.tokens + request.output))
        by_read[request.call.service, read] = at
    return links


def known_read(request: Request) -> int:
    """What it was billed as read, or more where a change is taken to have mended its miss."""
    return min(request.tokens, max(prefix_usage(request.call).read, request.floor))


def _is_lost_anyway(request: Request) -> bool:
    verdict = request.verdict
    return verdict.path in _LOST_AT_ANY_CAPACITY or (verdict.cause == "concurrent_write" and not request.waits)


def _reply_in(request: Request, parent: Request) -> int:
    """At most so many tokens of the parent's reply come back in this prompt."""
    return 0 if parent.moved else max(0, min(parent.output, request.tokens - parent.tokens))


def _reads_replies(requests: Sequence[Request], forks: Sequence[Fork], reads: Sequence[int], margin: int) -> bool:
    """Whether most turns that read the last prompt went on into its reply. That depends on the chat template."""
    balance = 0
    for request, (parent, tokens, place, _), read in zip(requests, forks, reads, strict=True):
        if place is None and read >= tokens - margin and (reply := _reply_in(request, requests[parent])) > margin * 2:
            balance += 1 if (read - tokens) * 2 > reply else -1
    return balance > 0
