"""The problems, with what each fix would save."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from rich.text import Text

from cachetop.app.dashboard.colours import GOOD, MUTED
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.data.live import Live
from cachetop.app.dashboard.tables.columns import Column
from cachetop.app.dashboard.tables.problems import ProblemTable
from cachetop.domain.calls.replicas import lies_with_the_server
from cachetop.domain.problems.problem import Problem, ProblemKey
from cachetop.explain.wording import percent

if TYPE_CHECKING:
    from cachetop.explain.savings.predictions import Prediction

_PREDICTION_SECONDS = 60


class Replayed(NamedTuple):
    """A prediction, with when it was made and how many misses the problem had then."""

    prediction: "Prediction | None"
    made: float
    misses: int


class PredictedProblemTable(ProblemTable):
    """Each prediction takes a replay, so they are made one at a time, starting with the row under the cursor."""

    def __init__(self, live: Live) -> None:
        super().__init__(live)
        self._predicted: dict[ProblemKey, Replayed] = {}
        self._asked: Problem | None = None
        self._scope = live.scope

    def columns(self) -> Sequence[Column[Problem]]:
        if self.is_slim:
            return super().columns()
        return (
            *super().columns(),
            Column("The fix saves", 14, self._saving, grows_to=24, optional=1),
            Column("Hit after", 9, self._hit_after, right=True, optional=5),
        )

    def replayed(self, problem: Problem) -> Replayed | None:
        """None until the problem's turn has come."""
        return self._predicted.get(problem.key)

    def _saving(self, problem: Problem) -> Text:
        if (known := self.replayed(problem)) is None:
            return Text("…", MUTED)
        if (prediction := known.prediction) is None:
            return Text()
        if prediction.leave_it:
            return Text("leave it", MUTED)
        # The panel below has room for the caveat.
        amount = prediction.amount.removesuffix(" saved")
        if lies_with_the_server(problem.key.cause, problem.key.place):  # Each of its services has a row.
            return Text(f"{amount} in all", GOOD)
        has_caveat = prediction.caveat or (prediction.extent and prediction.usd_per_month is None)
        return Text(amount + ("…" if has_caveat else ""), GOOD if prediction.saving >= 0 else MUTED)

    def _hit_after(self, problem: Problem) -> Text:
        prediction = (known := self.replayed(problem)) and known.prediction
        if not prediction or prediction.leave_it or prediction.hit_ratio is None:
            return Text()
        return Text(f"~{percent(prediction.hit_ratio)}", GOOD)

    def rest(self) -> None:
        super().rest()
        self._asked = None

    def moved(self) -> None:
        if self._scope != self.live.scope:
            self._scope, self._predicted = self.live.scope, {}
            self.redraw()
        self._predict_next()
        super().moved()

    def show_prediction(self, prediction: "Prediction | None") -> None:
        if self._asked:
            self._predicted[self._asked.key] = Replayed(prediction, time.monotonic(), self._asked.totals.requests)
        self._asked = None
        self.redraw()
        self.moved()

    def _predict_next(self) -> None:
        if self._asked or not self.is_seen or self.live.collector.status.loading:
            return
        nearby = [*self.rows[self.cursor :][:1], *self.visible_rows]
        due = [row for row in nearby if row.key not in self._predicted] or [row for row in nearby if self._is_old(row)]
        if due:
            self._asked = due[0]
            self.live.replays.once(self.show_prediction, questions.prediction, due[0].key)

    def _is_old(self, problem: Problem) -> bool:
        known = self._predicted[problem.key]
        return known.misses != problem.totals.requests and time.monotonic() - known.made > _PREDICTION_SECONDS

    def tick(self) -> None:
        super().tick()
        self._predict_next()
