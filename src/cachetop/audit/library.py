"""What calls to code outside the file do with the values they are given."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from cachetop.audit import sources
from cachetop.audit.values import (
    UNKNOWN,
    Kind,
    Taint,
    Value,
    deciding,
    excluding,
    merge,
    only,
    shown_by,
    written,
)

_SERIALISERS = re.compile(r"(simple|or|u)?json\.dumps|JSON\.stringify")
_KEY_SORTERS = re.compile(r".*(stable|canonical|sort).*")
_SORTERS = {"sorted", "sort", "toSorted", "sortBy", "orderBy"}
_COPIERS = {"list", "tuple", "copy", "deepcopy", "structuredClone", "cast", "from", "freeze", "resolve"}
_TRIMMERS = {"dedent", "cleandoc", "strip", "trim"}
_ORDER_BLIND = {"min", "max", "sum"}
# Their result says next to nothing about their input, or changes too seldom to matter.
OPAQUE = {
    "len", "length", "size", "bool", "any", "all", "isinstance", "type", "some", "every", "has", "includes",
    "startswith", "startsWith", "endswith", "endsWith", "year", "getFullYear", "getUTCFullYear", "tzinfo",
    "tzname", "getTimezoneOffset",
}  # fmt: skip
_WRITES_TEXT = re.compile(
    r"(.*_)?(format|render|fill|substitute|interpolate|replace|sub|join|concat|template|prompt)(_.*)?"
)
_CONVERTS = re.compile(
    r"(.*_)?(str|string|repr|pformat|dedent|indent|cleandoc|strftime|escape|dumps?|stringify|serialize|text)"
    r"|int|float|number|round|floor|hex|md_5|sha_\d+|b_64_encode|enumerate|zip|reversed|date"
)
_ROLE_IN_NAME = re.compile(r"(.*_)?(system|developer)_(message|prompt_part)(_.*)?|.*message_(from_)?system")


@dataclass(frozen=True)
class Invocation:
    """One call, with what is known of its arguments."""

    spelling: str  # as in the source
    path: str  # with imports resolved; empty for a method of a local value
    receiver: Value
    arguments: list[Value]
    keywords: Value
    line: int

    @property
    def name(self) -> str:
        return (self.path or self.spelling).rpartition(".")[2]

    @property
    def given(self) -> list[Value]:
        return [*self.arguments, *self.keywords.fields.values()]

    @property
    def first(self) -> Value:
        return self.arguments[0] if self.arguments else UNKNOWN


Apply = Callable[[Value, list[Value]], Value]


def changed_receiver(call: Invocation) -> Value | None:
    """The receiver after a method that changes it in place."""
    target = call.receiver
    held = (UNKNOWN,) if target.items is None else target.items
    match call.name:
        case "append" | "push":
            return target.with_items([*held, *call.arguments])
        case "unshift" | "appendleft":
            return target.with_items([*call.arguments, *held])
        case "insert" if len(call.arguments) == 2:
            at = call.first.constant if isinstance(call.first.constant, int) else len(held)
            return target.with_items([*held[:at], call.arguments[1], *held[at:]])
        case "+=" if isinstance(target.constant, int | float):
            return target.tainted(call.first.taints)
        case "+=" if target.items is None and call.first.items is None and not call.first.fields:
            return Value(target.taints | written(call.arguments, call.line), made_at=call.line)
        case "+=" | "extend" if not call.first.fields:
            return target.with_items([*held, *call.first.spread()])
        case "+=" | "update":
            return combined([target, *call.arguments, call.keywords])
        case "setdefault" if call.first.text:
            return target.with_field(call.first.text, call.arguments[-1])
        case "write" | "add":
            return target.tainted(written(call.arguments, call.line))
        case "sort":
            return target.without(Kind.SET_ORDER)
    return None


def changed_argument(call: Invocation) -> Value | None:
    """The first argument after a function that changes it in place."""
    if call.path == "random.shuffle":
        return call.first.tainted([Taint(Kind.RANDOM, call.line, f"{call.spelling}()")])
    return combined(call.arguments) if call.path == "Object.assign" else None


def combined(records: list[Value]) -> Value:
    """Dicts or objects laid over one another."""
    fields = {name: part for record in records for name, part in record.fields.items()}
    return Value(frozenset().union(*(record.taints for record in records)), fields=fields)


def result(call: Invocation, apply: Apply) -> Value:
    """`apply` runs a function of this file, such as the one given to `map`."""
    if kind := sources.call_kind(call.path or f".{call.name}", len(call.given)):
        spelling = "a set" if kind is Kind.SET_ORDER else f"{call.spelling}()"
        return Value(excluding(shown_by(call.given), kind) | {Taint(kind, call.line, spelling)})
    if _SERIALISERS.fullmatch(call.path):
        return _serialised(call)
    if call.name in _TRIMMERS and (text := call.first if call.name in ("dedent", "cleandoc") else call.receiver).text:
        return text
    if call.name in OPAQUE:
        return Value(deciding([call.receiver, *call.given]))
    return _from_collection(call, apply) or constructed(call) or _from_unknown_code(call)


def constructed(call: Invocation) -> Value | None:
    """An object such as `SystemMessage(text)` or `Tool(name=...)`, with its arguments as fields."""
    is_system = _ROLE_IN_NAME.fullmatch(sources.words(call.spelling))
    if not (is_system or call.name[:1].isupper()) or call.name in ("Date", "String", "Number"):
        return None
    options = [argument for argument in call.arguments if not argument.is_object]
    fields = dict(combined([*options, call.keywords]).fields)
    if call.arguments and not (call.first.fields or call.first.is_object):
        fields.setdefault("content", call.first)
    if is_system:
        fields["role"] = Value(constant="system")
    return Value(fields=fields, is_object=True, made_at=call.line)


def _serialised(call: Invocation) -> Value:
    data, options = call.first, call.keywords.fields
    if call.path == "JSON.stringify":  # it cannot sort, so only data from elsewhere is suspect
        has_key_list = len(call.arguments) > 1 and call.arguments[1].constant is not None
        is_ordered = has_key_list or bool(data.fields) or bool(data.items)
    else:
        sorts = options.get("sort_keys", Value(constant=False)).constant is not False or "option" in options
        data = data.without(Kind.SET_ORDER) if sorts and data.items is None else data
        is_ordered = sorts or bool(data.items and all(item.is_constant for item in data.items))
    is_scalar = data.is_constant or only(data.taints, Kind.CLOCK, Kind.RANDOM, Kind.IDENTITY)
    if is_ordered or is_scalar or data.is_ordered:
        return Value(data.shown, encodes=data)
    return Value(data.shown | {Taint(Kind.UNSORTED_JSON, call.line, f"{call.spelling}()")}, encodes=data)


def _from_collection(call: Invocation, apply: Apply) -> Value | None:
    data = [argument for argument in call.arguments if not argument.closure]
    is_method = not data or call.name in ("get", "pop", "concat")
    subject = call.receiver if is_method else data[0] if call.name in _SORTERS else data[-1]
    match call.name:
        case name if name in _SORTERS or name in _ORDER_BLIND or _KEY_SORTERS.fullmatch(sources.words(name)):
            return Value(excluding(subject.shown, Kind.SET_ORDER), is_ordered=True)
        case name if name in _COPIERS:
            return subject
        case "items" | "keys" | "values" | "entries":
            return Value(subject.shown)
        case "dict" | "fromEntries":
            record = replace(combined([*call.arguments, call.keywords]), is_ordered=call.first.is_ordered)
            return record.tainted(shown_by(call.first.items or ()))
        case "filter" | "find":
            kept = _filtered(subject, call.first, apply)
            return kept if call.name == "filter" else kept.element()
        case "map" | "flatMap" | "forEach":
            made = tuple(apply(call.first, [element]) for element in subject.elements())
            return Value(only(subject.taints, Kind.SET_ORDER, Kind.PER_USER), items=made, is_ordered=subject.is_ordered)
        case "next":
            return call.first.element()
        case "useMemo":
            return apply(call.first, [])
        case "concat" if subject.items is not None or call.first.items is not None or call.first.fields:
            return UNKNOWN.with_items(item for part in (subject, *data) for item in _as_items(part))
        case "get" | "pop" if call.first.text:
            owner, key = call.spelling.rpartition(".")[0], call.first.text
            found = sources.named(subject.member(key), f"{owner}.{key}", call.line)
            return merge(found, call.arguments[1]) if len(call.arguments) > 1 else found
    return None


def _filtered(collection: Value, test: Value, apply: Apply) -> Value:
    elements = collection.elements()
    verdicts = [apply(test, [element]) for element in elements]
    if len(elements) == len(collection.items or ()):
        pairs = zip(elements, verdicts, strict=True)
        collection = collection.with_items(item for item, verdict in pairs if verdict.constant is not False)
    return collection.tainted(deciding(verdicts))


def _as_items(value: Value) -> tuple[Value, ...]:
    return (value,) if value.fields else value.spread()


def _from_unknown_code(call: Invocation) -> Value:
    """A result shows its receiver. It shows the arguments too, if the call is one that formats them."""
    receiver, name = call.receiver, sources.words(call.name)
    taints = receiver.taints if receiver.fields and not receiver.is_object else receiver.shown
    if _CONVERTS.fullmatch(name):
        taints |= shown_by(call.given)
    elif _WRITES_TEXT.fullmatch(name):
        used = [value for key, value in call.keywords.fields.items() if not receiver.text or key in receiver.text]
        taints |= written([*call.arguments, *used], call.line) | call.keywords.taints
    elif len(call.given) == 1 and call.first.fields and "tool" in name:
        return replace(call.first, is_object=True)
    asked = deciding(call.given)
    # One function builds equal data in one order, whereas a method may fetch it from anywhere.
    is_ordered = name in ("str", "string", "join") or ("." in call.path and "." not in call.spelling)
    made = Value(taints, is_ordered=is_ordered, encodes=receiver.encodes, asked_about=asked, made_at=call.line)
    return sources.named(made, call.name, call.line)
