"""The faults in a service's requests, those that another fault hides included, and the change for each."""

from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cachetop.changes.breakpoints import Mark
from cachetop.changes.places import END_OF_SYSTEM, NEWEST
from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import place_of
from cachetop.domain.judge.shadow import Memory, judge
from cachetop.domain.problems.problem import ProblemKey
from cachetop.domain.prompts.params import keyed_params
from cachetop.domain.prompts.prompt import Prompt
from cachetop.whatif.edits.automatic import with_breakpoints
from cachetop.whatif.edits.edit import remedy_of, replayable
from cachetop.whatif.edits.rewriting import pairs_in
from cachetop.whatif.remedies import Change, Remedy, automatic_form
from cachetop.whatif.simulator.cache import Cache
from cachetop.whatif.simulator.replay import Service
from cachetop.whatif.simulator.requests import BriefVerdict, Request


class Fault(NamedTuple):
    """The losses that one change mends."""

    remedy: Remedy
    losers: list[Request]

    @property
    def lost(self) -> int:
        return sum(request.verdict.lost for request in self.losers)

    @property
    def last_miss(self) -> float:
        """When it started."""
        return max((request.start for request in self.losers if request.verdict.missed), default=0.0)

    def wasted_by(self, problems: Container[ProblemKey]) -> float:
        return sum(each.verdict.wasted for each in self.losers if each.verdict.missed and problem_of(each) in problems)

    @property
    def problems(self) -> tuple[ProblemKey, ...]:
        """The costliest first."""
        wasted: defaultdict[ProblemKey, float] = defaultdict(float)
        for request in self.losers:
            wasted[problem_of(request)] += request.verdict.wasted
        return tuple(sorted(wasted, key=lambda problem: -wasted[problem]))

    @property
    def example(self) -> Request:
        """A miss of its costliest problem from the middle, since the first and the last are often a deploy's."""
        costliest = self.problems[0]
        own = [request for request in self.losers if problem_of(request) == costliest]
        own = [request for request in own if request.verdict.missed] or own
        return own[(len(own) - 1) // 2]

    @property
    def path(self) -> str | None:
        """Of its costliest problem: the exact one where all its misses have one, else with `*` for what varies."""
        costliest = self.problems[0]
        paths = {request.verdict.path for request in self.losers if problem_of(request) == costliest}
        return paths.pop() if len(paths) == 1 else costliest.place

    def change(self, service: Service) -> Change:
        """One that cachetop can apply, if there is one. A cache key may be all that keeps tenants apart."""
        bodies = [request for request in service.requests if request.prompt]
        if not bodies or (self.remedy.action == "hold_key" and len({each.call.tenant for each in bodies}) > 1):
            return self.remedy
        return automatic_form(self.remedy, (each.prompt for each in bodies if each.prompt)) or self.remedy

    def is_still_sent(self, service: Service) -> bool:
        """Whether the requests after its last miss are built as before, and merely find the cache warm."""
        later = [each.prompt for each in service.after(self.last_miss).requests if each.prompt]
        if self.remedy.action == "mark":
            missed = self.losers[-1].prompt
            return bool(later and missed and _marked_sections(later[-1]) == _marked_sections(missed))
        names, variants = {request.call.id for request in self.losers}, set(map(_variant, later))
        misses = (pair for pair in pairs_in(service.requests) if pair.request.call.id in names)
        replaced = {_variant(pair.old) for pair in misses if _variant(pair.old) != _variant(pair.new)}
        return len(variants) > 1 and not replaced.isdisjoint(variants)

    def is_estimated(self, service: Service) -> bool:
        """Whether the recording lacks the bytes that its change would edit."""
        if not isinstance(self.change(service), Remedy):
            return False
        is_hashed = self.remedy.action == "hold_text" and self.remedy.kind is None
        return is_hashed or not replayable(service, self.remedy, self.losers)


def _marked_sections(prompt: Prompt) -> list[int]:
    return [prompt.blocks[breakpoint.end - 1].section for breakpoint in prompt.breakpoints]


def _variant(prompt: Prompt) -> tuple[bytes, object]:
    return prompt.prefix(prompt.messages_start), keyed_params(prompt)


def problem_of(request: Request) -> ProblemKey:
    finding = request.verdict.finding
    assert finding is not None
    return ProblemKey(request.call.service, finding.cause, finding.kind, place_of(finding.path))


def faults_in(service: Service) -> list[Fault]:
    """Those that its verdicts show, the costliest first."""
    groups: defaultdict[Remedy, list[Request]] = defaultdict(list)
    for request in service.requests:
        if remedy := remedy_of(request):
            groups[remedy].append(request)
    faults = (Fault(remedy, losers) for remedy, losers in groups.items())
    return sorted(faults, key=lambda fault: (-sum(each.verdict.wasted for each in fault.losers), -fault.lost))


def judged_again(service: Service) -> Service:
    """With the verdicts that its requests would get now, if they had the usual breakpoints.

    A prompt with no breakpoint loses nothing by a clock, so only this shows the clock.
    """
    if not any(map(_has_its_bytes, service.requests)):
        return service
    marked = service
    for ttl in {request.rules.ttl for request in service.requests if request.rules.ttl}:
        marked = with_breakpoints(marked, Mark(((END_OF_SYSTEM, ttl), (NEWEST, ttl))))
    cache, memory, requests = Cache(), Memory(), []
    for request, lenient in zip(service.requests, marked.requests, strict=True):
        usage = cache.serve(lenient)
        if _has_its_bytes(request):
            details = replace(request.call.details, passes=())
            call = replace(lenient.call, prompt=lenient.prompt, usage=usage, details=details)
            request = _with_verdict(request, call, memory)
            memory.file(call)
        requests.append(request)
    return service.sending(requests)


def _has_its_bytes(request: Request) -> bool:
    return request.prompt is not None and not (request.call.details.reshaped or request.call.details.server_tools)


def _with_verdict(request: Request, call: Call, memory: Memory) -> Request:
    """What only the real bill could show, such as a key that a route needs, stands."""
    if (remedy := remedy_of(request)) and remedy.action in ("look_into", "hold_key") and request.judged is None:
        return request
    working = judge(call, memory.earlier)
    found = working.verdict
    verdict = BriefVerdict(
        missed=found.outcome == "miss", finding=next(iter(found.findings), None), lost=found.lost,
        wasted=found.lost * request.rates.input, continues=found.replaces is not None, ttl=found.ttl,
    )  # fmt: skip
    return replace(request, verdict=verdict, against=found.against, judged=(call, working))


def in_prompt_order(faults: Sequence[Fault]) -> list[Fault]:
    """Each comes before those that it can hide."""
    causes = ("model_changed", "scope_changed", "tools_changed", "system_changed", "params_changed", "messages_changed")
    ranks = {cause: rank for rank, cause in enumerate(causes)}
    return sorted(
        faults, key=lambda fault: (ranks.get(fault.remedy.cause, len(ranks)), fault.remedy.action != "sort_blocks")
    )
