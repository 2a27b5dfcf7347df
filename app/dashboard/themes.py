"""The light and dark themes. Each has a palette for the named colours that text uses."""

from rich.terminal_theme import TerminalTheme
from textual.color import Color
from textual.theme import Theme

_GREY, _TEAL = "#7a869a", "#1a9cc4"
_IN_BOTH = {
    "scrollbar": f"{_GREY} 45%", "scrollbar-hover": f"{_GREY} 70%", "scrollbar-active": _TEAL,
    "scrollbar-background": "transparent", "link-color": _TEAL, "link-color-hover": _TEAL,
    "link-background-hover": "transparent",
}  # fmt: skip
"""Every widget has these colours, and each one that a theme changes has Textual refresh all the widgets below."""


def _theme(name: str, *, dark: bool, surfaces: str, inks: str, fills: str) -> tuple[Theme, TerminalTheme]:
    """`inks` are the plain colours, for text, and `fills` the bright ones, for bars."""
    background, surface, cursor, border, muted, foreground = surfaces.split()
    red, green, yellow, blue, magenta, cyan = inks.split()
    theme = Theme(
        name, primary=cyan, secondary=blue, accent=magenta, warning=yellow, error=red, success=green,
        foreground=foreground, background=background, surface=surface, panel=surface, dark=dark,
        variables={"border-blurred": border, "border": cyan, "text-muted": muted, "block-cursor-background": cursor,
                   "block-cursor-foreground": foreground, **_IN_BOTH},
    )  # fmt: skip
    black, white = (background, foreground) if dark else (foreground, background)
    normal, bright = (
        [Color.parse(each).rgb for each in hues.split()]
        for hues in (f"{black} {inks} {white}", f"{muted} {fills} {white}")
    )
    return theme, TerminalTheme(Color.parse(background).rgb, Color.parse(foreground).rgb, normal, bright)


DARK, DARK_PALETTE = _theme(
    "cachetop-dark",
    dark=True,
    surfaces="#10141c #1a202c #26334a #2f394b #8190a8 #d8dee9",
    inks="#ff6b7a #5fd39a #f2b857 #62a0f5 #b48cf2 #5ccfe6",
    fills="#ee5d6c #4cc38a #eaad4a #5796ee #a683e6 #5ccfe6",
)
LIGHT, LIGHT_PALETTE = _theme(
    "cachetop-light",
    dark=False,
    surfaces="#fcfcfa #edf0f3 #d8e7f5 #c9d0da #626e80 #1f2733",
    inks="#cf2a3f #12824e #a86400 #2563c9 #8250c8 #06779a",
    fills="#e8505f #2fae75 #f0ab33 #4a8be8 #9d76e0 #1a9cc4",
)
COLOURLESS = "ansi-dark"
"""Textual's own theme in the terminal's default colours, for `NO_COLOR`."""
