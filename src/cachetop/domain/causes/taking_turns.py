"""Recognises a conversation that is passed between several caches: those of accounts, replicas or a server's ranks."""

from collections.abc import Sequence
from itertools import pairwise

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import ROUTING_PATH, Finding
from cachetop.domain.causes.loss import left_in_cache, prefix_usage
from cachetop.domain.causes.reasoning import has_shrunk_by_reasoning
from cachetop.domain.matching.index import Earlier, latest_under, return_keys
from cachetop.domain.prompts.rules import LARGEST_UNIT, CacheRules

TAKING_TURNS = Finding("scope_changed", path=ROUTING_PATH, inferred=True)


def caches_take_turns(call: Call, latest: Sequence[Call], earlier: Earlier, rules: CacheRules) -> bool:
    """Whether a call read just what an older turn left, which a turn since then had failed to read.

    That entry was alive all along, so the turn between went to another cache, and this one has come back. `latest` are
    the conversation's last turns, newest first.
    """
    usage, previous = prefix_usage(call), latest[0]
    was_edited = usage.prompt < prefix_usage(previous).prompt and not has_shrunk_by_reasoning(call, previous)
    if was_edited or not usage.read:
        return False
    turns = [turn for turn in (*latest, *latest_under(return_keys(call)[1:], earlier)) if turn.model == call.model]
    unit = 0 if rules.marked else LARGEST_UNIT if rules.is_known else rules.slack

    def ends_the_read(turn: Call) -> bool:
        left = left_in_cache(turn, rules)
        ends = (left,) if rules.marked else (left, left + prefix_usage(turn).output)  # Some servers keep the reply.
        return any(0 <= end - usage.read <= unit for end in ends)

    def was_passed_over(entry: Call) -> bool:
        later = (prefix_usage(turn) for turn in turns if turn.order > entry.order)
        return any(bill.read + unit < usage.read < bill.prompt for bill in later)

    has_come_back = any(ends_the_read(turn) and was_passed_over(turn) for turn in turns)
    # With no body, the turn between may have had another prompt. Where an account has one cache, that is likelier.
    return has_come_back and (call.prompt is not None or not rules.marked or _bounces(latest, rules))


def _bounces(latest: Sequence[Call], rules: CacheRules) -> bool:
    """Whether more than one of these turns failed to read the one before it."""
    return sum(prefix_usage(new).read < left_in_cache(old, rules) for new, old in pairwise(latest)) > 1
