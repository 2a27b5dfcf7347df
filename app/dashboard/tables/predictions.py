"""The problems, with what each fix would save."""

import re
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from rich.text import Text

from cachetop.app.dashboard.colours import GOOD, MUTED
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.data.live import Live
from cachetop.app.dashboard.messages import Highlighted
from cachetop.app.dashboard.tables.columns import Column
from cachetop.app.dashboard.tables.problems import ProblemTable
from cachetop.app.wording import printable
from cachetop.store.results import Problem, ProblemKey

_PREDICTION_SECONDS = 60
_PHRASE = re.compile(r": hit ratio (?P<hit>[^,]+), (?P<saving>\S+ \w+)(?P<caveat>.*)")


class Prediction(NamedTuple):
    phrase: str | None
    made: float
    misses: int


class PredictedProblemTable(ProblemTable):
    """A prediction takes a replay, so they come one by one, the cursor's first."""

    def __init__(self, live: Live) -> None:
        super().__init__(live)
        self._predicted: dict[ProblemKey, Prediction] = {}
        self._asked: ProblemKey | None = None
        self._asked_at_misses = 0
        self._scope = live.scope

    def columns(self) -> Sequence[Column[Problem]]:
        return (
            *super().columns(),
            Column("With the fix", 14, partial(self._predicted_part, "saving"), grows_to=16, optional=1),
            Column("Hit after", 9, partial(self._predicted_part, "hit"), right=True, optional=5),
        )

    def prediction_of(self, problem: Problem) -> Text:
        if (known := self._predicted.get(problem.key)) is None:
            return Text("replaying the traffic…", MUTED)
        return Text(printable(known.phrase[:1].upper() + known.phrase[1:]) if known.phrase else "", GOOD)

    def _predicted_part(self, part: str, problem: Problem) -> Text:
        if problem.key not in self._predicted:
            return Text("…", MUTED)
        if not (parts := _PHRASE.search(self.prediction_of(problem).plain)):
            return Text()
        # The panel below has room for the caveat.
        return Text(parts[part] + ("…" if parts["caveat"] else ""), GOOD)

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
