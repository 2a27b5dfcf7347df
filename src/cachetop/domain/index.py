"""The keys under which a request is filed, and under which it finds the requests before it.

A request looks only under its own keys, and only at the latest `DEPTH` under each. So judging one costs the
same however long the history is, and a late arrival can alter only the next `DEPTH` under each of its keys.
"""

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from zlib import crc32

from cachetop.domain.likeness import block_sketch
from cachetop.domain.prompt import Block, Prompt, key_of
from cachetop.domain.records import Call
from cachetop.domain.rules import rules_for

DEPTH = 4
_SKETCH_KEYS = 3
_SKETCHED_WEIGHT = 200

Earlier = Callable[[int], Sequence[Call]]
"""The latest `DEPTH` requests under a key that started before this one, newest first."""


def order_of(call: Call, position: int) -> tuple[int, int]:
    """Content breaks ties, never arrival: shorter conversations first, then writers before readers."""
    length = min(len(call.prompt.blocks), 0xFFFF) if call.prompt else 0
    read = min(call.usage.read, 0xFFFFFF) if call.usage else 0
    return position, length << 46 | read << 22 | crc32(call.id.encode()) >> 10


def position_of(ts: float) -> int:
    return round(ts * 1_000_000)


def whole_prompt(call: Call) -> Prompt | None:
    """The prompt, unless it continues one that has not been seen."""
    return None if call.prompt is None or call.prompt.continues else call.prompt


def is_judged(call: Call) -> bool:
    return call.usage is not None and call.usage.reported and call.provider != "cursor"


def keys_of(call: Call) -> Collection[int]:
    """Each once."""
    if not is_judged(call):
        return ()
    if prompt := whole_prompt(call):
        return {*prompt_keys(call, prompt), *thread_keys(call)}
    return thread_keys(call) or set(unthreaded_keys(call))


def thread_keys(call: Call) -> tuple[int, ...]:
    return _thread_keys(call.threads, call.session)


@lru_cache(maxsize=4096)
def _thread_keys(threads: tuple[str, ...], session: str | None) -> tuple[int, ...]:
    return tuple(key_of(f"thread {name}".encode()) for name in threads or (session,) if name)


def unthreaded_keys(call: Call) -> list[int]:
    """Usage with no session is linked by its counts: a turn reads what the one before it left."""
    assert call.usage is not None
    place = f"{call.service} {call.tenant} {call.scope}"
    counts = (call.usage.read, call.usage.cached)
    return [_named_key(f"usage {place}"), *(key_of(f"count {place} {n}".encode()) for n in counts if n)]


def entry_key(call: Call, prompt: Prompt, end: int) -> int:
    """Equal for two requests exactly when one could read the other's first `end` blocks."""
    return key_of(f"entry {call.model} {scope_of(call)} ".encode() + prompt.prefix(end))


def scope_of(call: Call) -> tuple[str, str | None, str | None]:
    params = call.prompt.params if call.prompt else {}
    return call.scope, params.get("cache_salt"), params.get("prompt_cache_key")


def owner_of(call: Call) -> str | None:
    """The tenant, on a server of one's own, where nothing else keeps tenants apart."""
    return (call.tenant or scope_of(call)[1]) if call.provider == "self-hosted" else None


def prompt_keys(call: Call, prompt: Prompt) -> list[int]:
    blocks, start, end = prompt.blocks, prompt.messages_start, len(prompt.blocks)
    turns = prompt.turn_ends(2)
    marked = [marker.end for marker in prompt.markers] if rules_for(call.provider, call.model).marked else []
    keys = [entry_key(call, prompt, stop) for stop in {*marked, *turns[:1], start, end} if stop]
    if end > start:
        # The conversation under any preamble, and its landmarks after any edit.
        keys += [key_of(b"talk " + prompt.prefix(stop, start)) for stop in (end, *turns)]
        keys += [_block_key(blocks[at]) for at in {start, end - 1, *(turn - 1 for turn in turns[:1])}]
        keys += [_block_key(blocks[at]) for at in turns if blocks[at].kind != "text"]
        if owner := owner_of(call):
            keys.append(key_of(f"owner {owner} ".encode() + blocks[start].digest))
    # The preamble, when its tools or a part of its system prompt differ.
    for section in (prompt.prefix(prompt.system_start), prompt.prefix(start, prompt.system_start)):
        if section:
            keys.append(key_of(f"section {call.model} ".encode() + section))
    bulk = _heaviest(blocks[prompt.system_start : start]) or _heaviest(blocks[: prompt.system_start])
    document = _heaviest(blocks[start:])
    if document and document.weight > prompt.weight(0, start) and document.weight * 2 > prompt.weight(start):
        keys += [_block_key(document), *_sketch_keys(call, document)]
    return keys + (_sketch_keys(call, bulk) if bulk else [])


def _heaviest(blocks: Sequence[Block]) -> Block | None:
    return max(blocks, key=lambda block: block.weight, default=None)


def _block_key(block: Block) -> int:
    return int.from_bytes(block.digest, signed=True)


def _sketch_keys(call: Call, block: Block) -> list[int]:
    pieces = block_sketch(block)[:_SKETCH_KEYS] if block.weight >= _SKETCHED_WEIGHT else ()
    return [_named_key(f"sketch {call.model} {piece}") for piece in pieces]


@lru_cache(maxsize=4096)
def _named_key(name: str) -> int:
    return key_of(name.encode())
