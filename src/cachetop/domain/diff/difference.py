"""Where two prompts part: the block, the place within it and the byte."""

import re
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cachetop.domain.calls.verdict import SECTION_CAUSES, Finding, Kind
from cachetop.domain.diff.likeness import MOSTLY, block_likeness
from cachetop.domain.diff.spans import LONGEST_LINE, classify, volatile_kind
from cachetop.domain.prompts.blocks import TEXT_CLOSES, is_bare_text, is_file, text_of, tool_name, value_of
from cachetop.domain.prompts.hashed_text import read_hashed
from cachetop.domain.prompts.prompt import SYSTEM, TOOLS, Block, Prompt, shared_blocks, shared_length

_FARTHEST_MOVE = 2000
"""Blocks searched for the place where two prompts meet again. Each difference searches anew, so there is a limit."""
_PLACES_TRIED = 20
"""Copies of a block, such as "continue", that are tried as that place. Each try compares all that follows it."""
_KEPT_HEAD = 2048
"""Bytes of a long text that are decoded where the rest is unchanged. A shorter rest is not worth cutting off."""
_KEPT_CONTEXT = 512
"""Bytes of that head which must follow its last change, since `classify` reads on past a change."""
_ID_MEMBER = re.compile(r"(?:[._]id|[a-z]Id)$")


class Difference(Struct, frozen=True, kw_only=True):
    """One place where two prompts differ."""

    section: int
    kind: Kind | None
    """None where only hashes of the text were kept."""
    path: str
    offset: int | None = None
    old: range
    """The blocks involved on each side."""
    new: range
    was: Any = None
    """The values at `path`, where the change lies within one block."""
    now: Any = None

    @property
    def finding(self) -> Finding:
        """This difference as the cause of a miss."""
        return Finding(SECTION_CAUSES[self.section], self.kind, self.path, self.offset)


def differences(old: Prompt, new: Prompt, old_end: int | None = None, *, brief: bool = False) -> Iterator[Difference]:
    """Every difference within the first `old_end` blocks of the old prompt, in key order.

    With `brief`, `was` and `now` may lack the long end that two texts share, which is then not decoded.
    """
    old_end = len(old.blocks) if old_end is None else old_end
    at_old = at_new = 0
    while True:
        equal = shared_blocks(old.prefix(old_end, at_old), new.prefix(len(new.blocks), at_new))
        at_old, at_new = at_old + equal, at_new + equal
        if at_old >= old_end:
            return
        section = min(block.section for block in (old.blocks[at_old], *new.blocks[at_new : at_new + 1]))
        was, now = _rest_of_section(old, at_old, section), _rest_of_section(new, at_new, section)
        kind, old_count, new_count = _alignment(was, now, section)
        found = partial(
            Difference, section=section, old=range(at_old, at_old + old_count), new=range(at_new, at_new + new_count)
        )
        if kind == "edited":
            pair = _without_shared_end(was[0], now[0]) if brief else (was[0], now[0])
            for path, inner_kind, offset, before, after in _within_block(*pair):
                yield found(kind=inner_kind, path=path, offset=offset, was=before, now=after)
        else:
            moved = was[:old_count] if kind == "removed" else now[:new_count]
            yield found(kind=_volatile_line(moved) or kind, path=moved[0].path)
        at_old, at_new = at_old + old_count, at_new + new_count


def _volatile_line(blocks: Sequence[Block]) -> Kind | None:
    """What varies in the blocks that were put in or left out, if they are just one line of the system prompt."""
    if len(blocks) != 1 or blocks[0].section != SYSTEM or blocks[0].weight > LONGEST_LINE:
        return None
    return volatile_kind(text_of(blocks[0]))


def _rest_of_section(prompt: Prompt, start: int, section: int) -> Sequence[Block]:
    return prompt.blocks[start : min(prompt.bounds(section)[1], start + _FARTHEST_MOVE)]


def _alignment(was: Sequence[Block], now: Sequence[Block], section: int) -> tuple[Kind, int, int]:
    """What happened at the head of two runs of blocks, and to how many blocks of each."""
    if not was or not now:
        return ("removed" if was else "added"), len(was), len(now)
    if now[0].role == "assistant" and all(block.role != "assistant" for block in was):
        return "removed", len(was), 0  # The end of the last turn is gone, though it may come back further on.
    old, new = _identities(was, section), _identities(now, section)
    if old[0] == new[0]:
        return "edited", 1, 1
    if moved := _permuted_length(old, new):
        return "reordered", moved, moved
    in_place = shared_length(old[1:], new[1:])
    if in_place == len(old) - 1 and (in_place > 1 or block_likeness(was[0], now[0]) >= MOSTLY):
        return "edited", 1, 1
    removed, removed_run = _best_skip(old, new)
    added, added_run = _best_skip(new, old)
    # A window that slides keeps all the rest of the old run, which an edit in place does not.
    has_slid = removed + removed_run == len(old) and in_place < len(old) - 1 and removed_run >= in_place
    if max(removed_run, added_run) <= in_place and not has_slid:
        return "edited", 1, 1
    return ("removed", removed, 0) if removed_run >= added_run else ("added", 0, added)


def _identities(blocks: Sequence[Block], section: int) -> list[Hashable]:
    """A tool is the same tool while it keeps its name."""
    return [(tool_name(block) if section == TOOLS else None) or block.digest for block in blocks]


def _permuted_length(old: list[Hashable], new: list[Hashable]) -> int:
    """The length of the longest head that holds the same items in another order."""
    balance: dict[Hashable, int] = {}
    longest = 0
    for length, pair in enumerate(zip(old, new, strict=False), 1):
        if pair[0] == pair[1]:
            continue
        for item, step in zip(pair, (1, -1), strict=True):
            balance[item] = balance.get(item, 0) + step
            if not balance[item]:
                del balance[item]
        longest = longest if balance else length
    return longest


def _best_skip(longer: list[Hashable], other: list[Hashable]) -> tuple[int, int]:
    """How many items to skip so that the two agree for longest, and for how long they then do."""
    skips = [skip for skip, item in enumerate(longer) if item == other[0]][:_PLACES_TRIED]
    runs = ((skip, shared_length(longer[skip:], other)) for skip in skips)
    return max(runs, key=lambda pair: pair[1], default=(0, 0))


_Inner = tuple[str, Kind | None, int | None, Any, Any]
"""The `path`, `kind`, `offset`, `was` and `now` of a `Difference`."""


def _without_shared_end(was: Block, now: Block) -> tuple[Block, Block]:
    if not is_bare_text(was):
        return was, now
    old, new = was.data or b"", now.data or b""
    # A space is never part of an escape or of a longer character.
    cut = old.find(b" ", _KEPT_HEAD, -_KEPT_HEAD)
    new_cut = cut + len(new) - len(old)
    if cut < 0 or new_cut < _KEPT_HEAD // 2 or not new.endswith(old[cut - _KEPT_CONTEXT :]):
        return was, now
    old, new = old[:cut] + TEXT_CLOSES, new[:new_cut] + TEXT_CLOSES
    is_nested = any(opening in data for data in (old, new) for opening in (b'":{', b'":['))
    return (was, now) if is_nested else (replace(was, data=old), replace(now, data=new))


def _within_block(was: Block, now: Block) -> Iterator[_Inner]:
    if was.role != now.role:
        yield f"{now.path.partition('.')[0]}.role", "edited", None, was.role, now.role
    elif was.data is None or now.data is None:
        yield now.path, None, None, None, None
    else:
        yield from _within_value(value_of(was), value_of(now), now.path)


def _within_value(was: Any, now: Any, path: str) -> Iterator[_Inner]:
    if was == now and _spelled(was) == _spelled(now):
        return
    if isinstance(was, str) and isinstance(now, str):
        if read_hashed(was) or read_hashed(now):
            yield path, None, None, was, now
        elif is_file(was) or is_file(now):
            yield path, "edited", None, was, now
        else:
            end = shared_length(was, now) + 1
            kind = "identifier" if _ID_MEMBER.search(path) else classify(was, now)
            yield path, kind, shared_length(was[:end].encode(), now[:end].encode()), was, now
    elif isinstance(was, dict) and isinstance(now, dict):
        yield from _within_object(was, now, path)
    elif isinstance(was, list) and isinstance(now, list):
        yield from _within_array(was, now, path)
    else:
        yield path, "edited", None, was, now


def _within_object(was: dict[str, Any], now: dict[str, Any], path: str) -> Iterator[_Inner]:
    if was.get("type") != now.get("type") and was.keys() != now.keys():
        yield path, "edited", None, was, now
        return
    old_order, reported = iter([key for key in was if key in now]), False
    for key, value in now.items():
        if key not in was:
            yield f"{path}.{key}", "edited", None, None, value
            continue
        if key != next(old_order) and not reported:
            reported = True
            yield path, "key_order", None, list(was), list(now)
        yield from _within_value(was[key], value, f"{path}.{key}")
    yield from ((f"{path}.{key}", "edited", None, value, None) for key, value in was.items() if key not in now)


def _within_array(was: list[Any], now: list[Any], path: str) -> Iterator[_Inner]:
    if len(was) != len(now):
        yield path, "edited", None, was, now
    elif sorted(map(_spelled, was)) == sorted(map(_spelled, now)):
        yield path, "reordered", None, was, now
    else:
        for index, pair in enumerate(zip(was, now, strict=True)):
            yield from _within_value(*pair, f"{path}[{index}]")


def _spelled(value: object) -> bytes:
    """Python's own equality would ignore the order of keys."""
    return msgspec.json.encode(value)
