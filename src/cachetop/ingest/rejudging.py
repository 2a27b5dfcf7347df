"""Judges every stored call again after an upgrade that changed the rules, a page at a time and resumably."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cachetop.domain.calls.sources import Source
from cachetop.domain.calls.text_keys import has_text, keys_of_text
from cachetop.domain.calls.verdict import RULES_VERSION
from cachetop.errors import CachetopError, is_fault_of_a_record
from cachetop.history.store import Store
from cachetop.history.tables.calls import Stored
from cachetop.history.tables.notes import REJUDGED_POSITION, REJUDGED_TIE, RULES
from cachetop.ingest.judging import judged_again
from cachetop.ingest.neighbours import Neighbours
from cachetop.ingest.pricing import Pricing
from cachetop.ingest.text_lifetime import end_of_text

PAGE = 1000
_BEFORE_ALL = -1
_FORMAT_1_COLLECTOR = 0

IsRevised = Callable[[Source, bool], bool]
"""Whether today's readers may read a source again. With True, it asks about what they have learnt since format 1."""


class Rejudged(NamedTuple):
    """How far it has come, in calls."""

    done: int
    total: int


def require_our_rules(store: Store) -> None:
    """Calls that are indexed by different rules would not find each other."""
    if (store.notes(RULES)[0] or 0) > RULES_VERSION:
        raise CachetopError(
            f"{store.name} was judged by a newer cachetop, so this one cannot add to it: upgrade cachetop"
        )


def rejudge(
    store: Store, collector: int, pricing: Pricing, text_days: int, is_revised: IsRevised
) -> Iterator[Rejudged]:
    """Does what is left of it, if anything. Collectors that start meanwhile share the work, and then collect."""
    if store.is_up_to_date():
        return
    with store.writing(alone=True):
        require_our_rules(store)
        _begin(store, collector, is_revised)
    done, total = 0, None
    while True:
        with store.writing(alone=True):
            position, tie = store.notes(REJUDGED_POSITION, REJUDGED_TIE)
            if position is None or tie is None:
                return
            total = store.count_after((position, tie)) if total is None else total
            page = store.page_after((position, tie), PAGE)
            _judge_page(store, page, pricing)
            _fix_ends_of_text(store, page, text_days)
            if not page:
                store.retention.end_the_rest(end_of_text(int(time.time()), text_days))
            _note_place(store, *(page[-1].call.order if page else (None, None)))
        if page:
            done += len(page)
            yield Rejudged(done, max(done, total))


def _begin(store: Store, collector: int, is_revised: IsRevised) -> None:
    (rules,) = store.notes(RULES)
    if rules == RULES_VERSION:
        return
    if rules is None:
        store.give_calls(_FORMAT_1_COLLECTOR, collector)
    _prepare_sources(store, is_revised, is_of_format_1=rules is None)
    # The keys are made again in the order of the replay, so each call finds all that came before it.
    store.keys.clear()
    store.write_note(RULES, RULES_VERSION)
    if store.next_seq() > 1:
        _note_place(store, _BEFORE_ALL, 0)


def _prepare_sources(store: Store, is_revised: IsRevised, *, is_of_format_1: bool) -> None:
    """Lets today's readers read sources again, in such a way that no deleted call comes back."""
    sources = store.sources.all().values()
    # They may find calls in a source that gave none, and nothing can count twice.
    unread = [source for source in sources if not source.records]
    if store.count_after((_BEFORE_ALL, 0)) < store.next_seq() - 1:  # Calls have been deleted.
        oldest = store.oldest_start() or time.time()
        keys = [source.key for source in sources if source.records and is_revised(source, False)]
        revised = store.sources.stored(keys).values()
        store.sources.save([(replace(source, not_before=oldest), position) for source, position in revised])
    elif is_of_format_1:  # Its sources do not show their age, so the follower would not reopen them.
        unread += [source for source in sources if is_revised(source, True)]
    files = (source for source in unread if Path(source.path).is_absolute() and Path(source.path).is_file())
    store.sources.drop([source.key for source in files])


def _note_place(store: Store, position: int | None, tie: int | None) -> None:
    store.write_note(REJUDGED_POSITION, position)
    store.write_note(REJUDGED_TIE, tie)


def _judge_page(store: Store, page: Sequence[Stored], pricing: Pricing) -> None:
    phantoms = store.running_totals_among(page)
    calls = [each for each in page if each.seq not in phantoms]
    neighbours, stored = Neighbours(store, calls, {}), store.judgements([each.seq for each in calls])
    revised = {}
    for each in calls:
        before = stored[each.seq]
        try:
            now = judged_again(each.call, before, neighbours.earlier_than(each.call), pricing.of(each.collector))
        except Exception as error:  # One odd call keeps its verdict, and must not keep the history from its upgrade.
            if isinstance(error, CachetopError) or not is_fault_of_a_record(error):
                raise
            continue
        if now != before:
            revised[each.seq] = now
    store.write((), neighbours.new_entries, revised, phantoms)


def _fix_ends_of_text(store: Store, page: Sequence[Stored], text_days: int) -> None:
    """A migration leaves that open, since a mere reader may have made it. The first collector decides."""
    ingested = store.retention.without_an_end([each.seq for each in page if has_text(each.call)])
    by_end: defaultdict[int, tuple[list[int], set[int]]] = defaultdict(lambda: ([], set()))
    for each in page:
        if each.seq in ingested:
            seqs, keys = by_end[end_of_text(ingested[each.seq], text_days)]
            seqs.append(each.seq)
            keys.update(keys_of_text(each.call))
    for until, (seqs, keys) in by_end.items():
        store.retention.set_end(seqs, keys, until)
