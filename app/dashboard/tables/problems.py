"""Misses with one cause at one place, the costliest first."""

import re
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rich.text import Text

from cachetop.app.advice import problem_label
from cachetop.app.dashboard import cells
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.data.live import Live
from cachetop.app.dashboard.data.pages import Narrowing
from cachetop.app.dashboard.messages import Explain, Highlighted
from cachetop.app.dashboard.tables.columns import Column
from cachetop.app.dashboard.tables.table import Table
from cachetop.app.dashboard.themes import BAD, GOOD, MUTED, WARNING
from cachetop.app.summary import wasted_text
from cachetop.app.wording import printable, short_count
from cachetop.store.results import Problem, ProblemKey

_PREDICTION_SECONDS = 60
_PREAMBLE = re.compile(r"^.*: hit ratio ([^,]+)")


class Prediction(NamedTuple):
    phrase: str | None
    made: float
    misses: int


def _wasted(problem: Problem) -> Text:
    return Text(wasted_text(problem.totals), MUTED if problem.stopped else f"bold {BAD}")


def _times(problem: Problem) -> Text:
    return Text(f"{short_count(problem.totals.requests)}×")


def _state(problem: Problem) -> Text:
    return Text("stopped", MUTED) if problem.stopped else Text("ongoing", WARNING)


class ProblemTable(Table[Problem]):
    def columns(self) -> Sequence[Column[Problem]]:
        now = self.live.clock()

        def seen(ts: float | None) -> Text:
            return Text(cells.moment(ts, now), MUTED)

        return (
            Column(
                "Wasted",
                7,
                _wasted,
                right=True,
                grows_to=11,
                order=lambda row: (-row.totals.usd_wasted, -row.totals.lost),
            ),
            Column("Seen", 5, _times, right=True, order=lambda row: -row.totals.requests),
            Column("Problem", 18, lambda row: Text(printable(problem_label(row))), grows_to=40),
            Column("Service", 8, lambda row: cells.name(row.key.service, MUTED), grows_to=20, optional=2),
            Column(
                "Lost",
                5,
                lambda row: cells.count(row.totals.lost),
                right=True,
                optional=8,
                order=lambda row: -row.totals.lost,
            ),
            Column("Began", 8, lambda row: seen(row.totals.first_seen), grows_to=12, optional=6),
            Column(
                "Last",
                8,
                lambda row: seen(row.totals.last_seen),
                grows_to=12,
                optional=7,
                order=lambda row: -(row.totals.last_position or 0),
            ),
            Column("State", 7, _state, optional=4),
        )

    def key_of(self, row: Problem) -> ProblemKey:
        return row.key

    def title(self) -> Text:
        ongoing = sum(not row.stopped for row in self.rows)
        return Text.assemble(
            ("Problems", "bold"), (f"  {ongoing:,} of {len(self.rows):,} ongoing" if self.rows else "", MUTED)
        )

    def when_empty(self) -> str:
        return "No miss in this window"

    def open(self, row: Problem) -> None:
        self.post_message(Explain(None, Narrowing(problem=row.key)))

    @property
    def shows(self) -> tuple[Callable[[Any], None], ...]:
        return (self.show_rows,)

    def ask(self) -> None:
        self.live.sums.watch(self.show_rows, questions.problems)


class PredictedProblemTable(ProblemTable):
    """With what each fix would save. That takes a replay, so they come one by one, the cursor's first."""

    def __init__(self, live: Live) -> None:
        super().__init__(live)
        self._predicted: dict[ProblemKey, Prediction] = {}
        self._asked: ProblemKey | None = None
        self._asked_at_misses = 0
        self._scope = live.scope

    def columns(self) -> Sequence[Column[Problem]]:
        return (*super().columns(), Column("With the fix", 25, self._short_prediction, grows_to=30, optional=1))

    def prediction_of(self, problem: Problem) -> Text:
        if (known := self._predicted.get(problem.key)) is None:
            return Text("replaying the traffic…", MUTED)
        return Text(printable(known.phrase[:1].upper() + known.phrase[1:]) if known.phrase else "", GOOD)

    def _short_prediction(self, problem: Problem) -> Text:
        if problem.key not in self._predicted:
            return Text("…", MUTED)
        return Text(_PREAMBLE.sub(r"\1 hit", self.prediction_of(problem).plain), GOOD)

    @property
    def shows(self) -> tuple[Callable[[Any], None], ...]:
        return (self.show_rows, self.show_prediction)

    def rest(self) -> None:
        super().rest()
        self._asked = None

    def moved(self) -> None:
        if self._scope != self.live.scope:
            self._scope, self._predicted = self.live.scope, {}
            self.redraw()
        self._predict_next()
        self.post_message(Highlighted())

    def show_prediction(self, phrase: str | None) -> None:
        if self._asked:
            self._predicted[self._asked] = Prediction(phrase, time.monotonic(), self._asked_at_misses)
        self._asked = None
        self.redraw()
        self.moved()

    def _predict_next(self) -> None:
        if self._asked or not self.is_seen or self.live.intake.status.loading:
            return
        nearby = [*self.rows[self.cursor :][:1], *self.visible_rows]
        due = [row for row in nearby if row.key not in self._predicted] or [row for row in nearby if self._is_old(row)]
        if due:
            self._asked, self._asked_at_misses = due[0].key, due[0].totals.requests
            self.live.replays.once(self.show_prediction, questions.prediction, due[0].key)

    def _is_old(self, problem: Problem) -> bool:
        known = self._predicted[problem.key]
        return known.misses != problem.totals.requests and time.monotonic() - known.made > _PREDICTION_SECONDS

    def tick(self) -> None:
        self._predict_next()
