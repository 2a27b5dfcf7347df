"""Traces in Mooncake's format: JSON lines that give each prompt's length and a hash for each of its blocks."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from itertools import islice
from math import log2
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from cachetop.collectors.apis.base import Tokens
from cachetop.collectors.follow.files.compression import MAGIC_BYTES, DamagedData, compression_of
from cachetop.errors import CachetopError, reason_for

MOONCAKE_BLOCK = 512
LONGEST_LINE = 2**22
"""Bytes. That is room for the hashes of a prompt of several million tokens."""
_OPENING_LINES = 20
"""A title and blank lines may come before the first request."""


class _Line(Struct, gc=False):
    input_length: Tokens
    hash_ids: list[int | str]
    timestamp: float | None = None


class Trace(NamedTuple):
    prompts: list[tuple[int, list[int | str]]]
    """In order of start: each one's tokens, and the ids of its blocks."""
    block: int
    """Tokens."""


_LINE = msgspec.json.Decoder(_Line, strict=False)


def is_trace(path: str) -> bool:
    """Whether the first record of a file is a trace's. A pipe is not looked at, since that would use it up."""
    with suppress(CachetopError, ValueError, RecursionError):
        for _, line in islice(_lines(path), _OPENING_LINES) if Path(path).is_file() else ():
            if line.startswith("{"):
                return '"hash_ids"' in line and {"input_length", "hash_ids"} <= set(json.loads(line))
    return False


def read_trace(paths: Sequence[str]) -> Trace:
    """Several files are parts of one trace. Raises `CachetopError`, naming the line that cannot be read."""
    requests = [request for path in paths for request in _requests(path)]
    if all(request.timestamp is not None for request in requests):
        requests.sort(key=lambda request: request.timestamp or 0)
    return Trace([(request.input_length, request.hash_ids) for request in requests], _block_size(requests))


def _requests(path: str) -> Iterator[_Line]:
    has_begun = False
    for number, line in _lines(path):
        if line and (has_begun := has_begun or line.startswith("{")):
            try:
                yield _LINE.decode(line)
            except (ValueError, RecursionError) as error:
                raise CachetopError(f"{path}:{number}: this is no request of a trace: {error}") from None


def _lines(path: str) -> Iterator[tuple[int, str]]:
    try:
        with Path(path).open("rb") as file:
            packed = compression_of(file.peek(MAGIC_BYTES))
            with packed.errors_explained() if packed else nullcontext():
                content = packed.open(file) if packed else file
                with io.TextIOWrapper(content, "utf-8-sig", "replace") as text:  # type: ignore[type-var]
                    yield from enumerate(map(str.strip, iter(lambda: text.readline(LONGEST_LINE), "")), 1)
    except (OSError, DamagedData) as error:
        raise CachetopError(f"cannot read {path}: {reason_for(error)}") from None


def _block_size(requests: Sequence[_Line]) -> int:
    """The format does not state it, and load generators use several. The last block may be partial or left out."""
    longest = max(requests, key=lambda request: len(request.hash_ids))
    mean = max(1, -(-longest.input_length // max(1, len(longest.hash_ids))))
    for block in (MOONCAKE_BLOCK, 2 ** round(log2(mean)), mean):
        if all(abs(each.input_length - len(each.hash_ids) * block) < block for each in requests if each.hash_ids):
            return block
    raise CachetopError("no one size of block fits the `input_length` and `hash_ids` of all the trace's requests")
