"""Tells the APIs' own words, such as a role, from text. Standard library only: the hook imports it."""

import re
from functools import lru_cache

OTHER = "other"
"""Stands for a type or a role that someone made up."""
_WORDS = frozenset(
    """
    adaptive addition additional advisor ai all allowed allowlist and anthropic any application apply approval
    approximate assistant audio auto base bash between billing blob block bm browser cache call calling char citation
    clear code compact compaction computer configuration container content context csv custom data default definition
    delete developer direct disabled document edit editor effort enabled encrypted ephemeral error eu executable
    execution explicit fallback fast fetch file flex function generation gif global google grammar guard h header high
    hosted html http human image implicit inline input instructions interpreter ipython item jpeg json list listing
    local location logged low m maps markdown max mcp medium memory message minimal model mp mpeg namespace none not
    object ogg only or other output page part patch pcm pdf plain png point preview priority program reasoning redacted
    reference refusal regex reminder removal request required response result s scale schema screenshot search self
    server shell signature skill standard state str summary system text thinking thought tokens tool tools toolset
    trigger turns upload uri url us use user uses video wav web webm webp xhigh
    """.split()  # noqa: SIM905
)
"""The parts of the values that the SDKs enumerate for `type`, `role`, `media_type` and the like."""
_LONGEST = 64
_PART = re.compile(r"[A-Z]?[a-z]+|[^-_./ 0-9]")


def is_protocol_word(text: str) -> bool:
    """Whether it is made of known parts, as `web_search_20250305` and `toolUse` are."""
    return len(text) <= _LONGEST and _has_known_parts(text)


@lru_cache(maxsize=512)
def _has_known_parts(text: str) -> bool:
    return all(part.lower() in _WORDS for part in _PART.findall(text))
