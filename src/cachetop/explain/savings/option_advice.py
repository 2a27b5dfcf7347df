"""The advice for a change that a replay has chosen, in the terms of whoever made the calls."""

from msgspec.structs import replace

from cachetop.changes.breakpoints import TTL_NAMES, Mark, SetTtl
from cachetop.domain.calls.records import Call
from cachetop.explain.advice.callers import agent_of, ttl_setting
from cachetop.explain.advice.case import Case, load_case
from cachetop.explain.advice.causes import label
from cachetop.explain.advice.describing import describe, describe_caching
from cachetop.explain.advice.diagnosis import PRUNED, Diagnosis, diagnose
from cachetop.history.reading.queries import Queries
from cachetop.whatif.options.menu import Option
from cachetop.whatif.remedies import KeepWarm
from cachetop.whatif.simulator.replay import Service
from cachetop.whatif.simulator.requests import Request

_TITLES = {"keep_warm": "keep-warm pings", "no_cache": "no caching", "best_breakpoints": "breakpoints"}


def advice_for(queries: Queries, service: Service, option: Option) -> Diagnosis:
    """Its label names the fault or, for a change that answers none, the change."""
    change, fault = option.change, option.fault
    if fault is None:
        assert isinstance(change, Mark | SetTtl | KeepWarm)
        title = f"{TTL_NAMES[change.ttl]} TTL" if isinstance(change, SetTtl) else _TITLES[option.name]
        return Diagnosis(label=title, fix=_for_its_caller(change, service))
    case = _case_of(queries, fault.example)
    diagnosis = diagnose(case) if case else None
    name = label(fault.problems[0].cause, fault.problems[0].kind, fault.path)
    if not (case and case.finding and diagnosis):
        return Diagnosis(label=name, fix=PRUNED)
    words = diagnosis.first_fix or diagnosis.fix
    if not case.agent and isinstance(described := describe(change, case, case.finding), str):
        words = described
    return replace(diagnosis, label=name, fix=words, second=None, first_fix=None)


def _case_of(queries: Queries, request: Request) -> Case | None:
    """A fault that another hides has no stored verdict, so its case is made from the replay's."""
    if request.judged is None:
        return load_case(queries, request.call.id)
    (call, working), found, record = request.judged, request.verdict.finding, queries.record(request.call.id)
    if not (record and found):
        return None
    record = replace(record, cause=found.cause, kind=found.kind, path=found.path, offset=found.offset, inferred=False)
    return Case(record, call, working.baseline.call if working.baseline else None, working)


def _example_for(change: Mark | SetTtl | KeepWarm, service: Service) -> Call:
    is_openai = not isinstance(change, KeepWarm) and change.is_for_openai
    fitting = (each for each in reversed(service.requests) if each.rules.marked and each.rules.at_least == is_openai)
    return next(fitting, service.requests[-1]).call


def _for_its_caller(change: Mark | SetTtl | KeepWarm, service: Service) -> str:
    """The words name the API's fields. An agent has other means, or none."""
    call = _example_for(change, service)
    words, agent = describe_caching(change, call), agent_of(call)
    if not agent or change == Mark(()):
        return words
    if isinstance(change, SetTtl) and ttl_setting(call, change.ttl):
        callers = {request.call.details.subagent is None: request.call for request in service.requests}
        settings = {ttl_setting(each, change.ttl) or "" for each in callers.values()} - {""}
        return f"Give {agent} {', and '.join(sorted(settings))}."
    return f"{words} {agent} builds the requests, and has no setting for this."
