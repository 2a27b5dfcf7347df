"""Markdown in which logged text stays text. Only these functions make `Markdown`, and they escape all else."""

import re
from collections.abc import Iterable
from typing import LiteralString

from cachetop.explain.wording import printable

_CODE_SPAN = re.compile(r"`([^`]+)`")
_ACTIVE = re.compile(r"[\\`*_\[\]<>&|!#@~$]")


class Markdown(str):
    """Safe to put in a page as it is."""


def filled(template: LiteralString, *values: object) -> Markdown:
    """The template, with a value for each `{}`."""
    return Markdown(template.format(*map(_escaped, values)))


def joined(separator: LiteralString, values: Iterable[object]) -> Markdown:
    return Markdown(separator.join(map(_escaped, values)))


def bullets(values: Iterable[object]) -> Markdown:
    return joined("\n", (filled("- {}", value) for value in values))


def page(paragraphs: Iterable[object]) -> str:
    return joined("\n\n", paragraphs) + "\n"


def prose(sentence: str, path: str | None = None) -> Markdown:
    """Advice as Markdown. Its code spans and the path stay code, and the rest is escaped, as it may name a model."""
    # A path such as `model` is also a word of the sentence.
    pieces = sentence.replace(f"`{path}`", path).split(path) if path and not path.isalpha() else [sentence]
    parts = ((code(part) if at % 2 else part for at, part in enumerate(_CODE_SPAN.split(piece))) for piece in pieces)
    return Markdown(code(path or "").join(joined("", each) for each in parts))


def code(text: str) -> Markdown:
    """Logged text as a code span that it cannot break out of."""
    text = printable(text)
    ticks, pad = _ticks(text, 1), " " if "`" in text else ""
    return Markdown(f"{ticks}{pad}{text}{pad}{ticks}")


def fenced(language: LiteralString, lines: Iterable[str]) -> Markdown:
    """Lines as a code block that they cannot break out of."""
    body = "\n".join(map(printable, lines))
    return Markdown(f"{_ticks(body, 3)}{language}\n{body}\n{_ticks(body, 3)}")


def _escaped(value: object) -> str:
    return value if isinstance(value, Markdown) else _ACTIVE.sub(lambda found: f"\\{found[0]}", printable(str(value)))


def _ticks(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))
