"""Each problem fixed: replayed where there are bytes to change, else estimated from its lost tokens."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cachetop.domain.calls.verdict import BREAKPOINT_CAUSES, TTL_PATH
from cachetop.domain.causes.loss import prefix_usage
from cachetop.domain.problems.problem import ProblemKey
from cachetop.domain.prompts.prompt import SYSTEM, TOOLS
from cachetop.whatif.options import breakpoint_fixes, steady_blocks, steady_turns
from cachetop.whatif.options.option import Option
from cachetop.whatif.options.rewriting import Pair, pairs_in
from cachetop.whatif.simulator.replay import Service
from cachetop.whatif.simulator.requests import Effect, Request

_NO_FIX_OF_ITS_OWN = ("ttl_expired", "unexplained", "compaction", None)
"""The TTL and keep-warm options answer an expiry."""
_FIXES = {
    "no_breakpoint": breakpoint_fixes.add_breakpoints,
    "below_minimum": breakpoint_fixes.add_breakpoints,
    "breakpoint_too_late": breakpoint_fixes.mark_before_question,
    "breakpoint_stuck": breakpoint_fixes.follow_conversation,
    "lookback_exceeded": breakpoint_fixes.bridge_lookback,
    "messages_changed": steady_turns.keep_history,
}
_NOT_IN_THE_BODY = (TTL_PATH, "images")
"""Changed parameters that stand for something else than a field to hold."""
_MOST_REPLAYED = 12
"""Fixes for each service. The smaller ones are estimated."""
_ONE_FIX = {"reordered": "reordered", "key_order": "reordered", "added": "added", "removed": "added"}


def fix_options(service: Service, only: ProblemKey | None = None) -> Iterator[Option]:
    """A fix also mends the losses of its kind that were too small to count as misses."""
    groups: defaultdict[ProblemKey, list[Request]] = defaultdict(list)
    for request in service.requests:
        if request.verdict.lost and request.verdict.cause not in _NO_FIX_OF_ITS_OWN:
            groups[_fix_of(request)].append(request)
    pairs = {pair.request.call.id: pair for pair in pairs_in(service.requests)}
    costliest_first = sorted(groups.items(), key=lambda item: -sum(each.verdict.wasted for each in item[1]))
    for rank, (fix, losers) in enumerate(costliest_first):
        if only and only not in _problems(losers):
            continue
        misses = [pairs[each.call.id] for each in losers if each.call.id in pairs]
        fixed = _fixed(service, fix, misses) if rank < _MOST_REPLAYED and len(misses) * 2 > len(losers) else None
        option = _option(service, losers, fixed)
        is_problem = fix.cause != "below_minimum" and any(each.verdict.missed for each in losers)
        if is_problem or (fixed is not None and option.saving > 0):
            yield option


def _option(service: Service, losers: Sequence[Request], fixed: list[Request] | None) -> Option:
    if fixed is None:
        effect = _from_lost_tokens(losers)
    else:
        # What the bills of the misses themselves say no longer binds them.
        names = {each.call.id for each in losers}
        effect = service.effect(replace(each, ceiling=None) if each.call.id in names else each for each in fixed)
    problems = _problems(losers)
    costliest = [each for each in losers if _problem_of(each) == problems[0]]
    paths = {each.verdict.path for each in costliest}
    return Option(
        change=f"fix:{problems[0].cause}",
        effect=effect,
        path=paths.pop() if len(paths) == 1 else problems[0].place,
        problems=problems,
        example=next((each for each in reversed(costliest) if each.verdict.missed), costliest[-1]).call.id,
        is_partial=fixed is not None and effect.read * 2 < sum(each.verdict.lost for each in losers),
        estimated=fixed is None,
    )


def _problem_of(request: Request) -> ProblemKey:
    verdict = request.verdict
    return ProblemKey(request.call.service, verdict.cause or "", verdict.kind, verdict.place)


def _fix_of(request: Request) -> ProblemKey:
    """Problems that one change fixes together, such as a shuffle that shows at a different tool each time."""
    problem = _problem_of(request)
    cause, kind = problem.cause, problem.kind
    if request.verdict.inferred or (kind is None and cause.endswith("_changed")):
        return problem
    if cause in (*BREAKPOINT_CAUSES, "lookback_exceeded", "messages_changed"):
        return replace(problem, kind="edited" if kind else None, place=None)
    if kind in _ONE_FIX and (cause == "tools_changed" or (problem.place or "").endswith("]")):
        return replace(problem, kind=_ONE_FIX[kind], place=None)
    return problem


def _problems(losers: Sequence[Request]) -> tuple[ProblemKey, ...]:
    wasted: defaultdict[ProblemKey, float] = defaultdict(float)
    for request in losers:
        wasted[_problem_of(request)] += request.verdict.wasted
    return tuple(sorted(wasted, key=lambda problem: -wasted[problem]))


def _from_lost_tokens(losers: Sequence[Request]) -> Effect:
    missed = [each for each in losers if each.verdict.missed]
    lost = sum(each.verdict.lost for each in missed)
    unwritten = sum(min(each.verdict.lost, prefix_usage(each.call).write) for each in missed)
    recent = sum(each.verdict.wasted for each in missed if each.is_recent)
    return Effect(-sum(each.verdict.wasted for each in missed), lost, -unwritten, recent_dollars=-recent)


def _fixed(service: Service, fix: ProblemKey, misses: Sequence[Pair]) -> list[Request] | None:
    """The service's requests with the fix made. None where the recording does not hold what it would change."""
    first = misses[0].request
    if first.verdict.inferred or first.call.details.reshaped or fix.place in _NOT_IN_THE_BODY:
        return None
    has_text = all(block.data for block in misses[0].new.blocks)
    if not has_text and fix.cause in ("tools_changed", "system_changed", "breakpoint_too_late"):
        return None
    if fix.cause in _FIXES:
        return _FIXES[fix.cause](service, misses)
    if fix.cause == "concurrent_write":
        return [replace(each, waits=True) for each in service.requests]
    if fix.cause in ("model_changed", "scope_changed", "params_changed"):
        return steady_turns.hold_setting(service, misses, fix.place)
    return _steady_preamble(service, fix, misses) if fix.kind else None


def _steady_preamble(service: Service, fix: ProblemKey, misses: Sequence[Pair]) -> list[Request]:
    section = TOOLS if fix.cause == "tools_changed" else SYSTEM
    if fix.kind in ("timestamp", "identifier"):
        return steady_blocks.move_volatile_spans(service, misses, fix.kind)
    if fix.place is None and fix.kind == "reordered":
        return steady_blocks.sort_section(service, section)
    if fix.place is None and section == TOOLS:
        return steady_blocks.unite_tools(service, misses)
    if fix.place is None:
        return steady_blocks.move_extra_blocks(service, misses)
    if fix.kind == "edited" and section == SYSTEM:
        return steady_blocks.move_edits(service, misses)
    return steady_blocks.hold_blocks(service, misses)
