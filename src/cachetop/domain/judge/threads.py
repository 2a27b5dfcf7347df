"""Which earlier call a call with no body continues, as far as token counts can show it."""

from collections.abc import Sequence
from itertools import pairwise
from math import log

from cachetop.domain.calls.records import Call
from cachetop.domain.causes.loss import prefix_usage, reads_all_of
from cachetop.domain.judge.conversations import MOST_RETOKENISED, continues, is_one_conversation
from cachetop.domain.matching.index import Earlier, unthreaded_keys
from cachetop.domain.prompts.rules import CacheRules


def linked_by_counts(call: Call, earlier: Earlier) -> Sequence[Call]:
    """The calls that one with no session follows, newest first. Only the counts show that they belong together."""
    usage = prefix_usage(call)
    latest_key, *count_keys = unthreaded_keys(call)
    # It read what another call left or, reading nothing, wrote a prefix of that very size again.
    size = usage.read or usage.cached
    peers = earlier(count_keys[0]) if size else ()
    linked = [peer for peer in peers if peer.model == call.model and prefix_usage(peer).cached == size]
    # A conversation's turn is as long as some stranger's by chance. A fixed prefix shows itself by being left alone.
    if linked and (usage.read or not any(bill.read and bill.write for bill in map(prefix_usage, linked))):
        return linked
    latest = earlier(latest_key)
    bills = [prefix_usage(other) for other in latest]
    one_thread = len(bills) > 1 and all(new.read == old.cached for new, old in pairwise(bills)) and bills[0].write
    return latest if call.details.diagnosis or (one_thread and usage.cached >= bills[0].cached) else ()


def previous_turn(call: Call, before: Sequence[Call], rules: CacheRules) -> Call:
    """The call, of a thread's latest, that this one is judged against. Usually it is the newest."""
    usage, newest = prefix_usage(call), before[0]
    for other in before:
        if other.model == call.model and reads_all_of(usage, other, rules):
            return newest if _catches_up(call, newest, other, rules) else other
    if is_one_conversation(call):
        return newest
    # Of prompts that take turns, it continues the one nearest in size that no later call has continued.
    open_ends = [
        other for at, other in enumerate(before)
        if at == 0 or (other.model == call.model and not any(continues(later, other, rules) for later in before[:at]))
    ]  # fmt: skip
    nearest = min(open_ends, key=lambda other: _distance(call, other))
    return nearest if _distance(nearest, newest) > log(MOST_RETOKENISED) else newest


def _catches_up(call: Call, newest: Call, returned_to: Call, rules: CacheRules) -> bool:
    """One conversation is back on an earlier prompt or model, and writes again the turns that it has had since."""
    sizes = [prefix_usage(turn).prompt for turn in (returned_to, newest, call)]
    writes = bool(prefix_usage(call).write) or not rules.marked
    return sizes == sorted(sizes) and (is_one_conversation(call) or (call.model == newest.model and writes))


def _distance(first: Call, second: Call) -> float:
    return abs(log((prefix_usage(first).prompt + 1) / (prefix_usage(second).prompt + 1)))
