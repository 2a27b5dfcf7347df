"""The one way to the terminal for what Rich lays out. Whatever is logged stays text."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from rich.console import Console, ConsoleOptions, ConsoleRenderable, RenderHook
from rich.segment import Segment

from cachetop.explain.wording import printable

_PIPE_WIDTH = 120


def terminal() -> Console:
    """For standard output."""
    console = _guarded()
    if not console.is_terminal:
        console.width = max(console.width, _PIPE_WIDTH)
    return console


def plain_console(file: IO[str], width: int) -> Console:
    """For text that someone else will print."""
    return _guarded(file=file, width=width, color_system=None)


def _guarded(**options: Any) -> Console:
    console = Console(highlight=False, markup=False, emoji=False, **options)
    console.push_render_hook(_Guard())
    return console


class _Guard(RenderHook):
    def process_renderables(self, renderables: list[ConsoleRenderable]) -> list[ConsoleRenderable]:
        return [_Printable(renderables)]


@dataclass
class _Printable:
    renderables: list[ConsoleRenderable]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        for renderable in self.renderables:
            for text, style, _ in console.render(renderable, options):
                yield Segment("\n".join(map(printable, text.split("\n"))), style)
