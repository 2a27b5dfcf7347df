"""The main screen: the bars, the figures and one view at a time."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.screen import Screen

from cachetop.app.dashboard.bell import Bell
from cachetop.app.dashboard.chrome.bars import Hint, KeyBar, TopBar
from cachetop.app.dashboard.chrome.figures import Figures
from cachetop.app.dashboard.chrome.notices import Notices
from cachetop.app.dashboard.chrome.search import SearchBar
from cachetop.app.dashboard.chrome.welcome import Welcome
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.data.live import Live
from cachetop.app.dashboard.data.pages import Narrowing
from cachetop.app.dashboard.data.scope import LAST_HOUR, WINDOWS, Scope, window_holding
from cachetop.app.dashboard.messages import Explain, Search
from cachetop.app.dashboard.panel import Panel
from cachetop.app.dashboard.tables.requests import RequestTable
from cachetop.app.dashboard.tables.table import Table
from cachetop.app.dashboard.views.overview import Overview
from cachetop.app.dashboard.views.problems import Problems
from cachetop.app.dashboard.views.requests import Requests
from cachetop.app.dashboard.views.sessions import Sessions
from cachetop.app.dashboard.views.view import View
from cachetop.store.results import Record

VIEWS: tuple[type[View], ...] = (Overview, Sessions, Problems, Requests)
_HINTS = (
    Hint("slash", "filter", "/"), Hint("w", "window"), Hint("s", "sort"), Hint("p", "pause"), Hint("c", "copy"),
    Hint("b", "bell"), Hint("t", "theme"), Hint("ctrl+p", "commands", "^p"),
    Hint("question_mark", "help", "?"), Hint("q", "quit"),
)  # fmt: skip


class MainScreen(Screen[None]):
    AUTO_FOCUS = ""
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (100, "-medium"), (180, "-wide")]  # noqa: RUF012 - Textual's own
    VERTICAL_BREAKPOINTS = [(0, "-tiny"), (20, "-short"), (30, "-middling"), (40, "-tall"), (52, "-towering")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(number), f"view({number - 1})") for number in range(1, len(VIEWS) + 1)),
        Binding("right", "step_view(1)"),
        Binding("left", "step_view(-1)"),
        Binding("w,plus", "step_window(1)"),
        Binding("W,minus", "step_window(-1)"),
        Binding("slash", "search"),
        Binding("escape", "back"),
        Binding("n", "next_miss(True)"),
        Binding("N", "next_miss(False)"),
        Binding("p,space", "pause"),
        Binding("b", "bell"),
    ]

    def __init__(self, live: Live, *, simulated: bool, choose_window: bool) -> None:
        super().__init__()
        self.live = live
        self._choosing_window = choose_window
        self._top = TopBar(live, [view.TITLE for view in VIEWS], simulated=simulated)
        self._keys = KeyBar(remark="$ are list prices")
        self._notices, self._search, self._welcome = Notices(live), SearchBar(), Welcome(live)
        self._views = Container(id="views")
        self.view: View = Overview(live)
        self._covered: list[Panel] = []
        self._was_waiting = False

    def compose(self) -> ComposeResult:
        yield from (self._top, Figures(self.live), Container(self._welcome, id="welcome"))
        with self._views:
            yield self.view
        yield from (self._notices, self._search, self._keys)

    def on_mount(self) -> None:
        self._bell = Bell(self.app, self.live)
        self.view.main_table.focus()
        self._show_history(self.live.first_history)
        self._ask_history()
        self._schedule_tick()

    # Keeping up to date.

    def _schedule_tick(self) -> None:
        """Just after each whole second, so that the clock and the countdowns never skip one."""
        loading = self.live.intake.status.loading
        self.set_timer(0.2 if loading else 1.02 - self.live.clock() % 1, self._tick_and_schedule)

    def _tick_and_schedule(self) -> None:
        self.tick()
        self._schedule_tick()

    def tick(self) -> None:
        waiting = self.live.sums.is_waited_for or self.live.rows.is_waited_for
        self._top.slow, self._was_waiting = waiting and self._was_waiting, waiting
        self._bell.tick()
        self._ask_history()
        if self.is_active:
            self.update_chrome()
            for panel in self._seen_panels():
                panel.tick()

    def _seen_panels(self) -> list[Panel]:
        return [panel for panel in self.walk_children(Panel) if panel.is_seen]

    def on_screen_suspend(self) -> None:
        """Any change here would repaint the whole of the screen above."""
        self._covered = self._seen_panels()
        for panel in self._covered:
            panel.rest()

    def on_screen_resume(self) -> None:
        while self._covered:
            self._covered.pop().wake()

    def update_chrome(self) -> None:
        view, notices = self.view, self._notices
        self._top.view, self._top.bell = view.TITLE, self._bell.is_on
        self._keys.hints = _HINTS[-2:] if self.has_class("-empty") else (*view.hints, *_HINTS)
        notices.with_warnings = not isinstance(view, Problems)
        if isinstance(view, Problems) and view.is_mounted:
            view.list_warnings([*notices.notes, *notices.warnings])
        for part in (self._top, self._keys, notices):
            part.update()
        if self.has_class("-empty"):
            self._welcome.update()

    def on_warnings_changed(self) -> None:
        self.update_chrome()

    def on_descendant_focus(self) -> None:
        self.update_chrome()

    def _ask_history(self) -> None:
        live = self.live
        live.sums.watch(self._show_history, questions.history, bool(live.paths), live.intake.status.loading)

    def _show_history(self, history: questions.History) -> None:
        self._top.sources, self._notices.notes = history.sources, history.notes
        if history.is_empty != self.has_class("-empty"):
            self.set_class(history.is_empty, "-empty")
            if not history.is_empty:
                self.view.main_table.focus()
        if self._choosing_window:
            self._choose_window(history)
        self.update_chrome()

    def _choose_window(self, history: questions.History) -> None:
        """Again and again through the first load, and until there is a request."""
        scope, totals = self.live.scope, history.within_bounds
        # Logs that were named are shown whole. Stored history opens on what is going on, if anything is.
        is_active = self.live.kept and (totals.last_seen or 0) > scope.end - (LAST_HOUR.seconds or 0)
        self._rescope(scope._replace(window=LAST_HOUR if is_active else window_holding(totals, scope.end)))
        self._choosing_window = not (history.is_whole and totals.requests)

    def _rescope(self, scope: Scope) -> None:
        if scope != self.live.scope:
            self.live.rescope(scope)
            for table in self.query(Table):
                table.action_follow()
            self.update_chrome()

    # Keys.

    async def action_view(self, index: int) -> None:
        kind = VIEWS[index]
        if isinstance(self.view, kind):
            return
        with self.app.batch_update():
            self.view.display = False
            self.view = next((each for each in self._views.children if isinstance(each, kind)), None) or kind(self.live)
            if not self.view.is_mounted:
                await self._views.mount(self.view)
            self.view.display = True
            self.set_focus(self.view.main_table)
            self.update_chrome()

    async def action_step_view(self, step: int) -> None:
        await self.action_view((VIEWS.index(type(self.view)) + step) % len(VIEWS))

    def action_window(self, name: str) -> None:
        self._choosing_window = False
        self._rescope(self.live.scope._replace(window=next(each for each in WINDOWS if each.name == name)))

    def action_step_window(self, step: int) -> None:
        self.action_window(WINDOWS[(WINDOWS.index(self.live.scope.window) + step) % len(WINDOWS)].name)

    def action_search(self) -> None:
        self._search.edit()

    def on_search(self, message: Search) -> None:
        self._search.show(message.text)
        self._rescope(self.live.scope._replace(search=message.text))

    def on_search_bar_closed(self) -> None:
        self.view.main_table.focus()

    def action_back(self) -> None:
        """One step at a time: out of a drill-down, back to following, then away with the filter."""
        table = self.focused
        if self.view.back():
            return
        if isinstance(table, Table) and not table.following:
            table.action_follow()
        else:
            self.on_search(Search(""))

    async def action_next_miss(self, older: bool) -> None:
        if table := self.view.request_table:
            table.focus()
            table.next_miss(older=older)
        else:
            self.on_explain(Explain(None, Narrowing(misses=True)))

    def action_pause(self) -> None:
        self.live.pause(not self.live.paused)
        self.update_chrome()

    def action_bell(self) -> None:
        self._bell.toggle()
        self.update_chrome()

    def on_explain(self, message: Explain) -> None:
        from cachetop.app.dashboard.screens.postmortem import PostmortemScreen

        def land_on(record: Record | None) -> None:
            table = self.focused
            if record and record != message.record and isinstance(table, RequestTable):
                table.jump_to(record)

        self.app.push_screen(PostmortemScreen(self.live, message.record, message.among), land_on)
