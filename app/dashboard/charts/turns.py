"""The prompt of each turn of a session, with its misses marked."""

from rich.text import Text

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.charts.axes import Scale, Tick, count_labels, scale_for
from cachetop.app.dashboard.charts.chart import LAYERS, Chart
from cachetop.app.dashboard.charts.plot import Ink, Plot, load_plotext
from cachetop.app.dashboard.colours import ACCENT, BAD, MUTED
from cachetop.app.dashboard.data.pages import Page, page_of
from cachetop.app.dashboard.data.scope import Scope
from cachetop.app.dashboard.session_names import session_name
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import JudgedCall

_PROMPT_LAYERS = LAYERS[:3]
_WIDEST_TURN = 10
_CELLS_A_LABEL = 16


def _turns(queries: Queries, scope: Scope, session: str, count: int, near: JudgedCall | None) -> Page:
    """The latest turns of a session or those round `near`, oldest first."""
    load_plotext()
    chosen = Filter(session=session)
    later = [near, *queries.oldest(chosen, count // 2, after=near)] if near else []
    turns = [*reversed(queries.newest(chosen, count - len(later), before=near)), *later]
    return page_of(queries, turns + queries.oldest(chosen, count - len(turns), after=turns[-1]) if near else turns)


class TurnChart(Chart):
    _session: str | None = None
    _turns: list[JudgedCall] | None = None
    _marked: JudgedCall | None = None
    _near: JudgedCall | None = None

    def choose(self, session: str | None, marked: JudgedCall | None = None) -> None:
        """Charts this session. The turn `marked` gets a pointer, and is brought into view."""
        if (session, marked) == (self._session, self._marked):
            return
        if marked is None or marked not in (self._turns or ()):
            self._near = marked
        self._session, self._marked = session, marked
        self.ask_if_seen()
        self.redraw()

    def ask(self) -> None:
        if self._session is None:
            self.live.rows.forget(self.show_turns)
            self.show_turns(Page([], {}))
        else:
            self.live.rows.watch(self.show_turns, _turns, self._session, max(2, self.columns), self._near)

    def show_turns(self, page: Page) -> None:
        self._turns = page.rows
        name = session_name(self._session, page.names.get(self._session or ""), MUTED)
        title = Text.assemble(("Tokens a turn", "bold"), "  ", name if page.rows else "")
        self.caption(title, Text.assemble(self.legend(_PROMPT_LAYERS), ("  ✗", BAD), (" miss", MUTED)))
        self.redraw()

    def plotted(self) -> Text:
        if not self._turns:
            return Text()
        turns, plot = self._turns, self.new_plot()
        # A row is kept free above the tallest bar, for its mark.
        scale = scale_for(max(turn.prompt for turn in turns) * self.rows / (self.rows - 1), self.rows)
        width = min(_WIDEST_TURN, self.columns / len(turns))
        # Wide bars are whole cells with a gap between them, and narrow ones fill the chart.
        width, gap = (int(width), 1) if width >= 3 else (width, 0)
        ticks: list[Tick] = []
        for at, turn in enumerate(turns):
            columns = range(int(at * width), int((at + 1) * width) - gap)
            self._draw_turn(plot, scale, turn, columns)
            middle = (columns.start + columns.stop) // 2 + 0.5
            if turn.ts is not None and (not ticks or middle - ticks[-1][0] >= _CELLS_A_LABEL):
                ticks.append((middle, cells.moment(turn.ts, self.live.clock())))
        return plot.text(ticks, count_labels(scale))

    def _draw_turn(self, plot: Plot, scale: Scale, turn: JudgedCall, columns: range) -> None:
        heights, above = [(tokens or 0) / scale.row for tokens in (turn.read, turn.write, turn.uncached)], 0
        for column in columns:
            above = plot.stack(column, heights, _PROMPT_LAYERS, textured=self.app.no_color)
        if turn == self._marked or turn.outcome == "miss":
            ink = Ink("▼" if turn == self._marked else "✗", BAD if turn.outcome == "miss" else ACCENT)
            plot.put((columns.start + columns.stop - 1) // 2, min(above, self.rows - 1), ink)
