"""The plans, above the problems that they answer."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.table import Table as Grid
from rich.text import Text
from textual.containers import VerticalScroll
from textual.widgets import Static

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import ACCENT, GOOD, MUTED, WARNING
from cachetop.app.dashboard.panel import border_title
from cachetop.app.text.plans import HOW_TO_APPLY, PlanText, plan_text
from cachetop.explain.wording import printable

if TYPE_CHECKING:
    from cachetop.explain.savings.plans import Plan


class PlanPanel(VerticalScroll):
    """Each service's steps. It is shown only while there are some."""

    def __init__(self) -> None:
        self._steps = Static()
        super().__init__(self._steps, id="plan")
        self.display = False

    def show_plans(self, plans: "Sequence[Plan]") -> None:
        self.display, self.border_title = bool(plans), border_title(self, Text("Plan"))
        self._steps.update(Group(*_parts(list(map(plan_text, plans)))))


def _parts(plans: Sequence[PlanText]) -> Iterator[RenderableType]:
    for plan in plans:
        name = Text(f"{printable(plan.service)} ", f"bold {ACCENT}") if plan.service else Text()
        yield Text.assemble(name, "saves ", (plan.saves, f"bold {GOOD}"), (plan.remark and f"  {plan.remark}", MUTED))
        grid = Grid.grid(padding=(0, 1))
        grid.add_column(justify="right", no_wrap=True, width=2, style=MUTED)
        grid.add_column(justify="right", no_wrap=True, width=8, style=GOOD)
        grid.add_column(overflow="fold")
        for number, step in enumerate(plan.steps, 1):
            whose = Text(f" ({step.whose})", GOOD if step.automatic else WARNING)
            grid.add_row(f"{number}.", step.adds, Text.assemble(cells.sentence(step.advice), whose))
        yield grid
    if any(step.automatic for plan in plans for step in plan.steps):
        yield Text.assemble(cells.sentence(HOW_TO_APPLY), style=MUTED)
