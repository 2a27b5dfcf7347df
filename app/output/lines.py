"""The one way to the terminal for lines of text. Whatever is logged stays text, so no caller has to remember that."""

import json
import os
import re
import sys
from typing import Any

import click

from cachetop.explain.wording import printable

_OWN_ESCAPE = "\ud800"
"""Stands for ESC in our own colour codes until they are printed. No log, name or argument decodes to it."""
_OWN_COLOUR = re.compile(rf"{_OWN_ESCAPE}(\[[\d;]*m)")


def style(text: str, **styles: Any) -> str:
    """As `click.style`, for `show`."""
    return click.style("\0", **styles).replace("\x1b", _OWN_ESCAPE).replace("\0", text)


def unstyled(text: str) -> str:
    return _OWN_COLOUR.sub("", text)


def show(*lines: str, err: bool = False) -> None:
    """Prints each as one line. Colours show on a terminal alone, or as NO_COLOR and FORCE_COLOR say."""
    colour = False if os.environ.get("NO_COLOR") else True if os.environ.get("FORCE_COLOR") else None
    click.echo("\n".join(map(_safe, lines)), err=err, color=colour)


def show_json(value: object) -> None:
    click.echo(json_text(value, indent=2))


def warn(message: str) -> None:
    """One line on standard error."""
    show(f"cachetop: {message}", err=True)


def silence_output() -> None:
    """Python flushes once more as it exits, and would complain, or wait for a reader that has stalled."""
    if sys.stdout:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def json_text(value: object, *, indent: int | None = None) -> str:
    """ASCII only, so that logged text can hold nothing that a terminal obeys."""
    return json.dumps(value, indent=indent).replace("\x7f", "\\u007f")


def _safe(line: str) -> str:
    if unstyled(line).isprintable():
        return line.replace(_OWN_ESCAPE, "\x1b")
    parts = _OWN_COLOUR.split(line)
    return "".join(f"\x1b{part}" if at % 2 else printable(part) for at, part in enumerate(parts))
