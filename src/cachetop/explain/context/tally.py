"""Shares each request's bill among the parts of the context that it carried."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

from msgspec import Struct

from cachetop.domain.calls.records import Usage
from cachetop.domain.pricing.prices import Cost

_TOKENS = itemgetter(1)


class PartName(NamedTuple):
    kind: str
    name: str


class Account(Struct):
    """The running figures of one part."""

    usd: float = 0.0
    requests: int = 0
    """How many carried it."""
    largest: int = 0
    tokens: int = 0
    """In the context now."""
    estimated: bool = False
    carried_since: int = 0


class _Stretch(Struct, gc=False):
    part: PartName
    account: Account
    tokens: int
    read_price_before: float


class Tally:
    """One conversation's context as stretches of tokens, in the order of the prompt.

    A request reads nearly all of them at one rate. So the rates are summed, and a stretch is charged for its reads
    only when it leaves. A request then costs time only for what it did not read.
    """

    def __init__(self, accounts: defaultdict[PartName, Account]) -> None:
        self._accounts = accounts
        self._stretches: list[_Stretch] = []
        self._requests = 0
        self._read_price = 0.0
        """Dollars for one token to have been read by every request so far."""
        self.tokens = 0

    def parts(self) -> list[tuple[PartName, int]]:
        """Each stretch's part and tokens."""
        return [(each.part, each.tokens) for each in self._stretches]

    def add(self, parts: Iterable[tuple[PartName, int]], *, estimated: bool) -> None:
        """Appends stretches to the context."""
        for part, tokens in parts:
            account = self._accounts[part]
            if not account.tokens:
                account.carried_since = self._requests
            account.tokens += tokens
            if account.tokens > account.largest:
                account.largest = account.tokens
            account.estimated |= estimated
            self._stretches.append(_Stretch(part, account, tokens, self._read_price))
            self.tokens += tokens

    def keep(self, count: int) -> None:
        """Takes all but the first `count` stretches out of the context."""
        while len(self._stretches) > count:
            stretch = self._stretches.pop()
            account, tokens = stretch.account, stretch.tokens
            account.usd += tokens * (self._read_price - stretch.read_price_before)
            account.tokens -= tokens
            self.tokens -= tokens
            if tokens and not account.tokens:
                account.requests += self._requests - account.carried_since

    def unsettled(self) -> Iterator[tuple[PartName, float]]:
        """What the stretches that are still in the context owe for their reads."""
        return ((each.part, each.tokens * (self._read_price - each.read_price_before)) for each in self._stretches)

    def charge(self, usage: Usage, cost: Cost) -> float:
        """Bills one request that carried the whole context. Its first tokens were read, then written, then uncached.

        Returns the dollars that it shared out.
        """
        self._requests += 1
        read, cached, end = usage.read, usage.cached, self.tokens
        read_rate, write_rate = cost.read / (read or 1), cost.write / (usage.write or 1)
        input_rate = cost.uncached / (usage.uncached or 1)
        self._read_price += read_rate
        for stretch in reversed(self._stretches):
            if end <= read:
                break
            start = end - stretch.tokens
            unread = end - start if start > read else end - read
            uncached = 0 if end <= cached else end - start if start > cached else end - cached
            stretch.account.usd += unread * (write_rate - read_rate) + uncached * (input_rate - write_rate)
            end = start
        return read * read_rate + usage.write * write_rate + usage.uncached * input_rate


def tokens_in(parts: Iterable[tuple[PartName, int]]) -> int:
    return sum(map(_TOKENS, parts))


def shared_out(tokens: int, weights: list[tuple[PartName, int]]) -> list[tuple[PartName, int]]:
    """Whole numbers in proportion to the weights, which add up to `tokens`."""
    total, running, given, shares = tokens_in(weights) or 1, 0, 0, []
    for part, weight in weights:
        running += weight
        share = tokens * running // total - given
        shares.append((part, share))
        given += share
    return shares
