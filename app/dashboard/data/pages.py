"""Lists of requests, a page at a time, so that a million cost what a hundred do."""

from typing import NamedTuple

from msgspec.structs import replace

from cachetop.app.dashboard.data.scope import Scope
from cachetop.domain.calls.records import SessionNames
from cachetop.domain.problems.problem import ProblemKey
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.listings import Ranking
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import JudgedCall

PAGE = 150
RANKED = 500


class Page(NamedTuple):
    """Requests, with the names of the sessions that they are in."""

    rows: list[JudgedCall]
    names: dict[str, SessionNames]


def page_of(queries: Queries, rows: list[JudgedCall]) -> Page:
    """The rows with their sessions' names."""
    return Page(rows, queries.session_names(sorted({row.session for row in rows if row.session})))


class Narrowing(NamedTuple):
    """What one list asks for, within the scope."""

    misses: bool = False
    session: str | None = None
    problem: ProblemKey | None = None

    def within(self, scope: Scope) -> Filter:
        # A conversation is shown whole, whenever it began.
        chosen = Filter(session=self.session) if self.session else scope.filter
        return replace(chosen, misses=self.misses, problem=self.problem)


def newest(queries: Queries, scope: Scope, narrowing: Narrowing, count: int) -> Page:
    """The latest `count` requests, newest first."""
    return page_of(queries, queries.newest(narrowing.within(scope), count))


def around(queries: Queries, scope: Scope, narrowing: Narrowing, anchor: JudgedCall) -> Page:
    """Newest first, with a page on each side of the anchor."""
    chosen = narrowing.within(scope)
    newer = queries.oldest(chosen, PAGE, after=anchor)
    older = queries.newest(chosen, PAGE, before=anchor)
    return page_of(queries, [*reversed(newer), queries.record(anchor.id) or anchor, *older])


def ranked(queries: Queries, scope: Scope, narrowing: Narrowing, by: Ranking) -> Page:
    """The top requests by one measure."""
    return page_of(queries, queries.ranked(narrowing.within(scope), by, RANKED))


def oldest(queries: Queries, scope: Scope, narrowing: Narrowing) -> JudgedCall | None:
    return next(iter(queries.oldest(narrowing.within(scope), 1)), None)


def next_miss(
    queries: Queries, scope: Scope, narrowing: Narrowing, start: JudgedCall | None, older: bool
) -> JudgedCall | None:
    """The miss before or after `start`, or the newest one where there is no start."""
    chosen = narrowing._replace(misses=True).within(scope)
    found = queries.newest(chosen, 1, before=start) if older or not start else queries.oldest(chosen, 1, after=start)
    return next(iter(found), None)
