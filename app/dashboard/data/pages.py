"""Lists of requests, a page at a time, so that a million cost what a hundred do."""

from typing import NamedTuple

from msgspec.structs import replace

from cachetop.app.dashboard.data.scope import Scope
from cachetop.store.filters import Filter
from cachetop.store.listings import Ranking
from cachetop.store.queries import Queries
from cachetop.store.results import ProblemKey, Record

PAGE = 150
RANKED = 500


class Narrowing(NamedTuple):
    """What one list asks for, within the scope."""

    misses: bool = False
    session: str | None = None
    problem: ProblemKey | None = None

    def within(self, scope: Scope) -> Filter:
        # A conversation is shown whole, whenever it began.
        chosen = Filter(session=self.session) if self.session else scope.filter
        return replace(chosen, misses=self.misses, problem=self.problem)


def newest(queries: Queries, scope: Scope, narrowing: Narrowing, count: int) -> list[Record]:
    return queries.newest(narrowing.within(scope), count)


def around(queries: Queries, scope: Scope, narrowing: Narrowing, anchor: Record) -> list[Record]:
    """Newest first, with a page on each side of the anchor."""
    chosen = narrowing.within(scope)
    newer = queries.oldest(chosen, PAGE, after=anchor)
    return [*reversed(newer), queries.record(anchor.id) or anchor, *queries.newest(chosen, PAGE, before=anchor)]


def ranked(queries: Queries, scope: Scope, narrowing: Narrowing, by: Ranking) -> list[Record]:
    return queries.ranked(narrowing.within(scope), by, RANKED)


def oldest(queries: Queries, scope: Scope, narrowing: Narrowing) -> Record | None:
    return next(iter(queries.oldest(narrowing.within(scope), 1)), None)


def next_miss(queries: Queries, scope: Scope, narrowing: Narrowing, start: Record | None, older: bool) -> Record | None:
    """With no start, the newest miss."""
    chosen = narrowing._replace(misses=True).within(scope)
    found = queries.newest(chosen, 1, before=start) if older or not start else queries.oldest(chosen, 1, after=start)
    return next(iter(found), None)
