"""What agent frameworks do with their arguments: options, prompt templates, and tools passed by position."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from cachetop.audit import sources
from cachetop.audit import syntax as s
from cachetop.audit.library import Apply, Invocation, combined
from cachetop.audit.values import UNKNOWN, Kind, Taint, Value, written
from cachetop.explain.advice.switches import SWITCHES

PROMPT_DECORATOR = re.compile(r"dynamic_(system_)?prompt(_middleware)?")
"""Over a name's words. The function that it is given returns a system prompt."""
ADDING_OPTIONS = [(package, added.keyword) for package, one in SWITCHES.items() for added in one.added_text]

_MESSAGES = "template messages"
"""The field that holds the messages of a chat template. No name in source code can clash with it."""
_FRAMEWORK = re.compile(r"@?(langchain|langgraph|deepagents|smolagents|strands|agents|llama_index)[\W_]")
_PARAMETERS = (
    (re.compile(r"create_(\w+_)?agent|from_(llm|agent)_and_tools"), ("model", "tools")),
    (re.compile(r"initialize_agent|(code|tool_calling)_agent|from_tools"), ("tools",)),
    (re.compile(r"agent"), ("model", "messages", "tools", "system_prompt")),
)
_TAKES_TOOLS_FIRST = re.compile(r"bind_(tools|functions)|a?(stream_)?chat_with_tools|a?predict_and_call")
_NO_TOOLS_SECOND = re.compile(r"create_(sql|csv|json|openapi|pbi|spark|pandas|python|vectorstore|xorbits)_")
_CHAT_TEMPLATE = re.compile(r"(.*_)?chat_prompt_template(_from_messages)?")
_TEXT_TEMPLATE = re.compile(r"(.*_)?prompt_template(_from_template)?")
_PARTIAL = re.compile(r"partial(_format)?")
_SENDS_TEMPLATE = re.compile(r"a?(invoke|stream|format_messages|format_prompt)")
_DEEPEST_TEXT = 4


def with_named_arguments(call: Invocation) -> Invocation:
    """Names the tools and the system prompt where a framework takes them by position, or under another name."""
    name = sources.words(call.name)
    if _TAKES_TOOLS_FIRST.fullmatch(name) and call.arguments:
        named = {"model": UNKNOWN, "tools": call.first}
    elif PROMPT_DECORATOR.fullmatch(name):
        named = {"system_prompt": call.first}
    elif _FRAMEWORK.match(call.path) and not _NO_TOOLS_SECOND.match(name):
        parameters = next((names for pattern, names in _PARAMETERS if pattern.fullmatch(name)), ())
        named = dict(zip(parameters, call.arguments, strict=False)) if not _is_options(call.first) else {}
        prompt = call.keywords.fields.get("prompt")
        if name == "create_react_agent" and prompt and call.path.startswith("langgraph") and not prompt.closure:
            named["system_prompt"] = prompt
    else:
        return call
    return replace(call, keywords=combined([Value(fields=named), call.keywords])) if named else call


def added_text(call: Invocation, node: s.Call) -> Iterator[Taint]:
    """The options of a call with which its framework puts changing text into the system prompt."""
    for package, keyword in ADDING_OPTIONS:
        if re.match(rf"@?{package}\b", call.path) and _given_values(call).get(keyword, UNKNOWN).constant is True:
            given = dict(node.keywords.pairs if node.keywords else ()).get(keyword)
            line = given.line if isinstance(given, s.Constant | s.Name) else call.line
            yield Taint(Kind.ADDED_TEXT, line, f"The option {keyword} of {SWITCHES[package].name}")


def template(call: Invocation, apply: Apply) -> Value | None:
    """The prompt template that a call makes or fills in, or None for any other call."""
    receiver, name = call.receiver, sources.words(call.name)
    if _MESSAGES in receiver.fields and name == "pipe":
        return receiver
    if _PARTIAL.fullmatch(name) and not receiver.fields.keys().isdisjoint((_MESSAGES, "content")):
        return _filled(receiver, _given_values(call), call.line, apply)
    callee, options = sources.words(call.spelling), call.keywords.fields
    if _CHAT_TEMPLATE.fullmatch(callee):
        fields = {_MESSAGES: options.get("messages") or options.get("message_templates") or call.first}
    elif _TEXT_TEMPLATE.fullmatch(callee) and (text := options.get("template") or call.first).text:
        fields = {"content": text, **({"role": Value(constant="system")} if "system_message" in callee else {})}
    else:
        return None
    made = Value(fields=fields, is_object=True, made_at=call.line)
    return _filled(made, options.get("partial_variables", UNKNOWN).fields, call.line, apply)


def messages_sent(call: Invocation, made: Value | None, apply: Apply) -> Value | None:
    """The messages of the chat template that a call fills in or sends. `made` is what `template` gave for it."""
    if made is None and _MESSAGES in call.receiver.fields and _SENDS_TEMPLATE.fullmatch(sources.words(call.name)):
        made = _filled(call.receiver, _given_values(call), call.line, apply)
    return made.fields.get(_MESSAGES) if made else None


def _is_options(value: Value) -> bool:
    """JavaScript passes one object of options, whose members have names already."""
    return bool(value.fields) and not value.is_object


def _given_values(call: Invocation) -> Mapping[str, Value]:
    return combined([call.first, call.keywords]).fields


def _filled(made: Value, values: Mapping[str, Value], line: int, apply: Apply) -> Value:
    taints = {name: written([_computed(value, line, apply)], line) for name, value in values.items()}
    return _with_taints(made, {name: each for name, each in taints.items() if each}, _DEEPEST_TEXT + 1)


def _computed(value: Value, line: int, apply: Apply) -> Value:
    """A template calls a function that it is given in place of a value, each time that it is formatted."""
    if value.closure:
        return apply(value, [])
    kind = sources.call_kind(value.path, 0) if value.path else None
    return Value(frozenset({Taint(kind, line, f"{value.path}()")})) if kind else value


def _with_taints(value: Value, taints: Mapping[str, frozenset[Taint]], depth: int) -> Value:
    """Each text gains the taints of the names in its placeholders, and stays known so that it can be filled again."""
    if value.text:
        used = (each for name, each in taints.items() if re.search(rf"\{{\s*{re.escape(name)}\s*[}}:!.|]", value.text))
        return replace(value, taints=value.taints.union(*used))
    if not depth or not taints:
        return value
    items = value.items and tuple(_with_taints(item, taints, depth - 1) for item in value.items)
    fields = {name: _with_taints(part, taints, depth - 1) for name, part in value.fields.items()}
    return replace(value, items=items, fields=fields)
