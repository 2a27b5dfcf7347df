"""The shadow cache: a request's verdict, from its bill and the requests that started before it.

A verdict depends on the facts of earlier requests and never on their verdicts, so one can be redone alone.
"""

from collections import defaultdict, deque

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.uncounted import has_failed
from cachetop.domain.calls.verdict import Finding, Verdict
from cachetop.domain.causes.bleed import bleed_source
from cachetop.domain.causes.loss import left_in_cache
from cachetop.domain.judge.by_bytes import judge_by_bytes, related_requests
from cachetop.domain.judge.by_usage import judge_by_usage, thread_before
from cachetop.domain.matching.index import DEPTH, Earlier, is_judged, keys_of, thread_keys, whole_prompt
from cachetop.domain.prompts.rules import CacheRules, rules_for


def judge(call: Call, earlier: Earlier, rules: CacheRules | None = None) -> Verdict:
    """The verdict on one call. `rules` stand in for those of its provider and model."""
    usage, details = call.usage, call.details
    if usage is None:
        return Verdict("failed" if has_failed(call) else "unreported")
    if not usage.reported:
        return Verdict("unreported")
    rules, judged = rules or rules_for(call.provider, call.model), is_judged(call)
    billed = usage.write or (judged and left_in_cache(call, rules))
    verdict = Verdict("hit" if usage.read else "cold" if billed else "uncached")
    if not judged:
        verdict.unjudged = not details.refused
        return verdict
    prompt = whole_prompt(call)
    related = related_requests(call, prompt, earlier, rules) if prompt else []
    if prompt and (any(each.continues for each in related) or not _follows_a_call_without_body(call, earlier)):
        verdict = judge_by_bytes(call, prompt, related, rules, earlier, verdict)
        verdict.bleed_from = bleed_source(call, prompt, earlier)
    else:
        verdict = judge_by_usage(call, earlier, rules, verdict)
    if details.compacted or (details.passes and any(each.kind == "compaction" for each in details.passes)):
        verdict.outcome, verdict.findings, verdict.lost = "cold", (Finding("compaction"),), 0
    return verdict


def _follows_a_call_without_body(call: Call, earlier: Earlier) -> bool:
    before = thread_before(thread_keys(call), earlier)
    return bool(before) and whole_prompt(before[0]) is None


class Memory:
    """A history with no store, for calls that come in order."""

    def __init__(self) -> None:
        self._filed: defaultdict[int, deque[Call]] = defaultdict(lambda: deque(maxlen=DEPTH))

    def earlier(self, key: int) -> list[Call]:
        """The `Earlier` of the next call."""
        return list(self._filed.get(key, ()))

    def file(self, call: Call) -> None:
        """Adds a call, once it has been judged."""
        for key in keys_of(call):
            self._filed[key].appendleft(call)
