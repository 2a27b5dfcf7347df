"""When applying a plan stops. The hook asks this of real bills, and the plan's search asks it of a replay."""

FEWEST_CALLS = 10
"""A write costs more than it saves until it has been read, so fewer calls prove nothing."""
MARGIN = 0.01
"""Of the replay's cost. Its tokens are estimated from bytes, so a smaller excess is no evidence of a loss."""


def is_losing(calls: int, edited: float, unedited: float) -> bool:
    """`edited` and `unedited` are what the input of so many calls has cost, with the changes and without."""
    return calls >= FEWEST_CALLS and edited > unedited * (1 + MARGIN) > 0
