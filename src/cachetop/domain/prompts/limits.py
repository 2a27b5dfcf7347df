"""How long a name and how deep a request may be. Past these, an index or the interpreter's stack would overflow."""

from cachetop.domain.prompts.prompt import digest_of

LONGEST_NAME = 400
"""Bytes of a service, a model, a tenant or the place of a miss. Five stand in one index key, of 2,704 in PostgreSQL."""
LONGEST_ID = 2000
"""Bytes of an id or a session, which has an index key to itself."""
DEEPEST_BLOCK = 100
"""Levels of JSON in one block. Comparing takes a few frames for each, of the 1,000 that Python has."""


def shortened(name: str, longest: int = LONGEST_NAME) -> str:
    """One that is too long is cut, and ends in a hash of the whole, so that different names stay different."""
    if len(name) * 4 <= longest or len(data := name.encode(errors="replace")) <= longest:
        return name
    ending = f"…{digest_of(data).hex()}"
    return data[: longest - len(ending.encode())].decode(errors="ignore") + ending


def is_too_deep(value: object) -> bool:
    """Whether decoded JSON has more than `DEEPEST_BLOCK` levels."""
    level = [value]
    for _ in range(DEEPEST_BLOCK):
        members = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := [member for some in members for member in some if isinstance(member, dict | list)]):
            return False
    return True
