"""The best set of changes for a service, replayed together, since one fault hides another."""

from collections.abc import Collection, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from cachetop.changes.breakpoints import Mark, SetTtl
from cachetop.changes.losing import is_losing
from cachetop.domain.problems.problem import ProblemKey
from cachetop.whatif.edits.edit import edited
from cachetop.whatif.options.faults import Fault, faults_in, in_prompt_order, judged_again
from cachetop.whatif.options.menu import Option
from cachetop.whatif.options.placement import SEARCHED_REQUESTS, best_caching
from cachetop.whatif.remedies import Change, Remedy
from cachetop.whatif.simulator.replay import Service
from cachetop.whatif.simulator.requests import Effect

WORTH_A_STEP = 0.01
"""The share of a service's spend that a step must save. A replay is not exact enough to promise less."""
_MOST_FIXES = 6
"""Each takes a replay and a search of its own. A program with more faults finds the rest in its next plan."""
Changes = tuple[Change, ...]


class Freedom(NamedTuple):
    """What a plan may ask of one service."""

    ttls: tuple[int, ...]
    can_edit_code: bool = True
    can_apply: bool = True
    """cachetop can edit its requests."""
    left_out: Collection[ProblemKey] = ()
    """Problems that have stopped, or that are someone else's."""


class Step(NamedTuple):
    option: Option
    """With the effect of this step and all before it."""
    saving: float
    """What it adds. One that pays only with a later step has 0, and that step has what they save together."""
    alone: float
    """What it adds if the later steps are not taken."""
    automatic: bool
    """cachetop can apply it now. Breakpoints that pay only after a change of code, or too late, are not."""


def plan_for(whole: "Replays", freedom: Freedom) -> list[Step]:
    """The automatic steps come first, and never cost more than they save. Empty where nothing is worth a step."""
    service = whole.service
    is_long = len(service.requests) > SEARCHED_REQUESTS and any(request.prompt for request in service.requests)
    search = _Search(Replays(service.sending(service.requests[-SEARCHED_REQUESTS:])) if is_long else whole, freedom)
    early, late = search.best()
    if whole.saving(early) < 0:
        early, late = (), (*early, *late)
    changes = (*early, *late)
    if (total := whole.saving(changes)) <= service.spend * WORTH_A_STEP:
        return []
    steps, shown = [], 0.0
    for count, change in enumerate(changes, 1):
        fault, so_far = search.faults.get(change), whole.saving(changes[:count])
        option = Option(
            change=change, effect=whole.effect(changes[:count]), fault=fault, estimated=change in search.estimates
        )
        saving = min(total, max(shown, so_far)) - shown
        steps.append(Step(option, saving, so_far - whole.saving(changes[: count - 1]), count <= len(early)))
        shown += saving
    return steps


def _may_be_a_leftover(fault: Fault) -> bool:
    """One edit that shows only after a fix may be what the fix left of a line, against a release that never had it."""
    return len(fault.losers) == 1 and fault.remedy.action in ("move_edit", "hold_text")


class Replays:
    """One service after any series of changes. Each series is replayed once."""

    def __init__(self, service: Service) -> None:
        self.service, self._unchanged = service, service.effect()
        self.judged = cache(lambda changes: judged_again(self.after(changes)))
        self._after, self.effect = cache(self._edited), cache(self._effect)

    def after(self, changes: Changes) -> Service:
        """Breakpoints are placed last, as they are on a request that the changed code has built."""
        return self._after(tuple(sorted(changes, key=lambda change: isinstance(change, Mark | SetTtl))))

    def saving(self, changes: Changes) -> float:
        return 0.0 - self.effect(changes).dollars

    def would_be_stopped(self, changes: Changes) -> bool:
        """Whether `--apply` would give these changes up before they pay, as a long TTL's dearer writes can make it."""
        edited, unedited = (accumulate(each.input_costs()) for each in (self.after(changes), self.service))
        return any(is_losing(calls, *costs) for calls, costs in enumerate(zip(edited, unedited, strict=True), 1))

    def _edited(self, changes: Changes) -> Service:
        if not changes:
            return self.service
        earlier, last = changes[:-1], changes[-1]
        return edited(self.judged(earlier) if isinstance(last, Remedy) else self._after(earlier), last)

    def _effect(self, changes: Changes) -> Effect:
        return self.after(changes).effect() - self._unchanged if changes else Effect()


class _Search:
    def __init__(self, replays: Replays, freedom: Freedom) -> None:
        self._replays, self._freedom = replays, freedom
        self._worthwhile = replays.service.spend * WORTH_A_STEP
        self._caching = cache(self._best_caching)
        self.faults: dict[Change, Fault] = {}
        self.estimates: set[Change] = set()

    def best(self) -> tuple[Changes, Changes]:
        """The steps that cachetop can apply now, and the rest."""
        fixes = self._worth_making(self._fixes())
        early = tuple(change for change in fixes if self._freedom.can_apply and not isinstance(change, Remedy))
        by_hand = tuple(change for change in fixes if change not in early)
        final = self._caching(fixes)
        if not self._freedom.can_apply:
            return (), self._in_best_order((), by_hand, final)
        if not by_hand and not self._replays.would_be_stopped((*early, *final)):
            return (*early, *final), ()
        # To give up caching now, and take it up again after the change of code, would be no step forward.
        ttls = self._freedom.ttls
        choices = ((), final, self._caching(early, False), self._caching(early, False, ttls[:1]))
        safe = (each for each in choices if not each or not self._replays.would_be_stopped((*early, *each)))
        first = max(safe, key=lambda each: self._adds(early, each) - self._worthwhile * bool(each))
        last = () if first == final else self._caching((*fixes, *first))
        return (*early, *first), self._in_best_order((*early, *first), by_hand, last)

    def _fixes(self) -> Changes:
        """Mends the first fault and looks again, until none is left."""
        fixes: Changes = ()
        tried: set[Remedy] = set()
        while len(fixes) < _MOST_FIXES:
            service = self._replays.judged(fixes)
            faults = (each for each in in_prompt_order(faults_in(service)) if each.remedy not in tried)
            faults = (each for each in faults if not (fixes and _may_be_a_leftover(each)))
            if (fault := next(filter(self._is_open, faults), None)) is None:
                break
            tried.add(fault.remedy)
            change = fault.change(service)
            if change not in fixes and (self._freedom.can_edit_code or not isinstance(change, Remedy)):
                fixes, self.faults[change] = (*fixes, change), fault
                self.estimates.update([change] if fault.is_estimated(service) else ())
        return fixes

    def _is_open(self, fault: Fault) -> bool:
        """The search for breakpoints and TTLs answers their faults."""
        if fault.remedy.action in ("mark", "lengthen_ttl") or set(fault.problems) <= set(self._freedom.left_out):
            return False
        if fault.remedy.action == "look_into" and any(request.judged for request in fault.losers):
            return False  # Only a real bill is evidence of it.
        return sum(request.verdict.wasted for request in fault.losers) > self._worthwhile

    def _worth_making(self, fixes: Changes) -> Changes:
        """Without those that add too little, or cost more, as a history that is never trimmed can."""
        for remedy in reversed(fixes):
            rest = tuple(other for other in fixes if other != remedy)
            if self._best_saving(fixes) - self._best_saving(rest) <= self._worthwhile:
                fixes = rest
        return fixes

    def _best_saving(self, fixes: Changes) -> float:
        return self._replays.saving((*fixes, *self._caching(fixes)))

    def _best_caching(self, before: Changes, may_give_up: bool = True, ttls: Sequence[int] = ()) -> Changes:
        change = best_caching(self._replays.after(before), ttls or self._freedom.ttls, may_give_up=may_give_up)
        return (change,) if change and self._adds(before, (change,)) > self._worthwhile else ()

    def _adds(self, before: Changes, more: Changes) -> float:
        return self._replays.saving((*before, *more)) - self._replays.saving(before)

    def _in_best_order(self, before: Changes, fixes: Changes, caching: Changes) -> Changes:
        """The breakpoints go where the most steps pay by themselves, and else last."""

        def paying(order: Sequence[Change]) -> int:
            savings = [self._replays.saving((*before, *order[:count])) for count in range(len(order) + 1)]
            return sum(
                (later > earlier + self._worthwhile) - (later < earlier - self._worthwhile)
                for earlier, later in pairwise(savings)
            )

        return max(((*fixes[:at], *caching, *fixes[at:]) for at in range(len(fixes), -1, -1)), key=paying)
