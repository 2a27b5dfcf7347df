"""Lines that appear only when there is something to say: errors, warnings, filters, limits and scraped servers."""

from collections.abc import Sequence

from rich.text import Text
from textual.geometry import Size
from textual.reactive import reactive

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.chrome.limits import limit_lines
from cachetop.app.dashboard.chrome.servers import server_line
from cachetop.app.dashboard.colours import ACCENT, BAD, MUTED, WARNING
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.data.query_thread import Show
from cachetop.app.dashboard.messages import WarningsChanged
from cachetop.app.dashboard.panel import Panel
from cachetop.explain.limits import Rise
from cachetop.explain.wording import printable

_ROOMY_HEIGHT = 45


class Notices(Panel):
    """The lines above the key bar. Warnings are cut short here, and the Problems view lists them in full."""

    notes: Sequence[str] = ()
    """The warnings about the sources."""
    with_warnings = True
    _left_out: Sequence[str] = ()
    _losses: Sequence[str] = ()
    _limits: Sequence[Rise] = ()
    _lines = reactive[Sequence[Text]]((), layout=True)

    @property
    def warnings(self) -> list[str]:
        return [*self.notes, *self._left_out, *self._losses]

    def owns(self, show: Show) -> bool:
        """Its questions stand even while it has no line and cannot be seen."""
        return False

    def ask(self) -> None:
        self.live.sums.watch(self._show_left_out, questions.left_out)
        self.live.sums.watch(self._show_limits, questions.limits)
        self.live.replays.watch(self._show_losses, questions.losses, self.live.collector.status.loading)

    def _show_left_out(self, warnings: Sequence[str]) -> None:
        self._left_out = warnings
        self.post_message(WarningsChanged())

    def _show_losses(self, warnings: Sequence[str]) -> None:
        self._losses = warnings
        self.post_message(WarningsChanged())

    def _show_limits(self, limits: Sequence[Rise]) -> None:
        self._limits = limits
        self.update()

    def update(self) -> None:
        """Builds the lines again, and repaints if they have changed."""
        limits = limit_lines(self._limits, self.live.scope.end, self.app.size)
        servers = map(server_line, self.live.servers)
        self._lines = (*self._failure(), *self._bounds(), *limits, *servers, *self._warning_lines())

    def _failure(self) -> list[Text]:
        if reason := self.live.unreachable:
            return [Text.assemble(("◌ Reconnecting; figures may be old", WARNING), (f": {printable(reason)}", MUTED))]
        return [Text(f"! {printable(error)}", f"bold {BAD}")] if (error := self.live.error) else []

    def _bounds(self) -> list[Text]:
        limits = self.live.scope.limits
        return [Text.assemble(("Only ", MUTED), (printable(limits), ACCENT))] if limits else []

    def _warning_lines(self) -> list[Text]:
        every = self.warnings if self.with_warnings else []
        shown = every[: 3 if self.app.size.height >= _ROOMY_HEIGHT else 1]
        lines = [Text.assemble(("▲ ", WARNING), cells.sentence(warning)) for warning in shown]
        width = self.app.size.width - (2 if self.is_slim else 4)
        if len(every) > len(lines) or any(line.cell_len > width for line in lines):
            more = f"+{len(every) - len(lines)}" if len(every) > len(lines) else "more"
            lines[-1] = cells.spread(lines[-1], Text(f" {more} in Problems", MUTED), width)
        return lines

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines)

    def render(self) -> Text:
        return Text("\n", no_wrap=True, overflow="ellipsis").join(self._lines)
