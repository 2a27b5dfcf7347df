"""The judge: a request's verdict, from its bill and the requests that started before it.

A verdict depends on the facts of earlier requests and never on their verdicts, so one can be redone alone.
"""

from collections import defaultdict, deque

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.uncounted import has_failed
from cachetop.domain.calls.verdict import Finding, Outcome, Verdict
from cachetop.domain.causes.bleed import bleed_source
from cachetop.domain.causes.loss import left_in_cache
from cachetop.domain.causes.prefill import lost_seconds
from cachetop.domain.judge.by_bytes import judge_by_bytes
from cachetop.domain.judge.by_usage import judge_by_usage
from cachetop.domain.judge.choice import related_requests
from cachetop.domain.judge.working import Working
from cachetop.domain.matching.index import DEPTH, Earlier, is_judged, keys_of, latest_under, thread_keys, whole_prompt
from cachetop.domain.prompts.rules import CacheRules, rules_for


def judge(call: Call, earlier: Earlier, rules: CacheRules | None = None, against: Call | None = None) -> Working:
    """The verdict on one call, with its working.

    `rules` stand in for those of its provider and model. `against` holds it to a baseline that has been chosen before.
    """
    rules, details = rules or rules_for(call.provider, call.model), call.details
    verdict = Verdict(_billed_outcome(call, rules))
    working = Working(verdict, rules)
    if not is_judged(call):
        verdict.unjudged = verdict.outcome not in ("failed", "unreported") and not details.refused
        return working
    prompt = whole_prompt(call)
    related = related_requests(call, prompt, earlier, rules) if prompt else []
    if prompt and (any(other.continues for other in related) or not _follows_a_call_without_body(call, earlier)):
        judge_by_bytes(call, prompt, related, earlier, working, against)
        verdict.bleed_from = bleed_source(call, prompt, earlier)
    else:
        judge_by_usage(call, earlier, working, against)
    if details.compacted or (details.passes and any(step.kind == "compaction" for step in details.passes)):
        verdict.outcome, verdict.findings, verdict.lost = "cold", (Finding("compaction"),), 0
    if verdict.outcome == "miss":
        verdict.seconds = lost_seconds(call, verdict.lost, earlier)
    return working


def _billed_outcome(call: Call, rules: CacheRules) -> Outcome:
    usage = call.usage
    if usage is None or not usage.reported:
        return "failed" if usage is None and has_failed(call) else "unreported"
    if usage.read:
        return "hit"
    return "cold" if usage.write or (is_judged(call) and left_in_cache(call, rules)) else "uncached"


def _follows_a_call_without_body(call: Call, earlier: Earlier) -> bool:
    before = latest_under(thread_keys(call), earlier)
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
