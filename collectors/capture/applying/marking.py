"""Gives a request the breakpoints that are wanted, in its API's own form."""

from collections.abc import Iterator
from typing import NamedTuple

from cachetop.changes.breakpoints import MAX_BREAKPOINTS, TTL_NAMES, Breakpoints
from cachetop.collectors.capture.applying.outline import DEFAULT_TTLS, OPTIONS, Cache, Outline
from cachetop.collectors.capture.applying.parts import PREAMBLE, Parts
from cachetop.collectors.capture.applying.pieces import Piece, steps_of, ttl_in
from cachetop.collectors.capture.applying.splicing import (
    Splice,
    Steps,
    span_at,
    spans_in,
    spliced,
    with_value,
)
from cachetop.domain.prompts.layouts import Api

_AUTOMATIC = "cache_control"


class _Wish(NamedTuple):
    """For one piece: by the number of its blocks before them, the TTLs of the markers to keep and of those to add."""

    api: Api
    cache: Cache
    default_ttl: int
    kept: dict[int, int]
    added: dict[int, int]


def has_room(outline: Outline, own: Breakpoints, wanted: Breakpoints) -> bool:
    """The API counts markers, and two of them can stand for one breakpoint."""
    if 0 in own or any(piece.hides_a_marker for piece in outline.parts.pieces[:PREAMBLE]):
        return False
    ends = [end for end, _ in outline.parts.markers()]
    if outline.value(_AUTOMATIC) or (outline.is_implicit and outline.last not in ends):
        ends.append(outline.last)
    added = wanted.keys() - own.keys()
    return not added or len(added) + sum(end in wanted for end in ends) <= MAX_BREAKPOINTS


def marked_pieces(outline: Outline, parts: Parts, own: Breakpoints, wanted: Breakpoints) -> dict[int, str]:
    """The new text of each piece that has or gets a marker, by its index."""
    holders = {end: parts.holder_of(end - 1) for end in wanted if end not in own}
    default, texts = _default_ttl(outline, wanted), {}
    for at in {*parts.marked, *holders.values()}:
        piece, first = parts.pieces[at], parts.firsts[at]
        added = {end - first: wanted[end] for end, holder in holders.items() if holder == at}
        kept = {end: wanted[first + end] for end, _, _ in piece.markers if first + end in wanted}
        wish, edit = _Wish(outline.api, outline.cache, default, kept, added), piece.last_edit
        if edit[0] != wish:
            edit = piece.last_edit = wish, _marked(piece, wish)
        texts[at] = edit[1]
    return texts


def request_members(outline: Outline, wanted: Breakpoints) -> Iterator[tuple[str, str | None]]:
    """The members beside the prompt that have to change, each with its new value, or None to take it out."""
    default, ttl = _default_ttl(outline, wanted), wanted.get(outline.last)
    if automatic := outline.value(_AUTOMATIC):
        if ttl is None:
            yield _AUTOMATIC, None
        elif ttl != (ttl_in(automatic) or default):
            yield _AUTOMATIC, with_value(outline.spelling(_AUTOMATIC) or "", ("ttl",), _stated(ttl, default))
    if outline.cache == "openai":
        options = was = (outline.value(OPTIONS) and outline.spelling(OPTIONS)) or "{}"
        if outline.is_implicit and ttl is None:
            options = with_value(options, ("mode",), '"explicit"')
        if default != outline.default_ttl:
            options = with_value(options, ("ttl",), _stated(default, DEFAULT_TTLS["openai"]))
        if options != was:
            yield OPTIONS, options


def _default_ttl(outline: Outline, wanted: Breakpoints) -> int:
    """OpenAI takes one for the whole request. It is the last breakpoint's, since an implicit one can have no other."""
    return wanted[max(wanted)] if outline.cache == "openai" and wanted else outline.default_ttl


def _stated(ttl: int, default: int) -> str | None:
    return None if ttl == default else f'"{TTL_NAMES[ttl]}"'


def _marked(piece: Piece, wish: _Wish) -> str:
    """From the end, since Converse's markers are items of a list."""
    text = piece.text
    for end in sorted({*wish.added, *(marker.end for marker in piece.markers)}, reverse=True):
        if end in wish.added:
            text = _with_marker(text, piece, end - 1, wish)
        for _, ttl, steps in (marker for marker in reversed(piece.markers) if marker.end == end):
            if end not in wish.kept:
                text = with_value(text, steps[:-1] if steps[-1] == "cachePoint" else steps, None)
            elif wish.kept[end] != (ttl or wish.default_ttl):
                text = with_value(text, (*steps, "ttl"), _stated(wish.kept[end], wish.default_ttl))
    return text


def _with_marker(text: str, piece: Piece, block: int, wish: _Wish) -> str:
    stated = _stated(wish.added[block + 1], wish.default_ttl)
    steps, ttl = steps_of(piece.paths[block]), f',"ttl":{stated}' if stated else ""
    if wish.api == "converse":
        end = span_at(text, steps).end
        return spliced(text, [Splice(end, end, f',{{"cachePoint":{{"type":"default"{ttl}}}}}')])
    if wish.cache == "claude":
        return _with_member(text, steps, "text", "cache_control", f'{{"type":"ephemeral"{ttl}}}')
    marker = "prompt_cache_breakpoint", f'{{"mode":"explicit"{ttl}}}'
    if wish.api == "chat":
        return _with_member(text, steps, "text", *marker)
    if piece.name == "input":  # It is a string, which stands for a user's message.
        return f'[{{"role":"user","content":{_with_member(text, steps, "input_text", *marker)}}}]'
    if piece.kinds[block] == "tool_result":
        output = span_at(text, (*steps, "output")).value
        steps = (*steps, "output", len(spans_in(text, output)[0]) - 1 if text[output] == "[" else 0)
    return _with_member(text, steps, "input_text", *marker)


def _with_member(text: str, steps: Steps, text_type: str, name: str, value: str) -> str:
    """Only an object can take a member, so a string becomes one text part."""
    holder = span_at(text, steps[:-1])
    if text[holder.value] != '"':
        return with_value(text, (*steps, name), value)
    opening, closing = f'[{{"type":"{text_type}","text":', f',"{name}":{value}}}]'
    return spliced(text, [Splice(holder.value, holder.value, opening), Splice(holder.end, holder.end, closing)])
