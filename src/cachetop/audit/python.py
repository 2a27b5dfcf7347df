"""Translates Python into the common syntax."""

import ast
import re
import warnings
from typing import Literal

from cachetop.audit import syntax as s

_SET_TYPE = re.compile(r"(\w+\.)?(set|frozenset|Set|FrozenSet|AbstractSet)\b")


def parse(source: str) -> list[s.Node]:
    """The statements of a Python file. Raises `Unreadable` if it does not parse."""
    try:
        with warnings.catch_warnings(action="ignore"):  # such as invalid escapes in the audited code
            tree = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise s.Unreadable(f"does not parse: {str(error).replace('<unknown>, ', '')}") from error
    except (RecursionError, MemoryError) as error:
        raise s.TooDeep from error
    return _Translator().each(tree.body)


class _Translator(s.Translator[ast.AST]):
    def __init__(self) -> None:
        self._outer_names: set[str] = set()

    def _translated(self, node: ast.AST) -> s.Node:
        return self._expression(node) if isinstance(node, ast.expr) else self._statement(node)

    def _statement(self, node: ast.AST) -> s.Node:
        match node:
            case ast.Expr(value) | ast.Assert(value):
                return self.one(value)
            case ast.Assign(targets, value):
                return self._assign(targets, value)
            case ast.AnnAssign(target, _, ast.expr() as value):
                return self._assign([target], value)
            case ast.AnnAssign(target):
                return s.Assign(self.one(target), s.UNKNOWN)
            case ast.AugAssign(target, _, value):
                return s.method_call(self.one(target), "+=", [self.one(value)], node.lineno)
            case ast.Return(value):
                return s.Return(self.one(value))
            case ast.Raise(error):
                return s.Raise(self.one(error))
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                return self._function(node)
            case ast.ClassDef():
                return self._class(node)
            case ast.Import() | ast.ImportFrom():
                return s.Test([_import(node, alias) for alias in node.names])
            case ast.Global(names) | ast.Nonlocal(names):
                self._outer_names.update(names)
        return self._control(node)

    def _control(self, node: ast.AST) -> s.Node:
        match node:
            case ast.If():
                return self._if(node)
            case ast.For(target, iterable, body, orelse) | ast.AsyncFor(target, iterable, body, orelse):
                return s.Loop(self.one(target), self.one(iterable), self.each(body + orelse))
            case ast.While(test, body, orelse):
                return s.Loop(s.UNKNOWN, s.Test([self.one(test)]), self.each(body + orelse))
            case ast.With(items, body) | ast.AsyncWith(items, body):
                opened = [s.Assign(self.one(it.optional_vars), self.one(it.context_expr)) for it in items]
                return s.Block([*opened, *self.each(body)])
            case ast.Try() | ast.TryStar():
                handlers = [(s.UNKNOWN, self.each(handler.body)) for handler in node.handlers]
                attempt = s.Branch([*handlers, (s.ALWAYS, self.each(node.body + node.orelse))])
                return s.Block([attempt, *self.each(node.finalbody)])
            case ast.Match(subject, cases):
                return s.Branch([(s.Test([self.one(subject)]), self.each(case.body)) for case in cases])
        return s.UNKNOWN

    def _if(self, node: ast.If) -> s.Node:
        arms = [(self.one(node.test), self.each(node.body))]
        while len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If):
            node = node.orelse[0]
            arms.append((self.one(node.test), self.each(node.body)))
        return s.Branch([*arms, (s.ALWAYS, self.each(node.orelse))])

    def _assign(self, targets: list[ast.expr], value: ast.expr) -> s.Node:
        assigned = self.one(value)
        for target in targets:
            is_outer = isinstance(target, ast.Name) and target.id in self._outer_names
            assigned = s.Assign(self.one(target), assigned, declares=not is_outer)
        return assigned

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef, *, in_class: bool = False) -> s.Node:
        decorators = tuple(s.spelling(decorator) for decorator in self.each(node.decorator_list))
        kind: Literal["function", "method", "property"] = "function"
        if in_class and "staticmethod" not in decorators:
            kind = "property" if any(name.endswith("property") for name in decorators) else "method"
        enclosing, self._outer_names = self._outer_names, set()
        body = self.each(node.body)
        self._outer_names = enclosing
        function = s.Function(node.name, self._parameters(node.args), body, node.lineno, kind, decorators)
        return s.Assign(s.Name(node.name, node.lineno), function)

    def _parameters(self, node: ast.arguments) -> list[s.Parameter]:
        positional = node.posonlyargs + node.args
        defaults = [None] * (len(positional) - len(node.defaults)) + node.defaults + node.kw_defaults
        parameters = [
            s.Parameter(s.Name(arg.arg, arg.lineno), self.one(default) if default else None, declared=_declared(arg))
            for arg, default in zip(positional + node.kwonlyargs, defaults, strict=True)
        ]
        if rest := node.vararg:
            parameters.insert(len(positional), s.Parameter(s.Name(rest.arg, rest.lineno), gathers="arguments"))
        if rest := node.kwarg:
            parameters.append(s.Parameter(s.Name(rest.arg, rest.lineno), gathers="keywords"))
        return parameters

    def _class(self, node: ast.ClassDef) -> s.Node:
        definitions = (ast.FunctionDef, ast.AsyncFunctionDef)
        body = [self._function(it, in_class=True) if isinstance(it, definitions) else self.one(it) for it in node.body]
        return s.Assign(s.Name(node.name, node.lineno), s.Class(self.each(node.bases), body))

    def _expression(self, node: ast.expr) -> s.Node:
        line, end_line = node.lineno, node.end_lineno or node.lineno
        match node:
            case ast.Constant(value):
                return s.Constant(value, line, end_line)
            case ast.Name(name):
                return s.Name(name, line)
            case ast.Attribute(owner, name) | ast.Subscript(owner, ast.Constant(str(name))):
                return s.Member(self.one(owner), name, end_line)
            case ast.Subscript(owner, ast.Slice()):
                return s.method_call(self.one(owner), "slice", [], line)
            case ast.Subscript(owner, index):
                return s.Index(self.one(owner), self.one(index))
            case ast.Call(callee, arguments, keywords):
                named = s.Pairs([self._pair(keyword.arg, keyword.value) for keyword in keywords])
                return s.Call(self.one(callee), self.each(arguments), line, named)
            case ast.JoinedStr(parts):
                inner = [part.value if isinstance(part, ast.FormattedValue) else part for part in parts]
                return s.Join([(self.one(part), part.lineno) for part in inner])
            case ast.Await(inner_value):
                return self.one(inner_value)
            case ast.Yield(yielded) | ast.YieldFrom(yielded):
                return s.Branch([(s.UNKNOWN, [s.Return(s.Items([self.one(yielded)]))])])
            case ast.NamedExpr(target, assigned):
                return self._assign([target], assigned)
            case ast.Lambda(parameters, body):
                return s.Function("", self._parameters(parameters), [s.Return(self.one(body))], line)
        return self._collection(node) or self._operation(node)

    def _collection(self, node: ast.expr) -> s.Node | None:
        match node:
            case ast.List(items) | ast.Tuple(items):
                return s.Items(self.each(items))
            case ast.Starred(value):
                return s.Spread(self.one(value))
            case ast.Dict(keys, values):
                return s.Pairs([self._pair(key, value) for key, value in zip(keys, values, strict=True)])
            case ast.Set(items):
                return _builtin("set", s.Items(self.each(items)), node.lineno)
            case ast.ListComp(element, loops) | ast.GeneratorExp(element, loops):
                return self._comprehension(self.one(element), loops)
            case ast.SetComp(element, loops):
                return _builtin("set", self._comprehension(self.one(element), loops), node.lineno)
            case ast.DictComp(key, value, loops):
                pairs = self._comprehension(s.Mix(self.each([key, value])), loops)
                return _builtin("dict", pairs, node.lineno)
        return None

    def _operation(self, node: ast.expr) -> s.Node:
        match node:
            case ast.BinOp() if operands := _set_operands(node):
                return _builtin("set", s.Mix(self.each(operands)), node.lineno)
            case ast.BinOp(op=ast.Add()):
                return s.Join([(self.one(part), part.lineno) for part in _chain(node, ast.Add)])
            case ast.BinOp(left, ast.Mod(), right):
                return s.method_call(self.one(left), "format", [self.one(right)], right.lineno)
            case ast.BinOp(op=ast.BitOr()):
                return s.Pairs([self._pair(None, part) for part in _chain(node, ast.BitOr)])
            case ast.BinOp(left, _, right):
                return s.Mix(self.each([left, right]))
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
                return s.Constant(-number)
            case ast.UnaryOp(ast.Not(), operand):
                return s.negation(self.one(operand))
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as comparison], [right]):
                equals = s.Equals(self.one(left), self.one(right))
                return equals if isinstance(comparison, ast.Eq) else s.negation(equals)
            case ast.IfExp(test, then, otherwise):
                return s.Choice(*self.each([test, then, otherwise]))
            case ast.BoolOp(ast.And(), operands):
                return s.conjunction(self.each(operands))
            case ast.BoolOp(ast.Or(), operands):
                return s.disjunction(self.each(operands))
        return s.Test(self.each(child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)))

    def _pair(self, key: ast.expr | str | None, value: ast.expr) -> tuple[str | None, s.Node]:
        match key:
            case None:
                return None, s.Spread(self.one(value))
            case str(name) | ast.Constant(str(name)):
                return name, self.one(value)
        return None, s.Mix(self.each([key, value]))

    def _comprehension(self, element: s.Node, loops: list[ast.comprehension]) -> s.Node:
        """Spells it with `filter` and `map`, as JavaScript does."""
        for loop in reversed(loops):
            line, items = loop.iter.lineno, self.one(loop.iter)
            parameters = [s.Parameter(self.one(loop.target))]
            for method, result in [*(("filter", test) for test in self.each(loop.ifs)), ("map", element)]:
                items = s.method_call(items, method, [s.Function("", parameters, [s.Return(result)], line)], line)
            element = items
        return element


def _chain(node: ast.expr, operator: type[ast.operator]) -> list[ast.expr]:
    """The operands of `a + b + c`, which the parser nests."""
    operands = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, operator):
        operands.append(node.right)
        node = node.left
    return [node, *reversed(operands)]


def _set_operands(node: ast.BinOp) -> list[ast.expr]:
    """Those of `a.keys() & b` and the like, whose result is a set. Empty for any other operation."""
    if not isinstance(node.op, ast.BitAnd | ast.BitOr | ast.BitXor | ast.Sub):
        return []
    operands = _chain(node, type(node.op))
    callees = [operand.func for operand in operands if isinstance(operand, ast.Call)]
    methods = {callee.attr for callee in callees if isinstance(callee, ast.Attribute)}
    return operands if methods & {"keys", "items"} else []


def _builtin(name: str, argument: s.Node, line: int) -> s.Node:
    return s.Call(s.Imported(name), [argument], line)


def _declared(parameter: ast.arg) -> s.Node | None:
    is_set = parameter.annotation and _SET_TYPE.match(ast.unparse(parameter.annotation))
    return _builtin("set", s.UNKNOWN, parameter.lineno) if is_set else None


def _import(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> s.Node:
    if isinstance(node, ast.ImportFrom):
        name, path = alias.name, f"{'.' * node.level}{node.module or ''}.{alias.name}"
    else:
        name = alias.name.partition(".")[0]
        path = alias.name if alias.asname else name
    return s.Assign(s.Name(alias.asname or name, node.lineno), s.Imported(path))
