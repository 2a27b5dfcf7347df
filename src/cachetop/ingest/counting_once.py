"""Finds what the arriving calls repeat, among themselves and in the history, so that each call counts once."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from cachetop.domain.calls.pairing import pairs_among
from cachetop.domain.calls.records import Call, position_of
from cachetop.domain.calls.same_call import have_same_counts, moments_of, places_key
from cachetop.domain.calls.summing import Parts, part_of, sums_of, trace_of
from cachetop.domain.prompts.prompt import key_of
from cachetop.durations import HOUR, HOUR_MICROS
from cachetop.history.store import Store
from cachetop.history.tables.relatives import Found, size_key

LONGEST_CALL_SECONDS = 900
"""How long after a call's own last moment another witness of it may end. The SDKs time out after ten minutes."""

Named = tuple[int, str]
"""A call's seq and id."""
Repeat = tuple[Named, Named | None]
"""A call that is no call of its own, and the one that it is a witness of. A mere total has none."""


def totals_that_yield(store: Store, arrived: Found) -> Iterator[Repeat]:
    """The totals, arriving or stored, whose own calls are counted."""
    names = {name for call in arrived.values() for name in part_of(call)}
    totals = {seq: call for seq, call in arrived.items() if call.witnesses and sums_of(call)}
    store.claim(key_of(f"total {name}".encode()) for name in {*names, *map(sums_of, totals.values())})
    stored_totals = store.relatives.totals_of(names)
    if not (totals or stored_totals):
        return
    calls = _stored_parts(store, totals.values()) | stored_totals | arrived
    parts, seqs = Parts(calls.values()), {call.id: seq for seq, call in calls.items()}
    for seq in stored_totals | totals:
        found = parts.of(total := calls[seq])
        if len(found) == 1 and trace_of(total) and have_same_counts(total, found[0]):
            yield (seq, total.id), (seqs[found[0].id], found[0].id)
        elif found and len(total.witnesses) == 1:  # Another witness would show it to be a call.
            yield (seq, total.id), None


def witnesses_to_join(store: Store, arrived: Found, follows: Mapping[int, int]) -> Iterator[Repeat]:
    """The calls, arriving or stored, that are another's witnesses. `follows` is as for `pairs_among`."""
    by_places: defaultdict[int, Found] = defaultdict(dict)
    for seq, call in arrived.items():
        if call.usage and call.details.summed_calls is None:
            by_places[places_key(call)][seq] = call
    store.claim(key for calls in by_places.values() for call in calls.values() for key in _claims_of(call))
    stored: Found = {}
    for places, calls in by_places.items():
        stored |= _stored_alike(store, calls, places, follows)
    if len(by_places) == 1 and stored.keys() <= arrived.keys() and not any(map(_has_witnesses, arrived.values())):
        return
    calls = {seq: call for seq, call in stored.items() if call.details.summed_calls is None and seq not in arrived}
    calls = _in_company(calls | {seq: call for group in by_places.values() for seq, call in group.items()})
    for kept, joined in pairs_among(calls, follows):
        yield (joined, calls[joined].id), (kept, calls[kept].id)


def _stored_parts(store: Store, totals: Collection[Call]) -> Found:
    parts = store.relatives.in_sessions({sums_of(total) or "" for total in totals if not trace_of(total)})
    if spans := [total for total in totals if trace_of(total)]:
        starts, ends = zip(*map(moments_of, spans), strict=True)
        traces = {trace_of(total) or "" for total in spans}
        parts |= store.relatives.in_traces(traces, position_of(min(starts)), position_of(max(ends)))
    return parts


def _stored_alike(store: Store, calls: Found, places: int, follows: Mapping[int, int]) -> Found:
    """The stored calls from other places that have the size of one of these, at about its time."""
    prompts, plain, outputs, since, until = set(), set(), set(), float("inf"), 0.0
    for seq, call in calls.items():
        assert call.usage is not None
        start, end = moments_of(call)
        hours = [*range(int(start // HOUR), int((end + LONGEST_CALL_SECONDS) // HOUR) + 1)]
        if seq in follows:
            start = min(start, follows[seq] / 1e6)
            hours += (follows[seq] // HOUR_MICROS, follows[seq] // HOUR_MICROS + 1)
        since, until = start if start < since else since, end if end > until else until
        for hour in hours:
            prompts.add(key := size_key(hour, call.usage.prompt))
            if call.details.agent:
                continue
            if call.usage.cached:
                prompts.add(size_key(hour, call.usage.uncached))
            else:
                plain.add(key)
                outputs.add(call.usage.output)
    ends, relatives = (position_of(since), position_of(until + LONGEST_CALL_SECONDS)), store.relatives
    return relatives.of_prompt(prompts, ends, places) | relatives.of_uncached(plain, ends, places, outputs)


def _in_company(calls: Found) -> Found:
    """Those whose size is also that of a call from another place, which few are."""
    places: defaultdict[int, set[int]] = defaultdict(set)
    sizes = {seq: (call.usage.prompt, call.usage.uncached) for seq, call in calls.items() if call.usage}
    for seq, (prompt, _) in sizes.items():
        places[prompt].add(places_key(calls[seq]))
    for seq, (_, uncached) in sizes.items():
        if uncached in places:
            places[uncached].add(places_key(calls[seq]))
    return {seq: calls[seq] for seq, pair in sizes.items() if any(len(places.get(size, ())) > 1 for size in pair)}


def _claims_of(call: Call) -> Iterator[int]:
    """Two collectors that each bring a witness of one call wait for each other, and few others do."""
    assert call.usage is not None
    usage, (start, end) = call.usage, moments_of(call)
    for hour in {int(start // HOUR), int(end // HOUR)}:
        yield key_of(f"bill {hour} {usage.prompt} {usage.output}".encode())


def _has_witnesses(call: Call) -> bool:
    return len(call.witnesses) > 1
