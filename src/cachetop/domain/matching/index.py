"""The keys under which a request is filed, and under which it finds the requests before it.

A request looks only under its own keys, and only at the latest `DEPTH` under each. So judging one costs the
same however long the history is, and a late arrival can alter only the next `DEPTH` under each of its keys.
"""

from array import array
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from itertools import accumulate
from operator import attrgetter
from zlib import crc32

from msgspec.structs import replace

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.replicas import cache_location
from cachetop.domain.calls.verdict import MISS_TOKENS
from cachetop.domain.diff.likeness import MOSTLY, STOCK_PHRASE
from cachetop.domain.matching.entries import entry_ends
from cachetop.domain.matching.landmarks import document_landmarks, preamble_landmarks
from cachetop.domain.prompts.prompt import CONVERSATION, Block, Breakpoint, Prompt, heaviest, key_of
from cachetop.domain.prompts.rules import LARGEST_UNIT, rules_for

DEPTH = 4
"""Calls that are looked at under one key. They are enough for a few prompts that take turns, and keep judging quick."""
_SERVER_KEYS = 8
"""Keys over which a server's calls that read nothing are spread, so that its readers stay in sight for longer."""
_LONGEST_ENDING = 12
"""Blocks at a turn's end that are searched for a long one. A key over more would seldom outlast an edit."""
_TURNS_FILED = 2
"""Earlier turns by which a call finds its conversation, so that one turn may be missing from the log."""
_SIGNED = 2**63 - 1

Earlier = Callable[[int], Sequence[Call]]
"""The latest `DEPTH` requests under a key that started before this one, newest first."""


def latest_under(keys: Sequence[int], earlier: Earlier) -> Sequence[Call]:
    """The earlier calls under any of these keys, newest first."""
    if len(keys) == 1:
        return earlier(keys[0])
    calls = {call.id: call for key in keys for call in earlier(key)}
    return sorted(calls.values(), key=attrgetter("order"), reverse=True)


def order_of(call: Call, position: int) -> tuple[int, int]:
    """A call's `order`. Content breaks ties, never arrival: shorter conversations first, then writers."""
    length = min(len(call.prompt.blocks), 0xFFFF) if call.prompt else 0
    read = min(call.usage.read, 0xFFFFFF) if call.usage else 0
    return position, length << 46 | read << 22 | crc32(call.id.encode()) >> 10


def whole_prompt(call: Call) -> Prompt | None:
    """The prompt, unless it continues one that has not been seen."""
    prompt = call.prompt
    if prompt is None or prompt.continues:
        return None
    return _marked_as_billed(call, prompt) if call.details.reshaped and not prompt.breakpoints else prompt


def _marked_as_billed(call: Call, prompt: Prompt) -> Prompt:
    """A logger drops the breakpoints. The last one stood where the bill's uncached tokens begin."""
    usage, rules = call.usage, rules_for(call.provider, call.model)
    if usage is None or not usage.cached or not rules.ttl:
        return prompt
    cached = prompt.weight() * usage.cached / usage.prompt
    weights = enumerate(accumulate(block.weight for block in prompt.blocks), 1)
    end, _ = min(weights, key=lambda pair: abs(pair[1] - cached))
    return replace(
        prompt,
        breakpoints=(Breakpoint(end, rules.longest_ttl if rules.longest_ttl and usage.long_write else rules.ttl),),
    )


def is_judged(call: Call) -> bool:
    """Whether the call is one request with cache counts. Cursor's rows and other sums of requests are not.

    Nor is an unbilled refusal, so the call after it is judged against the last one that was answered.
    """
    usage, details = call.usage, call.details
    if usage is None or details.refused:
        return False
    return usage.reported and call.provider != "cursor" and details.summed_calls is None


def keys_of(call: Call) -> Collection[int]:
    """The distinct keys under which a call is filed. It looks for earlier calls under no others."""
    if not is_judged(call):
        return ()
    if prompt := whole_prompt(call):
        return {
            *prompt_keys(call, prompt),
            *thread_keys(call),
            *server_keys(call),
            *replica_keys(call),
            *return_keys(call),
        }
    if threads := thread_keys(call):
        return {*threads, *cold_start_keys(call), *replica_keys(call), *return_keys(call)}
    return {*unthreaded_keys(call), *replica_keys(call)}


def thread_keys(call: Call) -> tuple[int, ...]:
    """The keys of the call's lines of conversation. A session's subagents and side calls are kept apart from it."""
    details = call.details
    if call.prompt and (conversation := conversation_of(call)):
        return _thread_keys((conversation,), None, None, False)
    return _thread_keys(call.threads, call.session, details.subagent, details.side_call)


@lru_cache(maxsize=4096)
def _thread_keys(threads: tuple[str, ...], session: str | None, subagent: str | None, side: bool) -> tuple[int, ...]:
    names = threads or ((session and subagent and f"{session} {subagent}") or session,)
    return tuple(key_of(f"{'side' if side else 'thread'} {name}".encode()) for name in names if name)


def conversation_of(call: Call) -> str | None:
    """The name of the conversation that the server keeps for the call, if it does."""
    return conversation_in(call.prompt) if call.prompt else None


def conversation_in(prompt: Prompt) -> str | None:
    """As `conversation_of`, for a prompt."""
    return prompt.continues if prompt.continues and prompt.continues.startswith(CONVERSATION) else None


def server_keys(call: Call) -> list[int]:
    """Where a call finds the reads that show its own server's block size. The first is the one to look under.

    A call that read nothing takes one of these keys and a reader takes all, so that a run of calls too short to
    hit does not push the readers out of sight.
    """
    if call.provider != "self-hosted" or call.usage is None:
        return []
    first, count = crc32(call.id.encode()), _SERVER_KEYS if call.usage.read else 1
    return [_named_key(f"server {call.scope} {call.model} {(first + n) % _SERVER_KEYS}") for n in range(count)]


def replica_keys(call: Call) -> tuple[int, ...]:
    """Where all the calls of a self-hosted replica meet and, under a second key, those that computed much."""
    if call.provider != "self-hosted" or (usage := call.usage) is None:
        return ()
    kinds = ("replica", "prefill") if usage.prompt - usage.read >= MISS_TOKENS else ("replica",)
    return tuple(_named_key(f"{kind} {cache_location(call)} {call.model}") for kind in kinds)


def return_keys(call: Call) -> list[int]:
    """Where a conversation's turns meet from further apart, on a cache that may be one of several.

    Each turn is filed by its size, which is the first key. One that may have missed also takes the key of all such
    turns, and those of the sizes at which its read may have stopped.
    """
    usage, prompt = call.usage, whole_prompt(call)
    if usage is None or rules_for(call.provider, call.model).marked:
        return []
    if threads := thread_keys(call):
        talk = threads[-1]
    elif prompt and prompt.turn_ends(1):
        talk = _block_key(prompt.blocks[prompt.messages_start])
    else:
        return []
    size, read = usage.prompt // LARGEST_UNIT, usage.read // LARGEST_UNIT
    marks = [size] if usage.uncached < MISS_TOKENS else [size, -1, *(range(read - 1, read + 2) if read else ())]
    return [key_of(b"return %d %d" % (talk, mark)) for mark in marks]


def unthreaded_keys(call: Call) -> list[int]:
    """The keys of a call with no body and no session: its service's, then those of its read and cached counts."""
    assert call.usage is not None
    place = f"{call.service} {call.tenant} {call.scope}"
    counts = (call.usage.read, call.usage.cached)
    return [_named_key(f"usage {place}"), *(key_of(f"count {place} {n}".encode()) for n in counts if n)]


def cold_start_keys(call: Call) -> tuple[int, ...]:
    """Where a service's long calls that read nothing meet, across sessions. An agent's new session loses nothing."""
    usage = call.usage
    if usage is None or usage.read or usage.prompt < MISS_TOKENS or call.threads or call.details.agent:
        return ()
    return (_named_key(f"cold {call.service} {call.tenant} {call.scope} {call.model}"),)


def entry_key(call: Call, prompt: Prompt, end: int) -> int:
    """Names a cache entry. Two requests get one name exactly when one could read the other's first `end` blocks."""
    return prompt.key(_cache_name(call.model, scope_of(call)), end)


@lru_cache(maxsize=256)
def _cache_name(model: str | None, scope: tuple[str, str | None, str | None]) -> bytes:
    return f"entry {model} {scope} ".encode()


def scope_of(call: Call) -> tuple[str, str | None, str | None]:
    """All that chooses a cache beside the model: the host and workspace or the replica, the salt and the cache key."""
    params = call.prompt.params if call.prompt else {}
    return cache_location(call), params.get("cache_salt"), params.get("prompt_cache_key")


def owner_of(call: Call) -> str | None:
    """The tenant, on a server of one's own, where nothing else keeps tenants apart."""
    return (call.tenant or scope_of(call)[1]) if call.provider == "self-hosted" else None


def prompt_keys(call: Call, prompt: Prompt) -> list[int]:
    """The keys of a prompt's entries, and of the parts by which it is known again after a change."""
    blocks, start, end = prompt.blocks, prompt.messages_start, len(prompt.blocks)
    turns = prompt.turn_ends(_TURNS_FILED)
    entries = entry_ends(prompt, rules_for(call.provider, call.model))
    keys = [entry_key(call, prompt, stop) for stop in {*entries, *turns[:1], start, end} if stop]
    if end > start:
        # The conversation under any preamble, and its landmarks after any edit.
        keys += [prompt.key(b"talk ", stop, start) for stop in (end, *turns)]
        keys += [_block_key(blocks[at]) for at in {start, end - 1, *(turn - 1 for turn in turns[:1])}]
        keys += [key for stop in (end, *turns[:1]) if (key := _ending_key(prompt, stop))]
        keys += [_block_key(blocks[at]) for at in turns if blocks[at].kind != "text"]
        if owner := owner_of(call):
            keys.append(key_of(f"owner {owner} ".encode() + blocks[start].digest))
    # The preamble, when its tools or a part of its system prompt differ.
    for section in (_tool_sizes(prompt), prompt.prefix(start, prompt.system_start)):
        if section:
            keys.append(key_of(f"section {call.model} ".encode() + section))
    bulk = heaviest(prompt.system) or heaviest(prompt.tools)
    document = prompt.heaviest_message()
    if document and document.weight > prompt.weight(0, start) and document.weight > prompt.weight(start) * MOSTLY:
        keys += [_block_key(document), *_landmark_keys(call, document, document_landmarks)]
    return keys + (_landmark_keys(call, bulk, preamble_landmarks) if bulk else [])


def _tool_sizes(prompt: Prompt) -> bytes:
    """Names the tools in a way that outlasts a new order, of the tools or of their keys."""
    return array("q", sorted([tool.weight for tool in prompt.tools])).tobytes()


def _ending_key(prompt: Prompt, end: int) -> int | None:
    """Names a turn that ends in a few words, which many chats share, by the last long block before them."""
    if prompt.blocks[end - 1].weight < STOCK_PHRASE:
        for start in reversed(range(max(prompt.messages_start, end - _LONGEST_ENDING), end - 1)):
            if prompt.blocks[start].weight >= STOCK_PHRASE:
                return key_of(b"ending " + prompt.prefix(end, start))
    return None


def _block_key(block: Block) -> int:
    return int.from_bytes(block.digest, signed=True)


def _landmark_keys(call: Call, block: Block, landmarks: Callable[[Block], Sequence[int]]) -> list[int]:
    found, model = landmarks(block) if block.weight >= STOCK_PHRASE else (), _named_key(f"sketch {call.model}")
    return [model ^ (landmark & _SIGNED) for landmark in found]


@lru_cache(maxsize=4096)
def _named_key(name: str) -> int:
    return key_of(name.encode())
