"""The main screen: the bars, the figures and one view at a time."""

import threading
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.chrome.bars import KeyBar, TopBar
from cachetop.app.dashboard.chrome.bell import Bell
from cachetop.app.dashboard.chrome.figures import Figures
from cachetop.app.dashboard.chrome.notices import Notices
from cachetop.app.dashboard.chrome.search import SearchBar
from cachetop.app.dashboard.chrome.welcome import Welcome
from cachetop.app.dashboard.data import questions
from cachetop.app.dashboard.data.live import Live
from cachetop.app.dashboard.data.pages import Narrowing
from cachetop.app.dashboard.data.scope import LAST_HOUR, WINDOWS, Scope, window_holding
from cachetop.app.dashboard.messages import Explain, Search, WarningsChanged
from cachetop.app.dashboard.panel import Panel
from cachetop.app.dashboard.screens.sizes import SizedScreen
from cachetop.app.dashboard.tables.requests import RequestTable
from cachetop.app.dashboard.tables.table import Table
from cachetop.app.dashboard.views.overview import Overview
from cachetop.app.dashboard.views.view import VIEWS, View, view_class
from cachetop.cycles import exempt_from_cycle_search
from cachetop.domain.pricing.published import published_prices
from cachetop.domain.problems.totals import time_at
from cachetop.history.reading.results import JudgedCall

if TYPE_CHECKING:
    from cachetop.explain.postmortem.model import Postmortem

_PRELOAD_AFTER_SECONDS = 0.5
_HINTS = (
    ("slash", "filter"), ("w", "window"), ("s", "sort"), ("p", "pause"), ("c", "copy"), ("b", "bell"), ("t", "theme"),
    ("ctrl+p", "commands"), ("question_mark", "help"), ("q", "quit"),
)  # fmt: skip


def _preload() -> None:
    """Imports ahead of time what the first request, the first post-mortem and the other views would wait for."""
    for title in VIEWS:
        view_class(title)
    import_module("cachetop.app.dashboard.screens.postmortem")
    published_prices()
    exempt_from_cycle_search()


class MainScreen(SizedScreen[None]):
    """With `choose_window`, it picks the window that holds the history, until the user picks one."""

    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        # These move the focus, which has to happen before the next key is sent on its way.
        Binding("slash", "search", priority=True),
        *(Binding(str(number), f"view({number - 1})", priority=True) for number in range(1, len(VIEWS) + 1)),
        Binding("right", "step_view(1)"),
        Binding("left", "step_view(-1)"),
        Binding("w,plus", "step_window(1)"),
        Binding("W,minus", "step_window(-1)"),
        Binding("escape", "back"),
        Binding("n", "next_miss(True)"),
        Binding("N", "next_miss(False)"),
        Binding("p,space", "pause"),
        Binding("b", "bell(False)"),
        Binding("B", "bell(True)"),
    ]

    def __init__(self, live: Live, *, choose_window: bool) -> None:
        super().__init__()
        self.live = live
        self._choosing_window = choose_window
        self._top = TopBar(live, VIEWS)
        self._keys = KeyBar("$ list or stated", "list/stated")
        self._notices, self._search, self._welcome = Notices(live), SearchBar(), Welcome(live)
        self._views = Container(id="views")
        self.view: View = Overview(live)
        self._bell = Bell(self.app, live)
        self._covered: list[Panel] = []

    def compose(self) -> ComposeResult:
        yield from (self._top, Figures(self.live), Container(self._welcome, id="welcome"))
        with self._views:
            yield self.view
        yield from (self._notices, self._search, self._keys)

    def on_mount(self) -> None:
        self.set_focus(self.view.main_table)
        self._fill_first_frame()
        self.call_after_refresh(self._go_live)

    def _fill_first_frame(self) -> None:
        """Queries on this thread, since a frame of empty panels would take longer to paint than they take to answer.

        Problems and charts follow, since over a long window they take longer than all the rest.
        """
        self._ask_history()
        self.live.sums.answer_here()
        self._notices.ask()
        if not self.has_class("-empty"):
            for panel in self.query("Figures, Table").results(Panel):
                if panel.display:
                    panel.wake()
        for thread in (self.live.rows, self.live.sums):
            thread.answer_here()
        self.update_chrome()

    def _go_live(self) -> None:
        self.live.start()
        self._schedule_tick()
        self.set_timer(_PRELOAD_AFTER_SECONDS, threading.Thread(target=_preload, name="cachetop-preload").start)

    # Keeping up to date.

    def _schedule_tick(self) -> None:
        """Ticks just after each whole second, so that the clock and the countdowns never skip one."""
        loading = self.live.collector.status.loading
        self.set_timer(0.2 if loading else 1.02 - self.live.clock() % 1, self._tick_and_schedule)

    def _tick_and_schedule(self) -> None:
        self.tick()
        self._schedule_tick()

    def tick(self) -> None:
        """Moves the clock and the countdowns on, and dims the panels whose answers are overdue."""
        overdue = {show for thread in (self.live.rows, self.live.sums, self.live.groups) for show in thread.overdue()}
        self._top.slow = bool(overdue)
        self._bell.tick()
        self._ask_history()
        self._notices.ask()
        if self.is_active:
            self.update_chrome()
            for panel in self._seen_panels():
                panel.set_class(any(map(panel.owns, overdue)), "-stale")
                panel.tick()

    def _seen_panels(self) -> list[Panel]:
        return [panel for panel in self.walk_children(Panel) if panel.is_seen]

    def on_screen_suspend(self) -> None:
        """Covered panels ask nothing. Paused ones are left as they are, or they would come back with new answers."""
        self._covered = [] if self.live.paused else self._seen_panels()
        for panel in self._covered:
            panel.rest()

    def on_screen_resume(self) -> None:
        while self._covered:
            self._covered.pop().wake()

    @on(WarningsChanged)
    @on(events.DescendantFocus)
    def update_chrome(self) -> None:
        """Brings the bars and the notices up to date. What has not changed is not repainted."""
        view, notices = self.view, self._notices
        self._top.view, self._top.bell = view.title, self._bell.is_on
        self._keys.hints = _HINTS[-2:] if self.has_class("-empty") else (*view.hints, *_HINTS)
        warnings, is_low = notices.warnings, self.has_class("-tiny") and not self.has_class("-empty")
        notices.with_warnings = not (view.list_warnings(warnings) or is_low)
        self._top.warnings = len(warnings) if is_low else 0
        self._top.redraw_if_changed()
        self._keys.redraw_if_changed()
        notices.update()
        if self.has_class("-empty"):
            self._welcome.update()

    def _ask_history(self) -> None:
        live = self.live
        live.sums.watch(self._show_history, questions.history, bool(live.paths), live.collector.status.loading)

    def _show_history(self, history: questions.History) -> None:
        self._top.sources, self._notices.notes = history.sources, (*history.notes, *self.live.label_warnings)
        self.live.labels = history.labels
        if history.is_empty != self.has_class("-empty"):
            self.set_class(history.is_empty, "-empty")
            if not history.is_empty:
                self.view.main_table.focus()
        if self._choosing_window:
            self._choose_window(history)
        self.update_chrome()

    def _choose_window(self, history: questions.History) -> None:
        """Chooses anew with each answer, until the first load has ended and there is a request."""
        if not history.ends:
            return
        scope = self.live.scope
        oldest, newest = (scope.end - (time_at(each.position) or 0) for each in history.ends)
        # Logs that were named are shown whole. Stored history opens on what is going on, if anything is.
        is_active = self.live.kept and window_holding(newest) is LAST_HOUR
        self._rescope(scope._replace(window=LAST_HOUR if is_active else window_holding(oldest)))
        self._choosing_window = not history.is_whole

    def _rescope(self, scope: Scope) -> None:
        if scope != self.live.scope:
            self.live.rescope(scope)
            for table in self.query(Table):
                table.action_follow()
            self.update_chrome()

    # Keys.

    async def action_view(self, index: int) -> None:
        kind = view_class(VIEWS[index])
        if isinstance(self.view, kind):
            return
        with self.app.batch_update():
            self.view.display = False
            view = next((each for each in self._views.children if isinstance(each, kind)), None) or kind(self.live)
            if not view.is_mounted:
                await self._views.mount(view)
            # Only now, since an answer that arrives meanwhile asks the current view for its widgets.
            self.view, view.display = view, True
            self.set_focus(self.view.main_table)
            self.update_chrome()

    async def action_step_view(self, step: int) -> None:
        await self.action_view((VIEWS.index(self.view.title) + step) % len(VIEWS))

    def action_window(self, name: str) -> None:
        self._choosing_window = False
        self._rescope(self.live.scope._replace(window=next(each for each in WINDOWS if each.name == name)))

    def action_step_window(self, step: int) -> None:
        self.action_window(WINDOWS[(WINDOWS.index(self.live.scope.window) + step) % len(WINDOWS)].name)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """While a filter is being typed, a slash is part of it."""
        return not (action == "search" and self.focused in self._search.children)

    def action_search(self) -> None:
        self._search.edit()

    def on_search(self, message: Search) -> None:
        self._search.show(message.text)
        labels = tuple(self.live.labels) if message.text else ()
        self._rescope(self.live.scope._replace(search=message.text, labels=labels))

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
        if isinstance(table := self.view.main_table, RequestTable):
            table.focus()
            table.next_miss(older=older)
        else:
            self.on_explain(Explain(None, Narrowing(misses=True)))

    def action_pause(self) -> None:
        self.live.pause(not self.live.paused)
        self.update_chrome()

    def action_bell(self, on_desktop: bool) -> None:
        self._bell.toggle(on_desktop=on_desktop)
        self.update_chrome()

    def on_explain(self, message: Explain) -> None:
        from cachetop.app.dashboard.screens.postmortem import PostmortemScreen, postmortem_of

        def show(post: "Postmortem | None") -> None:
            if post is None:
                self.notify(f"{cells.no_miss(self.live.totals)}.", timeout=2)
            elif self.is_active:
                self.app.push_screen(PostmortemScreen(self.live, post, message.among), land_on)

        def land_on(record: JudgedCall | None) -> None:
            table = self.focused
            if record and isinstance(table, RequestTable) and message.record and record.id != message.record.id:
                table.jump_to(record)

        self.live.rows.once(show, postmortem_of, message.record, message.among)
