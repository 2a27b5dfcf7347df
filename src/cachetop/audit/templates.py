"""Finds the strings of a file, and the places in them where the text can change."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cachetop.audit import files
from cachetop.audit import syntax as s
from cachetop.audit.adjoining import squeezed

_PLACEHOLDER = re.compile(
    r"\{\{[^{}\n]{1,200}\}\}|\{%[^%\n]{1,200}%\}|<%[^%\n]{1,200}%>|\$?\{(?:\w[^{}\n\"']{0,80})?\}|\$[A-Za-z_]\w*"
    r"|%(?:\(\w+\))?[sdr]|__[A-Z][A-Z_]*__|<<\w+>>|\[\[\w+\]\]"
)
_DATA_SUFFIXES = (".json", ".toml", ".yaml", ".yml")
_BETWEEN_STRINGS = re.compile(r"""\\?"|(?<!\w)'|'(?!\w)|^ *(?:- )?[a-z_]+:(?: [|>][-+]?)?(?=\s)""", re.MULTILINE)
_END = "\0"  # stands for what lies between the strings of a data file


class Text(NamedTuple):
    """Literal text, and the lines of source that hold it."""

    text: str
    line: int
    end_line: int


class Gap(NamedTuple):
    """A place in a string, with the squeezed literal on each side."""

    left: str
    right: str
    holder: Text
    offset: int = 0
    token: str = ""  # what stands at that offset

    def line(self, lines: list[str]) -> int:
        """Escapes make counting newlines useless, so count tokens."""
        earlier = self.holder.text.count(self.token, 0, self.offset)
        for line in range(self.holder.line, self.holder.end_line + 1):
            if (earlier := earlier - lines[line - 1].count(self.token)) < 0:
                return line
        return self.holder.line


def templates(path: Path, source: str) -> Iterator[list[Text | int]]:
    """Each string, as literal texts and the lines of the values between them. May raise `Unreadable`."""
    if path.suffix.lower() in _DATA_SUFFIXES:
        source = _BETWEEN_STRINGS.sub(_END, re.sub(r"\\[nrt]", " ", source))
    if path.suffix.lower() not in files.CODE_SUFFIXES:
        yield [Text(source, 1, source.count("\n") + 1)]
        return
    inner: set[s.Node] = set()
    for node in s.walk(files.parse(path, source)):
        if node not in inner and isinstance(node, s.Join | s.Constant):
            yield _pieces(node, 0, inner)


def _pieces(node: s.Node, line: int, inner: set[s.Node]) -> list[Text | int]:
    inner.add(node)
    match node:
        case s.Constant(str(text), first, last):
            return [Text(text, first, last)]
        case s.Join(parts):
            return [piece for part, part_line in parts for piece in _pieces(part, part_line, inner)]
    return [line]


def holes(template: list[Text | int]) -> Iterator[Gap]:
    """Each place where a value comes in."""
    literals = [""]
    places: list[tuple[Text, int, str]] = []
    for piece in template:
        if isinstance(piece, int):
            places.append((Text("", piece, piece), 0, ""))
            literals.append("")
        else:
            first, *rest = _PLACEHOLDER.split(piece.text)
            literals[-1:] = [literals[-1] + first, *rest]
            places += [(piece, found.start(), found[0]) for found in _PLACEHOLDER.finditer(piece.text)]
    return (_gap(literals[at], literals[at + 1], *place) for at, place in enumerate(places))


def edits(template: list[Text | int], pattern: re.Pattern[str]) -> Iterator[Gap]:
    """Each place inside a literal that the pattern's first group matches."""
    for piece in (piece for piece in template if isinstance(piece, Text)):
        for found in pattern.finditer(piece.text):
            head = piece.text[: found.start(1) + 1]
            word = head.split()[-1]
            yield _gap(head[:-1], piece.text[found.end(1) :], piece, head.rindex(word), word)


def _gap(left: str, right: str, holder: Text, offset: int, token: str) -> Gap:
    return Gap(squeezed(left.rpartition(_END)[2]), squeezed(right.partition(_END)[0]), holder, offset, token)
