"""The verdict on a request whose body is known."""

from collections.abc import Sequence

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import Finding
from cachetop.domain.causes.compaction import announces_summary, asks_for_summary, is_summarised
from cachetop.domain.causes.diagnosis import UNEXPLAINED, api_finding, is_suspected_parameter, last_resort
from cachetop.domain.causes.loss import MOST_BYTES_A_TOKEN, Comparison, Loss, left_in_cache, prefix_usage
from cachetop.domain.causes.timing import gap_between, written_ttl
from cachetop.domain.causes.triggers import trigger_of
from cachetop.domain.judge.choice import choose_baseline
from cachetop.domain.judge.working import Working, kind_of
from cachetop.domain.matching.agents import starts_afresh
from cachetop.domain.matching.baseline import Baseline, as_changed, relate
from cachetop.domain.matching.entries import cached_end_of
from cachetop.domain.matching.index import Earlier, entry_key, whole_prompt
from cachetop.domain.prompts.prompt import Prompt
from cachetop.domain.prompts.rules import CacheRules


def judge_by_bytes(
    call: Call, prompt: Prompt, related: Sequence[Baseline], earlier: Earlier, working: Working, against: Call | None
) -> None:
    """Fills in a working that so far holds only what the bill says."""
    verdict, rules = working.verdict, working.rules
    if (end := cached_end_of(call, prompt, rules)) and left_in_cache(call, rules):
        verdict.entry = entry_key(call, prompt, end)
        verdict.ttl = rules.ttl and (written_ttl(call, prompt, end) or _renewed_ttl(prompt, end, related, rules))
    baseline, related = choose_baseline(call, prompt, related, rules) if related else (None, related)
    if against and (baseline is None or baseline.call.id != against.id) and (old := whole_prompt(against)):
        baseline = relate(call, prompt, against, old, rules) or as_changed(prompt, against, old)
        related = (baseline,)
    if baseline is None:
        return
    working.baseline, verdict.against, verdict.idle = baseline, baseline.call.id, gap_between(baseline.call, call)
    is_a_side_call = asks_for_summary(call, prompt, baseline)
    if not (is_a_side_call or starts_afresh(call, prompt, baseline.call, baseline.prompt) or call.details.cleared):
        _compare(Comparison(call, prompt, prefix_usage(call), baseline, rules, related), earlier, working)


def _compare(pair: Comparison, earlier: Earlier, working: Working) -> None:
    call, prompt, baseline, verdict, kind = pair.call, pair.prompt, pair.baseline, working.verdict, kind_of(pair.rules)
    if baseline.continues:
        verdict.trigger = trigger_of(call, baseline.call, prompt.blocks[baseline.new_end :])
    else:
        verdict.trigger = trigger_of(call, None)
    working.rules = pair.rules = kind.as_billed(pair)
    loss, findings, working.entry = kind.diagnose(pair, earlier)
    if loss.estimated and call.details.server_tools:
        # What the server's tools found is billed as input, so only the request's own bytes bound the prefix.
        most = prompt.weight(0, baseline.new_end) // MOST_BYTES_A_TOKEN - pair.usage.read
        loss = Loss(max(0, min(loss.tokens, most)), True)
    if _follows_compaction(pair, loss):
        verdict.outcome, verdict.findings = "cold", (Finding("compaction", inferred=True),)
    elif loss.tokens >= kind.smallest_miss(pair):
        first, *others = findings or [api_finding(call, baseline) or UNEXPLAINED]
        first = last_resort(pair, working.entry, earlier) if first == UNEXPLAINED else first
        verdict.outcome, verdict.findings = "miss", (first, *others)
        verdict.lost, verdict.estimated = loss
    elif loss.tokens and findings and _is_sure(findings[0], loss):
        verdict.findings = tuple(findings)
        verdict.lost, verdict.estimated = loss
    never_recurs = bool(findings) and findings[0].kind in ("timestamp", "identifier")
    if (baseline.continues or never_recurs) and (end := cached_end_of(baseline.call, baseline.prompt, pair.rules)):
        verdict.replaces = entry_key(baseline.call, baseline.prompt, end)


def _follows_compaction(pair: Comparison, loss: Loss) -> bool:
    if loss.tokens and is_summarised(pair.prompt, pair.baseline):
        return True
    simply_goes_on = not loss.tokens and pair.baseline.relation == "extends"
    return not simply_goes_on and announces_summary(pair.call, pair.prompt, pair.related)


def _is_sure(finding: Finding, loss: Loss) -> bool:
    """A loss too small to be a miss keeps its cause only where both are sure."""
    is_a_guess = finding == UNEXPLAINED or is_suspected_parameter(finding)
    return not is_a_guess and (not loss.estimated or finding.cause == "below_minimum")


def _renewed_ttl(prompt: Prompt, end: int, related: Sequence[Baseline], rules: CacheRules) -> int | None:
    """The TTL of an entry that this request only read: its latest writer's, or else the one asked for."""
    users = (other for other in related if other.same_cache and other.shared >= end)
    written = (written_ttl(user.call, user.prompt, end) for user in users)
    return next(filter(None, written), prompt.breakpoints[-1].ttl if prompt.breakpoints else rules.ttl)
