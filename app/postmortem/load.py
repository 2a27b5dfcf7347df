"""Gathers a post-mortem by judging the request again, this time keeping the working."""

import time
from collections.abc import Iterator, Sequence

from cachetop.app.advice import Fault, fix_for
from cachetop.app.postmortem import sentences
from cachetop.app.postmortem.model import Gauge, Measure, Postmortem, PromptMap, Step
from cachetop.app.postmortem.prompt_map import map_of
from cachetop.app.postmortem.steps import steps_between, value_step
from cachetop.app.wording import UNKNOWN, dollars, local_time, span
from cachetop.domain.baseline import Baseline
from cachetop.domain.by_bytes import choose_baseline, related_requests
from cachetop.domain.by_usage import thread_before, thread_ttl
from cachetop.domain.changes import changed_params
from cachetop.domain.index import Earlier, is_judged, scope_of, thread_keys, whole_prompt
from cachetop.domain.loss import tokens_through
from cachetop.domain.records import Call
from cachetop.domain.rules import CacheRules, rules_for
from cachetop.domain.shadow import judge
from cachetop.domain.timing import entry_ttl, gap_between, positions_between, users_of_entry
from cachetop.domain.verdict import SECTION_CAUSES, Finding
from cachetop.store.filters import Filter
from cachetop.store.queries import Queries
from cachetop.store.results import Problem, Record


def load_postmortem(queries: Queries, name: str, now: float | None = None) -> Postmortem | None:
    """None for an unknown id."""
    record, found = queries.record(name), queries.call_with_past(name)
    if record is None or found is None:
        return None
    call, earlier = found
    against = queries.call_with_past(record.against) if record.against else None
    problems = queries.problems(Filter(problem=record.problem)) if record.problem else []
    problem = next((each for each in problems if each.key == record.problem), None)
    case = Case(record, call, against[0] if against else None, judge(call, earlier).findings)
    case.look_back(earlier)
    return case.postmortem(problem, time.time() if now is None else now)


class Case:
    """A request, its verdict and the request that it was judged against."""

    def __init__(self, record: Record, call: Call, against: Call | None, findings: Sequence[Finding]) -> None:
        self.record, self.call, self.against = record, call, against
        self.findings = findings
        self.prompt = whole_prompt(call)
        self.rules: CacheRules = rules_for(call.provider, call.model)
        self.baseline: Baseline | None = None
        self.ttl: int | None = None
        self.last_use = against

    def look_back(self, earlier: Earlier) -> None:
        call, prompt, rules = self.call, self.prompt, self.rules
        if not is_judged(call) or self.against is None:
            return
        if prompt and (related := related_requests(call, prompt, earlier, rules)):
            self.baseline = choose_baseline(call, prompt, related, rules)
            users = users_of_entry(self.baseline, related)
            self.ttl, self.last_use = entry_ttl(users, self.baseline.entry_end, rules), users[0].call
        else:
            self.ttl = thread_ttl(thread_before(thread_keys(call), earlier) or [self.against], rules)

    def postmortem(self, problem: Problem | None, now: float) -> Postmortem:
        record, call = self.record, self.call
        others = tuple(finding for finding in self.findings if finding.cause != record.cause)
        cause = record.cause or ("tenant_bleed" if record.bleed_from else None)
        fault = cause and Fault(cause, record.kind, record.path, call.provider, call.model, self.ttl, record.inferred)
        prompt_map = PromptMap()
        if self.prompt and call.usage:
            prompt_map = map_of(call, self.prompt, self.baseline, self.rules, record.offset)
        return Postmortem(
            record=record,
            headline=sentences.headline(record, problem, now),
            facts=tuple(self._facts(now)),
            map=prompt_map,
            steps=tuple(self._steps()) if record.cause else (),
            gauge=self._gauge(),
            evidence=tuple(sentences.evidence(record, call, self.against, others)),
            fix=fix_for(fault) if fault else None,
            call_site=call.details.call_site,
        )

    def _facts(self, now: float) -> Iterator[tuple[str, str]]:
        record, call = self.record, self.call
        yield "request", record.id
        yield "model", record.model or UNKNOWN
        optional = (
            ("started", record.ts and local_time(record.ts, now)),
            ("service", record.service),
            ("session", record.session),
            ("tenant", call.tenant),
            ("spend", dollars(record.spend) if call.usage else None),
            ("first token", record.ttft_ms and span(record.ttft_ms / 1000)),
            ("against", record.against),
            ("called at", call.details.call_site),
        )
        yield from ((name, value) for name, value in optional if value)

    def _steps(self) -> list[Step]:
        """The cause's own difference first, then the rest in the order of the prompt."""
        call, against, baseline, prompt = self.call, self.against, self.baseline, self.prompt
        if against is None:
            return []
        names = ("model", "scope", "cache_salt", "prompt_cache_key")
        sides = zip(names, (against.model, *scope_of(against)), (call.model, *scope_of(call)), strict=True)
        steps = [value_step(name, was, now) for name, was, now in sides if was != now and (baseline or (was and now))]
        if baseline is None or prompt is None:
            return steps
        old = baseline.prompt
        params = [
            value_step(path, old.params.get(path), prompt.params.get(path)) for path in changed_params(old, prompt)
        ]
        content = steps_between(old, prompt, baseline.old_end) if baseline.relation == "changed" else []
        if self.record.cause == "breakpoint_too_late":
            # Where the questions part is where the marker belongs.
            content = steps_between(old, prompt, min(baseline.shared + 1, len(old.blocks)))[:1]
        params.sort(key=lambda step: step.path != self.record.path)
        return steps + (content + params if self.record.cause in SECTION_CAUSES else params + content)

    def _gauge(self) -> Gauge | None:
        call, cause, prompt, rules = self.call, self.record.cause, self.prompt, self.rules
        gap = gap_between(self.last_use, call) if self.last_use else None
        if cause == "ttl_expired" and gap and self.ttl:
            return Gauge(Measure("idle since last use", gap, span(gap)), Measure("TTL", self.ttl, span(self.ttl)))
        if cause == "concurrent_write" and gap is not None and self.last_use and self.last_use.ttft_ms:
            wait = self.last_use.ttft_ms / 1000
            return Gauge(
                Measure("sent after the writer", gap, f"{gap:.2f}s"), Measure("its first token", wait, f"{wait:.2f}s")
            )
        if cause == "lookback_exceeded" and prompt and self.baseline and rules.lookback:
            start = self.baseline.entry_end
            end = next((marker.end for marker in prompt.markers if marker.end >= start), start)
            count, reach = positions_between(prompt, start, end, rules), rules.lookback - 1
            return Gauge(
                Measure("entry to breakpoint", count, f"{count} blocks"),
                Measure("lookback", reach, f"{reach} blocks back"),
            )
        if cause == "below_minimum" and prompt and rules.minimum:
            marked = tokens_through(call, prompt, prompt.marked_end)
            return Gauge(
                Measure("marked prefix", marked, f"~{marked:,} tokens"),
                Measure("model's minimum", rules.minimum, f"{rules.minimum:,} tokens"),
            )
        return None
