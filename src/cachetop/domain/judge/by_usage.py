"""The verdict on a request with no body: a healthy call reads what its thread's previous call left."""

from collections.abc import Iterator, Sequence

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.replicas import cache_location
from cachetop.domain.calls.verdict import CAUSES, MISS_TOKENS, Finding
from cachetop.domain.causes.block_size import block_size
from cachetop.domain.causes.changes import CONTEXT_EDITED, moved_finding, preamble_findings, setting_findings
from cachetop.domain.causes.diagnosis import UNEXPLAINED
from cachetop.domain.causes.loss import left_in_cache, prefix_usage
from cachetop.domain.causes.reasoning import DROPPED, count_before_reasoning
from cachetop.domain.causes.routes import is_hosted, is_known_to_cache
from cachetop.domain.causes.taking_turns import TAKING_TURNS, caches_take_turns
from cachetop.domain.causes.timing import (
    LAPSED,
    Entry,
    cause_on_server,
    gap_between,
    has_expired,
    is_in_flight,
    is_too_old,
    without_early_readers,
)
from cachetop.domain.causes.triggers import trigger_of
from cachetop.domain.diff.likeness import MOSTLY
from cachetop.domain.judge.conversations import could_read, is_stuck, may_be_deliberate
from cachetop.domain.judge.threads import linked_by_counts, previous_turn
from cachetop.domain.judge.working import Working
from cachetop.domain.matching.index import Earlier, cold_start_keys, latest_under, thread_keys, unthreaded_keys
from cachetop.domain.prompts.prompt import key_of
from cachetop.domain.prompts.rules import FIVE_MINUTES, CacheRules

_SMALLEST_SHARE = 0.05
"""A miss loses more than this share of what could be read. Less may be only a tail that an agent has rewritten."""


def judge_by_usage(call: Call, earlier: Earlier, working: Working, against: Call | None) -> None:
    """Fills in a working that so far holds only what the bill says."""
    keys, usage, verdict, rules = thread_keys(call), prefix_usage(call), working.verdict, working.rules
    working.thread = latest_under(keys, earlier)
    before = working.thread if keys else linked_by_counts(call, earlier)
    entry = _entry_key(call, keys)
    if left_in_cache(call, rules):
        verdict.entry, verdict.ttl = entry, _thread_ttl((call, *before), rules)
    may_have_missed = usage.prompt - usage.read >= MISS_TOKENS
    if not (before or against):
        verdict.unjudged = may_have_missed and _may_follow_a_stranger(call, keys, earlier, rules)
        return
    previous = before[0] if before else None
    if previous and (call.model != previous.model or not 0 < usage.read == prefix_usage(previous).cached):
        before = without_early_readers(call, before)
        previous = previous_turn(call, before, rules) if before else None
    if against and (previous is None or previous.id != against.id):
        previous, before = against, [against, *(other for other in before if other.order < against.order)]
    if previous is None:
        return
    verdict.against, verdict.idle = previous.id, gap_between(previous, call)
    same_threads = call.threads and call.threads == previous.threads
    verdict.replaces = entry if same_threads else _entry_key(previous, thread_keys(previous))
    if call.details.cleared:
        return
    verdict.trigger = trigger_of(call, previous)
    if not may_have_missed or call.details.side_call or is_too_old(previous, call):
        return
    # On a route that is not known to cache, zeros may only mean that caching is off or is not reported.
    nearby = (call, *before)
    is_a_new_hosted_route = call.model != previous.model and is_hosted(call, rules)
    if not (is_a_new_hosted_route or is_known_to_cache(call, nearby)):
        verdict.outcome, verdict.entry, verdict.unjudged = "uncached", None, True
    elif prefix_usage(previous).prompt - usage.read >= MISS_TOKENS and is_known_to_cache(previous, nearby):
        _look_for_loss(call, previous, before, earlier, working)


def _may_follow_a_stranger(call: Call, keys: Sequence[int], earlier: Earlier, rules: CacheRules) -> bool:
    """Whether a call that continues none may have lost what another session left, which counts cannot show."""
    if not keys:
        return bool(earlier(unthreaded_keys(call)[0]))
    others = latest_under(cold_start_keys(call), earlier)
    return call.ts is None or any(not has_expired(other, call, rules.ttl or FIVE_MINUTES) for other in others)


def _thread_ttl(calls: Sequence[Call], rules: CacheRules) -> int | None:
    """The lifetime of a thread's newest entry, from its latest write. Of two in one write, the shorter is newer."""
    for call in calls:
        if (usage := prefix_usage(call)).write:
            is_long = usage.long_write == usage.write or (usage.long_write and call.details.server_tools)
            return rules.longest_ttl if is_long else rules.ttl
    return rules.ttl


def _entry_key(call: Call, keys: Sequence[int]) -> int:
    if keys:
        return keys[-1]
    return key_of(f"{call.service} {call.model} {prefix_usage(call).cached or call.id}".encode())


def _look_for_loss(call: Call, previous: Call, before: Sequence[Call], earlier: Earlier, working: Working) -> None:
    usage, verdict, rules = prefix_usage(call), working.verdict, working.rules
    past = before[before.index(previous) :]
    working.entry = Entry((previous,), _thread_ttl(past, rules))
    if rules.marked and thread_keys(call) and is_stuck(call, before, rules):
        verdict.outcome, verdict.findings = "miss", (Finding("breakpoint_stuck", inferred=True),)
        verdict.lost, verdict.estimated = prefix_usage(previous).prompt - usage.read, True
        return
    could = could_read(call, past, rules)
    lost = could - usage.read
    if lost < MISS_TOKENS + (rules.slack if usage.read else 0) or lost <= could * _SMALLEST_SHARE:
        return
    findings = tuple(_findings(call, previous, working.entry.ttl))
    if not findings and not rules.marked and lost < block_size(call, before, rules):
        return
    kept = count_before_reasoning(call, previous)
    if not findings and (on_server := cause_on_server(call, previous, could, kept, rules)):
        findings = (on_server,)
    if not findings and may_be_deliberate(call, previous, before):
        verdict.unjudged = True
    elif _is_believable(call, previous, has_cause=bool(findings)):
        findings = findings or (TAKING_TURNS if caches_take_turns(call, past, earlier, rules) else UNEXPLAINED,)
        also = (DROPPED,) if kept and DROPPED not in findings else ()
        verdict.outcome, verdict.lost, verdict.findings = "miss", lost, findings + also


def _is_believable(call: Call, previous: Call, *, has_cause: bool) -> bool:
    """Server tools inflate the previous counts, and a far shorter prompt may be another conversation.

    A loss then needs the API's word for it, or a cause that fits a read of nothing.
    """
    usage = prefix_usage(call)
    in_doubt = previous.details.server_tools or usage.prompt < prefix_usage(previous).prompt * MOSTLY
    is_borne_out = call.details.diagnosis or (has_cause and not usage.read and call.model == previous.model)
    return not in_doubt or bool(is_borne_out)


def _findings(call: Call, previous: Call, ttl: int | None) -> Iterator[Finding]:
    if call.model != previous.model:
        yield Finding("model_changed", path="model")
    if len(places := {cache_location(call), cache_location(previous)}) > 1 and all(places):
        yield moved_finding(call, previous)
    if call.prompt and previous.prompt:
        yield from preamble_findings(previous.prompt, call.prompt)
    for cause in CAUSES:
        if cause == call.details.diagnosis and (cause != "model_changed" or call.model == previous.model):
            yield Finding(cause, inferred=True)
    if call.details.context_edited:
        yield CONTEXT_EDITED
    if has_expired(previous, call, ttl):
        yield LAPSED
    if is_in_flight(previous, call) and prefix_usage(previous).read <= prefix_usage(call).read:
        yield Finding("concurrent_write", inferred=True)
    if call.model == previous.model:
        yield from setting_findings(call, previous)
    if call.details.tool_search and call.details.diagnosis != "tools_changed":
        yield Finding("tools_changed", inferred=True)
