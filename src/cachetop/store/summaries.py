"""Sums over requests: totals, groups, charts, sessions and problems."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, timedelta
from datetime import time as clock
from typing import Any, Literal

from msgspec.structs import astuple, replace

from cachetop.domain.verdict import TENANT_BLEED
from cachetop.store.database import Database
from cachetop.store.filters import Filter, over_calls, over_rollups, stretches
from cachetop.store.results import Group, Problem, ProblemKey, Session, Totals, time_at
from cachetop.store.rollups import COUNTED, DIMENSIONS, EXTREMES, HOUR, MINUTE, OF_CALLS, OF_ROLLUPS, SUMS

Grouping = Literal["day", "model", "session", "service"]
_Key = tuple[Any, ...]

_QUIET_SECONDS = 60
_QUIET_INTERVALS = 3


def added(parts: Iterable[Totals]) -> Totals:
    columns = list(zip(*(astuple(part) for part in parts if part.requests), strict=True))
    picks: list[Callable[..., Any]] = [
        *(sum for _ in SUMS),
        *(min if pick == "min" else max for pick, _ in EXTREMES.values()),
    ]
    values: list[Any] = [pick(column) for pick, column in zip(picks, columns, strict=False)]
    return Totals(*values)


class Summaries:
    def __init__(self, db: Database) -> None:
        self._db = db

    def totals(self, chosen: Filter) -> Totals:
        return self.grouped(chosen, ()).get((), Totals())

    def grouped(self, chosen: Filter, by: Sequence[str], step: int | None = None) -> dict[_Key, Totals]:
        """By rollup dimensions or `session`, and then by the start of each `step` positions. Unknown is None."""
        raw = chosen.needs_calls or "session" in by
        spans = () if raw else tuple(span for span in (HOUR, MINUTE) if not step or step % span == 0)
        parts: defaultdict[_Key, list[Totals]] = defaultdict(list)
        for span, start, end in stretches(self._db, *chosen.positions, spans):
            keys = [name if span else DIMENSIONS.get(name, name) for name in by]
            if step:
                keys.append(f"{'bucket' if span else 'position'} / {step} * {step}")
            if span:
                where = over_rollups(self._db, chosen, span, start, end)
                query = f"{OF_ROLLUPS} FROM rollups WHERE {where.text}"
            else:
                where = over_calls(self._db, chosen, start, end)
                query = f"{OF_CALLS} FROM calls WHERE {where.text} AND {COUNTED}"
            grouping = f" GROUP BY {', '.join(keys)}" if keys else ""
            for row in self._db.execute(f"SELECT {', '.join([*keys, query])}{grouping}", where.values):
                if row[len(keys)]:
                    parts[tuple(None if key == "" else key for key in row[: len(keys)])].append(
                        Totals(*row[len(keys) :])
                    )
        return {key: added(each) if len(each) > 1 else each[0] for key, each in parts.items()}

    def groups(self, chosen: Filter, by: Grouping) -> list[Group]:
        """Days in order; the others by spend."""
        if by == "day":
            return self._days(chosen)
        groups = [Group(key, totals) for (key,), totals in self.grouped(chosen, (by,)).items()]
        return sorted(groups, key=lambda group: (-(group.totals.spend or 0), -group.totals.requests, group.key or ""))

    def series(self, chosen: Filter, step_seconds: int) -> dict[float, Totals]:
        """Totals by the start of each step that has any. Whole minutes or hours are the quick steps."""
        steps = self.grouped(chosen, (), step_seconds * 10**6)
        return {start: totals for (position,), totals in sorted(steps.items()) if (start := time_at(position))}

    def sessions(self, chosen: Filter, limit: int) -> list[Session]:
        """Those most recently active, each with its totals within the filter."""
        where = over_calls(self._db, chosen, *chosen.positions)
        latest: dict[str, tuple[str | None, str | None]] = {}
        for session, service, model in self._db.execute(
            f"SELECT session, service, model FROM calls INDEXED BY calls_by_position"
            f" WHERE {where.text} AND session NOT NULL ORDER BY position DESC",
            where.values,
        ):
            latest.setdefault(session, (service, model))
            if len(latest) == limit:
                break
        return [Session(name, *names, self.totals(replace(chosen, session=name))) for name, names in latest.items()]

    def problems(self, chosen: Filter) -> list[Problem]:
        """The costliest first."""
        by_model: defaultdict[ProblemKey, dict[str | None, Totals]] = defaultdict(dict)
        dimensions = ("service", "cause", "kind", "place", "model")
        for (*parts, model), totals in self.grouped(replace(chosen, misses=True), dimensions).items():
            by_model[ProblemKey(*parts)][model] = totals
        for (service,) in self._db.execute("SELECT DISTINCT service FROM calls WHERE bleed_from NOT NULL").fetchall():
            bleed = ProblemKey(service, TENANT_BLEED, None, None)
            for (model,), totals in self.grouped(replace(chosen, problem=bleed), ("model",)).items():
                by_model[bleed][model] = replace(totals, first_path="", last_path="", usd_wasted=0.0, lost=0)
        service = chosen.problem.service if chosen.problem else chosen.service
        every = replace(chosen, misses=False, problem=None, service=service)
        services = self.grouped(every, ("service",)) if by_model else {}
        problems = []
        for key, models in by_model.items():
            totals = added(models.values())
            model = max(models, key=lambda name: (models[name].usd_wasted, models[name].lost, name or ""))
            problems.append(Problem(key, totals, model, _has_stopped(totals, services[key.service,])))
        return sorted(problems, key=lambda each: (-each.totals.usd_wasted, -each.totals.lost, repr(each.key)))

    def _days(self, chosen: Filter) -> list[Group]:
        """Local days. A zone may be offset by part of an hour, so each day is summed between its own midnights."""
        hours = [(time_at(position), totals) for (position,), totals in self.grouped(chosen, (), HOUR).items()]
        days = {date.fromtimestamp(hour + part) for hour, _ in hours if hour for part in (0, 3599)}
        groups = []
        for day in sorted(days):
            start, end = (datetime.combine(day + timedelta(ahead), clock()).timestamp() for ahead in (0, 1))
            within = replace(chosen, since=max(start, chosen.since or start), until=min(end, chosen.until or end))
            groups.append(Group(day.isoformat(), self.totals(within)))
        untimed = [totals for hour, totals in hours if hour is None]
        return [group for group in (*groups, Group(None, added(untimed))) if group.totals.requests]


def _has_stopped(problem: Totals, service: Totals) -> bool:
    if problem.first_seen is None or problem.last_seen is None or service.last_seen is None:
        return False
    interval = (problem.last_seen - problem.first_seen) / max(1, problem.requests - 1)
    return service.last_seen - problem.last_seen > max(_QUIET_SECONDS, interval * _QUIET_INTERVALS)
