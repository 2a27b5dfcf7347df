"""A screen as a PNG. Blocks, lines and braille are drawn as shapes, as terminals draw them, so that they join up."""

import subprocess
from collections.abc import Iterator
from html import escape
from pathlib import Path

from rich.cells import cell_len
from rich.style import Style
from textual.app import App

WIDTH, HEIGHT, MARGIN = 9, 19, 12
_ARMS = {
    "─": "lr", "│": "ud", "╭": "rd", "╮": "ld", "╰": "ru", "╯": "lu", "┤": "lud", "├": "rud", "┬": "lrd", "┴": "lru",
    "┼": "lrud", "┌": "rd", "┐": "ld", "└": "ru", "┘": "lu", "╴": "l", "╵": "u", "╶": "r", "╷": "d",
}  # fmt: skip
_HEAVY_ARMS = {"━": "lr", "┃": "ud", "╸": "l", "╺": "r", "┏": "rd", "┓": "ld", "┗": "ru", "┛": "lu"}
_ENDS = {"l": (0, 9.5), "r": (WIDTH, 9.5), "u": (4.5, 0), "d": (4.5, HEIGHT)}
_DASHES = {"╍": (4, "3 1.5"), "┄": (1, "1.5 1.5")}
_BLOCKS = {
    **{glyph: (0, 1 - eighths / 8, 1, eighths / 8) for eighths, glyph in enumerate("▁▂▃▄▅▆▇█", 1)},
    **{glyph: (0, 0, eighths / 8, 1) for eighths, glyph in enumerate("▏▎▍▌▋▊▉", 1)},
    "▀": (0, 0, 1, 0.5),
    "▔": (0, 0, 1, 0.125),
}
_CRISP = 'shape-rendering="crispEdges"'
_SHADES = {"░": 0.25, "▒": 0.5, "▓": 0.75}
_BRAILLE_DOTS = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3))


def save_picture(app: App[None], path: Path, zoom: float = 2) -> None:
    """Needs `rsvg-convert` and the font Fira Code."""
    command = ["rsvg-convert", "--zoom", str(zoom), "--output", str(path)]
    subprocess.run(command, input="".join(_svg(app)).encode(), check=True)


def _svg(app: App[None]) -> Iterator[str]:
    width, height = app.size.width * WIDTH + 2 * MARGIN, app.size.height * HEIGHT + 2 * MARGIN
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-size="14.5"'
    yield ' font-family="Fira Code, DejaVu Sans Mono" text-anchor="middle">'
    yield f'<rect width="{width}" height="{height}" rx="10" fill="{app.ansi_theme.background_color.hex}"/>'
    with app._context():
        update = app.screen._compositor.render_update(full=True, screen_stack=app._background_screens)
    cells = []
    for row, strips in enumerate(update.strips):
        column = 0
        for text, style, _ in (segment for strip in strips for segment in strip):
            ink, paper = _colours(app, style or Style())
            x, y = MARGIN + column * WIDTH, MARGIN + row * HEIGHT
            yield f'<rect x="{x}" y="{y}" width="{cell_len(text) * WIDTH}" height="{HEIGHT}" fill="{paper}" {_CRISP}/>'
            for glyph in text:
                place = f"translate({MARGIN + column * WIDTH} {y})"
                if glyph != " ":
                    cells.append(f'<g transform="{place}" fill="{ink}">{_shape(glyph, style or Style(), ink)}</g>')
                column += cell_len(glyph)
    yield from (*cells, "</svg>")


def _colours(app: App[None], style: Style) -> tuple[str, str]:
    palette = app.ansi_theme
    ink = style.color.get_truecolor(palette) if style.color else palette.foreground_color
    paper = style.bgcolor.get_truecolor(palette, foreground=False) if style.bgcolor else palette.background_color
    return (paper.hex, ink.hex) if style.reverse else (ink.hex, paper.hex)


def _shape(glyph: str, style: Style, ink: str) -> str:
    if glyph in _BLOCKS or glyph in _SHADES:
        x, y, across, down = _BLOCKS.get(glyph, (0, 0, 1, 1))
        size = f'x="{x * WIDTH}" y="{y * HEIGHT}" width="{across * WIDTH}" height="{down * HEIGHT}"'
        return f'<rect {size} opacity="{_SHADES.get(glyph, 1)}" {_CRISP}/>'
    if arms := _ARMS.get(glyph) or _HEAVY_ARMS.get(glyph):
        ends = ["{} {}".format(*_ENDS[arm]) for arm in arms]
        path = "".join(f"M{end}L4.5 9.5" for end in ends)
        stroke = f'fill="none" stroke="{ink}" stroke-width="{1 if glyph in _ARMS else 4}"'
        if glyph in "╭╮╰╯":
            return f'<path d="M{ends[0]}Q4.5 9.5 4.5 {14 if "d" in arms else 5}L{ends[1]}" {stroke}/>'
        return f'<path d="{path}" {stroke} {_CRISP}/>'
    if glyph in _DASHES:
        weight, dashes = _DASHES[glyph]
        return f'<path d="M0 9.5h{WIDTH}" stroke="{ink}" stroke-width="{weight}" stroke-dasharray="{dashes}"/>'
    if "⠀" <= glyph <= "⣿":
        dots = (dot for bit, dot in enumerate(_BRAILLE_DOTS) if ord(glyph) >> bit & 1)
        return "".join(f'<circle cx="{2.25 + x * 4.5}" cy="{2.4 + y * 4.75}" r="1.4"/>' for x, y in dots)
    underline = f'<rect y="17" width="{WIDTH}" height="1"/>' if style.underline else ""
    weight = "bold" if style.bold else "normal"
    return f'<text x="{cell_len(glyph) * WIDTH / 2}" y="14.5" font-weight="{weight}">{escape(glyph)}</text>{underline}'
