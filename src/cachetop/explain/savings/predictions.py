"""What the fix for one problem would save, from a replay of its service's latest requests."""

from msgspec import Struct
from msgspec.structs import replace

from cachetop.domain.calls.verdict import TTL_PATH
from cachetop.domain.problems.problem import ProblemKey
from cachetop.domain.prompts.rules import ONE_HOUR
from cachetop.explain.advice.callers import agent_one_hour
from cachetop.explain.advice.case import Case, load_case
from cachetop.explain.advice.causes import ENTRIES
from cachetop.explain.advice.diagnosis import diagnose
from cachetop.explain.problems.finding import find_problems
from cachetop.explain.savings import replays
from cachetop.explain.savings.replays import Window
from cachetop.explain.wording import a_month, dollars, percent, plural
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import JudgedCall
from cachetop.whatif.options.menu import option_for
from cachetop.whatif.options.option import Option

_REMEDIES = {"ttl_1h": "the 1h TTL", "keep_warm": "keep-warm pings"}
_MOST_FOR_A_REPORT = 200
_CENT = 0.01
_CLEARLY_DEARER = 0.005
"""The share of the service's spend by which a fix must cost more, since a replay is not exact."""


class Prediction(Struct, frozen=True, kw_only=True):
    """A replay of one problem's fix. Every figure is an estimate."""

    remedy: str
    """`the fix`, `the 1h TTL` or `keep-warm pings`."""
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

    @property
    def amount(self) -> str:
        """Such as "~$310 a month saved", or "~$3.90 saved" where there is no monthly figure."""
        saving = self.saving if self.usd_per_month is None else self.usd_per_month
        size = dollars(abs(saving), estimated=True) if self.usd_per_month is None else a_month(abs(saving))
        return f"{size} {'saved' if saving >= 0 else 'dearer'}"

    @property
    def phrase(self) -> str:
        """Such as "with the fix: hit ratio ~94.1%, ~$310 a month saved"."""
        extent = f" {self.extent}" if self.extent and self.usd_per_month is None else ""
        caveat = f" ({self.caveat})" if self.caveat else ""
        return f"with {self.remedy}: hit ratio ~{percent(self.hit_ratio)}, {self.amount}{extent}{caveat}"


def predict_fix(queries: Queries, chosen: Filter, key: ProblemKey) -> Prediction | None:
    """Replays the problem's fix. None where it has no fix that can be priced, or that its caller could make."""
    traffic = replays.service_traffic(chosen, key.service)
    misses = replace(traffic, problem=key)
    last_miss = queries.newest(misses, 1)
    if not last_miss or (case := load_case(queries, last_miss[0].id)) is None:
        return None
    # All that an agent's user can change about the requests is their TTL, and not with every agent.
    if case.agent and not (key.cause == "ttl_expired" and case.ttl != ONE_HOUR and agent_one_hour(case.call)):
        return None
    if (diagnosis := diagnose(case)) and diagnosis.whose == "provider":
        return None
    window = _window_around(queries, traffic, case.record, replays.MOST_REPLAYED_BESIDE_A_PROBLEM)
    if (replayed := _replay_fix(queries, window, key, case)) is None:
        return None
    prediction, option = replayed
    has_stopped = any(problem.stopped for problem in find_problems(queries, misses, located=False, patterns=False))
    (monthly,) = replays.monthly_savings(queries, traffic, window, key.service, [option])
    return prediction if has_stopped or abs(monthly or 0) < _CENT else replace(prediction, usd_per_month=monthly)


def advice_to_leave(queries: Queries, chosen: Filter, key: ProblemKey, case: Case) -> str | None:
    """`Prediction.leave_it` alone, from a shorter replay. `case` is the problem's latest miss."""
    window = _window_around(queries, replays.service_traffic(chosen, key.service), case.record, _MOST_FOR_A_REPORT)
    is_open = may_cost_more(case.record) and _can_tell(queries, window, key)
    return replayed[0].leave_it if is_open and (replayed := _replay_fix(queries, window, key, case)) else None


def _can_tell(queries: Queries, window: Window, key: ProblemKey) -> bool:
    return key.cause != "ttl_expired" or replays.shows_lifetimes(queries, window)


def _replay_fix(queries: Queries, window: Window, key: ProblemKey, case: Case) -> tuple[Prediction, Option] | None:
    """The prediction has no monthly figure yet."""
    replay = replays.replay_of(queries, window.filter)
    service = replay.services.get(key.service)
    option = service and option_for(service, key, can_ping=not case.agent)
    if not option:
        return None
    baseline = replays.service_totals(queries, window.filter, key.service)
    is_trusted, extent = replay.calibration.is_trusted, _extent(window, baseline.requests)
    is_dearer = is_trusted and not replay.unpriced and -option.saving > (baseline.spend or 0) * _CLEARLY_DEARER
    should_leave = is_dearer and not case.agent and _can_tell(queries, window, key)
    doubt = "" if is_trusted else "rough: the replay differs from the bills"
    return Prediction(
        remedy=_REMEDIES.get(option.change, "the fix"),
        hit_ratio=replays.hit_ratio(baseline, option),
        saving=option.saving,
        extent=extent,
        caveat="estimated from lost tokens" if option.estimated else doubt,
        leave_it=leave_it(case.record, option, extent) if should_leave else None,
    ), option


def may_cost_more(miss: JudgedCall) -> bool:
    """Whether this miss's fix has to be replayed before it is advised. An agent's user gets other advice."""
    is_dropped_ttl = miss.path == TTL_PATH
    return bool(miss.cause and ENTRIES[miss.cause].dearer and not miss.agent and not is_dropped_ttl)


def leave_it(miss: JudgedCall, option: Option, extent: str = "") -> str | None:
    """The advice for a miss whose replayed fix costs more than it saves, where its cause has a reason why."""
    if not (miss.cause and may_cost_more(miss)):
        return None
    extra = " ".join(filter(None, (dollars(-option.saving, estimated=True), "more", extent)))
    return f"Leave it: {ENTRIES[miss.cause].dearer}. In a replay, avoiding these misses costs {extra}."


def _window_around(queries: Queries, traffic: Filter, last_miss: JudgedCall, most: int) -> Window:
    """The latest requests or, for a problem that stopped before them, those up to its last miss."""
    latest = replays.latest_requests(queries, traffic, most)
    if not latest.is_cut or latest.filter.positions[0] < last_miss.position:
        return latest
    until = replace(traffic, since=traffic.since or 0.0, until=(last_miss.position + 1) / 1e6)
    return Window(replays.latest_requests(queries, until, most).filter, is_cut=True, is_latest=False)


def _extent(window: Window, requests: int) -> str:
    if not window.is_cut:
        return ""
    count = plural(requests, "request")
    return f"over the latest {count}" if window.is_latest else f"over the {count} up to its last miss"
