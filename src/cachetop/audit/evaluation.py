"""Runs a file's statements on abstract values. What a call does is left to a subclass."""

from abc import ABC, abstractmethod
from dataclasses import replace

from cachetop.audit import library, sources
from cachetop.audit import syntax as s
from cachetop.audit.values import (
    NO_TAINTS,
    UNKNOWN,
    Closure,
    Kind,
    Scope,
    Value,
    deciding,
    excluding,
    merge,
    merge_all,
    merge_variables,
    only,
    shown_by,
    written,
)

_ANY_KEY = "*"
_LONGEST_TEXT = 100_000  # of constants that are joined; a loop could double one without end


class Evaluator(ABC):
    """Keeps the current scope, and counts its steps so that a subclass can set a limit."""

    def __init__(self) -> None:
        self.scope = Scope()
        self.steps = 0
        self._is_in_loop = False

    @abstractmethod
    def call(self, node: s.Call) -> Value: ...

    @abstractmethod
    def apply(self, function: Value, arguments: list[Value]) -> Value: ...

    @abstractmethod
    def define(self, definition: Value) -> Value:
        """Takes note of a function or a class, and returns it."""

    def run(self, body: list[s.Node]) -> None:
        """Evaluates statements until one returns or raises."""
        for statement in body:
            if self.scope.has_ended:
                return
            self.evaluate(statement)

    def evaluate(self, node: s.Node) -> Value:
        """What is known of a node's value. A statement has its effect on the scope."""
        self.steps += 1
        match node:
            case s.Constant(constant):
                return Value(constant=constant)
            case s.Name(name, line):
                return sources.named(self.scope.read(name), name, line)
            case s.Member(owner):
                return self.member(self.evaluate(owner), node)
            case s.Call():
                return self.call(node)
            case s.Assign(target, source, declares):
                value = self.evaluate(source)
                self.bind(target, value, declares=declares)
                return value
            case s.Test(parts):
                return Value(deciding(self.each(parts)))
            case s.Equals(left, right):
                one, other = self.evaluate(left), self.evaluate(right)
                is_known = one.text and other.text
                return Value(constant=one.text == other.text) if is_known else Value(deciding([one, other]))
            case s.Mix(parts):
                return Value(shown_by(self.each(parts)))
            case s.Join():
                return self._join(node)
            case s.Items(items):
                return UNKNOWN.with_items(self.each(items))
            case s.Pairs():
                return self._pairs(node)
            case s.Index(owner, index):
                return _item(self.evaluate(owner), self.evaluate(index))
            case s.Choice():
                return self._choice(node)
            case s.Imported(path):
                return Value(path=path)
            case s.Function():
                return self.define(Value(closure=Closure(node, self.scope)))
            case s.Class():
                return self.define(self._class(node))
        self._steer(node)
        return UNKNOWN

    def each(self, nodes: list[s.Node]) -> list[Value]:
        values: list[Value] = []
        for node in nodes:
            values += self.evaluate(node.value).spread() if isinstance(node, s.Spread) else [self.evaluate(node)]
        return values

    def member(self, owner: Value, node: s.Member) -> Value:
        found = owner.member(node.name)
        if found.closure and found.closure.function.kind == "property":
            return self.apply(found, [owner])
        if not owner.is_object and node.name not in owner.fields and node.name in library.OPAQUE:
            return Value(deciding([owner]))
        return sources.named(found, s.spelling(node), node.line)

    def bind(self, target: s.Node, value: Value, *, declares: bool = True) -> None:
        """Assigns to a name, a place inside a value, or a pattern of them."""
        match target:
            case s.Name(name):
                self.scope.rebound.add(name)
                if declares:
                    self.scope.variables[name] = value
                else:
                    self.scope.update(name, value)
            case s.Items(parts):
                for at, part in enumerate(parts):
                    self.bind(part, _item(value, Value(constant=at)), declares=declares)
            case s.Pairs(pairs):
                for key, part in pairs:
                    self.bind(part, value.member(key) if key else value, declares=declares)
            case s.Spread(part):
                self.bind(part, value, declares=declares)
            case _:
                self.store(target, value)

    def store(self, place: s.Node, value: Value) -> None:
        """Records a change made in place."""
        match place:
            case s.Name(name) if self.scope.holder(name):
                self.scope.update(name, value)
            case s.Member(owner, name) if _is_place(owner):
                self.store(owner, self.evaluate(owner).with_field(name, value))
            case s.Index(owner, index) if _is_place(owner):
                self.store(owner, _with_item(self.evaluate(owner), self.evaluate(index), value))

    def _join(self, node: s.Join) -> Value:
        parts, lines = [self.evaluate(part) for part, _ in node.parts], [line for _, line in node.parts]
        texts = [part.text for part in parts]
        if any(part.items is not None for part in parts) and not any(texts):
            return UNKNOWN.with_items(item for part in parts for item in part.spread())
        if len(parts) == 1 and texts[0]:
            return parts[0]
        if all(texts) and not any(part.taints for part in parts) and 0 < sum(map(len, texts)) < _LONGEST_TEXT:
            return Value(constant="".join(texts), is_ordered=True)
        taints = NO_TAINTS.union(*(written([part], line) for part, line in zip(parts, lines, strict=True)))
        return Value(taints, is_ordered=True, made_at=lines[0] if lines else 0)

    def _pairs(self, node: s.Pairs) -> Value:
        layers = []
        for key, part in node.pairs:
            if isinstance(part, s.Spread):
                layers.append(self.evaluate(part.value))
            else:
                value = self.evaluate(part)
                layers.append(Value(fields={key: value}) if key else Value(value.shown))
        return library.combined(layers)

    def _choice(self, node: s.Choice) -> Value:
        test = self.evaluate(node.test)
        if test.is_constant:
            return self.evaluate(node.then if test.constant else node.otherwise)
        return merge(self.evaluate(node.then), self.evaluate(node.otherwise), deciding([test]))

    def _class(self, node: s.Class) -> Value:
        inherited = library.combined(self.each(node.bases)).fields
        outer, body = self.scope, Scope(self.scope)
        self.scope = body
        self.run(node.body)
        self.scope = outer
        # A method sees the scope round its class, and not the class body.
        members, body.variables = body.variables, {}
        return Value(fields={**inherited, **members}, is_object=True, is_class=True)

    def _steer(self, node: s.Node) -> None:
        match node:
            case s.Branch():
                self._branch(node)
            case s.Block(body, own_names):
                shadowed = {name: self.scope.read(name) for name in own_names if self.scope.holder(name)}
                self.run(body)
                self.scope.variables.update(shadowed)
            case s.Loop():
                self._loop(node)
            case s.Return(value):
                self.scope.returns.append(self.evaluate(value))
                self.scope.at_returns.append(dict(self.scope.variables))
                self.scope.has_ended = True
            case s.Raise(value):
                self.evaluate(value)
                self.scope.has_ended = True

    def _branch(self, node: s.Branch) -> None:
        scope, cause, outcomes = self.scope, NO_TAINTS, []
        returns_before = len(scope.returns)
        for condition, body in [*node.arms, (s.ALWAYS, [])]:
            test = self.evaluate(condition)
            if test.is_constant and not test.constant:
                continue
            cause |= deciding([test])
            before = dict(scope.variables)
            self.run(body)
            if not scope.has_ended:
                outcomes.append(scope.variables)
            scope.variables, scope.has_ended = before, False
            if test.is_constant:
                break
        if len(scope.returns) > returns_before:
            scope.conditions |= cause
        if outcomes:
            scope.variables = merge_variables(outcomes, cause)
        scope.has_ended = not outcomes

    def _loop(self, node: s.Loop) -> None:
        """An outermost loop runs at least twice, so that its end can reach its start."""
        scope, iterable = self.scope, self.evaluate(node.iterable)
        before, returns_before = dict(scope.variables), len(scope.returns)
        was_in_loop, self._is_in_loop = self._is_in_loop, True
        elements = [iterable.element()] if was_in_loop else iterable.elements()
        for element in elements * 2 if len(elements) == 1 and not was_in_loop else elements:
            self.bind(node.target, element)
            self.run(node.body)
            scope.has_ended = False
        self._is_in_loop = was_in_loop
        cause = only(iterable.taints, Kind.SET_ORDER, Kind.PER_USER)
        scope.variables = merge_variables([before, scope.variables], cause)
        scope.returns[returns_before:] = [value.tainted(cause) for value in scope.returns[returns_before:]]


def _is_place(node: s.Node) -> bool:
    return _is_place(node.owner) if isinstance(node, s.Member | s.Index) else isinstance(node, s.Name)


def _position(items: tuple[Value, ...], index: Value) -> int | None:
    at = index.constant
    return at % len(items) if isinstance(at, int) and -len(items) <= at < len(items) else None


def _item(owner: Value, index: Value) -> Value:
    if index.text:
        return owner.member(index.text)
    if owner.items and (at := _position(owner.items, index)) is not None:
        return owner.items[at].tainted(owner.taints)
    any_item = merge_all([*(owner.items or ()), *owner.fields.values()])
    return any_item.tainted(excluding(owner.taints, Kind.SET_ORDER) | only(index.taints, Kind.RANDOM, Kind.PER_USER))


def _with_item(owner: Value, index: Value, item: Value) -> Value:
    if index.text:
        return owner.with_field(index.text, item)
    if owner.items and (at := _position(owner.items, index)) is not None:
        return owner.with_items([*owner.items[:at], item, *owner.items[at + 1 :]])
    if index.constant == 0:
        return owner.with_items([item, UNKNOWN])
    item = replace(item, taints=item.taints - index.taints)  # an item that is changed in place is not its key
    return owner if owner.items else owner.with_field(_ANY_KEY, merge(owner.fields.get(_ANY_KEY, item), item))
