"""What the totals leave out, and the services whose caching loses money. Any sentence may hold logged text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath

from msgspec.structs import replace

from cachetop.changes.breakpoints import SetTtl
from cachetop.domain.calls.records import Call
from cachetop.domain.calls.replicas import is_own_server
from cachetop.domain.calls.sources import Source
from cachetop.domain.calls.uncounted import Gap
from cachetop.domain.causes.routes import switch_of
from cachetop.domain.problems.totals import Totals, added
from cachetop.domain.prompts.rules import FIVE_MINUTES
from cachetop.explain.compactions import thrashing_warning
from cachetop.explain.problems.misses import just_after
from cachetop.explain.wording import HALF_A_CENT, UNKNOWN, dated_time, dollars, plural
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import JudgedCall, Uncounted

CAPTURE_HINT = "No prompt bytes were captured. To see the byte, record the program with `cachetop run -- COMMAND`."
_SERVER_FLAGS = {
    "vllm": " Start vLLM with --enable-prompt-tokens-details.",
    "sglang": " Start SGLang with --enable-cache-report.",
}
_GAPS: dict[Gap, tuple[str, str]] = {
    "usage": ("request", "that succeeded with no usage (taken as uncached)"),
    "aborted": ("stream", "cut short before any usage"),
    "output": ("request", "whose output had not been counted"),
}
_TAKEN_FOR_COPIES = (
    "they begin alike, so their equal lines with no id count once, as copies, unless each host's log is ingested "
    "with its own --label host=NAME"
)
_ASK_FOR_USAGE = " A Chat stream has usage only with stream_options.include_usage."
_OWN_SERVER = "on a server of your own, a miss costs seconds"
_REPLAY_ERROR = 0.02
"""The share of the spend by which a replay may be out."""
_MOST_NAMED = 5
_MOST_SOURCE_WARNINGS = 8
_MOST_TTL_REPLAYS = 2
_SAMPLED = 200
"""Requests that are looked through for an example."""


def caveats(queries: Queries, chosen: Filter, totals: Totals, *, faults_only: bool = False) -> list[str]:
    """What `totals`, which are those of `chosen`, leave out or cannot show.

    It is no fault that a server of one's own has no price.
    """
    gaps = queries.uncounted(chosen)
    unpriced = _unpriced(queries, chosen, gaps) if totals.unpriced else {}
    notes = [note for reason, note in unpriced.items() if not (faults_only and reason == _OWN_SERVER)]
    if left_out := uncounted_caveat(gaps):
        notes.append(left_out)
    if totals.unknown_waste:
        notes.append(
            f"The saving and waste of {plural(totals.unknown_waste, 'request')} are unknown and left out: no rate is "
            "known for their cache reads. Add one to prices.toml."
        )
    if totals.reported_prompt < totals.prompt:
        notes.append(_unreported(queries, chosen))
    silent = _never_read(queries, chosen) if totals.unjudged else {}
    notes += [_never_read_caveat(queries, chosen, *each) for each in silent.items()]
    if unjudged := totals.unjudged - sum(each.unjudged for each in silent.values()):
        notes.append(
            f"Misses cannot be seen in {unjudged:,} of {plural(totals.requests, 'request')}: nothing shows what "
            "they could have read. Log each one's time, session id and body, or record with `cachetop run -- COMMAND`."
        )
    if queries.whole_since:
        notes.append(
            f"Sessions that had ended by {dated_time(queries.whole_since)} were not read, so dollars a month and each "
            "problem's past rest on the time since. The totals are complete. A report without --since reads the rest."
        )
    if set_aside := queries.set_aside():
        notes.append(f"{plural(set_aside, 'record')} could not be stored, and no figure counts what was set aside.")
    return [*notes, *source_warnings(queries)]


def uncounted_caveat(gaps: Sequence[Uncounted]) -> str | None:
    """About how much was billed for the calls that the logs count in part or not at all."""
    counts = {gap: sum(each.requests for each in gaps if each.gap == gap) for gap in _GAPS}
    kinds = [f"{plural(counts[gap], noun)} {rest}" for gap, (noun, rest) in _GAPS.items() if counts[gap]]
    if not kinds:
        return None
    estimated = sum(each.estimated for each in gaps)
    amount = f"an estimated {dollars(sum(each.usd for each in gaps))}" if estimated else "an unknown amount"
    unknown = sum(counts.values()) - estimated
    more = f", and an unknown amount for {unknown:,} of these" if estimated and unknown else ""
    return f"Spend leaves out {amount}{more}: {', '.join(kinds)}.{_ASK_FOR_USAGE if counts['usage'] else ''}"


def _never_read(queries: Queries, chosen: Filter) -> dict[str, Totals]:
    """The models whose conversations went on and on without one cached token, on routes that are not known to cache."""
    groups = queries.grouped(chosen, ("model", "outcome"))
    idle = {model for (model, outcome), each in groups.items() if outcome == "uncached" and each.unjudged > 1}
    models = {model: added(each for (name, _), each in groups.items() if name == model) for model in idle - {None}}
    silent = [(model, each) for model, each in sorted(models.items()) if not (each.read or each.write or each.misses)]
    return dict(silent[:_MOST_NAMED])


def _never_read_caveat(queries: Queries, chosen: Filter, model: str, totals: Totals) -> str:
    records = queries.newest(replace(chosen, model=model, until=just_after(totals) or chosen.until), 1)
    call = queries.call_named(records[0].id) if records else None
    switch = call and switch_of(call)
    need = f"needs `{switch}` in the request" if switch else "needs a marker or a key"
    return (
        f"None of {plural(totals.requests, 'request')} to {model} read from a cache, so none counts as a miss. Its "
        f"caching is off, {need}, or is not reported.{_server_remedy(call) if call else ''}"
    )


def _unreported(queries: Queries, chosen: Filter) -> str:
    """That some requests have no cache counts, with the remedy if their server is known to have one."""
    counts = queries.grouped(chosen, ("service", "model", "outcome"))
    groups = {(service, model): each for (service, model, outcome), each in counts.items() if outcome == "unreported"}
    examples = (_example(queries, chosen, *names, totals) for names, totals in list(groups.items())[:_MOST_NAMED])
    remedies = dict.fromkeys(_server_remedy(call) for call in examples if call)
    count = sum(each.requests for each in groups.values())
    fact = f"No cache counts are reported for {plural(count, 'request')}, so the hit ratio leaves them out."
    return fact + "".join(remedies)


def unreported_hint(queries: Queries, record: JudgedCall) -> str:
    """The same for one request that has no cache counts, as it arrives."""
    found = queries.call_named(record.id)
    if found and found.usage is None:
        return f"Some requests succeed with no usage, and are unpriced.{_ASK_FOR_USAGE}"
    return f"Some requests report no cache counts.{_server_remedy(found) if found else ''}"


def _server_remedy(call: Call) -> str:
    if call.details.server is None and call.provider == "self-hosted":
        return " A server of your own may need a flag to report them."
    return _SERVER_FLAGS.get(call.details.server or "", "")


def _example(queries: Queries, chosen: Filter, service: str | None, model: str | None, totals: Totals) -> Call | None:
    """The latest request of a group, found by its place in time."""
    group = replace(chosen, service=service, model=model, until=just_after(totals) or chosen.until)
    records = queries.newest(group, _SAMPLED)
    return next((queries.call_named(record.id) for record in records if record.outcome == "unreported"), None)


def _unpriced(queries: Queries, chosen: Filter, gaps: Sequence[Uncounted]) -> dict[str, str]:
    """One sentence for each reason, with the models that it applies to. Calls with no usage have their own."""
    models: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for (model,), totals in queries.grouped(chosen, ("model",)).items():
        without_usage = sum(each.requests for each in gaps if (each.gap, each.model) == ("usage", model))
        if count := totals.unpriced - without_usage:
            models[_why_unpriced(queries, chosen, model, totals)][model or UNKNOWN] = count
    return {
        reason: f"{plural(sum(counts.values()), 'request')} unpriced and left out of the dollars "
        f"({', '.join(sorted(counts)[:_MOST_NAMED])}): {reason}."
        for reason, counts in sorted(models.items())
    }


def _why_unpriced(queries: Queries, chosen: Filter, model: str | None, totals: Totals) -> str:
    if model is None:
        return "the log names no model"
    records = queries.newest(replace(chosen, model=model), _SAMPLED)
    billed = (record for record in records if record.spend is None and record.output is not None)
    found = next((queries.call_named(record.id) for record in billed), None)
    if found and is_own_server(found):
        return _OWN_SERVER
    if found and found.details.unpriced:
        return f"no rate is known for {found.details.unpriced}"
    if found and found.details.tier:
        return f"no rate is known for the {found.details.tier} tier"
    if totals.unpriced < totals.requests:
        return "no rate is known for their tier, TTL or kind of token"
    return "add a price to prices.toml"


def source_warnings(queries: Queries) -> list[str]:
    """What the readers found missing or did not understand, in every source."""
    sources = queries.sources()
    return by_warning([*((each.path, warning) for each in sources for warning in each.warnings), *_copies(sources)])


def _copies(sources: Sequence[Source]) -> Iterator[tuple[str, str]]:
    """Files that are taken for copies, though they lie in different folders, as the logs of two hosts would."""
    folders: defaultdict[str | None, set[PurePath]] = defaultdict(set)
    for source in sources:
        if source.opening:
            folders[source.opening].add(PurePath(source.path).parent)
    return ((source.path, _TAKEN_FOR_COPIES) for source in sources if len(folders[source.opening]) > 1)


def by_warning(warnings: Iterable[tuple[str, str]]) -> list[str]:
    """Each sentence once, with the files that it is about, from pairs of a path and a sentence."""
    files: defaultdict[str, list[str]] = defaultdict(list)
    for path, warning in warnings:
        files[warning].append(PurePath(path).name)
    commonest = sorted(files.items(), key=lambda item: -len(item[1]))
    notes = []
    for warning, (first, *others) in commonest[:_MOST_SOURCE_WARNINGS]:
        rest = f" and {plural(len(others), 'more file')}" if others else ""
        notes.append(f"{first}{rest}: {warning}")
    if more := len(commonest[_MOST_SOURCE_WARNINGS:]):
        notes.append(f"And {plural(more, 'more warning')} about the sources: `cachetop doctor` lists them.")
    return notes


def service_warnings(queries: Queries, chosen: Filter) -> list[str]:
    """The services whose caching, one-hour TTL or compacting costs more than it saves."""
    warnings, suspects = [], []
    for group in queries.groups(chosen, "service"):
        totals = group.totals
        # A first write has had no chance to pay off yet.
        if totals.requests < 3:
            continue
        if totals.usd_saved <= -HALF_A_CENT:
            warnings.append(
                f"{_service_name(group.key)}: caching costs {dollars(-totals.usd_saved)} more than it saves"
            )
        elif totals.last_seen and -totals.long_ttl_gain >= _worth_a_warning(totals):
            suspects.append(group)
    # The stored figure misses what other sessions gain, so it only picks the services that are worth a replay.
    suspects.sort(key=lambda group: group.totals.long_ttl_gain)
    of_ttls = (_ttl_warning(queries, chosen, group.key) for group in suspects[:_MOST_TTL_REPLAYS])
    return [*warnings, *filter(None, (*of_ttls, thrashing_warning(queries, chosen)))]


def _ttl_warning(queries: Queries, chosen: Filter, name: str | None) -> str | None:
    latest = queries.newest(replace(chosen, service=name), 1)
    if not latest or latest[0].agent:
        return None  # An agent's maker chooses its TTLs. `whatif` prices them for a user who asks.
    # Imported late, since most reports replay nothing.
    from cachetop.explain.savings import replays
    from cachetop.whatif.edits.edit import edited

    traffic = replays.service_traffic(chosen, name)
    window = replays.latest_requests(queries, traffic, replays.MOST_REPLAYED_BESIDE_A_PROBLEM)
    if not replays.shows_lifetimes(queries, window):
        return None
    replay = replays.replay_of(queries, window.filter)
    service = replay.services.get(name)
    if service is None or not replay.calibration.is_trusted:
        return None
    saving = -edited(service, SetTtl(FIVE_MINUTES)).effect().dollars
    if saving < _worth_a_warning(replays.service_totals(queries, window.filter, name)):
        return None
    extent = f" over its latest {plural(len(service.requests), 'request')}" if window.is_cut else ""
    return f"{_service_name(name)}: the 1h TTL costs {dollars(saving, estimated=True)} more than it saves{extent}"


def _worth_a_warning(totals: Totals) -> float:
    return max(HALF_A_CENT, (totals.spend or 0.0) * _REPLAY_ERROR)


def _service_name(name: str | None) -> str:
    return name or "traffic with no service name"
