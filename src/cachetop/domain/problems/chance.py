"""How likely it is that misses fell as they did by chance alone."""

from math import exp, lgamma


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
