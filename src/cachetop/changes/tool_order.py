"""The change that gives a steady order to tools, and to whatever in them comes in any order."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Path = tuple[str, ...]
"""Keys from a tool's definition down to one of its objects or lists. `*` stands for every item of a list."""


@dataclass(frozen=True)
class SortTools:
    """Only what was seen to vary is sorted, since the order of a schema's fields can steer the model."""

    by_name: bool = True
    """The tools themselves are sorted."""
    inside: tuple[tuple[str, Path], ...] = ()
    """The objects and lists to sort, each with its tool's name."""

    def edit(self, tools: Sequence[Any]) -> list[Any]:
        """A tool that needs no change is returned as the same object, and none is changed in place."""
        edited = list(tools)
        # The deepest go first, since a list is sorted by the spelling of its items.
        for name, path in sorted(self.inside, key=lambda each: -len(each[1])):
            edited = [_sorted_at(tool, path) if name_of(tool) == name else tool for tool in edited]
        return sorted(edited, key=name_of) if self.by_name else edited


def name_of(tool: object) -> str:
    """The name of a tool in any API's layout, or nothing."""
    inner = (tool.get("function") or tool.get("toolSpec") or tool) if isinstance(tool, dict) else None
    name = (inner.get("name") or inner.get("type")) if isinstance(inner, dict) else None
    return name if isinstance(name, str) else ""


def shuffled_parts(was: Any, now: Any, path: Path = ()) -> Iterator[Path]:
    """The objects and lists that hold the same things in two versions of a tool, but in another order."""
    if isinstance(was, Mapping) and isinstance(now, Mapping):
        if was.keys() == now.keys() and list(was) != list(now):
            yield path
        for key in was.keys() & now.keys():
            yield from shuffled_parts(was[key], now[key], (*path, key))
    elif isinstance(was, list) and isinstance(now, list) and unordered(was) == unordered(now):
        if list(map(unordered, was)) != list(map(unordered, now)):
            yield path
        for pair in zip(sorted(was, key=unordered), sorted(now, key=unordered), strict=True):
            yield from shuffled_parts(*pair, (*path, "*"))


def unordered(value: object) -> str:
    """A spelling that is the same whatever the order of its keys and items."""
    if isinstance(value, Mapping):
        return "{" + ",".join(sorted(f"{key}:{unordered(part)}" for key, part in value.items())) + "}"
    return "[" + ",".join(sorted(map(unordered, value))) + "]" if isinstance(value, list) else json.dumps(value)


def _sorted_at(value: Any, path: Path) -> Any:
    if isinstance(value, list):
        if path:
            return [_sorted_at(item, path[1:]) for item in value] if path[0] == "*" else value
        return sorted(value, key=unordered)
    if not isinstance(value, dict):
        return value
    if path:
        return value | {path[0]: _sorted_at(value[path[0]], path[1:])} if path[0] in value else value
    return {key: value[key] for key in sorted(value)}
