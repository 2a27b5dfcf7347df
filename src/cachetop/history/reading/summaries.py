"""Sums over requests: totals, groups, charts and sessions."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from heapq import nsmallest
from typing import Any

from msgspec.structs import replace

from cachetop.domain.calls.labels import LONGEST_LABEL
from cachetop.domain.calls.records import SessionNames
from cachetop.domain.problems.totals import Totals, added, negated, time_at
from cachetop.durations import DAY_MICROS, HOUR, HOUR_MICROS, MINUTE_MICROS
from cachetop.history.engine import Row, Sql, many
from cachetop.history.reading.conditions import Conditions, Reader, stretches
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.periods import PERIODS, periods_over
from cachetop.history.reading.results import Group, Session, Uncounted
from cachetop.history.tables.calls import labels_in
from cachetop.history.tables.rollups import COUNTED, DIMENSIONS, OF_CALLS, OF_ROLLUPS, totals_by
from cachetop.history.tables.session_names import read_names

_Key = tuple[Any, ...]

_ROLLUP_COLUMN = {name.strip('"').removeprefix("is_"): name for name in DIMENSIONS}
_SESSIONS_PAGE = 2000
_FEW_ENOUGH_TO_SUM = 10
"""Times the number of groups that is asked for."""
_RANKED_BY = "label_value, usd_uncached + usd_read + usd_write + usd_output, requests"


class Summaries(Reader):
    """The part of `Queries` that returns sums. Failed requests are in none of them."""

    def totals(self, chosen: Filter) -> Totals:
        return self.grouped(chosen, ()).get((), Totals())

    def uncounted(self, chosen: Filter) -> list[Uncounted]:
        """What the totals leave out, by estimate. Streams that failed after they had begun are among these."""
        where = self._conditions(chosen).over_calls()
        query = (
            "SELECT uncounted, model, count(*), count(usd_uncounted), coalesce(sum(usd_uncounted), 0.0)"
            f" FROM calls INDEXED BY calls_uncounted WHERE uncounted IS NOT NULL AND {where.text} GROUP BY 1, 2"
        )
        return [
            Uncounted(gap=gap, model=model, requests=requests, estimated=estimated, usd=usd)
            for gap, model, requests, estimated, usd in self._engine.rows(query, where.values)
        ]

    def grouped(
        self,
        chosen: Filter,
        by: Sequence[str],
        step: int | None = None,
        label: str | None = None,
        only: Collection[str] | None = None,
    ) -> dict[_Key, Totals]:
        """Totals by a key: the values of `by`, then that of `label`, then the start of each `step` positions.

        `by` holds any of service, model, outcome, cause, kind, place, trigger and inferred, which are quick, and
        of session, agent and subagent. An unknown or absent value is None. For the requests that lack the label,
        the first and last time and path may be those of the requests that have it. With `only`, the totals of any
        other value of the label are not to be relied on.
        """
        if chosen.without and not (chosen.labels or label):
            whole = replace(chosen, without=None)
            having = self.grouped(replace(whole, labels=(chosen.without,)), by, step)
            return _less(self.grouped(whole, by, step), having)
        conditions = self._conditions(chosen)
        parts: defaultdict[_Key, list[Totals]] = defaultdict(list)
        for span, start, end in self._stretches(chosen, conditions, by, step, label):
            if span:
                where = conditions.over_rollups(label, span, start, end)
                found = dict(self._of_rollups(where, by, step, label, only))
                if label and not conditions.labels:
                    everything = self._of_rollups(conditions.over_rollups(None, span, start, end), by, step, None)
                    found |= _unlabelled(dict(everything), found, len(by))
                for key, totals in found.items():
                    parts[key].append(totals)
            if calls := conditions.beyond_rollups(start, end) if span else conditions.over_calls(start, end):
                for key, totals in self._of_calls(calls, by, step, label, "NOT INDEXED" if span else ""):
                    parts[key].append(totals)
        return {key: added(each) if len(each) > 1 else each[0] for key, each in parts.items()}

    def groups(self, chosen: Filter, by: str, limit: int | None = None) -> list[Group]:
        """By one of `PERIODS`, in local time and in order. Or by model, service, session or a label, dearest first."""
        if by in PERIODS:
            return self._periods(chosen, by)
        if by in ("model", "service", "session"):
            found = self.grouped(chosen, (by,))
        elif limit and (dearest := self._dearest_values(chosen, by, limit)):
            found = self.grouped(chosen, (), label=by, only=dearest)
            found = {key: totals for key, totals in found.items() if key[0] is None or key[0] in dearest}
        else:
            found = self.grouped(chosen, (), label=by)
        groups = [Group(key, totals) for (key,), totals in found.items()]
        return nsmallest(limit or len(groups), groups, key=_dearest_first)

    def series(self, chosen: Filter, step_seconds: int) -> dict[float, Totals]:
        """Totals by the start of each step that has any. Whole minutes, hours or days are the quick steps."""
        steps = self.grouped(chosen, (), step_seconds * 10**6)
        return {start: totals for (position,), totals in sorted(steps.items()) if (start := time_at(position))}

    def label_sizes(self) -> dict[str, int]:
        """How many values each label has had."""
        return dict(self._engine.rows("SELECT label, count(*) FROM label_values GROUP BY label ORDER BY label"))

    def sessions(self, chosen: Filter, limit: int) -> list[Session]:
        """Those most recently active, each with its totals within the filter."""
        latest: dict[str, tuple[str | None, str | None]] = {}
        for _, session, service, model in self._newest_in_sessions(chosen):
            latest.setdefault(session, (service, model))
            if len(latest) == limit:
                break
        where = self._conditions(chosen).over_calls()
        where = Sql(f"{where.text} AND session IN TEXTS(?)", (*where.values, many(latest)))
        by = ("session", "subagent", "CASE WHEN summed_calls IS NULL THEN 0 ELSE 1 END")
        parts: defaultdict[str, list[tuple[str | None, int, Totals]]] = defaultdict(list)
        for (session, subagent, is_summed), totals in self._of_calls(
            where, by, None, None, "INDEXED BY calls_by_session"
        ):
            parts[session].append((subagent, is_summed, totals))
        names = self.session_names(latest)
        return [
            Session(
                session=session,
                service=service,
                model=model,
                totals=added(totals for _, _, totals in parts[session]),
                names=names.get(session),
                subagents=tuple(Group(subagent, totals) for subagent, _, totals in parts[session] if subagent),
                summed=any(is_summed for _, is_summed, _ in parts[session]),
            )
            for session, (service, model) in latest.items()
        ]

    def session_names(self, ids: Collection[str]) -> dict[str, SessionNames]:
        """The titles and other names of those sessions that an agent has named."""
        return read_names(self._engine, ids)

    def services_with_bleed(self) -> list[str | None]:
        """The services in which a request has read another tenant's prefix."""
        rows = self._engine.rows("SELECT DISTINCT service FROM calls WHERE bleed_from IS NOT NULL")
        return [service for (service,) in rows]

    def _stretches(
        self, chosen: Filter, conditions: Conditions, by: Sequence[str], step: int | None, label: str | None
    ) -> Iterator[tuple[int, int, int]]:
        wanted = dict(conditions.labels)
        quick = conditions.fits_rollups and all(name in _ROLLUP_COLUMN for name in by)
        quick = quick and (not label or not wanted or label in wanted)
        kept = (DAY_MICROS, HOUR_MICROS) if label or wanted else (DAY_MICROS, HOUR_MICROS, MINUTE_MICROS)
        spans = tuple(span for span in kept if quick and (not step or step % span == 0))
        start, end = conditions.positions
        if spans == (MINUTE_MICROS,) and end - start > DAY_MICROS:
            # Minutes are slow to go through, so only those between the first and the last request are.
            whole = self.totals(chosen)
            first, last = whole.first_position or 0, whole.last_position or 0
            start = max(start, first - first % MINUTE_MICROS)
            end = min(end, last - last % MINUTE_MICROS + MINUTE_MICROS)
        return stretches(self._engine, start, end, spans)

    def _dearest_values(self, chosen: Filter, label: str, limit: int) -> set[str] | None:
        """Ranks a label of very many values by two sums, so that only the top ones need all. None for any other."""
        conditions = self._conditions(chosen)
        if chosen.labels or chosen.text or not conditions.fits_rollups:
            return None
        if self.label_sizes().get(label, 0) <= _FEW_ENOUGH_TO_SUM * limit:
            return None
        spend, requests = defaultdict[str, float](float), defaultdict[str, int](int)
        for span, start, end in self._stretches(chosen, conditions, (), None, label):
            if span:
                where = conditions.over_rollups(label, span, start, end)
                rows = self._engine.rows(f"SELECT {_RANKED_BY} FROM rollups WHERE {where.text}", where.values)
            else:
                groups = self._of_calls(conditions.over_calls(start, end), (), None, label, "")
                rows = [(value, each.spend or 0.0, each.requests) for (value,), each in groups if value]
            for value, dollars, count in rows:
                spend[value] += dollars
                requests[value] += count
        return set(nsmallest(limit, spend, key=lambda value: (-spend[value], -requests[value], value)))

    def _newest_in_sessions(self, chosen: Filter) -> Iterator[Row]:
        conditions, end = self._conditions(chosen), chosen.positions[1]
        limit = _SESSIONS_PAGE
        while True:
            where, hint = conditions.for_listing(end=end)
            rows = self._engine.rows(
                f"SELECT position, session, service, model FROM calls {hint or 'INDEXED BY calls_by_position'}"
                f" WHERE {where.text} AND session IS NOT NULL ORDER BY position DESC, tie DESC LIMIT {limit}",
                where.values,
            )
            yield from rows
            if len(rows) < limit:
                return
            # The last position is read again, since the page may have ended among the calls that share it.
            end, limit = rows[-1][0] + 1, limit * 2

    def _of_rollups(
        self, where: Sql, by: Sequence[str], step: int | None, label: str | None, only: Collection[str] | None = None
    ) -> Iterator[tuple[_Key, Totals]]:
        value = "label_value"
        if only:
            # The rest are summed under a name too long for a value, since the unlabelled are what all leave over.
            value = f"CASE WHEN label_value IN TEXTS(?) THEN label_value ELSE '{'-' * (LONGEST_LABEL + 1)}' END"
            where = Sql(where.text, (many(only), *where.values))
        keys = [_ROLLUP_COLUMN[name] for name in by] + [value] * bool(label)
        keys += [f"bucket / {step} * {step}"] * bool(step)
        return self._summed(keys, f"{OF_ROLLUPS} FROM rollups WHERE {where.text}", where)

    def _of_calls(
        self, where: Sql, by: Sequence[str], step: int | None, label: str | None, hint: str
    ) -> Iterator[tuple[_Key, Totals]]:
        keys = [DIMENSIONS.get(_ROLLUP_COLUMN.get(name, ""), name) for name in by] + ["labels"] * bool(label)
        keys += [f"position / {step} * {step}"] * bool(step)
        at, figures = len(by), f"{OF_CALLS} FROM calls {hint} WHERE {where.text} AND {COUNTED.text}"
        for key, totals in self._summed(keys, figures, where):
            yield ((*key[:at], labels_in(key[at]).get(label), *key[at + 1 :]) if label else key), totals

    def _summed(self, keys: Sequence[str], figures: str, where: Sql) -> Iterator[tuple[_Key, Totals]]:
        for key, totals in totals_by(self._engine, keys, figures, where.values):
            yield tuple([None if part == "" else part for part in key]), totals

    def _periods(self, chosen: Filter, period: str) -> list[Group]:
        """A zone may be offset by part of an hour, so a period that splits one is summed between its own ends."""
        steps = self.grouped(chosen, (), HOUR_MICROS).items()
        hours = {hour: totals for (position,), totals in steps if (hour := time_at(position))}
        untimed = added(totals for (position,), totals in steps if not time_at(position))
        groups = []
        for name, start, end in periods_over(period, hours):
            if start % HOUR or end % HOUR:
                within = replace(chosen, since=max(start, chosen.since or start), until=min(end, chosen.until or end))
                groups.append(Group(name, self.totals(within)))
            else:
                groups.append(Group(name, added(hours[hour] for hour in range(start, end, HOUR) if hour in hours)))
        return [group for group in (*groups, Group(None, untimed)) if group.totals.requests]


def _dearest_first(group: Group) -> tuple[float, int, str]:
    return -(group.totals.spend or 0), -group.totals.requests, group.key or ""


def _unlabelled(everything: dict[_Key, Totals], labelled: dict[_Key, Totals], at: int) -> dict[_Key, Totals]:
    """What is left of each group without its labelled requests. `at` is the label's place in a key."""
    parts: defaultdict[_Key, list[Totals]] = defaultdict(list)
    for key, totals in labelled.items():
        parts[key[:at] + key[at + 1 :]].append(totals)
    left = _less(everything, {key: added(each) for key, each in parts.items()})
    return {(*key[:at], None, *key[at:]): totals for key, totals in left.items()}


def _less(everything: dict[_Key, Totals], part: dict[_Key, Totals]) -> dict[_Key, Totals]:
    """What is left of each group without its part."""
    left = {key: added((whole, negated(part[key]))) if key in part else whole for key, whole in everything.items()}
    return {key: totals for key, totals in left.items() if totals.requests > 0}
