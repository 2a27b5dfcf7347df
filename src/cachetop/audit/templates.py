"""Finds the places in a file where constant text meets a value, and measures them against a prompt."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from cachetop.audit import syntax as s
from cachetop.domain.prompts.prompt import shared_length

_PLACEHOLDER = re.compile(
    r"\{\{[^{}\n]{1,200}\}\}|\{%[^%\n]{1,200}%\}|<%[^%\n]{1,200}%>|\$?\{(?:\w[^{}\n\"']{0,80})?\}|\$[A-Za-z_]\w*"
    r"|%(?:\(\w+\))?[sdr]|__[A-Z][A-Z_]*__|<<\w+>>|\[\[\w+\]\]"
)
# Left out of every comparison, since dedenting, joining and `{{` all change them.
_LOOSE = re.compile(r"[\s{}]+")
_NEIGHBOURS = 8  # constants compared on each side of a value
_SHORTEST_END = 4
_ANCHOR = 16  # characters that must agree before part of a constant counts as found


class Text(NamedTuple):
    """Constant text, and the lines of source that hold it."""

    text: str
    line: int
    end_line: int


class Seam(NamedTuple):
    """A place where a value may come in. Each side lists the constant texts outwards from it."""

    line: Callable[[], int]  # slow in a long template, and seldom needed
    left: list[str]
    right: list[str]
    is_hole: bool  # or else it is only the edge of a constant

    def fit(self, before: str, after: str) -> tuple["Side", "Side"]:
        """How well the seam fits the text of the prompt before the change, and after it."""
        backwards = [text[::-1] for text in self.left]
        return _fit(backwards, _squeezed_window(before)[::-1]), _fit(self.right, _squeezed_window(after))


class Side(NamedTuple):
    """How one side of a seam fits the prompt on that side of the change."""

    matched: int = 0
    gap: int = 0  # characters between the change and the nearest constant
    reach: int = 0  # from the change to the far end of that constant
    is_contradicted: bool = False


def _squeezed(text: str) -> str:
    return _LOOSE.sub("", text)


_squeezed_window = lru_cache(maxsize=2)(_squeezed)  # the same two are asked for at every seam


def templates(module: list[s.Node]) -> Iterator[list[Text | int]]:
    """Each string in the code, as constant texts and the lines of the values between them."""
    inner: set[s.Node] = set()
    for node in s.walk(module):
        if node not in inner and isinstance(node, s.Join | s.Constant):
            yield _pieces(node, 0, inner)


def _pieces(node: s.Node, line: int, inner: set[s.Node]) -> list[Text | int]:
    match node:
        case s.Constant(str(text), first, last):
            inner.add(node)
            return [Text(text, first, last)]
        case s.Join(parts):
            inner.add(node)
            return [piece for part, part_line in parts for piece in _pieces(part, part_line, inner)]
    return [line]


def seams(template: list[Text | int], lines: list[str]) -> Iterator[Seam]:
    """Each place in a template where a value may come in."""
    texts = [""]
    holes: list[Callable[[], int]] = []
    for piece in template:
        if isinstance(piece, int):
            holes.append(partial(int, piece))
            texts.append("")
            continue
        first, *rest = map(_squeezed, _PLACEHOLDER.split(piece.text))
        texts[-1] += first
        texts += rest
        for found in _PLACEHOLDER.finditer(piece.text):
            holes.append(partial(line_of, piece, found.start(), found[0], lines))
    for at, line in enumerate(holes, start=1):
        yield Seam(line, texts[max(at - _NEIGHBOURS, 0) : at][::-1], texts[at : at + _NEIGHBOURS], is_hole=True)
    if template and isinstance(start := template[0], Text):
        yield Seam(partial(int, start.line), [], texts[:_NEIGHBOURS], is_hole=False)
    if template and isinstance(end := template[-1], Text):
        yield Seam(partial(int, end.end_line), texts[-_NEIGHBOURS:][::-1], [], is_hole=False)


def line_of(piece: Text, offset: int, token: str, lines: list[str]) -> int:
    """The source line of the token at `offset`. Escapes make counting newlines useless, so count tokens."""
    earlier = piece.text.count(token, 0, offset)
    for line in range(piece.line, piece.end_line + 1):
        earlier -= lines[line - 1].count(token)
        if earlier < 0:
            return line
    return piece.line


def _fit(constants: list[str], prompt: str) -> Side:
    """Both run outwards from the change. The prompt may begin with the rest of the value."""
    if not constants or not prompt:
        return Side()
    nearest = _find(constants[0], prompt, 0)
    if nearest is None:
        return Side(is_contradicted=True)
    end, matched = nearest.stop, len(nearest)
    for constant in constants[1:]:
        if (found := _find(constant, prompt, end)) is None:
            break
        end, matched = found.stop, matched + len(found)
    return Side(matched, nearest.start, nearest.stop)


def _find(constant: str, prompt: str, start: int) -> range | None:
    """Where the constant stands, whole or cut short by the end of the prompt."""
    at = prompt.find(constant[:_ANCHOR], start)
    while at >= 0:
        if constant.startswith(prompt[at : at + len(constant)]):
            return range(at, min(at + len(constant), len(prompt)))
        at = prompt.find(constant[:_ANCHOR], at + 1)
    starts = range(max(start, len(prompt) - _ANCHOR), len(prompt) - _SHORTEST_END + 1)
    return next((range(at, len(prompt)) for at in starts if constant.startswith(prompt[at:])), None)


def edit_in(piece: Text, before: str, after: str, lines: list[str]) -> tuple[int, Side, Side] | None:
    """The line and how each side fits, if the change lies inside this constant: it was edited."""
    text, before, after = _squeezed(piece.text), _squeezed_window(before), _squeezed_window(after)
    start = text.find(before[-_ANCHOR:])
    cut = start + len(before[-_ANCHOR:])
    resume = text.find(after[:_ANCHOR], cut) if after else len(text)
    if start < 0 or resume < 0 or resume - cut > len(before) + len(after):
        return None
    left = shared_length(text[:cut][::-1], before[::-1])
    right = shared_length(text[resume:], after)
    is_whole = left == min(cut, len(before)) and right == min(len(text) - resume, len(after))
    if not is_whole or left + right < 2 * _ANCHOR:
        return None
    sides = Side(left, reach=left), Side(right, reach=right)
    for word in re.finditer(r"[^\s{}]+", piece.text):
        cut -= len(word[0])
        if cut < 0:
            return line_of(piece, word.start(), word[0], lines), *sides
    return piece.end_line, *sides
