"""What the analysis knows about a value: its shape, and the volatile things that went into it.

Scopes are here too, since a scope holds values and a function, which is a value, holds its scope.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property, partial, reduce
from itertools import zip_longest
from typing import NamedTuple

from msgspec import Struct

from cachetop.audit import syntax as s

_MAX_ITEMS = 200
_FEW_ITEMS = 4
_MAX_FIELD_SIZE = 200
_MAX_MERGE_DEPTH = 8
# The fields of an object, as opposed to a dict, that a model gets to read.
_PROMPT_FIELDS = {
    "content", "content_blocks", "description", "function", "function_declarations", "input_schema", "name",
    "parameters", "parts", "properties", "text",
}  # fmt: skip


class Kind(Enum):
    """The ways in which a value can differ between requests."""

    CLOCK = auto()
    RANDOM = auto()
    IDENTITY = auto()
    UNSORTED_JSON = auto()
    SET_ORDER = auto()
    PER_USER = auto()  # chosen according to the user, which is reported of tools alone
    ADDED_TEXT = auto()  # by a framework, under one of its options


class Taint(NamedTuple):
    """A volatile thing that went into a value, and the line that it came from."""

    kind: Kind
    line: int
    spelling: str
    written_at: int = 0  # the line that first put it beside other text


Taints = frozenset[Taint]
NO_TAINTS: Taints = frozenset()


@dataclass(frozen=True, eq=False)
class Value:
    """With no field set, a value of which nothing is known."""

    taints: Taints = NO_TAINTS  # of the value as a whole, besides those of its parts
    constant: object = ...
    items: tuple["Value", ...] | None = None
    fields: Mapping[str, "Value"] = field(default_factory=dict)
    is_object: bool = False
    is_class: bool = False
    is_ordered: bool = False  # text, or the result of a sort: it has no keys to get out of order
    cls: "Value | None" = None  # of an instance
    path: str = ""  # the dotted name of something defined in another module
    closure: "Closure | None" = None
    encodes: "Value | None" = None  # the data that this JSON text holds
    asked_about: Taints = NO_TAINTS  # what outside code was given, which counts only if this result is a test
    made_at: int = 0  # tells apart computed values that look alike

    @cached_property
    def shown(self) -> Taints:
        """The taints that show when the whole value is written out."""
        fields = [part for name, part in self.fields.items() if not self.is_object or name in _PROMPT_FIELDS]
        return self.taints | shown_by([*(self.items or ()), *fields])

    @cached_property
    def held(self) -> Taints:
        """The taints of all its parts, shown or not."""
        return self.taints.union(*(part.held for part in self._parts()))

    @cached_property
    def size(self) -> int:
        return 1 + sum(part.size for part in self._parts())

    def _parts(self) -> list["Value"]:
        return [*(self.items or ()), *self.fields.values(), *filter(None, [self.encodes])]

    @cached_property
    def digest(self) -> int:
        """Equal for values of which the same is known, and cheap to compare at any size."""
        items = None if self.items is None else tuple(item.digest for item in self.items)
        fields = tuple((name, part.digest) for name, part in self.fields.items())
        return hash((self.taints, self.constant, items, fields, self.path, self.closure, self.cls, self.made_at))

    @property
    def is_constant(self) -> bool:
        return self.constant is not ...

    @property
    def text(self) -> str:
        return self.constant if isinstance(self.constant, str) else ""

    def tainted(self, taints: Iterable[Taint]) -> "Value":
        """The value with more taints, after which it is no longer a known constant."""
        added = self.taints.union(taints)
        return self if added == self.taints else replace(self, taints=added, constant=...)

    def without(self, kind: Kind) -> "Value":
        return replace(self, taints=excluding(self.taints, kind))

    def with_field(self, name: str, part: "Value") -> "Value":
        if part.size > _MAX_FIELD_SIZE:  # an object that stores its owner would grow without end
            part = Value(part.taints)
        return replace(self, fields={**self.fields, name: part}, constant=...)

    def with_items(self, items: Iterable["Value"]) -> "Value":
        kept = tuple(items)
        if len(kept) > _MAX_ITEMS:
            kept = (*kept[: _MAX_ITEMS - 1], Value(shown_by(kept[_MAX_ITEMS - 1 :])))
        return replace(self, items=kept, constant=...)

    def member(self, name: str) -> "Value":
        """An attribute, or the entry under a key."""
        if name in self.fields:
            return self.fields[name].tainted(only(self.taints, Kind.PER_USER) if not self.is_object else ())
        if self.cls and name in self.cls.fields:
            return self.cls.fields[name]
        return Value(self.taints, path=self.path and f"{self.path}.{name}")

    def element(self) -> "Value":
        """Any one of the items. It does not depend on their order."""
        return merge_all(self.items or ()).tainted(excluding(self.taints, Kind.SET_ORDER))

    def elements(self) -> list["Value"]:
        """The items one by one if they are few, and otherwise one that stands for all."""
        if self.items and len(self.items) <= _FEW_ITEMS:
            return [item.tainted(excluding(self.taints, Kind.SET_ORDER)) for item in self.items]
        return [self.element()]

    def spread(self) -> tuple["Value", ...]:
        """The items. One unknown stands for those of an empty list, which is often a history yet to grow."""
        return tuple(item.tainted(self.taints) for item in self.items or [UNKNOWN])


UNKNOWN = Value()
Variables = dict[str, Value]


class Scope(Struct, eq=False):
    """A module, a class body, or one run of a function."""

    parent: "Scope | None" = None
    variables: Variables = {}
    rebound: set[str] = set()  # names given a new value, and not just changed in place
    returns: list[Value] = []
    at_returns: list[Variables] = []
    conditions: Taints = NO_TAINTS  # of the tests that decide which return is taken
    has_ended: bool = False

    def holder(self, name: str) -> "Scope | None":
        """The innermost scope that has this variable."""
        if name in self.variables:
            return self
        return self.parent.holder(name) if self.parent else None

    def read(self, name: str) -> Value:
        holder = self.holder(name)
        return holder.variables[name] if holder else Value(path=name)

    def update(self, name: str, value: Value) -> None:
        """An outer variable also keeps its old value, since we cannot tell when this function runs."""
        holder = self.holder(name) or self
        holder.variables[name] = value if holder is self else merge(holder.variables[name], value)

    def result(self) -> Value:
        """Any of the values that the function has returned."""
        return merge_all((value for value in self.returns if value.constant is not None), self.conditions)


class Closure(NamedTuple):
    """A function, with the scope that it was defined in."""

    function: s.Function
    scope: Scope


def merge_variables(outcomes: list[Variables], cause: Taints = NO_TAINTS) -> Variables:
    """The variables after a branch, any of whose outcomes may have been taken."""
    merged = dict(outcomes[0])
    for variables in outcomes[1:]:
        for name, value in variables.items():
            if merged.setdefault(name, value) is not value:
                merged[name] = merge(merged[name], value, cause)
    return merged


def only(taints: Taints, *kinds: Kind) -> Taints:
    return taints and frozenset(taint for taint in taints if taint.kind in kinds)


def excluding(taints: Taints, *kinds: Kind) -> Taints:
    return taints - only(taints, *kinds)


def shown_by(values: Iterable[Value]) -> Taints:
    """The taints that show when these values are written out."""
    return NO_TAINTS.union(*(value.shown for value in values))


def deciding(values: Iterable[Value]) -> Taints:
    """What an outcome inherits from the values that decided it."""
    return only(NO_TAINTS.union(*(value.taints | value.asked_about for value in values)), Kind.PER_USER)


def written(values: Iterable[Value], line: int) -> Taints:
    """The taints of values that `line` puts into text."""
    return frozenset(taint._replace(written_at=taint.written_at or line) for taint in shown_by(values))


def merge_all(values: Iterable[Value], cause: Taints = NO_TAINTS) -> Value:
    return reduce(partial(merge, cause=cause), list(values) or [UNKNOWN])


def merge(one: Value, other: Value, cause: Taints = NO_TAINTS, depth: int = 0) -> Value:
    """A value that may be either. `cause` decides which, so it taints the parts that differ."""
    if one is other or one.digest == other.digest:
        return one
    if depth > _MAX_MERGE_DEPTH:
        return Value(one.shown | other.shown)
    fields = {**one.fields, **other.fields}
    for name, part in fields.items():
        in_both = name in one.fields and name in other.fields
        fields[name] = merge(one.fields[name], part, cause, depth + 1) if in_both else part.tainted(cause)
    return Value(
        one.taints | other.taints | (NO_TAINTS if fields else cause),
        items=_merge_items(one, other, depth + 1),
        fields=fields,
        is_object=one.is_object or other.is_object,
        is_ordered=one.is_ordered and other.is_ordered,
        cls=one.cls or other.cls,
        path=one.path or other.path,
        closure=one.closure or other.closure,
        encodes=one.encodes or other.encodes,
        made_at=max(one.made_at, other.made_at),
    )


def _merge_items(one: Value, other: Value, depth: int) -> tuple[Value, ...] | None:
    """Lines the lists up at the end where they share one, so that an optional first message stays first."""
    if one.items is None or other.items is None:
        return one.items or other.items or None
    short, long = sorted((one.items, other.items), key=len)
    extra = len(long) - len(short)
    if short and short[0].digest != long[0].digest and short[0].digest == long[extra].digest:
        short = long[:extra] + short
    return tuple(merge(first, second, depth=depth) if first else second for first, second in zip_longest(short, long))
