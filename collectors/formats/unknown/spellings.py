"""Usage that a logger has spelled in its own way, or split between an object and the level round it."""

import re
from functools import lru_cache

from cachetop.collectors.apis.base import Response, label
from cachetop.collectors.apis.count_names import cache_counts_among, meaning_of, words_of
from cachetop.collectors.apis.counts import read_counts
from cachetop.collectors.formats.common.base import Context, Record, opens_with

NOT_READ = "counts tokens in a shape that is not read"
_COUNT = re.compile(rb'"?[1-9]\d{0,10}(?:\.0+)?"?')
_NAMES_USAGE = re.compile(r"usage|token", re.IGNORECASE)
_NOT_USAGE = re.compile(r"bytes|cost|pric|limit|max|budget|(?<!gene)rate|estimat", re.IGNORECASE)
_INPUT_WORDS = frozenset({"input", "prompt", "sent", "in"})
_OUTPUT_WORDS = frozenset({"output", "completion", "received", "generated", "out"})
_MOST_MEMBERS = 100


def respelled_usage(record: Record, context: Context) -> Response | None:
    """The usage in a record whose members are no API's, if their words name the input, the output and the reads.

    Counts that say less than that may be anything, so they are named in a warning and left out.
    """
    if len(record.members) > _MOST_MEMBERS:
        return None
    inputs, is_whole = _counts_among(record.name, tuple(record.members))
    name = next((key for key in inputs if _COUNT.fullmatch(record.members[key])), None)
    if name is None:
        return None
    if not is_whole:
        path = f"{record.name}.{name}".lstrip(".")[:80]
        context.warn(f"`{path}` {NOT_READ}")
        return None
    model, members = label(record.get("model")), record.whole()
    if isinstance(members[name], str):  # Where one count is text, they all are.
        members |= {key: int(text) for key, text in members.items() if isinstance(text, str) and _is_a_number(text)}
    return Response(api="chat", model=model).billed(read_counts(members, model=model))


def with_counts_beside(response: Response, record: Record) -> Response:
    """The response, with the cache counts that stand next to its usage object if that has none."""
    is_wrapped = "usage" in record and opens_with(record.members["usage"], b"{")
    level = record if is_wrapped else None if record.listed else record.outer
    if level is None or len(level.members) > _MOST_MEMBERS:
        return response
    beside = {name: level.get(name) for name in cache_counts_among(tuple(level.members))}
    if not any(type(count) is int for count in beside.values()):
        return response
    own = record.child("usage") if is_wrapped else record
    return response.billed(read_counts(own.whole() | beside, model=response.model))


def _is_a_number(text: str) -> bool:
    return text == "0" or (text.isdecimal() and _COUNT.fullmatch(text.encode()) is not None)


@lru_cache(maxsize=512)
def _counts_among(holder: str, names: tuple[str, ...]) -> tuple[tuple[str, ...], bool]:
    """The names that count a prompt's tokens, and whether the output and the reads are counted beside them."""
    is_usage = _NAMES_USAGE.search(holder) is not None
    counting = [name for name in names if (is_usage or "token" in name.lower()) and not _NOT_USAGE.search(name)]
    inputs = tuple(name for name in counting if not _INPUT_WORDS.isdisjoint(words_of(name)))
    has_output = any(not _OUTPUT_WORDS.isdisjoint(words_of(name)) for name in counting)
    if not (inputs and has_output) or _NOT_USAGE.search(holder):
        return (), False
    # A lone `cached` may be the logger's own store of answers, and a total beside a call's counts is no call's.
    meanings = {meaning_of((name,)) for name in names if name != "cached" and "total" not in words_of(name)}
    return inputs, {"output", "read"} <= meanings and not meanings.isdisjoint(("input", "uncached"))
