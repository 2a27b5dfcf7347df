"""Where variables live while the analysis runs."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cachetop.audit import syntax as s
from cachetop.audit.values import NO_TAINTS, Taints, Value, merge, merge_all

Variables = dict[str, Value]


@dataclass(eq=False)
class Scope:
    """A module, a class body, or one run of a function."""

    parent: "Scope | None" = None
    variables: Variables = field(default_factory=dict)
    rebound: set[str] = field(default_factory=set)  # names given a new value, and not just changed in place
    returns: list[Value] = field(default_factory=list)
    at_returns: list[Variables] = field(default_factory=list)
    conditions: Taints = NO_TAINTS  # of the tests that decide which return is taken
    has_ended: bool = False

    def holder(self, name: str) -> "Scope | None":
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
        return merge_all((value for value in self.returns if value.constant is not None), self.conditions)


class Closure(NamedTuple):
    function: s.Function
    scope: Scope


def merge_variables(outcomes: list[Variables], cause: Taints = NO_TAINTS) -> Variables:
    merged = dict(outcomes[0])
    for variables in outcomes[1:]:
        for name, value in variables.items():
            if merged.setdefault(name, value) is not value:
                merged[name] = merge(merged[name], value, cause)
    return merged
