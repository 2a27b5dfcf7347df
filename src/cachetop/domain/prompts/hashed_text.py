"""Hashes and sizes in place of prompt text. Standard library only: the hook imports it."""

import re
from hashlib import sha256
from struct import pack
from typing import NamedTuple
from unicodedata import normalize
from zlib import crc32

from cachetop.domain.prompts.credentials import PROMPT_HOLDERS
from cachetop.domain.prompts.protocol_words import is_protocol_word

SKETCH_SIZE = 16
BILLING_HEADER = "x-anthropic-billing-header:"
_MARK = "cachetop-hash:"
_HASHED = re.compile(_MARK + r"[0-9a-f]{16}:(\d{1,12}):((?:[0-9a-f]{8})*)")
_ENOUGH = SKETCH_SIZE // 2
_SHORTEST_PIECE = 12
_LONGEST_BY_WORDS = 500
_LONGEST_BY_LETTERS = 32_000
_SPACES = b" \t\r\n"
# About one byte in twenty, in English, in numbers and in other scripts.
_STOPS = b"dD4" + bytes(range(0x84, 0xC0, 16))
_LETTERS_AS_STOPS = bytes.maketrans(_STOPS, b"." * len(_STOPS))
_ENUMERATED = frozenset(
    {"type", "role", "ttl", "mode", "effort", "speed", "media_type", "service_tier", "inference_geo"}
)
_IDS = frozenset({"model", "previous_message_id", "previous_response_id", "anthropic_beta"})
# Below these keys every value is the user's own, whatever its key is called.
_FREE_FORM = frozenset({*PROMPT_HOLDERS, "response", "metadata"})
# A `name` is kept where it is a tool's. Elsewhere it may be a person's or a file's.
_OF_A_TOOL = re.compile("tool|function|mcp_server|^custom$", re.IGNORECASE)


class HashedText(NamedTuple):
    size: int
    sketch: frozenset[int]


def sketch(text: str) -> list[int]:
    """The smallest hashes of a text's pieces, whatever its spacing or Unicode form.

    Two texts share about as many as they share text. The pieces are sentences. Text with few of those is cut at
    certain letters instead, and text too short for that into runs of three words, which is far dearer.
    """
    data = (text if text.isascii() else normalize("NFKC", text).replace("。", ".")).encode(errors="replace")
    if b"." in data and len(sentences := _long_pieces(data.translate(None, _SPACES))) >= _ENOUGH:
        return sorted(set(map(crc32, sentences)))[:SKETCH_SIZE]
    if len(data) > _LONGEST_BY_WORDS:
        hashes = set(map(crc32, _long_pieces(data[:_LONGEST_BY_LETTERS].translate(_LETTERS_AS_STOPS, _SPACES))))
        if len(hashes) >= _ENOUGH:
            return sorted(hashes)[:SKETCH_SIZE]
    words = data[:_LONGEST_BY_LETTERS].split()
    pieces = list(map(b" ".join, zip(words, words[1:], words[2:], strict=False)))
    if len(pieces) < _ENOUGH and len(dense := data.translate(None, _SPACES)) > 256:
        pieces += [dense[:64], dense[-64:]]
    return sorted(set(map(crc32, pieces)))[:SKETCH_SIZE]


def _long_pieces(dense: bytes) -> list[bytes]:
    return [piece for piece in dense.split(b".") if len(piece) > _SHORTEST_PIECE]


def read_hashed(text: str) -> HashedText | None:
    """What a hashed string still tells, or None for real text."""
    found = _HASHED.fullmatch(text) if text.startswith(_MARK) else None
    if not found:
        return None
    hashes = found[2]
    return HashedText(int(found[1]), frozenset(int(hashes[at : at + 8], 16) for at in range(0, len(hashes), 8)))


def is_hashed(data: bytes) -> bool:
    return b'"' + _MARK.encode() in data


def hashed_excess(data: bytes) -> int:
    """How many bytes longer some JSON was before it was hashed."""
    return sum(int(found[1]) - len(found[0]) for found in _HASHED.finditer(data.decode()))


def hash_text(value: object, key_above: str = "", *, free_form: bool = False) -> object:
    """A decoded body, or the part of one under a key, with its shape kept and its text replaced. Idempotent."""
    if isinstance(value, str):
        return _hash_string(value)
    if isinstance(value, list):
        return [hash_text(item, key_above, free_form=free_form) for item in value]
    if isinstance(value, dict):
        return {key: _hash_member(key, value, key_above, free_form) for key in value}
    if free_form and isinstance(value, int | float) and not isinstance(value, bool):
        return _hash_string(str(value))
    return value


def _hash_member(key: str, holder: dict[str, object], key_above: str, free_form: bool) -> object:
    value = holder[key]
    if not free_form:
        if key in _ENUMERATED and isinstance(value, str) and is_protocol_word(value):
            return value
        if (key in _IDS or (key == "name" and _is_a_tool(holder, key_above))) and _is_names(value):
            return value
    own = key in _FREE_FORM or (key == "input" and isinstance(value, dict))
    return hash_text(value, key, free_form=free_form or own)


def _is_a_tool(holder: dict[str, object], key_above: str) -> bool:
    return any(_OF_A_TOOL.search(str(word)) for word in (key_above, holder.get("type"), holder.get("role")))


def _is_names(value: object) -> bool:
    """An id, a model or a tool has no space in it."""
    return all(map(_is_names, value)) if isinstance(value, list) else isinstance(value, str) and " " not in value


def _hash_string(text: str) -> str:
    if text.startswith(BILLING_HEADER):
        return BILLING_HEADER
    if not text or read_hashed(text):
        return text
    data = text.encode(errors="replace")
    hashes = sketch(text)
    return f"{_MARK}{sha256(data).hexdigest()[:16]}:{len(data)}:{pack(f'>{len(hashes)}I', *hashes).hex()}"
