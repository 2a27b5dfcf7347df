"""The prompt with which a conversation starts again, after compacting or clearing, and what getting there costs."""

from collections.abc import Sequence
from statistics import median

from msgspec import Struct

from cachetop.domain.pricing.prices import Rates
from cachetop.domain.prompts.rules import ONE_HOUR

BREAK_SECONDS = ONE_HOUR
"""A person knows of so long a pause beforehand, and no TTL that an agent offers bridges it."""
SUMMARY_TOKENS = 4000
"""What a model is taken to write when it compacts. Few logs have that call."""
THRASHING_TURNS = 10
"""A compaction that lasts no more turns than this has cost more than it saved, and has left no room to work in."""
THRASHING_RUN = 3
"""Compactions in a row. Two can follow each other by chance, as when someone compacts by hand."""


class Restart(Struct, frozen=True):
    """The tokens of a conversation's first prompt."""

    read: int
    """The head that it shares with the prompts before it, which is read while the cache is warm."""
    written: int
    seen: int = 0
    """How many real compactions it is learnt from."""

    @property
    def tokens(self) -> int:
        return self.read + self.written

    def cost(self, rates: Rates, write_rate: float, *, is_warm: bool) -> float:
        return self.read * (rates.read if is_warm else write_rate) + self.written * write_rate


def typical(prompts: Sequence[Restart]) -> Restart:
    """The medians, so that a restart on a cold cache or with a huge file does not set the figure."""
    read, written = median(each.read for each in prompts), median(each.written for each in prompts)
    return Restart(round(read), round(written), len(prompts))


def cost_of_compacting(tokens: int, read: int, rates: Rates) -> float:
    """The request that writes the summary. Nothing comes back to it, so it takes the shorter TTL."""
    return read * rates.read + (tokens - read) * rates.write + SUMMARY_TOKENS * rates.output


def is_worth_compacting(tokens: int, after: Restart) -> bool:
    """Whether a context would be shorter by more than the summary that has to be written."""
    return tokens - after.tokens >= SUMMARY_TOKENS
