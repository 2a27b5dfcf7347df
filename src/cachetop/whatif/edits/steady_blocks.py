"""Rewrites that keep the tools and the system prompt the same from one request to the next."""

import re
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from cachetop.changes.tool_order import unordered
from cachetop.domain.diff.spans import changed_span, classify, volatile_spans
from cachetop.domain.prompts.blocks import make_block, strings_in, tool_name, value_of
from cachetop.domain.prompts.jsontext import ANY
from cachetop.domain.prompts.prompt import SYSTEM, TOOLS, Block, digest_of, shared_blocks, shared_length
from cachetop.whatif.edits.rewriting import Blocks, Pair, with_sections
from cachetop.whatif.remedies import Remedy
from cachetop.whatif.simulator.replay import Service

T = TypeVar("T", bound=Hashable)

_TEMPLATES_TRIED = 32
_MOST_SPANS = 12
_CONTEXT, _SAMPLE = 400, 30
_REST_OF_WORD = re.compile(r"[0-9A-Za-z_-]*")
_NUMBER = re.compile(r"[0-9]+")
_SHORT_LINE = 100
"""A line up to this long moves whole, label and all."""
_LINE_ENDING = 12
"""Characters that may follow the value on such a line, as a time zone and a full stop do."""


def move_volatile_spans(service: Service, remedy: Remedy, misses: Sequence[Pair]) -> Service:
    """Blocks that differ only in times, or only in identifiers, become one block without them."""
    paths = {now.path for _, now in _changed_blocks(misses)}
    templates: deque[tuple[Block, str]] = deque(maxlen=_TEMPLATES_TRIED)
    by_shape: dict[int, tuple[Block, str]] = {}
    first_of: dict[Block, Block] = {}
    cut: dict[Block, list[str]] = {}
    for block in _blocks_at(service, paths):
        text = _text(block)
        # The template of an earlier text that differs only in its numbers nearly always fits, so it is tried first.
        shape = hash(_NUMBER.sub("", text))
        for first, first_text in (by_shape[shape], *templates) if shape in by_shape else templates:
            if spans := _volatile_texts(first_text, text, remedy.kind):
                first_of[block] = first_of[first] = first
                cut[first] = max(spans, cut.get(first, []), key=_size_of)
                by_shape[shape] = first, first_text
                break
        else:
            templates.appendleft((block, text))
            by_shape[shape] = block, text
    steady = {first: _without(first, spans, _size_of(spans)) for first, spans in cut.items()}
    alone = dict(_without_the_first_span(pair for pair in _changed_blocks(misses) if not first_of.keys() & pair))
    return _replacing(service, alone | {block: steady[first] for block, first in first_of.items()}, moved=True)


def _without_the_first_span(changes: Iterable[tuple[Block, Block]]) -> Iterator[tuple[Block, Block]]:
    """Blocks that also differ further on fit no template. Once this span is out, that difference is the next fault."""
    for blocks in changes:
        texts = list(map(_text, blocks))
        at = shared_length(*texts)
        spans = [span for text in texts if (span := _span_at(text, at))]
        for block, text, (_, end) in zip(blocks, texts, spans, strict=True) if len(spans) == len(texts) else ():
            moved = [_with_its_line(text, min(spans)[0], end)]
            yield block, _without(block, moved, _size_of(moved))


def move_edits(service: Service, remedy: Remedy, misses: Sequence[Pair]) -> Service:
    """The variants of a block become what they have in common, and the rest is sent after the prefix."""
    steady = {}
    for variants in _families(_changed_blocks(misses)):
        parts = _varying_parts(*map(_text, variants))
        steady.update(dict.fromkeys(variants, _without(variants[0], parts, len("".join(parts).encode()))))
    return _replacing(service, steady, moved=True)


def hold_blocks(service: Service, remedy: Remedy, misses: Sequence[Pair]) -> Service:
    """The variants of a block are all sent as the first was."""
    steady = {block: variants[0] for variants in _families(_changed_blocks(misses)) for block in variants}
    return _replacing(service, steady, moved=False)


def sort_section(service: Service, remedy: Remedy, misses: Sequence[Pair]) -> Service:
    """Blocks that are equal but for their order, or the order of anything in them, are sent as they first were."""
    content = cache(lambda block: unordered(value_of(block)) if block.data else block.digest)
    first: dict[frozenset[str | bytes], Blocks] = {}
    return with_sections(
        service, [_section_of(remedy)], lambda blocks: first.setdefault(frozenset(map(content, blocks)), blocks)
    )


def send_all_blocks(service: Service, remedy: Remedy, misses: Sequence[Pair]) -> Service:
    """Every block that a conversation will need is sent from its first turn."""
    steady = {}
    for lists in _families(_sections(misses, _section_of(remedy))):
        by_name: dict[Hashable, Block] = {}
        for block in dict.fromkeys(block for blocks in lists for block in blocks):
            by_name.setdefault((block.section == TOOLS and tool_name(block)) or block.digest, block)
        steady.update(dict.fromkeys(lists, tuple(by_name.values())))
    return with_sections(service, [_section_of(remedy)], lambda blocks: steady.get(blocks, blocks))


def move_extra_blocks(service: Service, remedy: Remedy, misses: Sequence[Pair]) -> Service:
    """Blocks of the system prompt that come and go are sent after the prefix."""
    steady = {}
    for lists in _families(_sections(misses, SYSTEM)):
        common = set.intersection(*({block.digest for block in blocks} for blocks in lists))
        steady.update(dict.fromkeys(lists, tuple(block for block in lists[0] if block.digest in common)))
    return with_sections(service, [SYSTEM], lambda blocks: steady.get(blocks, blocks), moved=True)


def _section_of(remedy: Remedy) -> int:
    return TOOLS if remedy.cause == "tools_changed" else SYSTEM


def _text(block: Block) -> str:
    return "\n".join(strings_in(value_of(block)))


def _without(block: Block, parts: Sequence[str], size: int) -> Block:
    """With real text, so that it equals a release that never had the parts, and a later change can edit it."""
    data = block.data or b""
    for part in parts:
        # A text's last line has its line break before it, if it has one.
        spellings = (msgspec.json.encode(each)[1:-1] for each in (part, "\n" + part[:-1], part[:-1]))
        data = data.replace(next((each for each in spellings if each in data), b""), b"", 1)
    try:
        steady = make_block(ANY.decode(data), block.section, block.path, block.role)
    except msgspec.DecodeError:  # A part was also found in the JSON's own signs.
        steady = replace(block, digest=digest_of(b"steady " + block.digest), data=None)
    return replace(steady, weight=max(1, block.weight - size))


def _varying_parts(first: str, *others: str) -> list[str]:
    """What some other text lacks of the first: one span or whole lines, whichever is less."""
    spans = [changed_span(first, other) for other in others]
    span = first[min(start for start, _, _ in spans) : max(end for _, end, _ in spans)]
    common = set(first.split("\n")).intersection(*(other.split("\n") for other in others))
    return min(
        [span], [line for line in first.split("\n") if line not in common], key=lambda parts: len("".join(parts))
    )


def _volatile_texts(first: str, other: str, kind: str | None) -> list[str] | None:
    """What must leave the first text for the two to agree. None if something else differs too."""
    if not _may_be_alike(first, other):
        return None
    moved, changes = [], list[tuple[str, str]]()
    while first != other:
        at = shared_length(first, other)
        first_span, other_span = _span_at(first, at), _span_at(other, at)
        if not (first_span and other_span) or len(changes) == _MOST_SPANS:
            return None
        changes.append((first[: at + _CONTEXT], other[: at + _CONTEXT]))
        moved.append(_with_its_line(first, min(first_span[0], other_span[0]), first_span[1]))
        first, other = first[first_span[1] :], other[other_span[1] :]
    return moved if changes and all(classify(*change) == kind for change in changes) else None


def _may_be_alike(first: str, other: str) -> bool:
    """A quick way to tell most strangers apart."""
    samples = (first[len(first) * quarter // 4 :][:_SAMPLE] for quarter in (1, 2, 3))
    return abs(len(first) - len(other)) < _CONTEXT and (len(first) < _CONTEXT or any(s in other for s in samples))


_spans_in = lru_cache(maxsize=1024)(volatile_spans)
"""A text is set against many others, and parts from most of them at the same few places."""


def _span_at(text: str, at: int) -> tuple[int, int] | None:
    """The times or identifiers that touch a position, or else the next one, which a weekday may lead."""
    left = max(0, at - _CONTEXT)
    nearby = _spans_in(text[left : at + _CONTEXT], at - left)
    spans = sorted((start + left, end + left) for start, end in nearby if end + left >= at)
    touching = [span for span in spans if span[0] <= at] or [span for span in spans[:1] if span[0] < at + _SAMPLE]
    word_end = touching and _REST_OF_WORD.match(text, max(end for _, end in touching))
    return (min(at, touching[0][0]), word_end.end()) if word_end else None


def _with_its_line(text: str, start: int, end: int) -> str:
    line_start, line_end = text.rfind("\n", 0, start) + 1, text.find("\n", end)
    is_short = 0 <= line_end <= min(end + _LINE_ENDING, line_start + _SHORT_LINE)
    return text[line_start : line_end + 1] if is_short else text[start:end]


def _size_of(spans: Sequence[str]) -> int:
    """Byte for byte, digits and signs take about twice the tokens of prose."""
    moved = "".join(spans)
    return len(moved.encode()) + sum(not (each.isalpha() or each.isspace()) for each in moved)


def _changed_blocks(misses: Iterable[Pair]) -> Iterator[tuple[Block, Block]]:
    for _, new, _, old in misses:
        at = shared_blocks(old.digests, new.digests)
        yield from zip(old.blocks[at : at + 1], new.blocks[at : at + 1], strict=False)


def _sections(misses: Iterable[Pair], section: int) -> Iterator[tuple[Blocks, Blocks]]:
    for _, new, _, old in misses:
        yield old.blocks[slice(*old.bounds(section))], new.blocks[slice(*new.bounds(section))]


def _families(pairs: Iterable[tuple[T, T]]) -> list[list[T]]:
    """The groups that these pairs join, each led by the member that was named first."""
    linked: defaultdict[T, list[T]] = defaultdict(list)
    for one, other in pairs:
        linked[one].append(other)
        linked[other].append(one)
    families, seen = [], set()
    for first in linked:
        if first not in seen:
            seen.add(first)
            family = [first]
            for member in family:
                family += [other for other in dict.fromkeys(linked[member]) if other not in seen]
                seen.update(linked[member])
            families.append(family)
    return [family for family in families if len(family) > 1]


def _blocks_at(service: Service, paths: set[str]) -> list[Block]:
    preambles = (prompt.blocks[: prompt.messages_start] for request in service.requests if (prompt := request.prompt))
    return list(dict.fromkeys(block for preamble in preambles for block in preamble if block.path in paths))


def _replacing(service: Service, steady: dict[Block, Block], *, moved: bool) -> Service:
    return with_sections(service, [TOOLS, SYSTEM], lambda blocks: tuple(map(steady.get, blocks, blocks)), moved=moved)
