"""The verdict on a request whose body is known."""

from collections.abc import Sequence
from itertools import filterfalse

from msgspec.structs import replace

from cachetop.domain.baseline import Baseline, best, cached_end_of, relate
from cachetop.domain.changes import content_findings, identity_findings, is_doubtful
from cachetop.domain.index import Earlier, entry_key, prompt_keys, whole_prompt
from cachetop.domain.loss import Loss, entry_loss, is_miss, left_in_cache, prefix_usage, slack_against
from cachetop.domain.markers import marker_finding
from cachetop.domain.prompt import Prompt
from cachetop.domain.records import Call
from cachetop.domain.rules import CacheRules
from cachetop.domain.timing import gap_between, timing_findings, written_ttl
from cachetop.domain.verdict import CAUSES, MISS_TOKENS, Finding, Verdict

_FEWEST_SUMMARISED = 5
"""Blocks."""


def related_requests(call: Call, prompt: Prompt, earlier: Earlier, rules: CacheRules) -> list[Baseline]:
    """The earlier requests that this one repeats in some part."""
    if turn := prompt.turn_ends(1):
        knows_ttl = prefix_usage(call).write or not rules.marked
        # The usual case needs one look: the previous turn, read in full.
        for previous in _relate_all(call, prompt, earlier(entry_key(call, prompt, turn[0]))[:1], rules):
            if knows_ttl and _is_fully_read(call, prompt, previous, rules):
                return [previous]
    candidates = {each.id: each for key in prompt_keys(call, prompt) for each in earlier(key)}
    return _relate_all(call, prompt, list(candidates.values()), rules)


def choose_baseline(call: Call, prompt: Prompt, related: Sequence[Baseline], rules: CacheRules) -> Baseline:
    """A request that read a turn it purely extends is judged against that turn, or an edit of a later one."""
    extended = [
        each for each in related
        if each.prompt.params == prompt.params and _is_fully_read(call, prompt, each, rules)
    ]  # fmt: skip
    if not extended:
        return best(call, related)
    turn = best(call, extended)
    later = [
        each for each in related
        if each.same_cache and each.shared >= turn.shared and each.call.order > turn.call.order
        and each.prompt.params == prompt.params
    ]  # fmt: skip
    return best(call, [turn, *later])


def judge_by_bytes(
    call: Call, prompt: Prompt, related: Sequence[Baseline], rules: CacheRules, verdict: Verdict
) -> Verdict:
    """Fills in a verdict that so far holds only what the bill says."""
    end = cached_end_of(call, prompt, rules)
    if end and left_in_cache(call, rules):
        verdict.entry = entry_key(call, prompt, end)
        verdict.ttl = rules.ttl and (written_ttl(call, prompt, end) or _renewed_ttl(prompt, end, related, rules))
    if not related:
        return verdict
    baseline = choose_baseline(call, prompt, related, rules)
    verdict.against, verdict.idle = baseline.call.id, gap_between(baseline.call, call)
    if (slack := slack_against(call, prompt, baseline, rules)) != rules.slack:
        rules = replace(rules, slack=slack)
    loss, findings = _diagnose(call, prompt, baseline, related, rules)
    if loss.tokens and _is_summarised(prompt, baseline):
        verdict.outcome, verdict.findings = "cold", (Finding("compaction", inferred=True),)
    elif is_miss(loss, call, rules):
        verdict.outcome, verdict.findings = "miss", tuple(findings or [_last_resort(call)])
        verdict.lost, verdict.estimated = loss
    elif loss.tokens and findings and (not loss.estimated or findings[0].cause == "below_minimum"):
        verdict.findings = tuple(findings)
        verdict.lost, verdict.estimated = loss
    volatile = bool(findings) and findings[0].kind in ("timestamp", "identifier")
    if (baseline.continues or volatile) and (old_end := cached_end_of(baseline.call, baseline.prompt, rules)):
        verdict.replaces = entry_key(baseline.call, baseline.prompt, old_end)
    return verdict


def _relate_all(call: Call, prompt: Prompt, candidates: Sequence[Call], rules: CacheRules) -> list[Baseline]:
    related = (relate(call, prompt, each, old, rules) for each in candidates if (old := whole_prompt(each)))
    return [each for each in related if each]


def _is_fully_read(call: Call, prompt: Prompt, baseline: Baseline, rules: CacheRules) -> bool:
    if baseline.relation != "extends" or not baseline.same_cache or not prefix_usage(call).read:
        return False
    return bool(baseline.entry_end) and entry_loss(call, prompt, baseline, rules).tokens <= rules.slack


def _renewed_ttl(prompt: Prompt, end: int, related: Sequence[Baseline], rules: CacheRules) -> int | None:
    users = [each for each in related if each.same_cache and each.shared >= end]
    users.sort(key=lambda each: each.call.order, reverse=True)
    written = (written_ttl(each.call, each.prompt, end) for each in users)
    return next(filter(None, written), prompt.markers[-1].ttl if prompt.markers else rules.ttl)


def _diagnose(
    call: Call, prompt: Prompt, baseline: Baseline, related: Sequence[Baseline], rules: CacheRules
) -> tuple[Loss, list[Finding]]:
    """The loss and its causes, bytes before the clock."""
    loss = entry_loss(call, prompt, baseline, rules)
    marker, marker_loss = marker_finding(call, prompt, baseline, rules) or (None, Loss())
    if loss.tokens <= rules.slack:
        return marker_loss, [marker] if marker else []
    content = content_findings(call, prompt, baseline, rules)
    certain = [*identity_findings(call, baseline.call), *filterfalse(is_doubtful, content)]
    if marker and (not prompt.markers or marker_loss.tokens - loss.tokens >= MISS_TOKENS):
        loss = loss if certain else max(loss, marker_loss)
        certain.append(marker)
    timing = timing_findings(call, prompt, baseline, related, rules)
    first_by_cause: dict[str, Finding] = {}
    for finding in (*certain, *timing, *filter(is_doubtful, content)):
        first_by_cause.setdefault(finding.cause, finding)
    return loss, list(first_by_cause.values())


def _last_resort(call: Call) -> Finding:
    said = next((cause for cause in CAUSES if cause == call.details.diagnosis), None)
    return Finding(said, inferred=True) if said else Finding("unexplained")


def _is_summarised(prompt: Prompt, baseline: Baseline) -> bool:
    """A compaction block is new, or one new opening block stands for most of the history."""
    old, shared = baseline.prompt, baseline.shared
    if any(block.kind == "compaction" for block in prompt.blocks[shared:]) and shared >= old.messages_start:
        return not any(block.kind == "compaction" for block in old.blocks[shared:])
    if baseline.relation != "changed" or not old.messages_start <= shared < baseline.new_end:
        return False
    is_new = all(block.digest != prompt.blocks[shared].digest for block in old.blocks)
    kept, held = baseline.new_end - shared, len(old.blocks) - shared
    is_far_shorter = kept * 2 <= held and prompt.weight(shared, baseline.new_end) * 2 < old.weight(shared)
    return is_new and is_far_shorter and held >= _FEWEST_SUMMARISED
