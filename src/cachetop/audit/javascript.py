"""Translates JavaScript and TypeScript, with or without JSX, into the common syntax."""

import re

from ast_grep_py import SgNode, SgRoot

from cachetop.audit import syntax as s

_FUNCTIONS = {
    "arrow_function", "function_declaration", "function_expression", "generator_function",
    "generator_function_declaration", "method_definition",
}  # fmt: skip
_WRAPPERS = {
    "as_expression", "await_expression", "else_clause", "expression_statement", "non_null_expression",
    "parenthesized_expression", "satisfies_expression", "template_substitution",
}  # fmt: skip
_NAMES = {"identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern", "this"}
_INERT = {"export_clause", "interface_declaration", "type_alias_declaration", "type_annotation", "type_arguments"}
_CONSTANTS = {"true": True, "false": False, "null": None, "undefined": None}
_COMPARISONS = {"<", "<=", ">", ">=", "in", "instanceof"}
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_WHITESPACE_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\n": ""}


def parse(source: str, grammar: str) -> list[s.Node]:
    """The statements of a file, whose grammar is `javascript`, `typescript` or `tsx`."""
    root = SgRoot(source, grammar).root()
    # The parser recovers from a fault with an ERROR node, or with an empty token where one is missing.
    fault = root.find(any=[{"kind": "ERROR"}, {"regex": "^$"}]) if source.strip() else None
    if fault:
        raise s.Unreadable(f"does not parse: invalid syntax (line {_line(fault)})")
    return _Translator().block(root)


class _Translator(s.Translator[SgNode]):
    def block(self, node: SgNode | None) -> list[s.Node]:
        """The statements of a block. Functions come first, since JavaScript hoists them."""
        return sorted(self.each(_children(node)), key=lambda statement: not _defines_function(statement))

    def _translated(self, node: SgNode) -> s.Node:
        return self._expression(node) or self._statement(node) or self._control(node)

    def _fields(self, node: SgNode, *names: str) -> list[s.Node]:
        return self.each(node.field(name) for name in names)

    def _expression(self, node: SgNode) -> s.Node | None:
        line, kind = _line(node), node.kind()
        match kind:
            case _ if kind in _NAMES:
                return s.Name(node.text(), line)
            case _ if kind in _WRAPPERS:
                return self.one(_children(node)[0])
            case _ if kind in _CONSTANTS:
                return s.Constant(_CONSTANTS[kind], line)
            case "number":
                return s.Constant(int(node.text()) if re.fullmatch(r"\d{1,9}", node.text()) else 0.5)
            case "string":
                return s.Constant(_unescaped(node.text()[1:-1]), line, _end_line(node))
            case "string_fragment" | "escape_sequence":
                return s.Constant(_unescaped(node.text()), line, _end_line(node))
            case "template_string":
                return s.Join([(self.one(part), _line(part)) for part in _children(node)])
            case "member_expression":
                return s.Member(self.one(node.field("object")), _text(node, "property"), _end_line(node))
            case "subscript_expression":
                owner, index = self._fields(node, "object", "index")
                if isinstance(index, s.Constant) and isinstance(index.value, str):
                    return s.Member(owner, index.value, line)
                return s.Index(owner, index)
            case "call_expression" | "new_expression":
                return self._call(node)
            case "array" | "array_pattern":
                return s.Items(self.each(_children(node)))
            case "object" | "object_pattern":
                return s.Pairs([self._pair(pair) for pair in _children(node)])
            case "spread_element" | "rest_pattern":
                return s.Spread(self.one(_children(node)[0]))
            case "assignment_pattern" | "object_assignment_pattern":
                return self.one(node.field("left"))
            case "type_assertion":
                return self.one(_children(node)[-1])
            case "ternary_expression":
                return s.Choice(*self._fields(node, "condition", "consequence", "alternative"))
            case "binary_expression":
                return self._binary(node)
            case "unary_expression" if _text(node, "operator") == "!":
                return s.negation(self.one(node.field("argument")))
        return None

    def _statement(self, node: SgNode) -> s.Node | None:
        kind = node.kind()
        match kind:
            case "variable_declarator":
                target, value = self._fields(node, "name", "value")
                if isinstance(value, s.Function):
                    value.name = s.spelling(target)
                return s.Assign(target, value)
            case "assignment_expression":
                target, value = self._fields(node, "left", "right")
                return s.Assign(target, value, declares=False)
            case "augmented_assignment_expression":
                target, value = self._fields(node, "left", "right")
                if _text(node, "operator") in ("??=", "||="):
                    return s.Assign(target, s.Choice(s.UNKNOWN, target, value), declares=False)
                return s.method_call(target, "+=", [value], _line(node))
            case "return_statement":
                return s.Return(self.one(next(iter(_children(node)), None)))
            case "throw_statement":
                return s.Raise(self.one(_children(node)[0]))
            case "function_declaration" | "generator_function_declaration":
                return s.Assign(s.Name(_text(node, "name"), _line(node)), self._function(node))
            case _ if kind in _FUNCTIONS:
                return self._function(node)
            case "class" | "class_declaration" | "abstract_class_declaration":
                return s.Assign(s.Name(_text(node, "name"), _line(node)), self._class(node))
            case "import_statement":
                return _imports(node)
            case "export_statement" if node.field("declaration"):
                return self.one(node.field("declaration"))
        return None

    def _control(self, node: SgNode) -> s.Node:
        match node.kind():
            case "statement_block":
                return s.Block(self.block(node), _own_names(node))
            case "if_statement":
                return self._if(node)
            case "for_in_statement":
                target, iterable = self._fields(node, "left", "right")
                return s.Loop(target, iterable, self._fields(node, "body"))
            case "for_statement" | "while_statement" | "do_statement":
                head = s.Test(self._fields(node, "initializer", "condition"))
                return s.Loop(s.UNKNOWN, head, self._fields(node, "body"))
            case "switch_statement":
                test = s.Test(self._fields(node, "value"))
                cases = _children(node.field("body"))
                return s.Branch([(test, self.each(case.field_children("body"))) for case in cases])
            case "try_statement":
                handler, body, last = self._fields(node, "handler", "body", "finalizer")
                return s.Block([s.Branch([(s.UNKNOWN, [handler]), (s.ALWAYS, [body])]), last])
        return s.Test(self.each(child for child in _children(node) if child.kind() not in _INERT))

    def _if(self, first: SgNode) -> s.Node:
        arms = []
        node: SgNode | None = first
        while node and node.kind() == "if_statement":
            arms.append((self.one(node.field("condition")), self._fields(node, "consequence")))
            node = next(iter(_children(node.field("alternative"))), None)
        return s.Branch([*arms, (s.ALWAYS, [self.one(node)])])

    def _binary(self, node: SgNode) -> s.Node:
        operator = _text(node, "operator")
        operands = []
        while node.kind() == "binary_expression" and _text(node, "operator") == operator:
            node, *_, right = _children(node)
            operands.append(right)
        operands = [node, *reversed(operands)]
        parts = self.each(operands)
        match operator:
            case "+":
                return s.Join(list(zip(parts, map(_line, operands), strict=True)))
            case "==" | "===" | "!=" | "!==":
                equals = s.Equals(parts[0], parts[-1])
                return s.negation(equals) if "!" in operator else equals
            case "&&":
                return s.conjunction(parts)
            case "||" | "??":
                return s.disjunction(parts)
        return s.Test(parts) if operator in _COMPARISONS else s.Mix(parts)

    def _call(self, node: SgNode) -> s.Node:
        callee = self.one(node.field("function") or node.field("constructor"))
        given = node.field("arguments")
        if given and given.kind() == "template_string":  # a tag, such as dedent
            return self.one(given)
        arguments = self.each(_children(given))
        match callee, arguments:
            case s.Name("require"), [s.Constant(str(module))]:
                return s.Imported(module.removeprefix("node:"))
        return s.Call(callee, arguments, _line(node))

    def _pair(self, node: SgNode) -> tuple[str | None, s.Node]:
        key = node.field("key")
        if key is None:
            value = self.one(node)
            return (value.name if isinstance(value, s.Name | s.Function) else None), value
        name = None if key.kind() == "computed_property_name" else key.text().strip("'\"")
        return name, self.one(node.field("value"))

    def _function(self, node: SgNode) -> s.Function:
        only = node.field("parameter")
        parameters = [self._parameter(one) for one in ([only] if only else _children(node.field("parameters")))]
        body = node.field("body")
        is_block = body and body.kind() == "statement_block"
        statements: list[s.Node] = self.block(body) if is_block else [s.Return(self.one(body))]
        return s.Function(_text(node, "name"), parameters, statements, _line(node))

    def _parameter(self, node: SgNode) -> s.Parameter:
        target = self.one(node.field("pattern") or node)
        if isinstance(target, s.Spread):
            return s.Parameter(target.value, gathers="arguments")
        default = node.field("value") or node.field("right")
        return s.Parameter(target, self.one(default) if default else None)

    def _class(self, node: SgNode) -> s.Node:
        """Instance fields become assignments at the start of the constructor."""
        this = s.Name("this", _line(node))
        members: dict[str, s.Node] = {}
        fields: list[s.Node] = []
        for member in _children(node.field("body")):
            name = _text(member, "name") or _text(member, "property")
            words = {child.kind() for child in member.children()}
            value = self.one(member if member.kind() == "method_definition" else member.field("value"))
            if isinstance(value, s.Function) and "set" not in words:
                value.name = s.CONSTRUCTOR if name == "constructor" else name
                value.kind = "property" if "get" in words else "method"
                value.body[:0] = _parameter_properties(member, this)
                value.parameters.insert(0, s.Parameter(this))
                members[value.name] = value
            elif "static" in words:
                members[name] = value
            elif member.field("value"):
                fields.append(s.Assign(s.Member(this, name, _line(member)), value))
        if fields:
            implicit = s.Function(s.CONSTRUCTOR, [s.Parameter(this)], [], this.line, "method")
            if isinstance(constructor := members.setdefault(s.CONSTRUCTOR, implicit), s.Function):
                constructor.body[:0] = fields
        heritage = [child for child in _children(node) if child.kind() == "class_heritage"]
        bases = self.each(base.find(kind="identifier") for base in heritage)
        return s.Class(bases, [s.Assign(s.Name(name, this.line), value) for name, value in members.items()])


def _parameter_properties(method: SgNode, this: s.Name) -> list[s.Node]:
    """TypeScript's `constructor(private name: string)`."""
    names = [
        s.Name(_text(parameter, "pattern"), _line(parameter))
        for parameter in _children(method.field("parameters"))
        if any(child.kind() in ("accessibility_modifier", "readonly") for child in parameter.children())
    ]
    return [s.Assign(s.Member(this, name.name, name.line), name) for name in names]


def _imports(node: SgNode) -> s.Node:
    module = _text(node, "source")[1:-1].removeprefix("node:")
    paths = {}
    for name in node.find_all(kind="identifier"):
        parent = name.parent()
        if parent and parent.kind() == "import_specifier":
            paths[_text(parent, "alias") or name.text()] = f"{module}.{_text(parent, 'name')}"
        else:
            paths[name.text()] = module
    return s.Test([s.Assign(s.Name(name, _line(node)), s.Imported(path)) for name, path in paths.items()])


def _own_names(block: SgNode) -> tuple[str, ...]:
    declarations = [child for child in _children(block) if child.kind() == "lexical_declaration"]
    return tuple(_text(one, "name") for declaration in declarations for one in _children(declaration))


def _defines_function(statement: s.Node) -> bool:
    return isinstance(statement, s.Assign) and statement.declares and isinstance(statement.value, s.Function)


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        digits = escape[1] or escape[2]
        return chr(int(digits, 16)) if digits else _WHITESPACE_ESCAPES.get(escape[3], escape[3])

    return _ESCAPE.sub(character, text)


def _children(node: SgNode | None) -> list[SgNode]:
    return [child for child in node.named_children() if child.kind() != "comment"] if node else []


def _text(node: SgNode, field: str) -> str:
    child = node.field(field)
    return child.text() if child else ""


def _line(node: SgNode) -> int:
    return node.range().start.line + 1


def _end_line(node: SgNode) -> int:
    return node.range().end.line + 1
