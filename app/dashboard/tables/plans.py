"""The services that have a plan, with what each would save."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import GOOD, MUTED
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.tables.columns import Column, amount_column
from cachetop.app.dashboard.tables.table import Table
from cachetop.explain.wording import dollars, printable

if TYPE_CHECKING:
    from cachetop.explain.savings.plans import Plan


def _saving(amount: float) -> Text:
    return Text(dollars(amount, estimated=True), GOOD) if amount else cells.nothing()


def _saves(plan: "Plan") -> Text:
    return Text(str(plan.spared), GOOD) if plan.spend is None and plan.spared else _saving(plan.saving)


def _of(plan: "Plan") -> Text:
    return Text(str(plan.prefill)) if plan.spend is None and plan.prefill else cells.money(plan.spend)


class PlanTable(Table["Plan"]):
    def columns(self) -> "Sequence[Column[Plan]]":
        applied: Column[Plan] = amount_column("With --apply", 12, lambda row: row.automatic_saving, _saving, optional=4)
        return (
            Column("Saves", 8, _saves, right=True, grows_to=12, order=lambda row: (-row.saving, -row.effect.read)),
            Column("For", 10, lambda row: cells.name(row.name), grows_to=36),
            Column("Of", 7, _of, right=True, grows_to=12, optional=2, order=lambda row: -(row.spend or 0)),
            amount_column("A month", 8, lambda row: row.usd_per_month, cells.monthly, grows_to=11, optional=1),
            *([applied] if any(row.automatic_saving for row in self.rows) else []),
            Column("Steps", 5, lambda row: Text(str(len(row.steps)), MUTED), right=True, optional=5),
        )

    def key_of(self, row: "Plan") -> tuple[str | None, ...]:
        return row.agent, row.service, row.model

    def title(self) -> Text:
        return cells.title("Plans", "for the services, agents and servers that have most to gain")

    def when_empty(self) -> str:
        return "No change that you can make would save much in this window"

    def copied(self, row: "Plan") -> str:
        return "\n".join(f"{number}. {printable(step.advice.fix)}" for number, step in enumerate(row.steps, 1))

    def ask(self) -> None:
        # A plan for half of the history would be worked out in vain.
        if not self.live.collector.status.loading:
            self.live.replays.watch(self.show_rows, questions.plans)

    def tick(self) -> None:
        super().tick()
        self.ask()
