"""Adds the calls of one history to another, with their text."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from cachetop.domain.calls.sources import Reading, Source
from cachetop.domain.calls.text_keys import keys_of_names
from cachetop.history.opening import History
from cachetop.ingest.writer import Writer

_PAGE = 1000


def merge(other: History, writer: Writer, prepare: Callable[[Reading], object]) -> Iterator[tuple[int, list[str]]]:
    """Yields the number of calls in each transaction, and its faults. Merging twice changes nothing.

    `prepare` may change or drop the calls, names and texts before they are stored. The calls are judged and priced
    afresh, but for the verdicts that rest on text which is not kept.
    """
    source, place = other.store, (-1, 0)
    writer.add_limits(other.queries.limit_readings(0))
    while page := source.page_after(place, _PAGE):
        place = page[-1].call.order
        totals = source.running_totals_among(page)
        copies = [replace(each, call=replace(each.call)) for each in page if each.seq not in totals]
        calls = [each.call for each in copies]
        names = other.queries.session_names({call.session for call in calls if call.session}).values()
        texts = other.queries.texts({key for call in calls for key in keys_of_names(call.details)})
        prepare(reading := Reading(source=Source(key="", path=other.name), calls=calls, sessions=[*names], texts=texts))
        kept = {call.id for call in reading.calls}
        copies = [each for each in copies if each.call.id in kept]
        verdicts = source.judgements([each.seq for each in copies if each.call.prompt])
        by_id = {each.call.id: verdicts[each.seq] for each in copies if each.call.prompt}
        faults = writer.add_stored(copies, by_id, reading.sessions, reading.texts)
        source.calls.trim()
        yield len(copies), faults
