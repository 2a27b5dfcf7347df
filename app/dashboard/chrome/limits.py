"""The lines of a subscription's limits."""

from collections.abc import Sequence

from rich.text import Text
from textual.geometry import Size

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.colours import BAD, GOOD, MUTED, WARNING
from cachetop.app.dashboard.screens.sizes import SLIM_BELOW
from cachetop.explain.limits import Rise, Window, rise_sentence, time_left
from cachetop.explain.wording import printable

_WARNING_PERCENT, _URGENT_PERCENT = 70, 90
_BAR = 10
_ROWS_FOR_A_LINE = 15


def limit_lines(rises: Sequence[Rise], now: float, size: Size) -> list[Text]:
    """One for each where the screen has room. Else one for all, which says who took the shortest window."""
    if not rises:
        return []
    if size.width >= SLIM_BELOW and len(rises) * _ROWS_FOR_A_LINE <= size.height:
        longest = max(len(_name(rise.window)) for rise in rises)
        return [_in_full(rise, now, longest) for rise in rises]
    windows = [rise.window for rise in rises]
    names = [
        printable(window.label) if before and before.latest.agent == window.latest.agent else _name(window)
        for before, window in zip([None, *windows], windows, strict=False)
    ]
    each = (Text.assemble(f"{name} ", _used(window)) for name, window in zip(names, windows, strict=True))
    sentence = rise_sentence(rises[0])
    return [Text.assemble(Text("  ").join(each), (sentence and printable(f"  {windows[0].label}: {sentence}"), MUTED))]


def _in_full(rise: Rise, now: float, name_width: int) -> Text:
    window = rise.window
    gauge, used = cells.gauge(window.latest.used_percent / 100, _BAR, _tone(window)), _used(window)
    used.align("right", 5)
    name, reset = _name(window).ljust(name_width + 1), f" resets in {time_left(window, now):<8} "
    return Text.assemble(name, gauge, used, (reset, MUTED), printable(rise_sentence(rise)))


def _name(window: Window) -> str:
    return printable(f"{window.latest.agent} {window.label}")


def _used(window: Window) -> Text:
    return Text(f"{window.latest.used_percent:.0f}%", f"bold {_tone(window)}")


def _tone(window: Window) -> str:
    used = window.latest.used_percent
    return BAD if used >= _URGENT_PERCENT else WARNING if used >= _WARNING_PERCENT else GOOD
