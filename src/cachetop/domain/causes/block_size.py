"""The size of the blocks that a longest-prefix cache works in, learned from its bills: each read is so many of them."""

from collections.abc import Iterable
from math import gcd

from cachetop.domain.calls.records import Call
from cachetop.domain.causes.loss import prefix_usage
from cachetop.domain.prompts.rules import CacheRules

_LARGEST_BLOCK = 32_768
"""Tokens. A larger common divisor is one long prefix that is read again and again."""
_PAGE = 16
"""Servers make their blocks of whole pages, of this many tokens."""


def block_size(call: Call, others: Iterable[Call], rules: CacheRules) -> int:
    """The tokens in one of the server's blocks, where its reads show more than the slack allows for. Otherwise 0.

    A single read may be many blocks, so it is taken for one only in the call that made it, on a server of one's own.
    """
    same_server = (other for other in others if (other.model, other.scope) == (call.model, call.scope))
    reads = {prefix_usage(reader).read for reader in (call, *same_server)} - {0}
    size = gcd(*reads)
    is_own_read = call.provider == "self-hosted" and prefix_usage(call).read and size % _PAGE == 0
    return size if rules.slack < size <= _LARGEST_BLOCK and (len(reads) > 1 or is_own_read) else 0
