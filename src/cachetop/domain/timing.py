"""Causes that leave the bytes alone: the entry had expired, was still being written or lay out of reach."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from cachetop.domain.baseline import Baseline
from cachetop.domain.loss import left_in_cache, prefix_usage
from cachetop.domain.prompt import Prompt
from cachetop.domain.records import Call
from cachetop.domain.rules import FIVE_MINUTES, ONE_HOUR, CacheRules
from cachetop.domain.verdict import Finding


def gap_between(earlier: Call, later: Call) -> float | None:
    return None if earlier.ts is None or later.ts is None else later.ts - earlier.ts


def is_in_flight(earlier: Call, call: Call) -> bool:
    gap = gap_between(earlier, call)
    return gap is not None and gap * 1000 < (earlier.ttft_ms or 0)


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
    asked = next((marker.ttl for marker in prompt.markers if marker.end == end), None)
    if not usage.write or asked is None:
        return None
    if asked not in (FIVE_MINUTES, ONE_HOUR) or call.details.server_tools or not usage.split:
        return asked
    if end == prompt.marked_end:
        return ONE_HOUR if usage.write_1h == usage.write else FIVE_MINUTES
    return asked if usage.read or usage.write_1h or asked == FIVE_MINUTES else FIVE_MINUTES


def entry_ttl(users: Sequence[Baseline], end: int, rules: CacheRules) -> int | None:
    """A read renews the lifetime that the writer gave, whatever the reader asks for."""
    written = (written_ttl(each.call, each.prompt, end) for each in users)
    asked = (marker.ttl for each in users for marker in each.prompt.markers if marker.end >= end)
    return rules.ttl and (next(filter(None, written), None) or next(asked, rules.ttl))


def timing_findings(
    call: Call, prompt: Prompt, baseline: Baseline, related: Sequence[Baseline], rules: CacheRules
) -> Iterator[Finding]:
    users = users_of_entry(baseline, related)
    ttl = entry_ttl(users, baseline.entry_end, rules)
    alive = [each.call for each in users if not ttl or (gap_between(each.call, call) or 0) <= ttl]
    if not alive:
        yield Finding("ttl_expired")
    elif all(is_in_flight(each, call) and _had_to_write(each, call, rules) for each in alive):
        yield Finding("concurrent_write")
    if not rules.marked or baseline.relation == "changed":
        return
    following = next((marker for marker in prompt.markers if marker.end >= baseline.entry_end), None)
    if following is None:
        yield Finding("breakpoint_stuck" if prompt.markers else "no_breakpoint")
    elif rules.lookback and positions_between(prompt, baseline.entry_end, following.end, rules) >= rules.lookback:
        yield Finding("lookback_exceeded", path=prompt.blocks[baseline.entry_end - 1].path)
    elif ttl == FIVE_MINUTES and following.ttl == ONE_HOUR:
        yield Finding("params_changed", path="cache_control.ttl")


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
