"""Every single change that applies to a service, each priced alone."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from cachetop.changes.breakpoints import NO_CACHING, TTL_NAMES, Mark, SetTtl
from cachetop.domain.problems.problem import ProblemKey
from cachetop.whatif.edits.edit import edited
from cachetop.whatif.edits.pings import best_pings
from cachetop.whatif.options.faults import Fault, faults_in
from cachetop.whatif.options.placement import best_breakpoints, ttls_on_offer
from cachetop.whatif.remedies import Change, KeepWarm, change_for
from cachetop.whatif.simulator.replay import Service
from cachetop.whatif.simulator.requests import Effect


class Option(Struct, frozen=True, kw_only=True):
    """A change, and what it does to the bill."""

    change: Change
    effect: Effect = Effect()
    fault: Fault | None = None
    """What it mends, for a change that answers one."""
    estimated: bool = False
    """There were no bytes to edit and replay."""

    @property
    def saving(self) -> float:
        return 0.0 - self.effect.dollars

    @property
    def name(self) -> str:
        """Its `change` in JSON."""
        if self.fault:
            return f"fix:{self.fault.problems[0].cause}"
        if isinstance(self.change, SetTtl):
            return f"ttl_{TTL_NAMES[self.change.ttl]}"
        if isinstance(self.change, KeepWarm):
            return "keep_warm"
        return "no_cache" if self.change is NO_CACHING else "best_breakpoints"

    @property
    def is_partial(self) -> bool:
        """Most of the lost tokens would still not be read, since something else breaks the same prefix."""
        return self.fault is not None and self.effect.read * 2 < self.fault.lost


class Menu:
    """One service's options. Each is worked out when it is asked for."""

    def __init__(self, service: Service, ttls: Sequence[int]) -> None:
        self.service, self.ttls = service, ttls
        self.faults = faults_in(service)

    def all(self) -> Iterator[Option]:
        """The fix for each of its problems, then the changes of TTL and of breakpoints."""
        for fault in self.faults:
            is_problem = fault.remedy.cause != "below_minimum" and any(each.verdict.missed for each in fault.losers)
            # The TTLs and the pings below answer an expiry.
            option = None if fault.remedy.cause == "ttl_expired" else self._fix(fault)
            if option and (is_problem or (option.saving > 0 and not option.estimated)):
                yield option
        if self._has_times:
            yield from (self._priced(SetTtl(ttl)) for ttl in ttls_on_offer(self.service))
        if self._can_ping:
            yield self._priced(best_pings(self.service))
        if any(request.is_tunable for request in self.service.requests):
            yield self._priced(NO_CACHING)
        if self._breakpoints:
            option = self._priced(self._breakpoints)
            yield option if option.saving >= 0 else Option(change=Mark(()))

    def answer(self, problem: ProblemKey, *, can_ping: bool = True) -> Option | None:
        """The change for one problem, chosen on all its misses. An expiry gets pings only if no TTL pays."""
        fault = next((each for each in self.faults if problem in each.problems), None)
        if fault is None or fault.remedy.cause != "ttl_expired":
            return fault and self._fix(fault)
        if fault.remedy.action != "lengthen_ttl" or not self._has_times:
            return None
        longer = self._priced(SetTtl(ttls_on_offer(self.service)[-1]), fault)
        if longer.saving > 0 or not (can_ping and self._can_ping):
            return longer
        return max(longer, self._priced(best_pings(self.service), fault), key=lambda option: option.saving)

    @property
    def _has_times(self) -> bool:
        return any(request.rules.marked and request.call.ts for request in self.service.requests)

    @property
    def _can_ping(self) -> bool:
        return any(request.is_tunable and request.call.ts for request in self.service.requests)

    @cached_property
    def _breakpoints(self) -> Mark | None:
        return best_breakpoints(self.service, self.ttls)

    def _fix(self, fault: Fault) -> Option | None:
        if fault.remedy.action != "mark":
            return self._priced(fault.change(self.service), fault, estimated=fault.is_estimated(self.service))
        if self._breakpoints and self._breakpoints.places:
            return self._priced(self._breakpoints, fault)
        if fault.remedy.cause == "below_minimum":
            return None
        if not self._breakpoints:
            return self._priced(fault.remedy, fault, estimated=True)
        # No breakpoint pays. This is the one that the miss suggests, with what it would cost.
        miss = fault.example
        earlier = next((each.prompt for each in self.service.requests if each.call.id == miss.against), None)
        assert miss.verdict.finding is not None
        return self._priced(change_for(miss.verdict.finding, earlier, miss.prompt, miss.rules), fault)

    def _priced(self, change: Change, fault: Fault | None = None, *, estimated: bool = False) -> Option:
        return Option(change=change, effect=edited(self.service, change).effect(), fault=fault, estimated=estimated)
