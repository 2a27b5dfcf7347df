"""Stored traffic through the what-if replay: the whole forecast, and the phrase that stands beside a problem."""

from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from cachetop.app.advice import Fault, fix_for
from cachetop.app.wording import UNKNOWN, dollars, percent, plural
from cachetop.store.filters import Filter
from cachetop.store.pricing import load_prices
from cachetop.store.queries import Queries
from cachetop.store.results import ProblemKey, Record, Totals
from cachetop.whatif.menu import option_for, options_for
from cachetop.whatif.option import Option, ProblemName
from cachetop.whatif.replay import Calibration, Replay, Service
from cachetop.whatif.requests import Diagnosis

MOST_REPLAYED = 200_000
MOST_REPLAYED_FOR_A_PHRASE = 1000
_ESTIMATE = "This is an estimate from lost tokens, not a replay."
_WITH = {"ttl_1h": "the 1h TTL", "keep_warm": "keep-warm pings"}


class Forecast(Struct, frozen=True, kw_only=True):
    baseline: Totals
    calibration: Calibration
    services: list[Service]
    options: list[Option]
    """The cheapest first."""
    notes: list[str]
    """What the options leave out. They may hold logged text."""

    def spend(self, option: Option) -> float:
        return (self.baseline.spend or 0.0) - option.saving


def hit_ratio(baseline: Totals, option: Option) -> float | None:
    prompt = baseline.reported_prompt + option.effect.prompt
    return min(1.0, max(0.0, (baseline.read + option.effect.read) / prompt)) if prompt > 0 else None


def distrust(calibration: Calibration) -> list[str]:
    if calibration.is_trusted:
        return []
    return [
        f"The replay reproduces too few billed reads ({calibration.reproduced:,} of {calibration.of:,}) to trust "
        "these predictions. Is traffic missing from the recording, or is a gateway in between?"
    ]


def forecast(queries: Queries, chosen: Filter) -> Forecast:
    baseline = queries.totals(chosen)
    cut = baseline.requests > MOST_REPLAYED
    replay = _replay(queries, _latest(queries, chosen, MOST_REPLAYED) if cut else chosen)
    options = [_worded(option, service) for service in replay.services for option in options_for(service)]
    notes = [f"Only the latest {MOST_REPLAYED:,} requests were changed; the rest count as billed."] if cut else []
    return Forecast(
        baseline=baseline,
        calibration=replay.calibration,
        services=replay.services,
        options=sorted(options, key=lambda option: round(-option.saving, 9)),
        notes=[*notes, *_left_out(replay)],
    )


def predict_fix(queries: Queries, chosen: Filter, key: ProblemKey) -> str | None:
    """Such as "with the fix: hit ratio ~94.1%, ~$3.90 saved". The ratio is that of the problem's service."""
    last_miss = queries.newest(replace(chosen, problem=key), 1)
    if not last_miss:
        return None
    window = replace(chosen, service=key.service, problem=None, misses=False, text=None)
    extent = ""
    if len(queries.newest(window, MOST_REPLAYED_FOR_A_PHRASE + 1)) > MOST_REPLAYED_FOR_A_PHRASE:
        window, extent = _around(queries, window, last_miss[0])
    replay = _replay(queries, window)
    service = next((each for each in replay.services if each.name == key.service), None)
    option = service and option_for(service, ProblemName(key.cause, key.kind, key.place))
    if not option:
        return None
    baseline = queries.grouped(window, ("service",))[key.service,]
    outcome = f"{dollars(abs(option.saving), estimated=True)} {'saved' if option.saving >= 0 else 'dearer'}"
    doubt = "" if replay.calibration.is_trusted else " (rough: the replay differs from the bills)"
    basis = " (estimated from lost tokens)" if option.estimated else doubt
    change = _WITH.get(option.change, "the fix")
    return f"with {change}: hit ratio ~{percent(hit_ratio(baseline, option))}, {outcome}{extent}{basis}"


def _around(queries: Queries, chosen: Filter, last_miss: Record) -> tuple[Filter, str]:
    """The latest requests or, for a problem that stopped before them, those up to its last miss."""
    latest = _latest(queries, chosen, MOST_REPLAYED_FOR_A_PHRASE)
    if latest.positions[0] < last_miss.position:
        return latest, f" over the latest {MOST_REPLAYED_FOR_A_PHRASE:,} requests"
    until = replace(chosen, since=chosen.since or 0.0, until=(last_miss.position + 1) / 1e6)
    before = _latest(queries, until, MOST_REPLAYED_FOR_A_PHRASE)
    return before, f" over the {plural(queries.totals(before).requests, 'request')} up to its last miss"


def _latest(queries: Queries, chosen: Filter, count: int) -> Filter:
    return replace(chosen, since=queries.newest(chosen, count)[-1].position / 1e6)


def _replay(queries: Queries, chosen: Filter) -> Replay:
    diagnoses = {record.id: _diagnosis(record) for record in queries.in_order(chosen)}
    # A call that another process stored between the two queries is left for next time.
    traffic = ((call, diagnoses[call.id]) for call in queries.calls(chosen) if call.id in diagnoses)
    return Replay(traffic, load_prices()[0])


def _diagnosis(record: Record) -> Diagnosis:
    return Diagnosis(
        missed=record.outcome == "miss",
        cause=record.cause,
        kind=record.kind,
        path=record.path,
        place=record.place,
        offset=record.offset,
        inferred=bool(record.inferred),
        lost=record.lost,
        wasted=record.wasted or 0.0,
        against=record.against,
        continues=record.replaces is not None,
        ttl=record.ttl,
    )


def _worded(option: Option, service: Service) -> Option:
    if not option.estimated:
        return option
    cause, kind, _ = option.problems[0]
    latest = next(each for each in reversed(service.requests) if each.diagnosis.cause == cause)
    call, diagnosis = latest.call, latest.diagnosis
    fault = Fault(cause, kind, option.path, call.provider, call.model, diagnosis.ttl, diagnosis.inferred)
    return replace(option, advice=f"{fix_for(fault)} {_ESTIMATE}")


def _left_out(replay: Replay) -> Iterator[str]:
    requests = [request for service in replay.services for request in service.requests]
    tunable = [request for request in requests if request.is_tunable]
    if replay.unpriced:
        names = _some(model or UNKNOWN for model in replay.unpriced)
        yield f"Left out, with no price: {plural(replay.unpriced.total(), 'request')} ({names}). See prices.toml."
    if replay.unreported:
        yield f"Left out, with no cache counts to replay: {plural(replay.unreported, 'request')}."
    if fixed := [request.call.model or UNKNOWN for request in requests if not request.is_tunable]:
        yield (
            f"TTLs, pings, markers and no caching do not apply to {plural(len(fixed), 'request')} "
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
