"""How likely it is that misses fell as they did by chance alone."""

from math import exp, lgamma

from msgspec import Struct

UNLIKELY = 0.01
"""Chance is ruled out where it would give a difference less often than this."""
_TIMES_AS_OFTEN = 2
"""A smaller difference may be real, and is still no use in finding a fault."""


class Contrast(Struct, frozen=True):
    """How often some of a service's calls missed for no known cause, and how often its other calls did."""

    misses: int
    calls: int
    other_misses: int
    other_calls: int

    @property
    def stands_out(self) -> bool:
        """Whether these calls missed clearly more often, and by more than chance would give."""
        return self.is_beyond(UNLIKELY)

    def is_beyond(self, chance: float) -> bool:
        """As `stands_out`, for another limit on chance."""
        is_higher = self.misses * self.other_calls >= _TIMES_AS_OFTEN * self.other_misses * self.calls
        return is_higher and chance_of_at_least(self.misses, self.calls, self.other_misses, self.other_calls) < chance


def log_choices(count: int, chosen: int) -> float:
    """The logarithm of the number of ways to choose so many things from `count`."""
    return lgamma(count + 1) - lgamma(chosen + 1) - lgamma(count - chosen + 1)


def chance_of_at_least(misses: int, calls: int, other_misses: int, other_calls: int) -> float:
    """The chance that `calls` would get this many of all the misses, were every call as likely to miss.

    This is the one-sided form of Fisher's exact test. It is 1 where these calls miss no more often than the others.
    """
    if misses * other_calls <= other_misses * calls:
        return 1.0
    all_misses = misses + other_misses
    all_ways = log_choices(calls + other_calls, all_misses)
    chance = 0.0
    for here in range(misses, min(calls, all_misses) + 1):
        term = exp(log_choices(calls, here) + log_choices(other_calls, all_misses - here) - all_ways)
        chance += term
        if term <= chance * 1e-6:
            break
    return min(1.0, chance)
