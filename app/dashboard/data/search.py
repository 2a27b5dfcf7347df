"""The language of the typed filter: plain words, and `NAME=VALUE` or `NAME:VALUE` for a field or a label."""

import re
from collections.abc import Collection

from msgspec.structs import replace

from cachetop.history.reading.filters import Filter

FIELDS = ("service", "model", "session", "trigger")
_WORD = re.compile(r'(?:"(?:\\"|[^"])*"?|[^\s"])+')
_BARE_QUOTE = re.compile(r'(?<!\\)"')


def narrowed(chosen: Filter, name: str, value: str) -> Filter:
    """The filter with a field or a label set to this value, in place of any that it had."""
    if name in FIELDS:
        return replace(chosen, **{name: value})
    return replace(chosen, labels=(*(each for each in chosen.labels if each[0] != name), (name, value)))


def searched(chosen: Filter, search: str, labels: Collection[str]) -> Filter:
    """The filter, narrowed by what was typed. `labels` are the names of the labels that the history has."""
    words = []
    for word in map(_unquoted, _WORD.findall(search)):
        if (condition := _condition(word, labels)) is None:
            words.append(word)
        elif condition[1]:
            chosen = narrowed(chosen, *condition)
    return replace(chosen, text=" ".join(words) or None)


def with_condition(search: str, name: str, value: str) -> str:
    """What to type for the same search with `name` set to `value`."""
    kept = [word for word in _WORD.findall(search) if not _unquoted(word).startswith((f"{name}=", f"{name}:"))]
    return " ".join([*kept, f"{_quoted(name)}={_quoted(value)}"])


def _condition(word: str, labels: Collection[str]) -> tuple[str, str] | None:
    # A colon makes a condition only after a known name, since `llama3:8b` is a word to search for.
    for name in sorted({*FIELDS, *labels}, key=len, reverse=True):
        if word.startswith((f"{name}=", f"{name}:")):
            return name, word[len(name) + 1 :]
    name, equals, value = word.partition("=")
    return (name, value) if name and equals else None


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '\\"') + '"' if re.search(r'[\s"]', text) else text


def _unquoted(word: str) -> str:
    return _BARE_QUOTE.sub("", word).replace('\\"', '"')
