"""The life of an entry: who used it, for how long it was written, and whether it had expired or was not yet there."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import TTL_PATH, Finding
from cachetop.domain.causes.loss import Comparison, prefix_usage
from cachetop.domain.causes.reasoning import DROPPED, lost_most_after
from cachetop.domain.causes.routes import is_hosted
from cachetop.domain.diff.likeness import MOSTLY
from cachetop.domain.matching.baseline import Baseline
from cachetop.domain.prompts.prompt import Prompt
from cachetop.domain.prompts.rules import FIVE_MINUTES, HALF_HOUR, LONGEST_LIFE, ONE_HOUR, TWELVE_HOURS, CacheRules

LONG_PAUSE = 600
"""Seconds. In real Codex sessions a fifth of the calls lose their read just below this pause, and most above it."""
LAPSED = Finding("ttl_expired", inferred=True)
_MOST_SKEW = 5
"""Seconds by which two hosts' clocks may differ."""


class Entry(NamedTuple):
    """What a request should have read."""

    users: Sequence[Call]
    """The requests that wrote or read it, newest first."""
    ttl: int | None
    """A read renews the lifetime that the writer gave, whatever the reader asks for."""
    is_cut_short: bool = False
    """It was billed for less than the TTL that its breakpoint asked for, which would have lasted."""


def gap_between(earlier: Call, later: Call) -> float | None:
    """Seconds between two calls' starts, where both are known."""
    return None if earlier.ts is None or later.ts is None else later.ts - earlier.ts


def has_expired(earlier: Call, call: Call, ttl: int | None) -> bool:
    """False where no lifetime is promised, or a time is unknown."""
    return bool(ttl and (gap_between(earlier, call) or 0) > ttl)


def is_too_old(earlier: Call, call: Call) -> bool:
    """Whether no cache could have kept the earlier call's entry until now."""
    return has_expired(earlier, call, LONGEST_LIFE)


def cause_on_server(call: Call, last_use: Call, could: int, kept: int | None, rules: CacheRules) -> Finding | None:
    """Why an unchanged request did not read `could` tokens, of which `kept` precede any reasoning that was dropped.

    Every cache expires. Where a hosted one promises no lifetime, a read that collapses after a long pause shows it.
    """
    read = prefix_usage(call).read
    has_collapsed = read < min(could, kept or could) * MOSTLY
    if has_collapsed and not rules.ttl and has_expired(last_use, call, LONG_PAUSE) and is_hosted(call, rules):
        return LAPSED
    return DROPPED if kept and lost_most_after(kept, read, could) else None


def is_in_flight(earlier: Call, call: Call) -> bool:
    """Whether the call started before the earlier one's first token, and so before its entry could be read."""
    gap = gap_between(earlier, call)
    return gap is not None and gap * 1000 < (earlier.ttft_ms or 0)


def without_early_readers(call: Call, before: Sequence[Call]) -> Sequence[Call]:
    """Leaves out a call that only seems to come first, by its host's clock: it read just what this one wrote."""
    usage = prefix_usage(call)
    holders = [other for other in before if usage.cached in (prefix_usage(other).read, prefix_usage(other).cached)]
    if not usage.write or len(holders) != 1 or prefix_usage(holders[0]).read != usage.cached:
        return before
    gap = gap_between(holders[0], call)
    return before if gap is None or gap > _MOST_SKEW else [other for other in before if other is not holders[0]]


def entry_in(pair: Comparison) -> Entry:
    """The baseline's entry. Other requests that share it may have renewed it since."""
    end, users, ttl = pair.baseline.entry_end, _users_of_entry(pair.baseline, pair.related), pair.rules.ttl
    written = [written_ttl(user.call, user.prompt, end) for user in users]
    asked = (breakpoint.ttl for user in users for breakpoint in user.prompt.breakpoints if breakpoint.end >= end)
    ttl = ttl and (next(filter(None, written), None) or next(asked, ttl))
    return Entry([user.call for user in users], ttl, _asked_for_longer(users[0], pair.call))


def timing_findings(pair: Comparison, entry: Entry) -> list[Finding]:
    """Why the entry was not there to be read, even with the same bytes."""
    alive = [user for user in entry.users if not has_expired(user, pair.call, entry.ttl)]
    if not alive:
        return [Finding("ttl_expired", path=TTL_PATH if entry.is_cut_short else None)]
    is_too_early = all(is_in_flight(user, pair.call) and _had_to_write(user, pair) for user in alive)
    return [Finding("concurrent_write")] if is_too_early else []


def written_ttl(call: Call, prompt: Prompt, end: int) -> int | None:
    """The lifetime that a request really gave the entry at `end`. None if it only read there."""
    usage = prefix_usage(call)
    asked = next((breakpoint.ttl for breakpoint in prompt.breakpoints if breakpoint.end == end), None)
    if not usage.write or asked is None:
        return None
    if asked not in (FIVE_MINUTES, ONE_HOUR, TWELVE_HOURS) or call.details.server_tools or not usage.split:
        return asked
    short, long = (HALF_HOUR, TWELVE_HOURS) if asked == TWELVE_HOURS else (FIVE_MINUTES, ONE_HOUR)
    if end == prompt.marked_end:
        return long if usage.long_write == usage.write else short
    return asked if usage.read or usage.long_write else short


def positions_between(prompt: Prompt, start: int, end: int, rules: CacheRules) -> int:
    """Lookback positions from the entry at `start` to the breakpoint at `end`."""
    kinds = [block.kind for block in prompt.blocks[start:end]]
    if not rules.folds_tool_runs:
        return len(kinds)
    return sum(1 if kind in ("tool_use", "tool_result") else len(list(run)) for kind, run in groupby(kinds))


def _users_of_entry(baseline: Baseline, related: Sequence[Baseline]) -> list[Baseline]:
    if baseline.relation == "changed" or not baseline.same_cache:
        return [baseline]
    size = prefix_usage(baseline.call).cached
    users = [
        other for other in related
        if other.same_cache and other.shared >= baseline.entry_end
        and (other.entry_end == baseline.entry_end or prefix_usage(other.call).read == size)
    ]  # fmt: skip
    return sorted(users or [baseline], key=lambda user: user.call.order, reverse=True)


def _asked_for_longer(writer: Baseline, call: Call) -> bool:
    asked = next((mark.ttl for mark in writer.prompt.breakpoints if mark.end == writer.entry_end), 0)
    billed = written_ttl(writer.call, writer.prompt, writer.entry_end)
    return billed is not None and billed < asked and not has_expired(writer.call, call, asked)


def _had_to_write(earlier: Call, pair: Comparison) -> bool:
    """Whether the earlier call was making the entry. One that read more than this one, and wrote nothing, found it."""
    usage = prefix_usage(earlier)
    return usage.read <= pair.usage.read or bool(usage.write)
