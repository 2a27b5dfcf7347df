"""Verdicts from requests alone: the bill is predicted, and then judged like any other."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cachetop.domain.calls.records import Call, Usage
from cachetop.domain.calls.verdict import BREAKPOINT_CAUSES
from cachetop.domain.judge.shadow import Memory, judge
from cachetop.domain.judge.working import Working
from cachetop.domain.matching.index import DEPTH
from cachetop.domain.pricing.prices import FREE
from cachetop.domain.prompts.prompt import Breakpoint, Prompt, shared_weight
from cachetop.domain.prompts.rules import FIVE_MINUTES, CacheRules, rules_for
from cachetop.whatif.simulator.cache import Cache
from cachetop.whatif.simulator.from_bytes import Tree, prefixes_of, set_breakpoints
from cachetop.whatif.simulator.requests import BriefVerdict, Request, request_of

BYTES_A_TOKEN = 4


class Predicted(NamedTuple):
    """A request with the bill that it would get, and the verdict on that bill."""

    call: Call
    """With its predicted usage."""
    working: Working

    @property
    def has_changed(self) -> bool:
        """It has a cause, and that is not where its breakpoints stand."""
        findings = self.working.verdict.findings
        return bool(findings) and findings[0].cause not in BREAKPOINT_CAUSES

    @property
    def would_miss(self) -> bool:
        verdict = self.working.verdict
        return bool(verdict.findings and verdict.lost) and (verdict.outcome == "miss" or self.has_changed)


def predict_verdicts(calls: Sequence[Call]) -> Iterator[Predicted]:
    """Time plays no part. A change is found even in prompts too short or too bare to be cached, as in tests."""
    for real, lenient in zip(_replay(calls, lenient=False), _replay(calls, lenient=True), strict=True):
        if lenient.working.verdict.findings and not lenient.has_changed:
            # Where breakpoints stand matters only at a size that would really be cached.
            lenient.working.verdict = replace(lenient.working.verdict, outcome="cold", findings=(), lost=0)
        verdict = real.working.verdict
        yield real if verdict.outcome == "miss" or (verdict.entry and not lenient.has_changed) else lenient


def _replay(calls: Sequence[Call], *, lenient: bool) -> Iterator[Predicted]:
    memory, cache, tree = Memory(), Cache(), Tree()
    sent: list[Request] = []

    def earlier(key: int) -> list[Call]:
        """A prompt of a few words has nothing to be filed under, so the latest calls are always looked at."""
        return memory.earlier(key) or [request.call for request in sent[: -DEPTH - 1 : -1]]

    for index, original in enumerate(calls):
        assert original.prompt is not None
        rules, prompt = rules_for(original.provider, original.model), original.prompt
        if lenient:
            rules, prompt = replace(rules, minimum=1, slack=0), _marked(prompt)
        tokens = max(1, prompt.weight() // BYTES_A_TOKEN)
        call = replace(original, prompt=prompt, usage=Usage(uncached=tokens), ts=None, order=(index, 0))
        request = _sized_by_bytes(call, prompt, rules, tree, sent)
        call.usage = cache.serve(request)
        yield Predicted(call, judge(call, earlier, rules))
        memory.file(call)
        sent.append(request)


def _marked(prompt: Prompt) -> Prompt:
    """A prompt with no breakpoint is judged as if it had the usual two."""
    ends = sorted({prompt.messages_start, len(prompt.blocks)} - {0})
    return replace(prompt, breakpoints=prompt.breakpoints or tuple(Breakpoint(end, FIVE_MINUTES) for end in ends))


def _sized_by_bytes(call: Call, prompt: Prompt, rules: CacheRules, tree: Tree, sent: Sequence[Request]) -> Request:
    request = request_of(call, BriefVerdict(), FREE)
    request.minimum, request.prefixes = rules.minimum or request.minimum, prefixes_of(request, prompt, tree)
    for prefix in request.prefixes:
        prefix.tokens = prefix.weight // BYTES_A_TOKEN
    set_breakpoints(request, prompt)
    if not rules.marked:
        # A longest-prefix cache reads on into the first block that differs, where the simulator stops before it.
        same_cache = (old.call.prompt for old in sent if old.call.prompt and old.prefixes[0] is request.prefixes[0])
        request.floor = max((shared_weight(old, prompt) for old in same_cache), default=0) // BYTES_A_TOKEN
    return request
