"""The size of the blocks that a server caches in, learned from its bills: every read is a whole number of them."""

from collections.abc import Iterable
from math import gcd

from cachetop.domain.calls.records import Call
from cachetop.domain.causes.loss import prefix_usage
from cachetop.domain.prompts.rules import CacheRules

_LARGEST_BLOCK = 2**15
_PAGE = 16
"""Servers make their blocks of whole pages, of this many tokens."""


def block_size(call: Call, others: Iterable[Call], rules: CacheRules) -> int | None:
    """Tokens, where the reads on the call's server show blocks larger than its rules allow for.

    One read alone is a block or several, so it is believed only of the call that made it, on a server of one's own.
    """
    if rules.marked:
        return None
    same_server = (each for each in others if (each.model, each.scope) == (call.model, call.scope))
    reads = {prefix_usage(each).read for each in (call, *same_server)} - {0}
    size = gcd(*reads)
    is_own_read = call.provider == "self-hosted" and prefix_usage(call).read and size % _PAGE == 0
    return size if rules.slack < size <= _LARGEST_BLOCK and (len(reads) > 1 or is_own_read) else None
