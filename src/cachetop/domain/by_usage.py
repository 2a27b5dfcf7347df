"""The verdict on a request with no body: a healthy call reads what its thread's previous call left."""

from collections.abc import Iterator, Sequence

from cachetop.domain.index import Earlier, thread_keys, unthreaded_keys
from cachetop.domain.loss import left_in_cache, prefix_usage
from cachetop.domain.prompt import key_of
from cachetop.domain.records import Call
from cachetop.domain.rules import FIVE_MINUTES, ONE_HOUR, CacheRules, rules_for
from cachetop.domain.timing import gap_between, is_in_flight
from cachetop.domain.verdict import CAUSES, MISS_TOKENS, Finding, Verdict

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
    before = thread_before(keys, earlier) if keys else _linked_by_counts(call, earlier)
    entry = _entry_of(call, keys)
    if left_in_cache(call, rules):
        verdict.entry, verdict.ttl = entry, thread_ttl((call, *before), rules)
    if not before:
        return verdict
    previous = before[0]
    previous_prompt = prefix_usage(previous).prompt
    may_have_gone_back = usage.read and (usage.prompt < previous_prompt or call.model != previous.model)
    if may_have_gone_back and (turn := _returned_to(call, before, rules)):
        previous, previous_prompt = turn, prefix_usage(turn).prompt
    verdict.against, verdict.idle = previous.id, gap_between(previous, call)
    same_threads = call.threads and call.threads == previous.threads
    verdict.replaces = entry if same_threads else _entry_of(previous, thread_keys(previous))
    if previous_prompt - usage.read < MISS_TOKENS:
        return verdict
    could = min(left_in_cache(previous, rules_for(previous.provider, previous.model)), usage.prompt)
    lost = could - usage.read
    if lost < MISS_TOKENS + (rules.slack if usage.read else 0) or lost <= could * _SMALLEST_SHARE:
        return verdict
    findings = tuple(_findings(call, previous, before, rules))
    # Server tools inflate the previous counts, and a far shorter prompt may be another conversation.
    doubtful = previous.details.server_tools or usage.prompt * 2 < previous_prompt
    if not doubtful or call.details.diagnosis or (findings and not usage.read and call.model == previous.model):
        verdict.outcome, verdict.lost = "miss", lost
        verdict.findings = findings or (Finding("unexplained"),)
    return verdict


def thread_ttl(calls: Sequence[Call], rules: CacheRules) -> int | None:
    """The lifetime of a thread's newest entry, from its latest write. The shorter tier comes last."""
    if rules.longest_ttl != ONE_HOUR:
        return rules.ttl
    for call in calls:
        if (usage := prefix_usage(call)).write:
            only_long = usage.write_1h == usage.write or (usage.write_1h and call.details.server_tools)
            return ONE_HOUR if only_long else FIVE_MINUTES
    return rules.ttl


def _entry_of(call: Call, keys: Sequence[int]) -> int:
    if keys:
        return keys[-1]
    return key_of(f"{call.service} {call.model} {prefix_usage(call).cached or call.id}".encode())


def _returned_to(call: Call, before: Sequence[Call], rules: CacheRules) -> Call | None:
    """The earlier turn, or the turn on an earlier model, whose entry this call read."""
    read = prefix_usage(call).read
    same_model = (each for each in before if each.model == call.model)
    return next((each for each in same_model if 0 <= left_in_cache(each, rules) - read <= rules.slack), None)


def _linked_by_counts(call: Call, earlier: Earlier) -> Sequence[Call]:
    """With no session, only the counts show that two calls belong together."""
    usage = prefix_usage(call)
    latest_key, *count_keys = unthreaded_keys(call)
    # It read what another call left or, reading nothing, wrote a prefix of that very size again.
    size = usage.read or usage.cached
    peers = earlier(count_keys[0]) if size else ()
    if linked := [each for each in peers if each.model == call.model and prefix_usage(each).cached == size]:
        return linked
    latest = earlier(latest_key)
    sizes = [prefix_usage(each) for each in latest]
    one_thread = len(sizes) > 1 and sizes[0].read == sizes[1].cached > sizes[1].read
    grew = bool(sizes) and usage.cached >= sizes[0].cached
    return latest if call.details.diagnosis or (one_thread and grew) else ()


def _findings(call: Call, previous: Call, before: Sequence[Call], rules: CacheRules) -> Iterator[Finding]:
    if call.model != previous.model:
        yield Finding("model_changed", path="model")
    if call.scope != previous.scope and call.scope and previous.scope:
        yield Finding("scope_changed")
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
    if call.details.tool_search and call.details.diagnosis != "tools_changed":
        yield Finding("tools_changed", inferred=True)
