"""Each problem fixed: replayed where there are bytes to change, else estimated from its lost tokens."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cachetop.domain.loss import prefix_usage
from cachetop.domain.prompt import SYSTEM, TOOLS
from cachetop.domain.verdict import MARKER_CAUSES
from cachetop.whatif import marker_fixes, steady_blocks, steady_turns
from cachetop.whatif.marker_fixes import Fixed
from cachetop.whatif.option import Option, ProblemName
from cachetop.whatif.replay import Service
from cachetop.whatif.requests import Diagnosis, Effect, Request
from cachetop.whatif.rewriting import Pair, Rewrites, pairs_in, rewritten

_NO_FIX_OF_ITS_OWN = ("ttl_expired", "unexplained", "compaction", None)
"""The TTL and keep-warm options answer an expiry."""
_MARKER_FIXES = {
    "no_breakpoint": marker_fixes.add_markers,
    "below_minimum": marker_fixes.add_markers,
    "breakpoint_too_late": marker_fixes.mark_before_question,
    "breakpoint_stuck": marker_fixes.follow_conversation,
    "lookback_exceeded": marker_fixes.bridge_lookback,
}
_NOT_IN_THE_BODY = ("cache_control.ttl", "images")
"""Changed parameters that stand for something else than a field to hold."""
_MOST_REPLAYED = 12
"""Fixes for each service. The smaller ones are estimated."""
_ONE_FIX = {"key_order": "reordered", "removed": "added"}


def fix_options(service: Service, only: ProblemName | None = None) -> Iterator[Option]:
    """A fix also mends the losses of its kind that were too small to count as misses."""
    groups: defaultdict[ProblemName, list[Request]] = defaultdict(list)
    for request in service.requests:
        if request.diagnosis.lost and request.diagnosis.cause not in _NO_FIX_OF_ITS_OWN:
            groups[_fix_of(request.diagnosis)].append(request)
    pairs = {pair.request.call.id: pair for pair in pairs_in(service.requests)}
    costliest_first = sorted(groups.items(), key=lambda item: -sum(each.diagnosis.wasted for each in item[1]))
    for rank, (fix, losers) in enumerate(costliest_first):
        if only and only not in _problems(losers):
            continue
        misses = [pairs[each.call.id] for each in losers if each.call.id in pairs]
        fixed = _fixed(service, fix, misses) if rank < _MOST_REPLAYED and len(misses) * 2 > len(losers) else None
        option = _option(service, losers, fixed)
        is_problem = fix.cause != "below_minimum" and any(each.diagnosis.missed for each in losers)
        if is_problem or (fixed and option.saving > 0):
            yield option


def _option(service: Service, losers: Sequence[Request], fixed: Fixed | None) -> Option:
    effect, advice = _replayed(service, fixed, losers) if fixed else (_from_lost_tokens(losers), "")
    problems = _problems(losers)
    paths = {each.diagnosis.path for each in losers if _problem_of(each.diagnosis) == problems[0]}
    return Option(
        change=f"fix:{problems[0].cause}",
        service=service.name,
        effect=effect,
        advice=advice,
        path=paths.pop() if len(paths) == 1 else problems[0].place,
        problems=problems,
        estimated=fixed is None,
    )


def _problem_of(diagnosis: Diagnosis) -> ProblemName:
    return ProblemName(diagnosis.cause or "", diagnosis.kind, diagnosis.place)


def _fix_of(diagnosis: Diagnosis) -> ProblemName:
    """Problems that one change fixes together, such as a shuffle that shows at a different tool each time."""
    cause, kind, place = problem = _problem_of(diagnosis)
    if diagnosis.inferred or (kind is None and cause.endswith("_changed")):
        return problem
    if cause in (*MARKER_CAUSES, "lookback_exceeded", "messages_changed"):
        return ProblemName(cause, "edited" if kind else None, None)
    is_whole_block = (place or "").endswith("]")
    if kind in ("reordered", "key_order", "added", "removed") and (cause == "tools_changed" or is_whole_block):
        return ProblemName(cause, _ONE_FIX.get(kind, kind), None)
    return problem


def _problems(losers: Sequence[Request]) -> tuple[ProblemName, ...]:
    wasted: defaultdict[ProblemName, float] = defaultdict(float)
    for request in losers:
        wasted[_problem_of(request.diagnosis)] += request.diagnosis.wasted
    return tuple(sorted(wasted, key=lambda problem: -wasted[problem]))


def _from_lost_tokens(losers: Sequence[Request]) -> Effect:
    missed = [each for each in losers if each.diagnosis.missed]
    lost = sum(each.diagnosis.lost for each in missed)
    unwritten = sum(min(each.diagnosis.lost, prefix_usage(each.call).write) for each in missed)
    return Effect(-sum(each.diagnosis.wasted for each in missed), lost, -unwritten)


def _replayed(service: Service, fixed: Fixed, losers: Sequence[Request]) -> tuple[Effect, str]:
    """What the bills of the misses themselves say no longer binds them."""
    requests, advice = fixed
    names = {each.call.id for each in losers}
    effect = service.effect(replace(each, ceiling=None) if each.call.id in names else each for each in requests)
    if effect.read * 2 < sum(each.diagnosis.lost for each in losers):
        advice += " Most of the lost tokens would still not be read: something else breaks the same prefix."
    return effect, advice


def _fixed(service: Service, fix: ProblemName, misses: Sequence[Pair]) -> Fixed | None:
    """None where the recording does not hold what the fix would change."""
    if misses[0].request.diagnosis.inferred or fix.place in _NOT_IN_THE_BODY:
        return None
    has_text = all(block.data for block in misses[0].new.blocks)
    if not has_text and fix.cause in ("tools_changed", "system_changed", "breakpoint_too_late"):
        return None
    if fix.cause in _MARKER_FIXES:
        return _MARKER_FIXES[fix.cause](service, misses)
    if fix.cause == "concurrent_write":
        advice = "Send one request first, and fan out the others after its first token."
        return [replace(each, waits=True) for each in service.requests], advice
    if fix.cause in ("model_changed", "scope_changed", "params_changed"):
        rewrites = steady_turns.hold_setting(service.requests, misses, fix.place)
        setting = f"`{fix.place}`" if fix.place else "workspace and upstream"
        advice = f"Keep the {setting} that a conversation began with."
    elif fix.cause == "messages_changed":
        rewrites = steady_turns.keep_history(service.requests, misses)
        advice = "Only append to history: send every earlier message as it was first sent."
    elif fix.kind is None:
        return None
    else:
        rewrites, advice = _steady_preamble(service.requests, fix, misses)
    return rewritten(service, rewrites), advice


def _steady_preamble(requests: Sequence[Request], fix: ProblemName, misses: Sequence[Pair]) -> tuple[Rewrites, str]:
    section, blocks = (TOOLS, "the tools") if fix.cause == "tools_changed" else (SYSTEM, "the system blocks")
    later = "after the last marker, in the newest message"
    if fix.kind in ("timestamp", "identifier"):
        span = "date or time" if fix.kind == "timestamp" else "identifier"
        advice = f"Take the {span} out of {fix.place} and send it {later}."
        return steady_blocks.move_volatile_spans(requests, misses, fix.kind), advice
    if fix.place is None and fix.kind == "reordered":
        return steady_blocks.sort_section(requests, section), f"Send {blocks}, and the keys in them, in a fixed order."
    if fix.place is None and section == TOOLS:
        return steady_blocks.unite_tools(requests, misses), "Send the same tools, all of them, from the first turn."
    if fix.place is None:
        advice = f"Send the system blocks that come and go {later}."
        return steady_blocks.move_extra_blocks(requests, misses, section), advice
    if fix.kind == "edited" and section == SYSTEM:
        return steady_blocks.move_edits(requests, misses), f"Keep {fix.place} fixed, and send what varies {later}."
    return steady_blocks.hold_blocks(requests, misses), f"Send {fix.place} byte for byte as it was first sent."
