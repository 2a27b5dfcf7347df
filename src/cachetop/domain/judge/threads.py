"""Which earlier call a call with no body continues, as far as token counts can show it.

An agent's transcript keeps each conversation apart. A mere session may hold several prompts that take turns, or
requests with no history at all, and there the counts have to show a conversation before a loss is claimed.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import log

from cachetop.domain.calls.records import Call, Usage
from cachetop.domain.causes.loss import left_in_cache, prefix_usage
from cachetop.domain.causes.timing import gap_between
from cachetop.domain.matching.index import DEPTH, Earlier, conversation_of, unthreaded_keys
from cachetop.domain.prompts.rules import CacheRules, rules_for

_RETOKENISED = (0.7, 1.6)
"""The size of a conversation's next turn on another model, against that of its last."""
_SAME_SIZE = 0.005
"""One prefix, with a new time or id in it, is as long as before to within this share."""
_CLEAR_GROWTH = 1.8
_CLEARLY_LONGER = 1.1
_MORE_THAN_PASSAGES = 20_000
"""Tokens. Retrieval seldom sends this many, and agents usually do."""
_LONG_TAIL = 500
"""Tokens. More than this after the last breakpoint is material that the request leaves uncached on purpose."""


def linked_by_counts(call: Call, earlier: Earlier) -> Sequence[Call]:
    """The calls that one with no session follows, newest first. Only the counts show that they belong together."""
    usage = prefix_usage(call)
    latest_key, *count_keys = unthreaded_keys(call)
    # It read what another call left or, reading nothing, wrote a prefix of that very size again.
    size = usage.read or usage.cached
    peers = earlier(count_keys[0]) if size else ()
    linked = [each for each in peers if each.model == call.model and prefix_usage(each).cached == size]
    # A conversation's turn is as long as some stranger's by chance. A fixed prefix shows itself by being left alone.
    if linked and (usage.read or not any(_has_grown(prefix_usage(each)) for each in linked)):
        return linked
    latest = earlier(latest_key)
    sizes = [prefix_usage(each) for each in latest]
    one_thread = len(sizes) > 1 and all(new.read == old.cached for new, old in pairwise(sizes)) and sizes[0].write
    grew = bool(sizes) and usage.cached >= sizes[0].cached
    return latest if call.details.diagnosis or (one_thread and grew) else ()


def previous_turn(call: Call, before: Sequence[Call], rules: CacheRules) -> Call:
    """The call, of a thread's latest, that this one is judged against. Usually it is the newest."""
    usage, newest = prefix_usage(call), before[0]
    same_model = [each for each in before if each.model == call.model]
    returned_to = next((each for each in same_model if _reads_all_of(usage, each, rules)), None)
    if returned_to:
        return newest if _catches_up(call, newest, returned_to, rules) else returned_to
    if _is_one_conversation(call):
        return newest
    # Of prompts that take turns, it continues the one nearest in size that no later call has continued.
    open_ends = [
        each for at, each in enumerate(before)
        if at == 0 or (each.model == call.model and not any(_continues(later, each, rules) for later in before[:at]))
    ]  # fmt: skip
    nearest = min(open_ends, key=lambda each: _distance(usage, prefix_usage(each)))
    is_apart = _distance(prefix_usage(nearest), prefix_usage(newest)) > log(_RETOKENISED[1])
    return nearest if is_apart else newest


def could_read(call: Call, previous: Call, before: Sequence[Call], rules: CacheRules) -> int:
    """The tokens that the call shares with `previous`, as far as the counts show."""
    usage, last = prefix_usage(call), prefix_usage(previous)
    left = min(left_in_cache(previous, rules_for(previous.provider, previous.model)), usage.prompt)
    if _is_one_conversation(call) or call.details.diagnosis:
        return left
    past = [each for each in before if each.order <= previous.order]
    has_history = any(_continues(new, old, rules) for new, old in pairwise(past))
    if _is_another_prompt(call, previous, rules, has_history=has_history):
        return 0
    is_written_again = not usage.read and abs(usage.cached - last.cached) <= last.cached * _SAME_SIZE and last.cached
    if has_history or is_written_again or _only_grows(call, past, rules):
        return left
    # With no history, all that it surely shares is the head that the previous call read.
    expired = rules.ttl and (gap_between(previous, call) or 0) > rules.ttl
    return min(left, last.read) if expired and not usage.read and call.model == previous.model else 0


def may_be_deliberate(call: Call, previous: Call, before: Sequence[Call]) -> bool:
    """Whether a session's counts fit another prompt, a side call or a fresh history as well as they fit a loss."""
    if _is_one_conversation(call):
        return False
    usage, last = prefix_usage(call), prefix_usage(previous)
    if usage.read:
        # A cleared or summarised history leaves the head, and far less after it.
        return (usage.prompt - usage.read) * 2 < last.prompt - usage.read
    size, last_size = usage.cached or usage.prompt, last.cached or last.prompt
    if usage.prompt >= _MORE_THAN_PASSAGES or abs(size - last_size) <= last_size * _SAME_SIZE:
        return False
    if usage.prompt < last.prompt or len(before) == 1:
        return True
    are_all_firsts = len(before) < DEPTH and not any(prefix_usage(each).read for each in before)
    return are_all_firsts and usage.prompt > last.prompt * _CLEARLY_LONGER


def is_stuck(call: Call, before: Sequence[Call], rules: CacheRules) -> bool:
    """Whether a conversation has grown turn after turn, while each call read one head and wrote nothing."""
    usage = prefix_usage(call)
    if not rules.marked or usage.write or not usage.read or len(before) < DEPTH:
        return False
    is_flat = all(each.model == call.model and prefix_usage(each).cached == usage.read for each in before)
    if not is_flat or not all(_holds_the_reply(*pair) for pair in pairwise((call, *before))):
        return False
    first = prefix_usage(before[-1]).uncached
    is_in_time = (gap_between(before[0], call) or 0) <= (rules.ttl or 0)
    return is_in_time and (first >= _MORE_THAN_PASSAGES or usage.uncached >= first * _CLEAR_GROWTH)


def _is_one_conversation(call: Call) -> bool:
    return bool(call.threads or conversation_of(call))


def _has_grown(usage: Usage) -> bool:
    return bool(usage.read and usage.write)


def _reads_all_of(usage: Usage, earlier: Call, rules: CacheRules) -> bool:
    return bool(usage.read) and 0 <= left_in_cache(earlier, rules) - usage.read <= rules.slack


def _continues(call: Call, earlier: Call, rules: CacheRules) -> bool:
    """It read all that the earlier call left, and left more."""
    usage = prefix_usage(call)
    return _reads_all_of(usage, earlier, rules) and left_in_cache(call, rules) > left_in_cache(earlier, rules)


def _catches_up(call: Call, newest: Call, returned_to: Call, rules: CacheRules) -> bool:
    """One conversation is back on an earlier prompt or model, and writes again the turns that it has had since."""
    sizes = [prefix_usage(each).prompt for each in (returned_to, newest, call)]
    writes = prefix_usage(call).write or not rules.marked
    return sizes == sorted(sizes) and (_is_one_conversation(call) or (call.model == newest.model and bool(writes)))


def _distance(first: Usage, second: Usage) -> float:
    return abs(log((first.prompt + 1) / (second.prompt + 1)))


def _only_grows(call: Call, past: Sequence[Call], rules: CacheRules) -> bool:
    """Whether calls that never read each other have grown as a conversation does, and not by chance.

    Fresh passages after a cached head are billed just like a history that is lost on every turn.
    """
    if not all(_holds_the_reply(*pair) for pair in pairwise((call, *past))):
        return False
    usage, first = prefix_usage(call), prefix_usage(past[-1])
    if not usage.read and len(past) == 1:
        return usage.prompt <= first.prompt * 2
    if not usage.read or call.model != past[0].model:
        return True
    reads = [prefix_usage(each).read for each in past]
    unread = first.prompt - usage.read
    if unread <= 0 or any(read and abs(read - usage.read) > rules.slack for read in reads):
        return unread >= _MORE_THAN_PASSAGES
    return len(past) == DEPTH or unread >= _MORE_THAN_PASSAGES or usage.prompt - usage.read >= unread * _CLEAR_GROWTH


def _holds_the_reply(call: Call, earlier: Call) -> bool:
    """A conversation's next prompt is longer by the last reply at least. Another model counts it differently."""
    last = prefix_usage(earlier)
    floor = last.prompt + last.output if call.model == earlier.model else last.prompt * _RETOKENISED[0]
    return prefix_usage(call).prompt >= floor


def _is_another_prompt(call: Call, previous: Call, rules: CacheRules, *, has_history: bool) -> bool:
    usage, last = prefix_usage(call), prefix_usage(previous)
    switched = call.model != previous.model
    if rules.marked and usage.read and not usage.write and (switched or not has_history):
        return True  # It read everything that it marked.
    short_tail, long_tail = sorted((usage.uncached, last.uncached))
    marked_elsewhere = rules.marked and usage.cached and last.cached and long_tail > _LONG_TAIL + short_tail * 4
    if marked_elsewhere and (switched or not has_history):
        return True
    is_alike = _RETOKENISED[0] <= usage.prompt / last.prompt <= _RETOKENISED[1]
    return switched and not has_history and not (is_alike and last.prompt >= _MORE_THAN_PASSAGES)
