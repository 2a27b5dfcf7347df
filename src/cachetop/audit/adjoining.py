"""Whether literal text adjoins a change in a prompt: nothing stands between them but the rest of one value."""

import calendar
import re
from collections.abc import Iterable, Iterator

# Left out of every comparison, since dedenting, joining and `{{` all change them.
_LOOSE = re.compile(r"[\s{}]+")
_DATE_NAMES = [*calendar.day_name, *calendar.day_abbr, *calendar.month_name[1:], *calendar.month_abbr[1:]]
_DATE_WORD = re.compile(rf"\b(?:{'|'.join(_DATE_NAMES)}|at|[AP]M|[ap]m|UTC|GMT|[A-Z]{{1,2}}[SDE]T)\b")
_IN_WORD = r"[^\s\u2e80-\uffff]"  # Chinese and Japanese put no space between words
# One word, and any numbers and signs beside it on its line. More words may be anyone's text.
_VALUE = re.compile(rf"{_IN_WORD}*(?:[ \t]+(?:{_IN_WORD}*\d{_IN_WORD}*|[^\w\s]+(?!\S)))*")
_SENTENCE_START = re.compile(r"\n|$|\s(?=[.!?])")  # read backwards
_SHORTEST_CUT = 4  # characters of a literal that must show where the known text ends within it


def squeezed(text: str) -> str:
    return _LOOSE.sub("", text)


class Side:
    """The unchanged text on one side of a change. Its positions run outwards, and skip what `squeezed` drops."""

    def __init__(self, text: str, *, is_before: bool) -> None:
        self._step = -1 if is_before else 1
        self._shape = _DATE_WORD.sub(lambda word: "0" * len(word[0]), text)[:: self._step]
        self._text = squeezed(text)[:: self._step]
        self._starts = [*range(self._position(_VALUE.match(self._shape)) + 1), *self._bracket_ends()]

    def __len__(self) -> int:
        return len(self._text)

    def adjoining(self, literal: str) -> range:
        """Where a squeezed literal stands. Empty unless it adjoins the change."""
        return self._find(literal, self._starts)

    def lacks(self, literal: str) -> bool:
        """The literal is not there at any distance."""
        return bool(literal) and not self._find(literal, range(len(self)))

    def opens_sentence(self, place: range) -> bool:
        return any(self._position(start) == place.stop for start in _SENTENCE_START.finditer(self._shape))

    def openings(self, length: int) -> set[str]:
        """An adjoining literal of this length holds one of these."""
        return {self._text[at : at + length][:: self._step] for at in self._starts if at + length <= len(self)}

    def _find(self, literal: str, starts: Iterable[int]) -> range:
        literal = literal[:: self._step]
        for at in starts:
            there = self._text[at : at + len(literal)]
            if len(there) >= min(len(literal), _SHORTEST_CUT) and literal.startswith(there):
                return range(at, at + len(there))
        return range(0)

    def _position(self, found: re.Match[str] | None) -> int:
        return len(squeezed(self._shape[: found.end()])) if found else 0

    def _bracket_ends(self) -> Iterator[int]:
        """A list or a JSON object round the change is one value, whatever words it holds."""
        closing, depth = ("]}", "[{")[:: self._step][0], 0
        for bracket in re.finditer(r"[][{}]", self._shape):
            depth += -1 if bracket[0] in closing else 1
            if depth < 0:
                yield self._position(bracket)
                depth = 0
