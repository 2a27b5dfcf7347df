"""What the fix for one problem would save, from a replay of its service's latest requests."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from cachetop.changes.breakpoints import TTL_NAMES, Mark, SetTtl
from cachetop.domain.calls.verdict import Finding
from cachetop.domain.problems.problem import Problem, ProblemKey
from cachetop.domain.prompts.rules import ONE_HOUR
from cachetop.explain.advice.callers import ttl_setting
from cachetop.explain.advice.case import Case, load_case
from cachetop.explain.advice.causes import ENTRIES
from cachetop.explain.advice.diagnosis import diagnose
from cachetop.explain.own_servers import own_models
from cachetop.explain.problems.finding import find_problems
from cachetop.explain.savings import replays
from cachetop.explain.savings.hit_ratio import hit_ratio
from cachetop.explain.savings.plans import ROUGH, Prefill
from cachetop.explain.savings.replays import Window
from cachetop.explain.savings.service_replay import ServiceReplay
from cachetop.explain.savings.sizing import Asked, sizings
from cachetop.explain.wording import a_month, dollars, percent
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.whatif.options.menu import Option
from cachetop.whatif.options.plan import Step
from cachetop.whatif.remedies import KeepWarm, Remedy

_CENT = 0.01
_CLEARLY_DEARER = 0.005
"""The share of the service's spend by which a fix must cost more, since a replay is not exact."""


class Prediction(Struct, frozen=True, kw_only=True):
    """A replay of one problem's fix. Every figure is an estimate."""

    remedy: str
    """Such as `the fix`, `the 1h TTL`, `keep-warm pings` or `these steps`."""
    hit_ratio: float | None
    """Of the problem's service, with the fix made."""
    saving: float
    """Dollars on the replayed requests. Negative where the fix costs more."""
    usd_per_month: float | None = None
    """None once the problem has stopped, below a cent, or with under an hour of traffic."""
    extent: str = ""
    """Which requests were replayed, if not all, such as "over the latest 1,000 requests"."""
    caveat: str = ""
    leave_it: str | None = None
    """Where the fix is not worth making, the advice that takes its place."""
    advice: str | None = None
    """The words for what was priced, where one miss could not have told it."""
    findings: tuple[Finding, ...] = ()
    """Those whose paths the advice may name."""
    is_enough: bool = True
    """Most of the lost tokens would be read."""
    prefill: Prefill | None = None
    """What it spares a server with no price, in place of dollars."""

    @property
    def amount(self) -> str:
        """Such as "~$310 a month saved", or "~$3.90 saved" where there is no monthly figure."""
        if self.prefill:
            return f"{self.prefill} saved"
        saving = self.saving if self.usd_per_month is None else self.usd_per_month
        size = dollars(abs(saving), estimated=True) if self.usd_per_month is None else a_month(abs(saving))
        return f"{size} {'saved' if saving >= 0 else 'dearer'}"

    @property
    def phrase(self) -> str:
        """Such as "with the fix: hit ratio ~94.1%, ~$310 a month saved"."""
        extent = f" {self.extent}" if self.extent and self.usd_per_month is None else ""
        caveat = f" ({self.caveat})" if self.caveat else ""
        return f"with {self.remedy}: hit ratio ~{percent(self.hit_ratio)}, {self.amount}{extent}{caveat}"


class Predictor:
    """Replays the latest requests of each service that it is asked about, once."""

    def __init__(self, queries: Queries, chosen: Filter, most: int, problems: Sequence[Problem] | None = None) -> None:
        """`most` is the requests in one replay. `problems` are the chosen ones', where the caller has found them."""
        self._queries, self._chosen, self._most, self._problems = queries, chosen, most, problems
        self._latest: dict[str | None, Window] = {}
        self.replayed: dict[tuple[str | None, Window], ServiceReplay | None] = {}

    def latest(self, service: str | None) -> ServiceReplay | None:
        """None where none of its requests has both a price and cache counts."""
        return self._replay(service, self._latest_window(service))

    def predict(self, key: ProblemKey) -> Prediction | None:
        """None where the problem has no fix that can be priced, or that its caller could make."""
        queries, traffic = self._queries, replays.service_traffic(self._chosen, key.service)
        last_miss = queries.newest(replace(traffic, problem=key), 1)
        if not last_miss or (case := load_case(queries, last_miss[0].id)) is None or not _may_act(case, key):
            return None
        window = replays.window_around(queries, traffic, case.record, self._latest_window(key.service), self._most)
        replay = self._replay(key.service, window)
        option = replay and replay.menu.answer(key, can_ping=not case.agent)
        return _prediction(replay, option, is_agent=bool(case.agent)) if replay and option else None

    def _latest_window(self, service: str | None) -> Window:
        if service not in self._latest:
            traffic = replays.service_traffic(self._chosen, service)
            self._latest[service] = replays.latest_requests(self._queries, traffic, self._most)
        return self._latest[service]

    def _replay(self, service: str | None, window: Window) -> ServiceReplay | None:
        if (service, window) not in self.replayed:
            queries, traffic = self._queries, replays.service_traffic(self._chosen, service)
            problems = self._problems or find_problems(queries, traffic, located=False, patterns=False)
            replay = replays.replay_of(queries, window.filter)
            found = (
                ServiceReplay(queries, traffic, window, replay, service, problems)
                if service in replay.services
                else None
            )
            self.replayed[service, window] = found
        return self.replayed[service, window]


def predict_fix(queries: Queries, chosen: Filter, key: ProblemKey) -> Prediction | None:
    """Replays one problem's fix."""
    predictor = Predictor(queries, chosen, replays.MOST_REPLAYED_BESIDE_A_PROBLEM)
    return predictor.predict(key) or _on_own_server(queries, chosen, key)


def _on_own_server(queries: Queries, chosen: Filter, key: ProblemKey) -> Prediction | None:
    """Its services share one cache, so the figures are those of all its traffic. An eviction has no fix but a plan."""
    traffic = replace(replays.service_traffic(chosen, None), session=None)
    models = own_models(queries, replace(traffic, problem=key))[:1]
    problems = find_problems(queries, traffic, located=False, patterns=False) if models else []
    for server in sizings(queries, traffic, models, problems, replays.MOST_OF_A_SERVER, Asked()):
        if key.cause == "evicted" and (plan := server.plan) and plan.spared and plan.hit_ratios:
            remedy, ratio, saving, spared = "the server's plan", plan.hit_ratios[1], plan.saving, plan.spared
        elif option := next((each for each in server.options if each.mends(key)), None):
            remedy, ratio, saving = "the fix", option.hit_ratio, -option.effect.dollars
            spared = Prefill(option.effect.spared, option.seconds)
        else:
            return None
        if spared.tokens > 0:
            return Prediction(
                remedy=remedy, hit_ratio=ratio, saving=saving, prefill=None if server.is_priced else spared,
                caveat="for the whole server" if server.capacity else ROUGH,
            )  # fmt: skip
    return None


def _may_act(case: Case, key: ProblemKey) -> bool:
    """All that an agent's user can change about the requests is their TTL, and not with every agent."""
    if case.agent:
        return key.cause == "ttl_expired" and case.ttl != ONE_HOUR and bool(ttl_setting(case.call))
    return (diagnosis := diagnose(case)) is not None and diagnosis.whose != "provider"


def _prediction(replay: ServiceReplay, option: Option, *, is_agent: bool) -> Prediction:
    alone = _priced(replay, option, replay.monthly(option, option.saving, len(replay.service.requests)))
    if is_agent:
        return replace(alone, is_enough=False)
    if (option.is_partial or option.saving <= 0) and (steps := _steps_with(replay, option)):
        advice = [replay.advice(step.option) for step in steps]
        words = " ".join(f"({number}) {each.fix}" for number, each in enumerate(advice, 1))
        together = _priced(replay, steps[-1].option, replay.monthly_of_plan())
        findings = tuple(each.finding for each in advice if each.finding)
        return replace(together, remedy="these steps", advice=f"No one change is enough. {words}", findings=findings)
    # A change of code is the same for each of its misses, and is worded to fit the one at hand.
    advice_words = None if isinstance(option.change, Remedy) else replay.advice(option).fix
    if isinstance(option.change, SetTtl | KeepWarm) and option.effect.read <= 0:
        return replace(alone, is_enough=False, leave_it=leave_it(replay, option))
    return replace(alone, advice=advice_words, is_enough=not option.is_partial, leave_it=leave_it(replay, option))


def _steps_with(replay: ServiceReplay, option: Option) -> list[Step]:
    """The service's plan, if it has several steps, saves more, and mends this fault among others."""
    steps, fault = replay.steps, option.fault
    if fault is None or len(steps) < 2 or steps[-1].option.saving <= option.saving:
        return []
    if fault.remedy.action in ("mark", "lengthen_ttl"):
        return steps if any(isinstance(step.option.change, Mark | SetTtl) for step in steps) else []
    return steps if any(step.option.fault and step.option.fault.remedy == fault.remedy for step in steps) else []


def _priced(replay: ServiceReplay, option: Option, monthly: float | None) -> Prediction:
    baseline = replays.service_totals(replay.queries, replay.window.filter, replay.name)
    change = option.change
    ttl = f"the {TTL_NAMES[change.ttl]} TTL" if isinstance(change, SetTtl) else "the fix"
    return Prediction(
        remedy="keep-warm pings" if isinstance(change, KeepWarm) else ttl,
        hit_ratio=hit_ratio(baseline, option.effect),
        saving=option.saving,
        usd_per_month=monthly if abs(monthly or 0) >= _CENT else None,
        extent=replay.window.extent(baseline.requests),
        caveat="estimated from lost tokens" if option.estimated else "" if replay.is_trusted else ROUGH,
    )


def leave_it(replay: ServiceReplay, option: Option) -> str | None:
    """The advice where a trusted replay shows that a fix costs more than it saves, and its cause has a reason why."""
    reason = option.fault and ENTRIES[option.fault.remedy.cause].dearer
    is_dearer = -option.saving > replay.service.spend * _CLEARLY_DEARER
    can_tell = replay.shows_lifetimes or not isinstance(option.change, SetTtl | KeepWarm)
    if not (reason and is_dearer and can_tell and replay.is_trusted and replay.is_all_priced):
        return None
    extent = replay.window.extent(len(replay.service.requests))
    extra = " ".join(filter(None, (dollars(-option.saving, estimated=True), "more", extent)))
    return f"Leave it: {reason}. In a replay, avoiding these misses costs {extra}."
