"""The verdict on a request whose body is known."""

from collections.abc import Sequence

from msgspec.structs import replace

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import Finding, Verdict
from cachetop.domain.causes.compaction import announces_summary, is_summarised
from cachetop.domain.causes.diagnosis import UNEXPLAINED, api_finding, diagnose
from cachetop.domain.causes.loss import entry_loss, is_miss, left_in_cache, prefix_usage, slack_against
from cachetop.domain.causes.timing import gap_between, without_early_readers, written_ttl
from cachetop.domain.causes.triggers import trigger_of
from cachetop.domain.diff.likeness import MOSTLY
from cachetop.domain.matching.agents import starts_afresh
from cachetop.domain.matching.baseline import Baseline, best, cached_end_of, relate
from cachetop.domain.matching.index import Earlier, entry_key, prompt_keys, thread_keys, whole_prompt
from cachetop.domain.matching.repeats import SUBSTANTIAL, system_likeness
from cachetop.domain.matching.retrieval import differs_in_hashes_after_a_head, may_be_reordered_passages
from cachetop.domain.prompts.params import keyed_params
from cachetop.domain.prompts.prompt import Prompt, shared_blocks
from cachetop.domain.prompts.rules import CacheRules, minimum_for

_ALL_BUT_A_LINE = 0.95


def related_requests(call: Call, prompt: Prompt, earlier: Earlier, rules: CacheRules) -> list[Baseline]:
    """The earlier requests that this one repeats in some part."""
    if turn := prompt.turn_ends(1):
        knows_ttl = prefix_usage(call).write or not rules.marked
        # The usual case needs one look: the previous turn, read in full.
        for previous in _relate_all(call, prompt, earlier(entry_key(call, prompt, turn[0]))[:1], rules):
            if knows_ttl and _is_fully_read(call, prompt, previous, rules):
                return [previous]
    keys = (*prompt_keys(call, prompt), *thread_keys(call))
    candidates = {each.id: each for key in keys for each in earlier(key)}
    return _relate_all(call, prompt, without_early_readers(call, list(candidates.values())), rules)


def choose_baseline(call: Call, prompt: Prompt, related: Sequence[Baseline], rules: CacheRules) -> Baseline:
    """The request to judge against. One that read a turn it purely extends is held to that turn or a later one."""
    if len(related) == 1:
        return related[0]
    extended = [each for each in related if each.relation == "extends" and _is_fully_read(call, prompt, each, rules)]
    params = keyed_params(prompt) if extended else ()
    if not (extended := [each for each in extended if keyed_params(each.prompt) == params]):
        return best(call, related)
    turn = best(call, extended)
    later = [
        each for each in related
        if _is_a_later_turn(call, prompt, each, turn) or (
            # An opening such as "Hi" is every chat's, so the newest to send it need not be this chat.
            (each.edited or each.call.order > turn.call.order)
            and each.same_cache and each.shared >= turn.shared and keyed_params(each.prompt) == params
        )
    ]  # fmt: skip
    return best(call, [turn, *later])


def judge_by_bytes(
    call: Call, prompt: Prompt, related: Sequence[Baseline], rules: CacheRules, earlier: Earlier, verdict: Verdict
) -> Verdict:
    """Fills in a verdict that so far holds only what the bill says."""
    end = cached_end_of(call, prompt, rules)
    if end and left_in_cache(call, rules):
        verdict.entry = entry_key(call, prompt, end)
        verdict.ttl = rules.ttl and (written_ttl(call, prompt, end) or _renewed_ttl(prompt, end, related, rules))
    if not related:
        return verdict
    baseline = choose_baseline(call, prompt, related, rules)
    if may_be_reordered_passages(prompt, baseline, related):
        related = [each for each in related if each.relation != "changed"] or related
        baseline = choose_baseline(call, prompt, related, rules)
    verdict.against, verdict.idle = baseline.call.id, gap_between(baseline.call, call)
    if starts_afresh(call, prompt, baseline.call, baseline.prompt) or call.details.cleared:
        return verdict
    if baseline.continues:
        verdict.trigger = trigger_of(call, baseline.call, prompt.blocks[baseline.new_end :])
    else:
        verdict.trigger = trigger_of(call, None)
    rules = _as_billed(call, prompt, baseline, rules)
    loss, findings = diagnose(call, prompt, baseline, related, rules, earlier)
    announced = (loss.tokens or baseline.relation != "extends") and announces_summary(call, prompt, related)
    if announced or (loss.tokens and is_summarised(prompt, baseline)):
        verdict.outcome, verdict.findings = "cold", (Finding("compaction", inferred=True),)
    elif is_miss(loss, call, rules):
        verdict.outcome, verdict.findings = "miss", tuple(findings or [api_finding(call, baseline) or UNEXPLAINED])
        verdict.lost, verdict.estimated = loss
    elif loss.tokens and findings and _explains_a_small_loss(findings[0], estimated=loss.estimated):
        verdict.findings = tuple(findings)
        verdict.lost, verdict.estimated = loss
    volatile = bool(findings) and findings[0].kind in ("timestamp", "identifier")
    if (baseline.continues or volatile) and (old_end := cached_end_of(baseline.call, baseline.prompt, rules)):
        verdict.replaces = entry_key(baseline.call, baseline.prompt, old_end)
    return verdict


def _relate_all(call: Call, prompt: Prompt, candidates: Sequence[Call], rules: CacheRules) -> list[Baseline]:
    related: list[Baseline] = []
    variant = None
    for each in sorted(candidates, key=lambda each: each.order, reverse=True):
        old = whole_prompt(each)
        if old is None or (variant and _adds_nothing(prompt, each, old, variant)):
            continue
        if baseline := relate(call, prompt, each, old, rules):
            related.append(baseline)
            if not variant and baseline.relation == "changed" and not baseline.equal_turns and not baseline.continues:
                is_variant = baseline.likeness > _ALL_BUT_A_LINE and not baseline.edited
                variant = baseline if is_variant and not differs_in_hashes_after_a_head(prompt, baseline) else None
    return related


def _adds_nothing(prompt: Prompt, earlier: Call, old: Prompt, variant: Baseline) -> bool:
    """Whether a request is just an older variant of the preamble, such as one with an earlier time in it."""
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


def _is_fully_read(call: Call, prompt: Prompt, baseline: Baseline, rules: CacheRules) -> bool:
    if baseline.relation != "extends" or not baseline.same_cache or not prefix_usage(call).read:
        return False
    return bool(baseline.entry_end) and entry_loss(call, prompt, baseline, rules).tokens <= rules.slack


def _is_a_later_turn(call: Call, prompt: Prompt, other: Baseline, turn: Baseline) -> bool:
    """Whether the conversation went on from `turn` under another prompt, model or parameter, and has now come back.

    Two different prompts that take turns over one history are two conversations.
    """
    if not other.continues or other.equal_turns < turn.equal_turns + (not other.edited) or other.call.details.side_call:
        return False
    is_carried_on = other.edited or other.old_end == len(other.prompt.blocks)
    return is_carried_on and (call.details.agent is not None or system_likeness(other.prompt, prompt) >= MOSTLY)


def _as_billed(call: Call, prompt: Prompt, baseline: Baseline, rules: CacheRules) -> CacheRules:
    """The rules for one comparison. A billed write proves the minimum, where none is listed or the list is wrong."""
    if not rules.marked:
        slack = slack_against(call, prompt, baseline, rules)
        return rules if slack == rules.slack else replace(rules, slack=slack)
    cached = prefix_usage(call).cached
    if cached and baseline.call.model == call.model:
        cached = min(cached, prefix_usage(baseline.call).cached or cached)
    minimum = minimum_for(rules, cached)
    return replace(rules, minimum=minimum) if minimum < minimum_for(rules, 0) else rules


def _explains_a_small_loss(finding: Finding, *, estimated: bool) -> bool:
    """A loss too small to be a miss keeps its cause only where both are sure."""
    is_a_guess = finding == UNEXPLAINED or (finding.inferred and finding.cause == "params_changed")
    return not is_a_guess and (not estimated or finding.cause == "below_minimum")


def _renewed_ttl(prompt: Prompt, end: int, related: Sequence[Baseline], rules: CacheRules) -> int | None:
    users = [each for each in related if each.same_cache and each.shared >= end]
    users.sort(key=lambda each: each.call.order, reverse=True)
    written = (written_ttl(each.call, each.prompt, end) for each in users)
    return next(filter(None, written), prompt.breakpoints[-1].ttl if prompt.breakpoints else rules.ttl)
