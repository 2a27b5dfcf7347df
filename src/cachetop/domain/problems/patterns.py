"""Looks for order among misses that have no known cause. A pattern is an observation, and tells where to look."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise, product
from statistics import median
from typing import Literal, NamedTuple

from cachetop.domain.problems.chance import Contrast
from cachetop.domain.prompts.rules import TEMPLATE_OPENING
from cachetop.durations import DAY, HOUR, MINUTE

FEWEST_MISSES = 3
"""Fewer misses have something in common by chance."""
_NEARLY_ALL = 0.8
"""The share of the misses that a pattern must account for. The rest may be the usual strays."""
_FEWEST_INTERVALS = 4
"""Equal intervals that make a period. At random, four come up under once in 100 times."""
_STEADY = 0.1
"""Intervals of time are equal where they are within this share of their median."""
_FEWEST_HITS_BETWEEN = 3
"""With fewer hits between two misses, regular times may be only the traffic's own pace."""
_LONGEST_CYCLE = 16
"""Calls. No pool of accounts or ranks that we look for is larger."""
_UNLIKELY = 0.02
"""The chance that is allowed for one kind of pattern, shared among the ways in which it is tried."""
_LONGEST_HOURS = 6
"""A longer stretch of the day is most of the working hours."""

Kind = Literal["never_read", "cycle", "first_repeats", "period", "interval", "sizes", "hours", "shared_head"]


class Observed(NamedTuple):
    """One call, and whether it missed for no known cause."""

    ts: float | None
    prompt: int
    read: int
    write: int
    missed: bool
    baseline: int | None
    """The place of the call that it repeats or continues. None where there is none among the calls."""


class Pattern(NamedTuple):
    """What so many `misses` have in common. `low` and `high` are its calls, seconds, tokens or hours of UTC."""

    kind: Kind
    misses: int
    low: int = 0
    high: int = 0
    contrast: Contrast | None = None


def find_pattern(calls: Sequence[Observed]) -> Pattern | None:
    """The most telling pattern in the calls to one model, which come oldest first."""
    if sum(call.missed for call in calls) < FEWEST_MISSES:
        return None
    searches = (_never_read, _cycle, _first_repeats, _period, _interval, _sizes, _hours, _shared_head)
    return next((pattern for search in searches for pattern in search(calls)), None)


def _never_read(calls: Sequence[Observed]) -> Iterator[Pattern]:
    if all(call.read <= TEMPLATE_OPENING for call in calls):
        yield Pattern("never_read", sum(call.missed for call in calls), len(calls))


def _cycle(calls: Sequence[Observed]) -> Iterator[Pattern]:
    """Each miss reads exactly what the turn so many before it wrote."""
    readers, steps = [call for call in calls if call.missed and call.read], Counter[int]()
    for call in readers:
        turn = call
        for back in range(1, _LONGEST_CYCLE + 1):
            if turn.baseline is None:
                break
            turn = calls[turn.baseline]
            if turn.write and turn.read + turn.write == call.read:
                steps[back] += 1
    for back, count in steps.most_common(1):
        if count >= max(FEWEST_MISSES, len(readers) * _NEARLY_ALL):
            yield Pattern("cycle", count, back)


def _first_repeats(calls: Sequence[Observed]) -> Iterator[Pattern]:
    """A prompt misses on its first few repeats, and hits from then on."""
    repeats = _along_chains(calls, lambda at: 0, lambda before: before + 1)
    few = sorted(count for count, call in zip(repeats, calls, strict=True) if call.missed)
    most = few[int(len(few) * _NEARLY_ALL)]
    contrast = _contrast(calls, lambda at: repeats[at] <= most)
    misses_most = contrast.misses >= contrast.calls * _NEARLY_ALL
    if 0 < most <= _LONGEST_CYCLE and misses_most and contrast.is_beyond(_UNLIKELY / most):
        yield Pattern("first_repeats", contrast.misses, most, contrast=contrast)


def _period(calls: Sequence[Observed]) -> Iterator[Pattern]:
    """Every so many calls miss, of all or of each conversation."""
    for groups in ([0] * len(calls), _first_turns(calls)):
        missed: defaultdict[int, list[int]] = defaultdict(list)
        seen = Counter[int]()
        for group, call in zip(groups, calls, strict=True):
            seen[group] += 1
            if call.missed:
                missed[group].append(seen[group])
        gaps = Counter(later - earlier for places in missed.values() for earlier, later in pairwise(places))
        for gap, count in gaps.most_common(1):
            if gap > 1 and count >= max(_FEWEST_INTERVALS, gaps.total() * _NEARLY_ALL):
                yield Pattern("period", sum(map(len, missed.values())), gap)


def _interval(calls: Sequence[Observed]) -> Iterator[Pattern]:
    """Bursts of misses come by the clock, with hits between them."""
    starts, hits = list[float](), _FEWEST_HITS_BETWEEN
    for call in calls:
        if call.missed and call.ts and hits >= _FEWEST_HITS_BETWEEN and (not starts or call.ts > starts[-1] + MINUTE):
            starts.append(call.ts)
        hits = 0 if call.missed else hits + _could_miss(call)
    gaps = [later - earlier for earlier, later in pairwise(starts)]
    usual = median(gaps or [0])
    steady = sum(abs(gap - usual) <= usual * _STEADY for gap in gaps)
    if steady >= max(_FEWEST_INTERVALS, len(gaps) * _NEARLY_ALL):
        yield Pattern("interval", sum(call.missed for call in calls), round(usual))


def _sizes(calls: Sequence[Observed]) -> Iterator[Pattern]:
    """Prompts miss within one band of sizes. In a single growing chat, that would only be a stretch of time."""
    compared = sorted((call for call in calls if _could_miss(call)), key=lambda call: call.prompt)
    misses = sum(call.missed for call in compared)
    # The band in which the misses most exceed their share: the greatest rise of this running sum.
    excess = list(accumulate((call.missed - misses / len(compared) for call in compared), initial=0.0))
    lowest = list(accumulate(excess, min))
    end = max(range(1, len(excess)), key=lambda at: excess[at] - lowest[at - 1])
    low, high = compared[excess.index(lowest[end - 1])].prompt, compared[end - 1].prompt
    contrast = _contrast(calls, lambda at: low <= calls[at].prompt <= high)
    chats = {first for first, call in zip(_first_turns(calls), calls, strict=True) if call.missed}
    if len(chats) > 1 and contrast.misses >= misses * _NEARLY_ALL and contrast.is_beyond(_UNLIKELY / misses**2):
        yield Pattern("sizes", contrast.misses, low, high, contrast)


def _hours(calls: Sequence[Observed]) -> Iterator[Pattern]:
    """Calls miss at one time of day, on several days."""
    hours = [int(call.ts // HOUR) if call.ts else None for call in calls]
    missed = [hour for hour, call in zip(hours, calls, strict=True) if call.missed and hour is not None]
    in_a_day = DAY // HOUR
    by_hour = Counter(hour % in_a_day for hour in missed)
    for length, start in product(range(1, _LONGEST_HOURS + 1), range(in_a_day)):
        within = {(start + later) % in_a_day for later in range(length)}
        if sum(by_hour[hour] for hour in within) >= max(FEWEST_MISSES, len(missed) * _NEARLY_ALL):
            contrast = _contrast(calls, [hour is not None and hour % in_a_day in within for hour in hours].__getitem__)
            days = {(hour - start) // in_a_day for hour in missed if hour % in_a_day in within}
            if len(days) > 1 and contrast.is_beyond(_UNLIKELY / in_a_day / _LONGEST_HOURS):
                yield Pattern("hours", contrast.misses, start, (start + length) % in_a_day, contrast)
            return


def _shared_head(calls: Sequence[Observed]) -> Iterator[Pattern]:
    """Most misses read a small amount that others read too: what all conversations open with, and none of their own."""
    misses = [call for call in calls if call.missed]
    reads = Counter(call.read for call in misses if TEMPLATE_OPENING < call.read < call.prompt / 2)
    heads = {read: count for read, count in reads.items() if count >= FEWEST_MISSES}
    if sum(heads.values()) * 2 > len(misses):
        yield Pattern("shared_head", sum(heads.values()), min(heads), max(heads))


def _could_miss(call: Observed) -> bool:
    return call.missed or call.read > TEMPLATE_OPENING


def _contrast(calls: Sequence[Observed], is_chosen: Callable[[int], bool]) -> Contrast:
    """Of the calls at the chosen places, against the others."""
    counts = Counter((is_chosen(at), call.missed) for at, call in enumerate(calls) if _could_miss(call))
    misses, other_misses = counts[True, True], counts[False, True]
    return Contrast(misses, misses + counts[True, False], other_misses, other_misses + counts[False, False])


def _first_turns(calls: Sequence[Observed]) -> list[int]:
    """For each call, the place of the one with which its chain of baselines begins."""
    return _along_chains(calls, lambda at: at, lambda first: first)


def _along_chains(calls: Sequence[Observed], first: Callable[[int], int], later: Callable[[int], int]) -> list[int]:
    """A value for each call: from its place where it has no baseline, and else from its baseline's value."""
    values: list[int] = []
    for at, call in enumerate(calls):
        values.append(first(at) if call.baseline is None else later(values[call.baseline]))
    return values
