"""Differences as short excerpts. Only a window round each change is compared, so size costs nothing."""

import json
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import islice

from msgspec.structs import replace

from cachetop.domain.diff.difference import Difference, differences
from cachetop.domain.diff.spans import changed_span, classify
from cachetop.domain.prompts.blocks import text_of, tool_name
from cachetop.domain.prompts.hashed_text import read_hashed
from cachetop.domain.prompts.prompt import TOOLS, Block, Prompt, shared_length
from cachetop.explain.postmortem.model import Excerpt, Span, Step
from cachetop.explain.wording import short_count

MOST_STEPS = 50
_CONTEXT = 48
_LONGEST_CHANGE = 240
_SOURCE_CONTEXT = 200
_KIND_CONTEXT = 200
_ANCHOR = 24
"""Equal characters after which two texts count as having met again."""
_MOST_NAMES = 12
_MOST_COMPARED = 200
_TOKEN = re.compile(r"\d+|[^\W\d]+|.", re.DOTALL)


def steps_between(old: Prompt, new: Prompt, old_end: int) -> list[Step]:
    """The differences within the first `old_end` blocks of the old prompt, in order."""
    steps = (step for each in differences(old, new, old_end) for step in _steps_of(each, old, new))
    return list(islice(steps, MOST_STEPS))


def value_step(path: str, was: str | None, now: str | None) -> Step:
    """For a model, a scope or a parameter."""
    if was is None or now is None or read_hashed(was.strip('"')) or read_hashed(now.strip('"')):
        return Step(path, None, None, _described(_setting(was)), _described(_setting(now)))
    was_spans, now_spans = _highlighted(was, now)
    return Step(path, None, None, Excerpt(was_spans), Excerpt(now_spans))


def _setting(value: str | None) -> str:
    return "(not set)" if value is None else _hash_of(value.strip('"')) or value


def _hash_of(text: str) -> str | None:
    hashed = read_hashed(text)
    return hashed and f"(text not kept: hash {text.split(':')[1]}, {hashed.size:,} bytes)"


def _steps_of(difference: Difference, old: Prompt, new: Prompt) -> Iterator[Step]:
    path, kind, was, now = difference.path, difference.kind, difference.was, difference.now
    if difference.offset is not None:
        yield from _text_steps(path, was, now)
    elif was is None and now is None:
        blocks = [old.blocks[at] for at in difference.old], [new.blocks[at] for at in difference.new]
        yield Step(path, kind, None, *_listed(*(list(map(_block_name, side)) for side in blocks)))
    elif kind in ("key_order", "reordered"):
        yield Step(path, kind, None, *_listed(*([_spelled(item, 40) for item in side] for side in (was, now))))
    elif was is None or now is None or (isinstance(was, str) and read_hashed(was)):
        yield Step(path, kind, None, _described(_spelled(was)), _described(_spelled(now)))
    else:
        for step in islice(_text_steps(path, _spelled(was, None), _spelled(now, None)), 1):
            yield Step(path, kind, None, replace(step.was, start=None), replace(step.now, start=None))


def _spelled(value: object, longest: int | None = _LONGEST_CHANGE) -> str:
    if value is None:
        return "(absent)"
    text = (_hash_of(value) or value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if longest is None or len(text) <= longest else f"{text[:longest]}…"


def _described(text: str) -> Excerpt:
    return Excerpt((Span(text, changed=not text.startswith("(")),))


def _block_name(block: Block) -> str:
    if block.section == TOOLS and (name := tool_name(block)):
        return name
    text = text_of(block)
    quote = f' "{_spelled(text, 40)}"' if text and not read_hashed(text) else f" {block.digest.hex()[:8]}"
    return f"{block.role} {block.kind}{quote} ({short_count(block.weight)}B)".lstrip()


def _listed(was: Sequence[str], now: Sequence[str]) -> tuple[Excerpt, Excerpt]:
    """Two lists of names, with those highlighted that kept neither their place nor a neighbour."""
    skip = max(0, next((at for at, pair in enumerate(zip(was, now, strict=False)) if pair[0] != pair[1]), 0) - 2)
    compared = was[skip : skip + _MOST_COMPARED], now[skip : skip + _MOST_COMPARED]
    runs = SequenceMatcher(None, *compared, autojunk=False).get_matching_blocks()

    def side(index: int) -> Excerpt:
        in_place = {run[index] + at for run in runs if run.size > 1 for at in range(run.size)}
        in_place |= {at for at, (old, new) in enumerate(zip(*compared, strict=False)) if old == new}
        spans = []
        for at, name in enumerate(compared[index][:_MOST_NAMES]):
            spans += [Span(", "), Span(name, changed=at not in in_place)]
        return Excerpt(tuple(spans[1:]) or (Span("(absent)"),), skip > 0, len(compared[index]) > _MOST_NAMES)

    return side(0), side(1)


def _text_steps(path: str, was: str, now: str) -> Iterator[Step]:
    at_old = at_new = 0
    whole_kind = classify(was, now)
    while True:
        equal = shared_length(was[at_old:], now[at_new:])
        at_old, at_new = at_old + equal, at_new + equal
        if at_old == len(was) and at_new == len(now):
            return
        old_end, new_end = _meeting_point(was, now, at_old, at_new, whole=whole_kind in ("key_order", "reordered"))
        lead, is_first = min(_CONTEXT, equal), at_old == equal
        surroundings = was[at_old - lead : old_end + _KIND_CONTEXT], now[at_new - lead : new_end + _KIND_CONTEXT]
        shared_bytes = shared_length(was[at_old : at_old + 1].encode(), now[at_new : at_new + 1].encode())
        was_spans, now_spans = _highlighted(_window(was, at_old, old_end, lead), _window(now, at_new, new_end, lead))
        yield Step(
            path,
            whole_kind if is_first else classify(*surroundings),
            len(now[:at_new].encode()) + shared_bytes,
            _excerpt(was, was_spans, at_old - lead),
            _excerpt(now, now_spans, at_new - lead),
            before=now[max(0, at_new - _SOURCE_CONTEXT) : at_new],
            after=now[new_end : new_end + _SOURCE_CONTEXT],
        )
        at_old, at_new = old_end, new_end


def _meeting_point(was: str, now: str, at_old: int, at_new: int, *, whole: bool) -> tuple[int, int]:
    """Where the change that starts here ends in each text. With `whole`, where the last change does."""
    ends, skip = (len(was), len(now)), 0
    while not whole and at_old + skip + _ANCHOR <= len(was):
        anchor = was[at_old + skip : at_old + skip + _ANCHOR]
        # In a run of one character, such as a ruled line, the first match would be too early.
        is_level = now.startswith(anchor, at_new + skip)
        found = at_new + skip if is_level else now.find(anchor, at_new, at_new + 4 * skip + 4000)
        if found >= 0 and (skip or found > at_new):
            ends = at_old + skip, found
            break
        skip += max(4, skip // 2)
    _, old_end, new_end = changed_span(was[at_old : ends[0]], now[at_new : ends[1]])
    return at_old + old_end, at_new + new_end


def _window(text: str, start: int, end: int, lead: int) -> str:
    return text[start - lead : min(end + _CONTEXT, start + _LONGEST_CHANGE)]


def _excerpt(text: str, spans: tuple[Span, ...], start: int) -> Excerpt:
    length = sum(len(span.text) for span in spans)
    return Excerpt(spans, start > 0, start + length < len(text), len(text[:start].encode()))


def _highlighted(was: str, now: str) -> tuple[tuple[Span, ...], tuple[Span, ...]]:
    old, new = _TOKEN.findall(was), _TOKEN.findall(now)
    was_spans, now_spans = [], []
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        was_spans.append(Span("".join(old[old_start:old_end]), tag != "equal"))
        now_spans.append(Span("".join(new[new_start:new_end]), tag != "equal"))
    return tuple(span for span in was_spans if span.text), tuple(span for span in now_spans if span.text)
