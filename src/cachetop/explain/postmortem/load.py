"""Builds the post-mortem of a request from its case."""

import time
from collections.abc import Iterator

from cachetop.domain.calls.replicas import REPLICA, cache_location, is_own_server
from cachetop.domain.calls.verdict import SECTION_CAUSES
from cachetop.domain.causes.loss import tokens_through
from cachetop.domain.causes.timing import positions_between
from cachetop.domain.problems.problem import Problem
from cachetop.domain.prompts.params import SCOPE_PARAMS, changed_params
from cachetop.explain.advice.case import Case, load_case, setting_of
from cachetop.explain.advice.diagnosis import diagnose
from cachetop.explain.postmortem import sentences
from cachetop.explain.postmortem.model import Gauge, Measure, Postmortem, Step
from cachetop.explain.postmortem.prompt_map import map_of
from cachetop.explain.postmortem.steps import steps_between, value_step
from cachetop.explain.problems.finding import find_problems
from cachetop.explain.wording import UNKNOWN, dollars, local_time, span
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries


def load_postmortem(queries: Queries, name: str, now: float | None = None) -> Postmortem | None:
    """The post-mortem of the stored request with this id, or None for an unknown id. It replays nothing."""
    if (case := load_case(queries, name)) is None:
        return None
    key = case.record.problem
    problems = find_problems(queries, Filter(problem=key), located=False) if key else []
    problem = next((each for each in problems if each.key == key), None)
    return postmortem_of(case, problem, time.time() if now is None else now)


def postmortem_of(case: Case, problem: Problem | None, now: float) -> Postmortem:
    """`problem` is the one that the request belongs to, where there is a history."""
    if problem:
        case.weigh_against(problem)
    record, call, diagnosis = case.record, case.call, diagnose(case)
    return Postmortem(
        record=record,
        diagnosis=diagnosis,
        headline=sentences.headline(record, diagnosis, problem, now),
        facts=tuple(_facts(case, now)),
        map=map_of(case),
        steps=tuple(_steps(case)) if record.cause else (),
        gauge=_gauge(case),
        read_stop=sentences.read_sentence(case.read_stop) if case.read_stop else None,
        trigger=sentences.trigger_sentence(case, problem),
        evidence=tuple(sentences.evidence(case, diagnosis)),
        reshaped=bool(case.prompt and call.details.reshaped),
        call_site=call.details.call_site,
    )


def _facts(case: Case, now: float) -> Iterator[tuple[str, str]]:
    record, call = case.record, case.call
    yield "request", record.id
    yield "model", record.model or UNKNOWN
    optional = (
        ("started", record.ts and local_time(record.ts, now)),
        ("service", record.service),
        ("session", record.session),
        ("agent", case.agent),
        ("subagent", call.details.subagent),
        ("framework", call.details.framework),
        *record.labels.items(),
        ("spend", dollars(record.spend) if call.usage else None),
        ("first token", record.ttft_ms and span(record.ttft_ms / 1000)),
        ("against", record.against),
        ("called at", call.details.call_site),
    )
    yield from ((name, value) for name, value in optional if value)


def _steps(case: Case) -> list[Step]:
    """The cause's own difference first, then the rest in the order of the prompt."""
    record, call, against, baseline, prompt = case.record, case.call, case.against, case.baseline, case.prompt
    if against is None:
        return []
    place = REPLICA if is_own_server(call) else "scope"
    sides = [("model", against.model, call.model), (place, cache_location(against), cache_location(call))]
    sides += [(path, setting_of(against, path), setting_of(call, path)) for path in SCOPE_PARAMS]
    steps = [value_step(name, was, now) for name, was, now in sides if was != now and (baseline or (was and now))]
    paths = changed_params(baseline.prompt, prompt) if baseline and prompt else []
    if record.cause == "params_changed" and case.finding and case.finding.path:
        paths = [case.finding.path, *(path for path in paths if path != record.path)]
    values = ((path, setting_of(against, path), setting_of(call, path)) for path in paths)
    params = [value_step(path, was, now) for path, was, now in values if was != now]
    if baseline is None or prompt is None:
        return steps + params
    old = baseline.prompt
    content = steps_between(old, prompt, baseline.old_end) if baseline.relation == "changed" else []
    # Where the questions part is where a breakpoint belongs. An earlier release may also have blamed that place.
    if record.cause == "breakpoint_too_late" or (record.cause in SECTION_CAUSES and not (content or record.inferred)):
        content = steps_between(old, prompt, min(baseline.shared + 1, len(old.blocks)))[:1]
    return steps + (content + params if record.cause in SECTION_CAUSES else params + content)


def _gauge(case: Case) -> Gauge | None:
    call, cause, prompt, rules = case.call, case.record.cause, case.prompt, case.rules
    gap = case.idle
    if "ttl_expired" in (cause, *(other.cause for other in case.others)) and gap and case.ttl and gap > case.ttl:
        return Gauge(Measure("idle since last use", gap, span(gap)), Measure("TTL", case.ttl, span(case.ttl)))
    if cause == "concurrent_write" and gap is not None and case.last_use and case.last_use.ttft_ms:
        wait = case.last_use.ttft_ms / 1000
        return Gauge(
            Measure("sent after the writer", gap, f"{gap:.2f}s"), Measure("its first token", wait, f"{wait:.2f}s")
        )
    if cause == "lookback_exceeded" and prompt and case.baseline and rules.lookback:
        start = case.baseline.entry_end
        end = next((breakpoint.end for breakpoint in prompt.breakpoints if breakpoint.end >= start), start)
        count, reach = positions_between(prompt, start, end, rules), rules.lookback - 1
        return Gauge(
            Measure("entry to breakpoint", count, f"{count} blocks"), Measure("lookback", reach, f"{reach} blocks back")
        )
    if cause == "below_minimum" and prompt and rules.marked and rules.minimum:
        marked = tokens_through(call, prompt, prompt.marked_end)
        return Gauge(
            Measure("marked prefix", marked, f"~{marked:,} tokens"),
            Measure("model's minimum", rules.minimum, f"{rules.minimum:,} tokens"),
        )
    return None
