"""Text is stored in one place, under a key. Everything else that would hold a text holds its key."""

from operator import attrgetter

from msgspec.structs import replace

from cachetop.domain.calls.records import Call, Details, SessionNames
from cachetop.domain.prompts.params import hidden_keys
from cachetop.domain.prompts.prompt import key_of

Texts = dict[int, str]
"""Short texts, such as titles and the names of files, by their keys."""
_TEXT = attrgetter("text")


def keep(text: str, texts: Texts) -> int:
    """Adds a short text, and returns its key."""
    texts[key := key_of(text.encode(errors="replace"))] = text
    return key


def keys_of_names(details: Details) -> list[int]:
    """The keys of the files, programs and skills that entered an agent's context before a call."""
    return [each.text for each in details.additions if each.text]


def has_text(call: Call) -> bool:
    """Whether it has a prompt, or names a file."""
    return call.prompt is not None or any(map(_TEXT, call.details.additions))


def keys_of_text(call: Call) -> set[int]:
    """The keys of all of a call's text."""
    keys = set(keys_of_names(call.details))
    if prompt := call.prompt:
        keys.update(hidden_keys(prompt.params))
        keys.update([int.from_bytes(block.digest, signed=True) for block in (*prompt.blocks, *prompt.reply)])
    return keys


def without_title(names: SessionNames) -> SessionNames:
    """Without the title, the first prompt and the branch, which someone wrote."""
    return replace(names, title=None, first_prompt=None, branch=None)
