"""The small language into which Python and JavaScript are both translated.

It keeps what moves data and drops the rest, such as types and which operator was used.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Generic, Literal, TypeVar

from msgspec import Struct
from msgspec.structs import astuple

MAX_NESTING = 100
CONSTRUCTOR = "__init__"
Parsed = TypeVar("Parsed")


class Unreadable(Exception):
    """A file that cannot be analysed. The message says why."""


class TooDeep(Unreadable):
    def __init__(self) -> None:
        super().__init__(f"nested too deeply (the limit is {MAX_NESTING} levels)")


class Node(Struct, eq=False):
    """An expression or a statement."""


class Constant(Node):
    value: object
    line: int = 0
    end_line: int = 0


class Name(Node):
    name: str
    line: int


class Imported(Node):
    """Something from another module, by its dotted name."""

    path: str


class Member(Node):
    """`owner.name` or `owner["name"]`."""

    owner: Node
    name: str
    line: int


class Index(Node):
    owner: Node
    index: Node


class Items(Node):
    """A list, tuple or array."""

    items: list[Node]


class Spread(Node):
    value: Node


class Pairs(Node):
    """A dict, an object or keyword arguments. A computed key is None, and so is that of a Spread."""

    pairs: list[tuple[str | None, Node]]


class Call(Node):
    callee: Node
    arguments: list[Node]
    line: int
    keywords: Pairs | None = None


class Join(Node):
    """A template string or a chain of `+`. Each part comes with its line."""

    parts: list[tuple[Node, int]]


class Mix(Node):
    """Any other operation whose result shows its operands."""

    parts: list[Node]


class Test(Node):
    """A comparison, or anything else whose result does not show its operands."""

    parts: list[Node]


class Equals(Node):
    left: Node
    right: Node


class Choice(Node):
    test: Node
    then: Node
    otherwise: Node


class Assign(Node):
    target: Node
    value: Node
    declares: bool = True  # or else the name may belong to an outer scope


class Return(Node):
    value: Node


class Raise(Node):
    value: Node


class Block(Node):
    """Statements, and the names that they declare for themselves alone."""

    body: list[Node]
    own_names: tuple[str, ...] = ()


class Branch(Node):
    """Runs the first arm whose test holds, or none."""

    arms: list[tuple[Node, list[Node]]]


class Loop(Node):
    target: Node
    iterable: Node
    body: list[Node]


class Parameter(Node):
    target: Node
    default: Node | None = None
    gathers: Literal["arguments", "keywords"] | None = None
    declared: Node | None = None  # what its type says of a value that comes from outside the file


class Function(Node):
    """A method or property takes its object as the first parameter, in JavaScript too."""

    name: str
    parameters: list[Parameter]
    body: list[Node]
    line: int
    kind: Literal["function", "method", "property"] = "function"
    decorators: tuple[str, ...] = ()


class Class(Node):
    bases: list[Node]
    body: list[Node]


UNKNOWN = Test([])
ALWAYS = Constant(True)


class Translator(ABC, Generic[Parsed]):
    """Turns the nodes of one language's parser into these."""

    _depth = 0

    @abstractmethod
    def _translated(self, node: Parsed) -> Node: ...

    def each(self, nodes: Iterable[Parsed | None]) -> list[Node]:
        return [self.one(node) for node in nodes]

    def one(self, node: Parsed | None) -> Node:
        if node is None:
            return Constant(None)
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise TooDeep
        translated = self._translated(node)
        self._depth -= 1
        return translated


def method_call(owner: Node, name: str, arguments: list[Node], line: int) -> Call:
    return Call(Member(owner, name, line), arguments, line)


def negation(test: Node) -> Node:
    return Choice(test, Constant(False), ALWAYS)


def conjunction(operands: list[Node]) -> Node:
    return Choice(Test(operands[:-1]), operands[-1], Constant(None))


def disjunction(operands: list[Node]) -> Node:
    *earlier, last = operands
    return Choice(UNKNOWN, earlier[0] if len(earlier) == 1 else Mix(earlier), last)


def spelling(node: Node) -> str:
    """The dotted name by which the source refers to something, as far as it has one."""
    match node:
        case Name(name) | Imported(name):
            return name
        case Member(owner, name):
            return f"{spelling(owner)}.{name}".lstrip(".")
        case Call(callee):
            return spelling(callee)
    return ""


def walk(body: list[Node]) -> Iterator[Node]:
    """Every node, parents first."""
    pending: list[object] = [body]
    while pending:
        item = pending.pop()
        if isinstance(item, Node):
            yield item
            pending.extend(astuple(item))
        elif isinstance(item, list | tuple):
            pending.extend(item)
