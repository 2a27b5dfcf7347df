"""Whether the counts of a thread's calls show one conversation, in which each turn should read the last.

An agent's transcript keeps each conversation apart. A mere session may hold several prompts that take turns, or
requests with no history at all, and there the counts have to show a conversation before a loss is claimed.
"""

from collections.abc import Sequence
from itertools import pairwise

from cachetop.domain.calls.records import Call, Usage
from cachetop.domain.causes.loss import left_in_cache, prefix_usage, reads_all_of
from cachetop.domain.causes.timing import has_expired
from cachetop.domain.diff.likeness import MOSTLY
from cachetop.domain.matching.index import DEPTH, conversation_of
from cachetop.domain.prompts.rules import CacheRules, rules_for

_LEAST_RETOKENISED, MOST_RETOKENISED = 0.7, 1.6
"""The size of a conversation's next turn on another model, whose tokeniser differs, against that of its last."""
_SAME_SIZE = 0.005
"""One prefix, with a new time or id in it, is as long as before to within this share."""
_CLEAR_GROWTH = 1.8
"""What follows a head is a history once it is this many times as long as it was. Passages seldom vary so much."""
_CLEARLY_LONGER = 1.1
"""Before a session's first read, a call this many times the last may be another prompt. A turn usually adds less."""
_MORE_THAN_PASSAGES = 20_000
"""Tokens. Retrieval seldom sends this many, and agents usually do."""
_TAIL_TIMES, _TAIL_TOKENS = 4, 500
"""Questions to one prompt vary: what follows its last breakpoint may be so many times another, plus so many tokens."""


def is_one_conversation(call: Call) -> bool:
    """Whether the call's thread is known to hold nothing else."""
    return bool(call.threads or conversation_of(call))


def continues(call: Call, earlier: Call, rules: CacheRules) -> bool:
    """It read all that the earlier call left, and left more."""
    left_more = left_in_cache(call, rules) > left_in_cache(earlier, rules)
    return left_more and reads_all_of(prefix_usage(call), earlier, rules)


def could_read(call: Call, past: Sequence[Call], rules: CacheRules) -> int:
    """The tokens that the call shares with the first of `past`, which are its earlier turns, newest first."""
    previous = past[0]
    usage, last = prefix_usage(call), prefix_usage(previous)
    left = min(left_in_cache(previous, rules_for(previous.provider, previous.model)), usage.prompt)
    if is_one_conversation(call) or call.details.diagnosis:
        return left
    switched = call.model != previous.model
    has_history = any(continues(new, old, rules) for new, old in pairwise(past))
    if rules.marked and (switched or not has_history) and _is_marked_as_another_prompt(usage, last):
        return 0
    if switched and not has_history and not _is_one_long_prompt(usage, last):
        return 0
    is_written_again = not usage.read and last.cached and _is_same_size(usage.cached, last.cached)
    if has_history or is_written_again or _only_grows(call, past, rules):
        return left
    # With no history, all that it surely shares is the head that the previous call read.
    return min(left, last.read) if has_expired(previous, call, rules.ttl) and not (usage.read or switched) else 0


def may_be_deliberate(call: Call, previous: Call, before: Sequence[Call]) -> bool:
    """Whether a session's counts fit another prompt, a side call or a fresh history as well as they fit a loss."""
    if is_one_conversation(call):
        return False
    usage, last = prefix_usage(call), prefix_usage(previous)
    if usage.read:
        # A cleared or summarised history leaves the head, and far less after it.
        return usage.prompt - usage.read < (last.prompt - usage.read) * MOSTLY
    if usage.prompt >= _MORE_THAN_PASSAGES or _is_same_size(usage.cached or usage.prompt, last.cached or last.prompt):
        return False
    if usage.prompt < last.prompt or len(before) == 1:
        return True
    are_all_firsts = len(before) < DEPTH and not any(prefix_usage(other).read for other in before)
    return are_all_firsts and usage.prompt > last.prompt * _CLEARLY_LONGER


def is_stuck(call: Call, before: Sequence[Call], rules: CacheRules) -> bool:
    """Whether a conversation has grown turn after turn, while each call read one marked head and wrote nothing."""
    usage = prefix_usage(call)
    if usage.write or not usage.read or len(before) < DEPTH or has_expired(before[0], call, rules.ttl):
        return False
    is_flat = all(other.model == call.model and prefix_usage(other).cached == usage.read for other in before)
    has_grown = _is_more_than_passages(prefix_usage(before[-1]).uncached, usage.uncached)
    return is_flat and has_grown and _hold_their_replies((call, *before))


def _only_grows(call: Call, past: Sequence[Call], rules: CacheRules) -> bool:
    """Whether calls that never read each other have grown as a conversation does, and not by chance.

    Fresh passages after a cached head are billed just like a history that is lost on every turn.
    """
    if not _hold_their_replies((call, *past)):
        return False
    usage, first = prefix_usage(call), prefix_usage(past[-1])
    if not usage.read and len(past) == 1:
        return first.prompt >= usage.prompt * MOSTLY
    if not usage.read or call.model != past[0].model:
        return True
    after_head = first.prompt - usage.read
    reads_one_head = all(
        not bill.read or abs(bill.read - usage.read) <= rules.slack for bill in map(prefix_usage, past)
    )
    if after_head <= 0 or not reads_one_head:
        return after_head >= _MORE_THAN_PASSAGES
    return len(past) == DEPTH or _is_more_than_passages(after_head, usage.prompt - usage.read)


def _is_more_than_passages(at_first: int, now: int) -> bool:
    """Whether the tokens after the head, in the earliest call at hand and in this one, are those of a history."""
    return at_first >= _MORE_THAN_PASSAGES or now >= at_first * _CLEAR_GROWTH


def _hold_their_replies(newest_first: Sequence[Call]) -> bool:
    """A conversation's next prompt is longer by the last reply at least. Another model counts it differently."""
    for call, earlier in pairwise(newest_first):
        last = prefix_usage(earlier)
        floor = last.prompt + last.output if call.model == earlier.model else last.prompt * _LEAST_RETOKENISED
        if prefix_usage(call).prompt < floor:
            return False
    return True


def _is_marked_as_another_prompt(usage: Usage, last: Usage) -> bool:
    """It read everything that it marked, or it leaves a very different amount after its last breakpoint."""
    short_tail, long_tail = sorted((usage.uncached, last.uncached))
    marked_elsewhere = usage.cached and last.cached and long_tail > short_tail * _TAIL_TIMES + _TAIL_TOKENS
    return bool((usage.read and not usage.write) or marked_elsewhere)


def _is_one_long_prompt(usage: Usage, last: Usage) -> bool:
    """Whether two models' counts may be of one prompt, which is too long to be a router's question."""
    return last.prompt >= _MORE_THAN_PASSAGES and usage.prompt <= last.prompt * MOST_RETOKENISED


def _is_same_size(tokens: int, before: int) -> bool:
    return abs(tokens - before) <= before * _SAME_SIZE
