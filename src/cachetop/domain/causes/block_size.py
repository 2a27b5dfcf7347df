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

    A single read may be many blocks, so it is taken for one only in the call that made it, on a server of one's own,
    and only where no prompt's end explains its size.
    """
    bills = [prefix_usage(each) for each in (call, *others) if (each.model, each.scope) == (call.model, call.scope)]
    reads = {bill.read for bill in bills} - {0}
    size = gcd(*reads)
    is_a_prompt = any(0 <= bill.prompt - size <= rules.slack for bill in bills)
    is_own_read = call.provider == "self-hosted" and bills[0].read and size % _PAGE == 0 and not is_a_prompt
    return size if rules.slack < size <= _LARGEST_BLOCK and (len(reads) > 1 or is_own_read) else 0
