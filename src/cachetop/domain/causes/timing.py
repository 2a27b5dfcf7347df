"""Causes that leave the bytes alone: the entry had expired, was still being written or lay out of reach."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import TTL_PATH, Finding
from cachetop.domain.causes.loss import left_in_cache, prefix_usage
from cachetop.domain.matching.baseline import Baseline
from cachetop.domain.prompts.prompt import Prompt
from cachetop.domain.prompts.rules import FIVE_MINUTES, HALF_HOUR, ONE_HOUR, TWELVE_HOURS, CacheRules, discards_hit

_MOST_SKEW = 5
"""Seconds by which two hosts' clocks may differ."""


def gap_between(earlier: Call, later: Call) -> float | None:
    """Seconds between two calls' starts, where both are known."""
    return None if earlier.ts is None or later.ts is None else later.ts - earlier.ts


def is_in_flight(earlier: Call, call: Call) -> bool:
    """Whether the call started before the earlier one's first token, and so before its entry could be read."""
    gap = gap_between(earlier, call)
    return gap is not None and gap * 1000 < (earlier.ttft_ms or 0)


def without_early_readers(call: Call, before: Sequence[Call]) -> Sequence[Call]:
    """Leaves out a call that only seems to come first, by its host's clock: it read just what this one wrote."""
    usage = prefix_usage(call)
    holders = [each for each in before if usage.cached in (prefix_usage(each).read, prefix_usage(each).cached)]
    if not usage.write or len(holders) != 1 or prefix_usage(holders[0]).read != usage.cached:
        return before
    gap = gap_between(holders[0], call)
    return before if gap is None or gap > _MOST_SKEW else [each for each in before if each is not holders[0]]


def users_of_entry(baseline: Baseline, related: Sequence[Baseline]) -> list[Baseline]:
    """The requests that wrote or read the baseline's entry, newest first."""
    if baseline.relation == "changed" or not baseline.same_cache:
        return [baseline]
    size = prefix_usage(baseline.call).cached
    users = [
        each for each in related
        if each.same_cache and each.shared >= baseline.entry_end
        and (each.entry_end == baseline.entry_end or prefix_usage(each.call).read == size)
    ]  # fmt: skip
    return sorted(users or [baseline], key=lambda each: each.call.order, reverse=True)


def written_ttl(call: Call, prompt: Prompt, end: int) -> int | None:
    """The lifetime that a request really gave the entry at `end`. None if it only read there."""
    usage = prefix_usage(call)
    asked = next((breakpoint.ttl for breakpoint in prompt.breakpoints if breakpoint.end == end), None)
    if not usage.write or asked is None:
        return None
    if asked == TWELVE_HOURS and usage.split and not usage.write_12h:
        return HALF_HOUR
    if asked not in (FIVE_MINUTES, ONE_HOUR) or call.details.server_tools or not usage.split:
        return asked
    if end == prompt.marked_end:
        return ONE_HOUR if usage.write_1h == usage.write else FIVE_MINUTES
    return asked if usage.read or usage.write_1h or asked == FIVE_MINUTES else FIVE_MINUTES


def entry_ttl(users: Sequence[Baseline], end: int, rules: CacheRules) -> int | None:
    """A read renews the lifetime that the writer gave, whatever the reader asks for."""
    written = (written_ttl(each.call, each.prompt, end) for each in users)
    asked = (breakpoint.ttl for each in users for breakpoint in each.prompt.breakpoints if breakpoint.end >= end)
    return rules.ttl and (next(filter(None, written), None) or next(asked, rules.ttl))


def timing_findings(
    call: Call, prompt: Prompt, baseline: Baseline, related: Sequence[Baseline], rules: CacheRules
) -> Iterator[Finding]:
    """Why the baseline's entry could not have been read even with the same bytes."""
    users = users_of_entry(baseline, related)
    ttl = entry_ttl(users, baseline.entry_end, rules)
    alive = [each.call for each in users if not ttl or (gap_between(each.call, call) or 0) <= ttl]
    if not alive:
        yield Finding("ttl_expired", path=TTL_PATH if _asked_for_longer(users[0], call) else None)
    elif all(is_in_flight(each, call) and _had_to_write(each, call, rules) for each in alive):
        yield Finding("concurrent_write")
    if not rules.marked or baseline.relation == "changed" or call.details.reshaped:
        return
    following = next((breakpoint for breakpoint in prompt.breakpoints if breakpoint.end >= baseline.entry_end), None)
    if following is None:
        yield Finding("breakpoint_stuck" if prompt.breakpoints else "no_breakpoint")
    elif rules.lookback and positions_between(prompt, baseline.entry_end, following.end, rules) >= rules.lookback:
        yield Finding("lookback_exceeded", path=prompt.blocks[baseline.entry_end - 1].path)
    elif discards_hit(ttl, following.ttl) and not _asked_for_longer(users[0], call):
        yield Finding("params_changed", path=TTL_PATH)


def _asked_for_longer(writer: Baseline, call: Call) -> bool:
    """Whether an entry was billed for less than the TTL that its breakpoint asked for, which would have lasted."""
    asked = next((each.ttl for each in writer.prompt.breakpoints if each.end == writer.entry_end), 0)
    billed = written_ttl(writer.call, writer.prompt, writer.entry_end)
    return billed is not None and billed < asked and (gap_between(writer.call, call) or 0) <= asked


def _had_to_write(earlier: Call, call: Call, rules: CacheRules) -> bool:
    """If it read more than this request did, the entry was there already."""
    read = prefix_usage(earlier).read
    return read <= prefix_usage(call).read or (
        read < left_in_cache(earlier, rules) and bool(prefix_usage(earlier).write)
    )


def positions_between(prompt: Prompt, start: int, end: int, rules: CacheRules) -> int:
    """Lookback positions from the entry at `start` to the breakpoint at `end`."""
    kinds = [block.kind for block in prompt.blocks[start:end]]
    if not rules.folds_tool_runs:
        return len(kinds)
    return sum(1 if kind in ("tool_use", "tool_result") else len(list(run)) for kind, run in groupby(kinds))
