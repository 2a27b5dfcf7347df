"""Which earlier requests a request with a body repeats, and which of them it is judged against."""

from collections.abc import Sequence

from cachetop.domain.calls.records import Call
from cachetop.domain.causes.loss import Comparison, prefix_usage
from cachetop.domain.causes.timing import is_too_old, without_early_readers
from cachetop.domain.diff.likeness import MOSTLY, SUBSTANTIAL, resent_share
from cachetop.domain.judge.working import kind_of
from cachetop.domain.matching.baseline import Baseline, as_next_turn, relate
from cachetop.domain.matching.index import Earlier, entry_key, latest_under, prompt_keys, thread_keys, whole_prompt
from cachetop.domain.matching.retrieval import differs_in_hashes_after_a_head, may_be_reordered_passages
from cachetop.domain.prompts.params import keyed_params
from cachetop.domain.prompts.prompt import Prompt, shared_blocks
from cachetop.domain.prompts.rules import CacheRules

_VARIANT_LIKENESS = 0.95
"""Preambles more alike than this are one, with another time or id in it. To save time, only the newest is compared."""
_LIKENESS_DIGITS = 1
"""Likeness is rough, so it is rounded to so many decimals, and service and time decide between equals."""


def related_requests(call: Call, prompt: Prompt, earlier: Earlier, rules: CacheRules) -> list[Baseline]:
    """The earlier requests that this one repeats in some part, and whose entries a cache could still hold."""
    # The usual case needs one look: the previous turn, read in full. But only a write shows an entry's TTL.
    if (turn := prompt.turn_ends(1)) and (prefix_usage(call).write or not rules.ttl):
        for previous in _relate_all(call, prompt, earlier(entry_key(call, prompt, turn[0]))[:1], rules):
            if _is_fully_read(call, prompt, previous, rules) and not is_too_old(previous.call, call):
                return [previous]
    found = latest_under((*prompt_keys(call, prompt), *thread_keys(call)), earlier)
    candidates = without_early_readers(call, [other for other in found if not is_too_old(other, call)])
    related = _relate_all(call, prompt, candidates, rules)
    return _with_previous_turn(call, prompt, candidates, related, rules) if call.threads else related


def _with_previous_turn(
    call: Call, prompt: Prompt, candidates: Sequence[Call], related: list[Baseline], rules: CacheRules
) -> list[Baseline]:
    """Identity outranks likeness: a named thread's latest call is related, even where the bytes do not show it."""
    keys = set(thread_keys(call))
    previous = next((other for other in candidates if not keys.isdisjoint(thread_keys(other))), None)
    if previous is None or (old := whole_prompt(previous)) is None:
        return related
    if any(other.call is previous and other.relation != "shares" and other.continues for other in related):
        return related
    turn = as_next_turn(call, prompt, previous, old, rules)
    return [turn, *(other for other in related if other.call is not previous)] if turn else related


def choose_baseline(
    call: Call, prompt: Prompt, related: Sequence[Baseline], rules: CacheRules
) -> tuple[Baseline, Sequence[Baseline]]:
    """The request to judge against, and the related ones that are left once look-alikes have been set aside."""
    baseline = _choose(call, prompt, related, rules)
    if may_be_reordered_passages(prompt, baseline, related):
        related = [other for other in related if other.relation != "changed"] or related
        baseline = _choose(call, prompt, related, rules)
    return baseline, related


def _choose(call: Call, prompt: Prompt, related: Sequence[Baseline], rules: CacheRules) -> Baseline:
    """A request that read all of a turn which it purely extends is held to that turn, or to a later one."""
    if len(related) == 1:
        return related[0]
    read = [other for other in related if _is_fully_read(call, prompt, other, rules)]
    params = keyed_params(prompt) if read else ()
    if not (read := [other for other in read if keyed_params(other.prompt) == params]):
        return _best(call, related)
    turn = _best(call, read)

    def is_rival(other: Baseline) -> bool:
        """It may be the true previous turn: many chats open with "Hi", so the one that was read may be another's."""
        shares_turn = other.same_cache and other.shared >= turn.shared
        may_follow = other.edited or other.call.order > turn.call.order
        return shares_turn and may_follow and keyed_params(other.prompt) == params

    later = [other for other in related if _is_a_later_turn(call, prompt, other, turn) or is_rival(other)]
    return _best(call, [turn, *later])


def _best(call: Call, baselines: Sequence[Baseline]) -> Baseline:
    """The baseline that left the most to read, then the most alike, then the newest."""
    if len(baselines) == 1:
        return baselines[0]
    sent_as_is = max(
        (other.shared for other in baselines if other.relation != "changed" and other.same_cache), default=0
    )
    turns_as_is = max((other.equal_turns for other in baselines if other.is_repeated_whole), default=0)
    closest = max(baselines, key=lambda other: (other.equal_turns, other.call.order))

    def explains_nothing(other: Baseline) -> bool:
        """The part in which it differs has already been sent just as it is now."""
        parts_too_early = other.edited and other.equal_turns < turns_as_is
        return other.relation == "changed" and (other.new_end <= sent_as_is or parts_too_early)

    def is_left_behind(other: Baseline) -> bool:
        """A later request has already made the edit that sets it apart from this one."""
        return other.edited and other.equal_turns < closest.equal_turns and other.call.order < closest.call.order

    fair = [other for other in baselines if not explains_nothing(other)]
    return max(
        [other for other in fair if not is_left_behind(other)] or fair,
        key=lambda other: (
            other.readable_end, other.new_end, other.same_cache, other.relation == "extends",
            round(other.likeness, _LIKENESS_DIGITS), other.call.service == call.service, other.call.order,
        ),
    )  # fmt: skip


def _is_fully_read(call: Call, prompt: Prompt, baseline: Baseline, rules: CacheRules) -> bool:
    usage = prefix_usage(call)
    if not (baseline.relation == "extends" and baseline.same_cache and baseline.entry_end and usage.read):
        return False
    return kind_of(rules).entry_loss(Comparison(call, prompt, usage, baseline, rules)).tokens <= rules.slack


def _is_a_later_turn(call: Call, prompt: Prompt, other: Baseline, turn: Baseline) -> bool:
    """Whether the conversation went on from `turn` under another prompt, model or parameter, and has now come back.

    Two different prompts that take turns over one history are two conversations.
    """
    if other.edited:
        is_carried_on = other.equal_turns >= turn.equal_turns
    else:
        is_carried_on = other.equal_turns > turn.equal_turns and other.old_end == len(other.prompt.blocks)
    if not (other.continues and is_carried_on) or other.call.details.side_call:
        return False
    return call.details.agent is not None or resent_share(other.prompt.system, prompt.system) >= MOSTLY


def _relate_all(call: Call, prompt: Prompt, newest_first: Sequence[Call], rules: CacheRules) -> list[Baseline]:
    related: list[Baseline] = []
    variant = None
    for earlier in newest_first:
        old = whole_prompt(earlier)
        if old is None or (variant and _is_an_older_variant(prompt, earlier, old, variant)):
            continue
        if baseline := relate(call, prompt, earlier, old, rules):
            related.append(baseline)
            variant = variant or (baseline if _is_a_variant(prompt, baseline) else None)
    return related


def _is_a_variant(prompt: Prompt, baseline: Baseline) -> bool:
    """Whether a request has nearly the same preamble as this one, and none of its conversation."""
    if baseline.relation != "changed" or baseline.equal_turns or baseline.continues or baseline.edited:
        return False
    return baseline.likeness > _VARIANT_LIKENESS and not differs_in_hashes_after_a_head(prompt, baseline)


def _is_an_older_variant(prompt: Prompt, earlier: Call, old: Prompt, variant: Baseline) -> bool:
    """Whether a request with one short question parts just where `variant` does. Comparing it would add nothing."""
    newer, start = variant.prompt, old.messages_start
    return (
        (start, old.breakpoints, earlier.model, earlier.service)
        == (newer.messages_start, newer.breakpoints, variant.call.model, variant.call.service)
        and variant.same_cache
        and len(old.blocks) == start + 1 == len(prompt.blocks)
        and old.blocks[start].weight < SUBSTANTIAL
        and old.blocks[start].digest != prompt.blocks[start].digest
        and shared_blocks(old.digests, prompt.digests) == variant.shared
    )
