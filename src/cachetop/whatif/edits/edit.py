"""Makes any change on a service's requests."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from cachetop.changes.breakpoints import Mark, SetTtl
from cachetop.changes.cache_key import SetCacheKey
from cachetop.changes.tool_order import SortTools
from cachetop.whatif.edits import automatic, pings, questions, steady_blocks, steady_turns
from cachetop.whatif.edits.rewriting import Pair, pairs_in
from cachetop.whatif.remedies import Action, Change, KeepWarm, Remedy, remedy_for
from cachetop.whatif.simulator.replay import Service
from cachetop.whatif.simulator.requests import Breakpoint, Prefix, Request

EDITS: dict[Action, Callable[[Service, Remedy, Sequence[Pair]], Service]] = {
    "move_span": steady_blocks.move_volatile_spans,
    "move_edit": steady_blocks.move_edits,
    "move_blocks": steady_blocks.move_extra_blocks,
    "send_all_blocks": steady_blocks.send_all_blocks,
    "hold_text": steady_blocks.hold_blocks,
    "sort_blocks": steady_blocks.sort_section,
    "keep_history": steady_turns.keep_history,
    "hold_setting": steady_turns.hold_setting,
    "hold_key": steady_turns.hold_setting,
    "wait": steady_turns.wait_for_the_writer,
    "split_question": questions.split_question,
}
_NEED_TEXT = ("move_span", "move_edit", "send_all_blocks", "split_question")


def edited(service: Service, change: Change) -> Service:
    """The service as it would have been with the change. A `Remedy` goes by the verdicts that its requests have."""
    match change:
        case Mark() | SetTtl():
            return automatic.with_breakpoints(service, change)
        case SortTools():
            return automatic.with_sorted_tools(service, change)
        case SetCacheKey():
            return automatic.with_cache_key(service, change)
        case KeepWarm():
            return pings.with_pings(service, change)
    losers = [request for request in service.requests if remedy_of(request) == change]
    names, misses = {request.call.id for request in losers}, replayable(service, change, losers)
    if not misses:
        return service.sending(_as_if_read(each) if each.call.id in names else each for each in service.requests)
    return EDITS[change.action](service.unbound(lambda request: request.call.id in names), change, misses)


def remedy_of(request: Request) -> Remedy | None:
    """A change also mends the losses of its kind that were too small to count as misses."""
    finding = request.verdict.finding
    if finding is None or not request.verdict.lost or finding.cause in ("unexplained", "compaction"):
        return None
    return None if request.verdict.is_of_a_server else remedy_for(finding, request.prompt, request.rules)


def replayable(service: Service, remedy: Remedy, losers: Sequence[Request]) -> list[Pair]:
    """Its misses, each with its baseline. Empty where the recording does not hold what the change would edit."""
    names = {request.call.id for request in losers if not request.call.details.reshaped}
    pairs = pairs_in(service.requests) if remedy.action in EDITS and any(each.prompt for each in losers) else ()
    misses = [pair for pair in pairs if pair.request.call.id in names]
    if remedy.action in _NEED_TEXT:
        misses = [miss for miss in misses if all(block.data for block in miss.new.blocks)]
    return misses if len(misses) * 2 > len(losers) else []


def _as_if_read(request: Request) -> Request:
    """The estimate for a miss that cannot be edited: it reads the tokens that it lost."""
    if not request.verdict.missed:
        return request
    floor, breakpoints = min(request.unchanged.read + request.verdict.lost, request.tokens), request.breakpoints
    if not breakpoints or breakpoints[-1].tokens < floor:
        breakpoints = (*breakpoints, Breakpoint(Prefix(Prefix(tokens=0), tokens=floor), floor, request.rules.ttl))
    return replace(request, breakpoints=breakpoints, floor=floor, ceiling=None, minimum=min(request.minimum, floor))
