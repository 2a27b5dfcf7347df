"""Follows volatile values through one file, to the system prompts and tools that they reach."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from cachetop.audit import frameworks, library, sinks
from cachetop.audit import syntax as s
from cachetop.audit.evaluation import Evaluator
from cachetop.audit.library import Invocation
from cachetop.audit.values import UNKNOWN, Closure, Scope, Taint, Value, merge, merge_all, merge_variables

MAX_CALL_DEPTH = 8
MAX_STEPS = 20_000  # for each starting point; as they run out, helpers are left unread, the deepest first


class Flow(NamedTuple):
    """A volatile value that reaches a part of a prompt which should be cached."""

    taint: Taint
    section: sinks.Section
    line: int  # of the call that sends it, or of the definition that leaves the file


def find_flows(module: list[s.Node]) -> set[Flow]:
    """All the flows in one parsed file. Raises `TooDeep` for one that is nested too deeply."""
    try:
        return _Analysis(module).flows() if sinks.may_hold_sink(module) else set()
    except RecursionError as error:
        raise s.TooDeep from error


class _Analysis(Evaluator):
    """Runs the module, then every function as if another file called it with unknown arguments."""

    def __init__(self, module: list[s.Node]) -> None:
        super().__init__()
        self._module = module
        self._mentions = Counter(node.name for node in s.walk(module) if isinstance(node, s.Name | s.Member))
        self._flows: set[Flow] = set()
        self._stack: list[s.Function] = []
        self._called: set[s.Function] = set()
        self._functions: dict[s.Function, Closure] = {}
        self._classes: dict[s.Function, list[Value]] = {}  # that define or inherit each method
        self._instances: dict[Value, Value] = {}  # of each class, with what its methods may have stored

    def flows(self) -> set[Flow]:
        for statement in self._module:
            self.steps = 0
            self.run([statement])
        self._check_exported_prompts()
        self.scope.variables = _once_in_use(self.scope.variables)
        stored = self._stored()
        self._start_from_each()
        if self._stored() != stored:  # so a function may have run before the one that feeds it
            self._start_from_each()
        return self._flows

    def _stored(self) -> set[Taint]:
        """The taints that wait in globals and attributes."""
        holders = [*self.scope.variables.values(), *self._instances.values()]
        return {taint for holder in holders for taint in holder.held}

    def _start_from_each(self) -> None:
        started: set[s.Function] = set()
        while waiting := [one for function, one in self._functions.items() if function not in started]:
            for closure in waiting:
                started.add(closure.function)
                for cls in self._classes.get(closure.function) or (None,):
                    self._start_from(closure, cls)

    def define(self, definition: Value) -> Value:
        if definition.closure:
            self._functions.setdefault(definition.closure.function, definition.closure)
        for member in definition.fields.values():
            if member.closure and member.closure.function.kind != "function":
                classes = self._classes.setdefault(member.closure.function, [])
                if not (classes and self._stack):  # a class inside a function is defined at every call
                    classes.append(definition)
        return definition

    def apply(self, function: Value, arguments: list[Value]) -> Value:
        if function.closure and self._may_enter(function.closure):
            return self._enter(function.closure, arguments, UNKNOWN).result()
        return Value(arguments[0].shown) if arguments and not function.closure else UNKNOWN

    def call(self, node: s.Call) -> Value:
        method = node.callee if isinstance(node.callee, s.Member) else None
        owner = method.owner if method else s.UNKNOWN
        receiver = self.evaluate(owner)
        callee = receiver.member(method.name) if method else self.evaluate(node.callee)
        keywords = self.evaluate(node.keywords) if node.keywords else UNKNOWN
        arguments = self.each(node.arguments)
        call = Invocation(s.spelling(node.callee), callee.path, receiver, arguments, keywords, node.line)
        if callee.is_class:
            return self._construct(callee, call)
        if not callee.closure:
            return self._call_outside(call, owner, node)
        if not self._may_enter(callee.closure):
            return UNKNOWN
        if method and callee.closure.function.kind == "method":
            return self._call_helper(callee.closure, [receiver, *arguments], keywords, [owner, *node.arguments])
        return self._call_helper(callee.closure, arguments, keywords, node.arguments)

    def _call_helper(self, helper: Closure, arguments: list[Value], keywords: Value, places: list[s.Node]) -> Value:
        ended = self._enter(helper, arguments, keywords)
        for parameter, given, place in zip(helper.function.parameters, arguments, places, strict=False):
            name = s.spelling(parameter.target)
            left = ended.variables.get(name, given)
            is_container = left.items is not None or left.fields
            if is_container and left is not given and name not in ended.rebound and not parameter.gathers:
                self.store(place, left)
        return ended.result()

    def _call_outside(self, call: Invocation, owner: s.Node, node: s.Call) -> Value:
        sent = self._with_prompts_computed(frameworks.with_named_arguments(call))
        self._report(sinks.reached_by_call(sent), call.line)
        self._report((("system prompt", taint) for taint in frameworks.added_text(call, node)), call.line)
        template = frameworks.template(call, self.apply)
        if messages := frameworks.messages_sent(call, template, self.apply):
            self._report(sinks.reached_by_value(messages), call.line)
        if template:
            return template
        if changed := library.changed_receiver(call):
            self.store(owner, changed)
            if call.name == "sort":
                return library.result(call, self.apply)
        elif (changed := library.changed_argument(call)) and node.arguments:
            self.store(node.arguments[0], changed)
        return changed or library.result(call, self.apply)

    def _with_prompts_computed(self, call: Invocation) -> Invocation:
        """Agent frameworks take a function in place of a system prompt."""

        def computed(options: Value) -> Value:
            for name, option in options.fields.items():
                if option.closure and sinks.is_system_key(name):
                    options = options.with_field(name, self.apply(option, []))
            return options

        return replace(call, arguments=list(map(computed, call.arguments)), keywords=computed(call.keywords))

    def _construct(self, cls: Value, call: Invocation) -> Value:
        instance = Value(is_object=True, cls=cls)
        constructor = cls.member(s.CONSTRUCTOR).closure
        if constructor and self._may_enter(constructor):
            ended = self._enter(constructor, [instance, *call.arguments], call.keywords)
            return _own_object(constructor.function, ended)
        self._report(sinks.reached_by_call(call), call.line)
        declared = [name for name, member in cls.fields.items() if not member.closure]  # as in a dataclass
        given = dict(zip(declared, call.arguments, strict=False))
        return replace(instance, fields={**(library.constructed(call) or call.keywords).fields, **given})

    def _may_enter(self, closure: Closure) -> bool:
        depth = len(self._stack)
        has_room = depth <= MAX_CALL_DEPTH and self.steps * max(depth, 1) < MAX_STEPS
        return has_room and closure.function not in self._stack

    def _enter(self, closure: Closure, arguments: list[Value], keywords: Value | None) -> Scope:
        """Runs a function and returns its scope. With no `keywords`, the caller is not known."""
        function, caller, scope = closure.function, self.scope, Scope(closure.scope)
        self.scope = scope
        self._stack.append(function)
        if keywords:
            self._called.add(function)
        self._bind_parameters(function, list(arguments), keywords)
        scope.rebound.clear()
        self.run(function.body)
        scope.variables = merge_variables([scope.variables, *scope.at_returns])
        self._stack.pop()
        self.scope = caller
        return scope

    def _bind_parameters(self, function: s.Function, arguments: list[Value], keywords: Value | None) -> None:
        named = dict(keywords.fields) if keywords else {}
        for parameter in function.parameters:
            if parameter.gathers == "arguments":
                value, arguments = UNKNOWN.with_items(arguments), []
            elif parameter.gathers == "keywords":
                value = Value(fields=named)
            elif arguments:
                value = arguments.pop(0)
            elif (name := s.spelling(parameter.target)) in named:
                value = named.pop(name)
            elif keywords:
                value = self.evaluate(parameter.default or s.UNKNOWN)
            else:
                value = merge_all(self.each([parameter.declared or s.UNKNOWN, parameter.default or s.UNKNOWN]))
            self.bind(parameter.target, value)

    def _start_from(self, closure: Closure, cls: Value | None) -> None:
        function, self.steps = closure.function, 0
        if not function.name and function in self._called:
            return
        ended = self._enter(closure, [self._instance_of(cls)] if cls else [], None)
        if cls and function.name != s.CONSTRUCTOR:
            self._instances[cls] = merge(self._instances[cls], _own_object(function, ended))
        self._check_exported_result(function, ended.result())

    def _instance_of(self, cls: Value) -> Value:
        if cls not in self._instances:
            instance = Value(is_object=True, cls=cls)
            if constructor := cls.member(s.CONSTRUCTOR).closure:
                instance = _own_object(constructor.function, self._enter(constructor, [instance], None))
            self._instances[cls] = replace(instance, fields=_once_in_use(instance.fields))
        return self._instances[cls]

    def _check_exported_result(self, function: s.Function, result: Value) -> None:
        """What a function returns only to other files is judged by its shape and the function's name."""
        is_exported = bool(function.name) and self._mentions[function.name] <= 1
        is_registered = any(map(sinks.registers_system_prompt, function.decorators))
        if is_registered or (is_exported and sinks.names_system_prompt(function.name)):
            self._report(sinks.reached_by_system_prompt(result), function.line)
        elif is_exported:
            self._report(sinks.reached_by_value(result), function.line)

    def _check_exported_prompts(self) -> None:
        for node in s.walk(self._module):
            match node:
                case s.Assign(s.Name(name, line)) if self._mentions[name] == 1 and sinks.names_system_prompt(name):
                    self._report(sinks.reached_by_system_prompt(self.scope.read(name)), line)

    def _report(self, reached: sinks.Reached, line: int) -> None:
        self._flows.update(Flow(taint, section, line) for section, taint in reached)


def _once_in_use(shared: Mapping[str, Value]) -> dict[str, Value]:
    """Any function may have added to a shared list that began empty."""
    return {name: UNKNOWN if value.items == () else value for name, value in shared.items()}


def _own_object(method: s.Function, ended: Scope) -> Value:
    """`self` or `this` as a method left it."""
    return ended.read(s.spelling(method.parameters[0].target)) if method.parameters else UNKNOWN
