"""Hashes and sizes in place of prompt text. Standard library only: the hook imports it."""

import re
from hashlib import sha256
from typing import NamedTuple
from unicodedata import normalize
from zlib import crc32

SKETCH_SIZE = 16
BILLING_HEADER = "x-anthropic-billing-header:"
_MARK = "cachetop-hash:"
_VEILED = re.compile(_MARK + r"[0-9a-f]{16}:(\d{1,12}):((?:[0-9a-f]{8})*)")
_LONGEST_BY_WORDS = 32_000
# Words of the protocol, and names that paths and the prompt map need.
_KEPT = frozenset(
    {"type", "role", "model", "ttl", "mode", "name", "effort", "speed", "media_type", "service_tier"}
    | {"previous_message_id", "previous_response_id", "inference_geo", "anthropic_beta"}
)
# Below these keys every value is the user's own, whatever its key is called.
_FREE_FORM = frozenset({"args", "json", "response", "input_schema", "parameters", "metadata"})


class Veiled(NamedTuple):
    size: int
    sketch: frozenset[int]


def sketch(text: str) -> list[int]:
    """The smallest hashes of a text's sentences, whatever its spacing or Unicode form.

    Two texts share about as many as they share text.
    """
    data = normalize("NFKC", text).replace("。", ".").encode(errors="replace")
    dense = data.translate(None, b" \t\r\n")
    pieces = [piece for piece in dense.split(b".") if len(piece) > 12]
    if len(pieces) < SKETCH_SIZE // 2:
        words = data[:_LONGEST_BY_WORDS].split()
        pieces = list(map(b" ".join, zip(words, words[1:], words[2:], strict=False)))
    if len(pieces) < SKETCH_SIZE // 2 and len(dense) > 256:
        pieces += [dense[:64], dense[-64:]]
    return sorted(set(map(crc32, pieces)))[:SKETCH_SIZE]


def unveil(text: str) -> Veiled | None:
    """What a veiled string still tells, or None for real text."""
    found = _VEILED.fullmatch(text) if text.startswith(_MARK) else None
    if not found:
        return None
    hashes = found[2]
    return Veiled(int(found[1]), frozenset(int(hashes[at : at + 8], 16) for at in range(0, len(hashes), 8)))


def is_veiled(data: bytes) -> bool:
    return b'"' + _MARK.encode() in data


def veiled_excess(data: bytes) -> int:
    """How many bytes longer some JSON was before it was veiled."""
    return sum(int(found[1]) - len(found[0]) for found in _VEILED.finditer(data.decode()))


def veil(value: object, *, free_form: bool = False) -> object:
    """A decoded body, or any part of one, with its shape kept and its text replaced. Idempotent."""
    if isinstance(value, str):
        return _veil_text(value)
    if isinstance(value, list):
        return [veil(item, free_form=free_form) for item in value]
    if isinstance(value, dict):
        return {key: _veil_member(key, item, free_form) for key, item in value.items()}
    if free_form and isinstance(value, int | float) and not isinstance(value, bool):
        return _veil_text(str(value))
    return value


def _veil_member(key: str, value: object, free_form: bool) -> object:
    if not free_form and key in _KEPT and not isinstance(value, dict):
        return value
    own = key in _FREE_FORM or (key == "input" and isinstance(value, dict))
    return veil(value, free_form=free_form or own)


def _veil_text(text: str) -> str:
    if text.startswith(BILLING_HEADER):
        return BILLING_HEADER
    if not text or unveil(text):
        return text
    data = text.encode(errors="replace")
    hashes = "".join(f"{piece:08x}" for piece in sketch(text))
    return f"{_MARK}{sha256(data).hexdigest()[:16]}:{len(data)}:{hashes}"
