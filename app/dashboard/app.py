"""The Textual application."""

import os
import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import ClassVar

from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.filter import LineFilter
from textual.screen import Screen

from cachetop.app.dashboard import themes
from cachetop.app.dashboard.data.live import Live
from cachetop.app.dashboard.data.scope import EVERYTHING, LAST_HOUR, WINDOWS, Clock, Scope, Window
from cachetop.app.dashboard.data.servers import Server
from cachetop.app.dashboard.guard import WithoutControls
from cachetop.app.dashboard.screens.main import MainScreen
from cachetop.app.dashboard.views.view import VIEWS
from cachetop.app.traffic import Traffic

_KEYED_COMMANDS = (
    ("Filter", "Narrow every panel by service, model, session, label, result or cause", "slash"),
    ("Next miss", "Go to the next older miss", "n"),
    ("Misses only", "Leave everything else out of the list of requests", "m"),
    ("Sort", "By the next column of this panel", "s"),
    ("Pause or resume", "Hold the screen still, while logs are still read", "p"),
    ("Copy", "The id or the row under the cursor", "c"),
    ("Bell on or off", "Ring before a valuable prefix expires", "b"),
    ("Desktop notification on or off", "The bell, and a notification through the terminal", "B"),
)
_WITHOUT_CONTROLS = WithoutControls()


class Dashboard(App[None]):
    TITLE = "cachetop"
    CSS_PATH = "dashboard.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "quit"),
        Binding("ctrl+c", "quit", priority=True),
        Binding("question_mark", "help"),
        Binding("t", "toggle_dark"),
    ]

    def __init__(
        self,
        traffic: Traffic,
        *,
        servers: Sequence[Server] = (),
        simulated: bool = False,
        window: Window | None = None,
        clock: Clock = time.time,
    ) -> None:
        """With no `window`, it opens on one that holds the history. `simulated` marks the traffic as the demo's."""
        # Without colour, it draws in the terminal's own foreground and background.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self._use_themes()
        bounds = traffic.selection.filter
        window = window or (EVERYTHING if bounds.since or bounds.until else None)
        scope = Scope(clock, bounds, window or LAST_HOUR)
        self.live = Live(traffic, scope, servers, self.call_later, self._handle_exception, simulated=simulated)
        self._choose_window = window is None

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), _WITHOUT_CONTROLS]

    def _use_themes(self) -> None:
        self.ansi_theme_dark, self.ansi_theme_light = themes.DARK_PALETTE, themes.LIGHT_PALETTE
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        chosen = os.environ.get("TEXTUAL_THEME", "")
        self.theme = themes.COLOURLESS if self.no_color else chosen if self.get_theme(chosen) else themes.DARK.name

    def refresh_css(self, animate: bool = True) -> None:
        """Choosing a theme asks for this twice before there is a screen, when the variables are all that is needed."""
        if self.screen_stack:
            super().refresh_css(animate)
        else:
            self.stylesheet.set_variables(self.get_css_variables())

    def get_default_screen(self) -> MainScreen:
        self.main = MainScreen(self.live, choose_window=self._choose_window)
        return self.main

    def on_unmount(self) -> None:
        self.live.close()

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        if screen is self.main:
            for index, title in enumerate(VIEWS):
                yield SystemCommand(f"View: {title}", f"Key {index + 1}", partial(self.main.action_view, index))
            for window in WINDOWS:
                choose = partial(self.main.action_window, window.name)
                yield SystemCommand(f"Window: {window.phrase}", "Keys w and W step through them", choose)
            for title, meaning, key in _KEYED_COMMANDS:
                yield SystemCommand(title, meaning, partial(self.simulate_key, key))
        yield SystemCommand("Help", "The keys, and what the figures mean", self.action_help)
        if not self.no_color:
            yield SystemCommand("Theme", "Choose among all themes", self.action_change_theme)
        yield SystemCommand("Quit", "Leave cachetop", self.action_quit)

    def action_help(self) -> None:
        from cachetop.app.dashboard.screens.help import HelpScreen

        self.push_screen(HelpScreen())

    def action_toggle_dark(self) -> None:
        if not self.no_color:
            self.theme = (themes.LIGHT if self.current_theme.dark else themes.DARK).name

    def raise_failure(self) -> None:
        """Call it after `run`. It raises the error that ended the app, so that the command prints it as one line."""
        if self._exception:
            raise self._exception

    def _print_error_renderables(self) -> None:
        """Textual would print a traceback with its local variables, which hold prompts."""
