"""Each service's plan: its steps in order, what each adds, and who can take it."""

from rich.console import Group, RenderableType
from rich.table import Table as Grid
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import GOOD, MUTED, WARNING
from cachetop.app.dashboard.panel import border_title
from cachetop.app.dashboard.tables.plans import PlanTable
from cachetop.app.dashboard.views.view import View
from cachetop.app.text.plans import HOW_TO_APPLY, PlanText, plan_text
from cachetop.explain.wording import capitalised, printable


class Plan(View):
    main_table: PlanTable
    hints = (("tab", "panel"),)
    _shown: PlanText | None = None

    def compose(self) -> ComposeResult:
        self.main_table, self._steps = PlanTable(self.live), Static()
        self._page = VerticalScroll(self._steps, id="steps")
        self._page.display = False
        yield from (self.main_table, self._page)

    def on_highlighted(self) -> None:
        plan = plan_text(row) if (row := self.main_table.current) else None
        self._page.display = plan is not None
        if plan and plan != self._shown:
            self._page.border_title = border_title(self, cells.title(printable(plan.service) or "The steps"))
            self._steps.update(_steps_of(plan))
        self._shown = plan


def _steps_of(plan: PlanText) -> RenderableType:
    grid = Grid.grid(padding=(0, 1))
    grid.add_column(justify="right", no_wrap=True, style=MUTED)
    grid.add_column(justify="right", no_wrap=True, style=GOOD)
    grid.add_column(overflow="fold")
    for number, step in enumerate(plan.steps, 1):
        heading = Text.assemble(
            (printable(step.title), "bold"), (f"  {step.whose}", GOOD if step.automatic else WARNING)
        )
        grid.add_row()
        grid.add_row(f"{number}.", step.adds, Group(heading, cells.sentence(step.advice)))
    saves = Text.assemble(
        "Saves ", (plan.saves, f"bold {GOOD}"), (plan.remark and f"  {capitalised(plan.remark)}", MUTED)
    )
    can_apply = any(step.automatic for step in plan.steps)
    return Group(
        saves, grid, *([Text(), Text.assemble(cells.sentence(HOW_TO_APPLY), style=MUTED)] if can_apply else [])
    )
