"""Prompt text with nothing left invisible, and as hex."""

import re
import unicodedata
from collections.abc import Iterator

from cachetop.explain.postmortem.model import Excerpt, Span, Step

_PICTURES = {"\n": "⏎", "\r": "␍", "\t": "⇥", "\x1b": "␛", "\x00": "␀"}
_ODD_SPACES = re.compile(r"^ +| +$| {2,}| (?=⏎)")
_HEX_LEAD = 16
_HEX_BYTES = 64


def step_title(step: Step) -> str:
    """Such as `system[0].text at byte 31 (timestamp)`."""
    byte = "" if step.offset is None else f" at byte {step.offset:,}"
    return f"{step.path}{byte}" + (f" ({step.kind.replace('_', ' ')})" if step.kind else "")


def visible(span: Span) -> str:
    """Within a change, combining marks and odd spaces show too, since one may be the whole difference."""
    text = "".join(_glyph(character, span.changed) for character in span.text)
    return _ODD_SPACES.sub(lambda found: "·" * len(found[0]), text) if span.changed else text


def quoted(excerpt: Excerpt) -> list[Span]:
    """An excerpt's spans made visible, with `…` where it was cut."""
    spans = [
        Span(visible(span if excerpt.start is not None else Span(span.text)), span.changed) for span in excerpt.spans
    ]
    return [*([Span("…")] if excerpt.cut_before else []), *spans, *([Span("…")] if excerpt.cut_after else [])]


def hex_rows(excerpt: Excerpt, width: int) -> Iterator[tuple[int, list[tuple[int, bool]]]]:
    """Rows of `width` bytes round the first change: each row's offset, then its bytes and which changed."""
    marked = [(byte, span.changed) for span in excerpt.spans for byte in span.text.encode()]
    start = excerpt.start or 0
    first = next((at for at, (_, changed) in enumerate(marked) if changed), len(marked))
    skip = max(0, first - _HEX_LEAD)
    skip += -(start + skip) % 8 if skip else 0
    for at in range(skip, min(len(marked), skip + _HEX_BYTES), width):
        yield start + at, marked[at : at + width]


def _glyph(character: str, changed: bool) -> str:
    if character in _PICTURES:
        return _PICTURES[character]
    category = unicodedata.category(character)
    hidden = (category[0] in "CZ" and character != " ") or (changed and category[0] == "M")
    return f"⟨U+{ord(character):04X}⟩" if hidden else character
