"""The parts of a preamble that are taken to stay out of the cache's key, and so are no blocks of its prompt."""

import re
from zlib import crc32

import msgspec

from cachetop.domain.prompts.hashed_text import BILLING_HEADER
from cachetop.domain.prompts.layouts import billing_line_in, is_deferred
from cachetop.domain.prompts.params import BILLING_LINE, DEFERRED_TOOLS, spelled

_FIGURES = re.compile(r"(?<=[=.])[0-9a-f]+\b")


def checksums_in(section: object) -> dict[str, str]:
    """For `Prompt.params`, from the decoded tools or system prompt. A billing line has two: its form, and all."""
    if (line := billing_line_in(section)) and line != BILLING_HEADER:  # Hashing leaves only its opening.
        return {BILLING_LINE: spelled([_checksum(_FIGURES.sub("0", line)), _checksum(line)])}
    deferred = list(filter(is_deferred, section)) if isinstance(section, list) else []
    return {DEFERRED_TOOLS: spelled(_checksum(deferred))} if deferred else {}


def form_of(checksums: str) -> str:
    """The checksum of a billing line without its figures, which change on every call."""
    return checksums.partition(",")[0]


def _checksum(value: object) -> int:
    return crc32(msgspec.json.encode(value, order="sorted"))
