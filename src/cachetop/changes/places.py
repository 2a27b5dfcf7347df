"""Places for a breakpoint. Each is a rule that holds in every request, and its name is also its spelling in a plan."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

_TOOLS, _SYSTEM, _MESSAGES = 0, 1, 2
_CLAUDE_MARKS = frozenset({"tool", "text", "image", "document", "tool_use", "tool_result"})
_OPENAI_MARKS = frozenset({"text", "image", "tool_result"})


class Part(Protocol):
    """One block of a prompt, as `Block` describes it."""

    @property
    def section(self) -> int: ...
    @property
    def path(self) -> str: ...
    @property
    def role(self) -> str: ...
    @property
    def kind(self) -> str: ...


Parts = Sequence[Part]


class Place(NamedTuple):
    """One of the forms below, and the number that it may take."""

    form: str
    number: int = 0

    def __str__(self) -> str:
        return self.form.format(self.number)

    @property
    def rank(self) -> tuple[int, int]:
        """Places sort by this as their blocks usually do."""
        return list(_FINDERS).index(self.form), -self.number if "from the end" in self.form else self.number

    def end_in(self, parts: Parts, *, openai: bool = False) -> int:
        """How many blocks the marked prefix holds. 0 where the prompt has no such place."""
        end = max(0, _FINDERS[self.form](parts, self.number))
        while end and not _takes_a_marker(parts[end - 1], openai):
            end -= 1
        return end


def place_named(name: str) -> Place:
    """Raises `ValueError` for what is no place."""
    found = re.search(r"\b[1-9]\d{0,3}\b", name)
    place = Place(name.replace(found[0], "{}", 1), int(found[0])) if found else Place(name)
    if place.form not in _FINDERS or ("{}" in place.form and not found):
        raise ValueError(f"{name!r} is no place")
    return place


def places_at(parts: Parts, end: int) -> list[Place]:
    """The ways to name the block that ends this prefix: from its section's start and, in messages, from the end."""
    section = parts[end - 1].section
    number, ends_section = end - _start_of(parts, section), end == _start_of(parts, section + 1)
    if section == _TOOLS:
        return [END_OF_TOOLS if ends_section else Place(_NTH_TOOL, number)]
    if section == _SYSTEM:
        return [END_OF_SYSTEM if ends_section else Place(_NTH_OF_SYSTEM, number)]
    if ends_section:
        return [Place(_NTH_OF_MESSAGES, number), NEWEST]
    later = {_message_of(part) for part in parts[end:]}
    if _message_of(parts[end - 1]) in later:
        return [Place(_NTH_OF_MESSAGES, number), block_from_end(len(parts) - end + 1)]
    return [Place(_NTH_OF_MESSAGES, number), Place(_MESSAGE_FROM_END, len(later) + 1)]


def block_from_end(number: int) -> Place:
    """The last block is the first from the end."""
    return Place(_BLOCK_FROM_END, number)


def _takes_a_marker(part: Part, openai: bool) -> bool:
    if openai:
        is_input = part.role != "assistant" and not part.path.startswith("instructions")
        return is_input and part.kind in _OPENAI_MARKS
    # An entry that ends on an appended system message has been seen never to match.
    is_a_note = part.section == _MESSAGES and part.role == "system"
    return part.kind in _CLAUDE_MARKS and not is_a_note and ".tool_calls" not in part.path


def _start_of(parts: Parts, section: int) -> int:
    if section > _MESSAGES:
        return len(parts)
    return next((at for at, part in enumerate(parts) if part.section >= section), len(parts))


def _message_of(part: Part) -> str:
    return part.path.partition("]")[0]


def _nth_of(section: int) -> Callable[[Parts, int], int]:
    def find(parts: Parts, number: int) -> int:
        end = _start_of(parts, section) + number
        return end if end <= _start_of(parts, section + 1) else 0

    return find


def _message_from_end(parts: Parts, number: int) -> int:
    """In a shorter conversation, what comes before its messages."""
    end = len(parts)
    while number > 1 and end and parts[end - 1].section == _MESSAGES:
        end -= 1
        number -= not end or _message_of(parts[end - 1]) != _message_of(parts[end])
    return end


def _previous_turn(parts: Parts, _: int) -> int:
    ends = range(len(parts) - 1, _start_of(parts, _MESSAGES), -1)
    return next((end for end in ends if parts[end].role == "assistant" != parts[end - 1].role), 0)


END_OF_TOOLS, END_OF_SYSTEM = Place("the end of the tools"), Place("the end of the system prompt")
PREVIOUS_TURN, NEWEST = Place("the message before the latest reply"), Place("the newest message")
_NTH_TOOL, _NTH_OF_SYSTEM, _NTH_OF_MESSAGES = "tool {}", "block {} of the system prompt", "block {} of the messages"
_MESSAGE_FROM_END, _BLOCK_FROM_END = "message {} from the end", "block {} from the end"
_FINDERS: dict[str, Callable[[Parts, int], int]] = {
    _NTH_TOOL: _nth_of(_TOOLS),
    END_OF_TOOLS.form: lambda parts, _: _start_of(parts, _SYSTEM),
    _NTH_OF_SYSTEM: _nth_of(_SYSTEM),
    END_OF_SYSTEM.form: lambda parts, _: _start_of(parts, _MESSAGES),
    _NTH_OF_MESSAGES: _nth_of(_MESSAGES),
    PREVIOUS_TURN.form: _previous_turn,
    _MESSAGE_FROM_END: _message_from_end,
    _BLOCK_FROM_END: lambda parts, number: len(parts) - number + 1,
    NEWEST.form: lambda parts, _: len(parts),
}
