"""One service's replay, with what the history says of it: who calls, which problems have stopped, and how often."""

from collections.abc import Sequence
from functools import cached_property

from cachetop.changes.breakpoints import Mark
from cachetop.domain.calls.verdict import TTL_PATH
from cachetop.domain.problems.problem import Problem
from cachetop.explain.advice.callers import agent_of, ttl_setting
from cachetop.explain.advice.diagnosis import Diagnosis
from cachetop.explain.savings import replays
from cachetop.explain.savings.option_advice import advice_for
from cachetop.explain.savings.replays import Window
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.whatif.options.faults import Fault
from cachetop.whatif.options.menu import Menu, Option
from cachetop.whatif.options.placement import ttls_to_try
from cachetop.whatif.options.plan import Freedom, Replays, Step, plan_for
from cachetop.whatif.simulator.replay import Replay, Service

COLOURS_THE_TRAFFIC = 0.1
"""A problem that has stopped, and wasted this share of the spend, makes its time unlike the service's present."""


class ServiceReplay:
    def __init__(
        self, queries: Queries, chosen: Filter, window: Window, replay: Replay, name: str | None,
        problems: Sequence[Problem],
    ) -> None:  # fmt: skip
        self.queries, self._chosen, self.window, self.name = queries, chosen, window, name
        self.service, self.is_trusted = replay.services[name], replay.calibration.is_trusted
        self.is_all_priced = not replay.unpriced
        self._problems = {problem.key: problem for problem in problems if problem.key.service == name}
        self.shows_lifetimes = replays.shows_lifetimes(queries, window)
        self.menu = Menu(self.service, ttls_to_try(self.service, shows_lifetimes=self.shows_lifetimes))

    def advice(self, option: Option) -> Diagnosis:
        return advice_for(self.queries, self.service, option)

    def monthly(self, option: Option, saving: float, requests: int) -> float | None:
        """A change's saving on so many requests, at the rate of the waste that it ends, or else of the requests.

        It has the sign of the saving. None for a problem that has stopped, or with too little to go by.
        """
        if not self.window.is_latest:
            return None
        fault = self._seen_fault(option)
        if fault is None:
            return self._requests_a_month and saving / requests * self._requests_a_month
        rates = {
            key: rate for key in fault.problems if key in self._problems and (rate := self._problems[key].usd_per_month)
        }
        wasted = fault.wasted_by(rates)
        return saving * sum(rates.values()) / wasted if wasted * 2 > fault.wasted_by(fault.problems) else None

    def monthly_of_plan(self) -> float | None:
        """The sum of its steps, if those that have a figure are most of the saving."""
        rates = [
            (step.saving, self.monthly(step.option, step.saving, len(self.present.requests))) for step in self.steps
        ]
        known = sum(saving for saving, rate in rates if rate is not None)
        return sum(rate or 0 for _, rate in rates) if known * 2 > sum(saving for saving, _ in rates) else None

    def _seen_fault(self, option: Option) -> Fault | None:
        """The recorded misses that a change ends. A longer life for entries ends the expiries."""
        if option.fault:
            return next((fault for fault in self.menu.faults if fault.remedy == option.fault.remedy), None)
        expiries = (fault for fault in self.menu.faults if fault.remedy.action == "lengthen_ttl")
        change, long = option.change, self.menu.ttls[1:]
        lasts_longer = not isinstance(change, Mark) or any(ttl in long for _, ttl in change.places)
        return next(expiries, None) if lasts_longer and option.effect.read > 0 else None

    @cached_property
    def _requests_a_month(self) -> float | None:
        return replays.requests_a_month(self.queries, self._chosen, self.name)

    @cached_property
    def present(self) -> Service:
        """The service since it last changed much. Breakpoints that suited a fault would not suit its fix."""
        limit, latest = self.service.spend * COLOURS_THE_TRAFFIC, self.service.requests[-1].start
        stopped = (fault for fault in self.menu.faults if self._has_stopped(fault))
        ends = [fault.last_miss for fault in stopped if fault.wasted_by(fault.problems) > limit]
        return self.service.after(max(ends)) if ends and max(ends) < latest else self.service

    @cached_property
    def steps(self) -> list[Step]:
        """The plan for `present`."""
        return self.steps_in(Replays(self.present))

    def steps_in(self, replays: Replays) -> list[Step]:
        """The same, for a caller that needs the edited requests too, and so keeps the `replays` of `present`."""
        return plan_for(replays, self._freedom) if self._freedom else []

    @property
    def can_apply(self) -> bool:
        return self._freedom is not None and self._freedom.can_apply

    @cached_property
    def _freedom(self) -> Freedom | None:
        requests, ttls = self.present.requests, tuple(self.menu.ttls)
        call = requests[-1].call
        left_out = {key for fault in self.menu.faults if not self._is_open(fault) for key in fault.problems}
        is_gemini = call.provider in ("google", "vertex") and "gemini" in (call.model or "")
        if not agent_of(call):
            return Freedom(ttls, can_apply=not is_gemini, left_out=left_out)
        if ttl_setting(call):
            return None  # Its own settings make its plan.
        is_recorded = call.prompt is not None and not call.details.reshaped and not is_gemini
        return Freedom(ttls, can_edit_code=False, left_out=left_out) if is_recorded else None

    def _has_stopped(self, fault: Fault) -> bool:
        """Expiries and fan-outs come and go with the traffic, and so are never over."""
        known = [key for key in fault.problems if key in self._problems]
        is_code = fault.remedy.cause not in ("ttl_expired", "concurrent_write")
        are_over = bool(known) and all(self._problems[key].stopped for key in known)
        return is_code and are_over and not fault.is_still_sent(self.service)

    def _is_open(self, fault: Fault) -> bool:
        """Whether it goes on, and the reader can mend it."""
        if self._has_stopped(fault):
            return False
        if fault.remedy.action != "look_into":
            return True
        if fault.remedy.cause in ("ttl_expired", "below_minimum") and fault.remedy.place != TTL_PATH:
            return False
        return self.advice(Option(change=fault.remedy, fault=fault)).whose == "yours"
