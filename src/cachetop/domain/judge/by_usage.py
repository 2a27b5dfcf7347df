"""The verdict on a request with no body: a healthy call reads what its thread's previous call left."""

from collections.abc import Iterator, Sequence

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import CAUSES, MISS_TOKENS, Finding, Verdict
from cachetop.domain.causes.block_size import block_size
from cachetop.domain.causes.changes import preamble_findings, setting_findings
from cachetop.domain.causes.loss import left_in_cache, prefix_usage
from cachetop.domain.causes.timing import gap_between, is_in_flight, without_early_readers
from cachetop.domain.causes.triggers import trigger_of
from cachetop.domain.judge.threads import could_read, is_stuck, linked_by_counts, may_be_deliberate, previous_turn
from cachetop.domain.matching.index import Earlier, cold_start_keys, thread_keys, unthreaded_keys
from cachetop.domain.prompts.prompt import key_of
from cachetop.domain.prompts.rules import FIVE_MINUTES, ONE_HOUR, TWELVE_HOURS, CacheRules

_SMALLEST_SHARE = 0.05


def thread_before(keys: Sequence[int], earlier: Earlier) -> Sequence[Call]:
    """The previous calls under a call's `thread_keys`, newest first."""
    if len(keys) == 1:
        return earlier(keys[0])
    calls = {each.id: each for key in keys for each in earlier(key)}
    return sorted(calls.values(), key=lambda each: each.order, reverse=True)


def judge_by_usage(call: Call, earlier: Earlier, rules: CacheRules, verdict: Verdict) -> Verdict:
    """Fills in a verdict that so far holds only what the bill says."""
    keys, usage = thread_keys(call), prefix_usage(call)
    before = thread_before(keys, earlier) if keys else linked_by_counts(call, earlier)
    entry = _entry_of(call, keys)
    if left_in_cache(call, rules):
        verdict.entry, verdict.ttl = entry, thread_ttl((call, *before), rules)
    may_have_missed = usage.prompt - usage.read >= MISS_TOKENS
    if not before:
        if may_have_missed and (not keys or call.ts is None):
            verdict.unjudged = bool(keys or earlier(unthreaded_keys(call)[0]))
        elif may_have_missed:
            # A session's first call may have lost what another session left, and nothing here can show it.
            others = (each for key in cold_start_keys(call) for each in earlier(key))
            verdict.unjudged = any((gap_between(each, call) or 0) <= (rules.ttl or FIVE_MINUTES) for each in others)
        return verdict
    previous = before[0]
    if usage.read != prefix_usage(previous).cached or call.model != previous.model:
        if not (before := without_early_readers(call, before)):
            return verdict
        previous = previous_turn(call, before, rules)
    verdict.against, verdict.idle = previous.id, gap_between(previous, call)
    same_threads = call.threads and call.threads == previous.threads
    verdict.replaces = entry if same_threads else _entry_of(previous, thread_keys(previous))
    if call.details.cleared:
        return verdict
    verdict.trigger = trigger_of(call, previous)
    if may_have_missed and prefix_usage(previous).prompt - usage.read >= MISS_TOKENS and not call.details.side_call:
        _look_for_loss(call, previous, before, rules, verdict)
    return verdict


def thread_ttl(calls: Sequence[Call], rules: CacheRules) -> int | None:
    """The lifetime of a thread's newest entry, from its latest write. The shorter tier comes last."""
    if not rules.marked:
        return rules.ttl
    for call in calls:
        if (usage := prefix_usage(call)).write:
            if rules.longest_ttl != ONE_HOUR:
                return TWELVE_HOURS if usage.write_12h == usage.write else rules.ttl
            only_long = usage.write_1h == usage.write or (usage.write_1h and call.details.server_tools)
            return ONE_HOUR if only_long else FIVE_MINUTES
    return rules.ttl


def _entry_of(call: Call, keys: Sequence[int]) -> int:
    if keys:
        return keys[-1]
    return key_of(f"{call.service} {call.model} {prefix_usage(call).cached or call.id}".encode())


def _look_for_loss(call: Call, previous: Call, before: Sequence[Call], rules: CacheRules, verdict: Verdict) -> None:
    usage, could = prefix_usage(call), could_read(call, previous, before, rules)
    if thread_keys(call) and is_stuck(call, before, rules):
        verdict.outcome, verdict.findings = "miss", (Finding("breakpoint_stuck", inferred=True),)
        verdict.lost, verdict.estimated = prefix_usage(previous).prompt - usage.read, True
        return
    lost = could - usage.read
    if lost < MISS_TOKENS + (rules.slack if usage.read else 0) or lost <= could * _SMALLEST_SHARE:
        return
    findings = tuple(_findings(call, previous, before, rules))
    if not findings and lost < (block_size(call, before, rules) or 0):
        return
    if not findings and may_be_deliberate(call, previous, before):
        verdict.unjudged = True
        return
    # Server tools inflate the previous counts, and a far shorter prompt may be another conversation.
    doubtful = previous.details.server_tools or usage.prompt * 2 < prefix_usage(previous).prompt
    if not doubtful or call.details.diagnosis or (findings and not usage.read and call.model == previous.model):
        verdict.outcome, verdict.lost = "miss", lost
        verdict.findings = findings or (Finding("unexplained"),)


def _findings(call: Call, previous: Call, before: Sequence[Call], rules: CacheRules) -> Iterator[Finding]:
    if call.model != previous.model:
        yield Finding("model_changed", path="model")
    if call.scope != previous.scope and call.scope and previous.scope:
        yield Finding("scope_changed")
    if call.prompt and previous.prompt:
        yield from preamble_findings(previous.prompt, call.prompt)
    for cause in CAUSES:
        if cause == call.details.diagnosis and (cause != "model_changed" or call.model == previous.model):
            yield Finding(cause, inferred=True)
    if call.details.context_edited:
        yield Finding("messages_changed", "removed", "context_management", inferred=True)
    ttl = thread_ttl([each for each in before if each.order <= previous.order], rules)
    if ttl and (gap_between(previous, call) or 0) > ttl:
        yield Finding("ttl_expired", inferred=True)
    if is_in_flight(previous, call) and prefix_usage(previous).read <= prefix_usage(call).read:
        yield Finding("concurrent_write", inferred=True)
    if call.model == previous.model:
        yield from setting_findings(call, previous)
    if call.details.tool_search and call.details.diagnosis != "tools_changed":
        yield Finding("tools_changed", inferred=True)
