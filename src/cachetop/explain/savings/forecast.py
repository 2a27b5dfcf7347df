"""Every change that `cachetop whatif` prices, each with its advice and what it would save a month."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from cachetop.domain.problems.totals import Totals
from cachetop.explain.advice.callers import agent_of, agent_one_hour
from cachetop.explain.advice.case import load_case
from cachetop.explain.advice.causes import label
from cachetop.explain.advice.diagnosis import diagnose
from cachetop.explain.advice.switches import switches_of
from cachetop.explain.problems.finding import find_problems
from cachetop.explain.savings import replays
from cachetop.explain.savings.predictions import leave_it
from cachetop.explain.wording import UNKNOWN, plural
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.whatif.options.lifetimes import Payback, payback
from cachetop.whatif.options.menu import options_for
from cachetop.whatif.options.option import Option
from cachetop.whatif.simulator.replay import Calibration, Replay, Service

MOST_REPLAYED = 200_000
_TITLES = {
    "ttl_5m": "5m TTL",
    "ttl_1h": "1h TTL",
    "keep_warm": "keep-warm pings",
    "no_cache": "no caching",
    "best_breakpoints": "best breakpoints",
}
_ESTIMATE = "This is an estimate from lost tokens, not a replay."
_NO_TEXT = "Your database role may not read prompt text, so fixes that change text are estimated and not replayed."
_PARTIAL = "Most of the lost tokens would still not be read: something else breaks the same prefix."


class PricedChange(Struct, frozen=True, kw_only=True):
    """One change to one service. Its strings may hold logged text."""

    change: str
    service: str | None
    path: str | None
    title: str
    advice: str
    hit_ratio: float | None
    """Of all the chosen traffic with this change made, as is `spend`."""
    spend: float
    saving: float
    usd_per_month: float | None
    """The saving at the rate of the service's latest day. None for a problem that has stopped, or under an hour."""


class ServiceFacts(Struct, frozen=True):
    requests: int
    payback: Payback


class Forecast(Struct, frozen=True, kw_only=True):
    baseline: Totals
    calibration: Calibration
    services: dict[str | None, ServiceFacts]
    changes: list[PricedChange]
    """The cheapest first."""
    notes: list[str]
    """What the changes leave out. They may hold logged text."""

    @property
    def distrust(self) -> str | None:
        """A warning where the unchanged replay is too far from the bills."""
        if self.calibration.is_trusted:
            return None
        return (
            f"The replay reproduces too few billed reads ({self.calibration.reproduced:,} of {self.calibration.of:,}) "
            "to trust these predictions. Is traffic missing from the recording, or is a gateway in between?"
        )


def forecast(queries: Queries, chosen: Filter) -> Forecast:
    """Replays the chosen traffic once for each change that applies to each of its services."""
    baseline = queries.totals(chosen)
    window = replays.Window(chosen)
    if baseline.requests > MOST_REPLAYED:
        window = replays.latest_requests(queries, chosen, MOST_REPLAYED)
    replay = replays.replay_of(queries, window.filter)
    problems = find_problems(queries, chosen, located=False, patterns=False)
    ongoing = {problem.key for problem in problems if not problem.stopped}
    changes = []
    for name, service in replay.services.items():
        options = list(options_for(service))
        months = replays.monthly_savings(queries, chosen, window, name, options)
        for option, monthly in zip(options, months, strict=True):
            advice = _fix_advice(queries, option) if option.problems else _caller_advice(option, service)
            if advice is None:
                continue
            has_stopped = option.problems and ongoing.isdisjoint(option.problems)
            changes.append(
                PricedChange(
                    change=option.change,
                    service=name,
                    path=option.path,
                    title=_title(option),
                    advice=advice,
                    hit_ratio=replays.hit_ratio(baseline, option),
                    spend=(baseline.spend or 0.0) - option.saving,
                    saving=option.saving,
                    usd_per_month=None if has_stopped else monthly,
                )
            )
    cut = [f"Only the latest {MOST_REPLAYED:,} requests were changed; the rest count as billed."]
    return Forecast(
        baseline=baseline,
        calibration=replay.calibration,
        services={name: ServiceFacts(len(each.requests), payback(each)) for name, each in replay.services.items()},
        changes=sorted(changes, key=lambda change: round(-change.saving, 9)),
        notes=[*(cut if window.is_cut else ()), *_left_out(replay), *(() if queries.can_read_text else (_NO_TEXT,))],
    )


def _title(option: Option) -> str:
    if not option.problems:
        return _TITLES[option.change]
    costliest = option.problems[0]
    return f"fix: {label(costliest.cause, costliest.kind, option.path)}"


def _fix_advice(queries: Queries, option: Option) -> str | None:
    """The fix that `why` gives for the latest miss, and what the replay adds to it. None if it is the provider's."""
    case = load_case(queries, option.example) if option.example else None
    note = _ESTIMATE if option.estimated else _PARTIAL if option.is_partial else ""
    if not (case and (diagnosis := diagnose(case))):
        return note
    if diagnosis.whose == "provider":
        return None
    advice = leave_it(case.record, option) if option.saving < 0 and not (case.agent or diagnosis.second) else None
    return advice or " ".join(filter(None, (diagnosis.fix, note)))


def _caller_advice(option: Option, service: Service) -> str:
    """The replay's advice names the API's fields. A framework or an agent has other means, or none."""
    latest = service.requests[-1]
    call, options = latest.call, switches_of(latest.call, latest.rules)
    if option.saving <= 0 and option.advice.startswith("No change"):
        return option.advice
    if agent := agent_of(call):
        if (setting := agent_one_hour(call)) and option.change == "ttl_1h":
            return f"{option.advice} {agent} asks for it with {setting}."
        if not (setting and option.change == "ttl_5m"):
            return f"{option.advice} {agent} builds the requests, so this is for its makers."
    if options and options.one_hour and option.change == "ttl_1h":
        return f"{option.advice} In {options.name}, use {options.one_hour}."
    return option.advice


def _left_out(replay: Replay) -> Iterator[str]:
    requests = [request for service in replay.services.values() for request in service.requests]
    tunable = [request for request in requests if request.is_tunable]
    if replay.unpriced:
        names = _some(model or UNKNOWN for model in replay.unpriced)
        yield f"Left out, with no price: {plural(replay.unpriced.total(), 'request')} ({names}). See prices.toml."
    if replay.unreported:
        yield f"Left out, with no cache counts to replay: {plural(replay.unreported, 'request')}."
    if fixed := [request.call.model or UNKNOWN for request in requests if not request.is_tunable]:
        yield (
            f"TTLs, pings, breakpoints and no caching do not apply to {plural(len(fixed), 'request')} "
            f"({_some(fixed)}): only fixes are priced there."
        )
    if untimed := sum(request.call.ts is None for request in tunable):
        yield f"Nothing expires among the {plural(untimed, 'request')} with no time, so no TTL can be judged on them."
    if bodiless := sum(request.prompt is None for request in tunable):
        yield (
            f"No prompt bytes for {plural(bodiless, 'request')}: their prefixes are inferred from counts, "
            "and no breakpoint can be placed. `cachetop run -- COMMAND` captures the bytes."
        )


def _some(names: Iterable[str]) -> str:
    return ", ".join(sorted(set(names))[:5])
