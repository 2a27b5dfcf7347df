"""Recognises a request to a model, and picks out the part of it that has to stay the same."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Literal

from cachetop.audit import syntax as s
from cachetop.audit.frameworks import ADDING_OPTIONS, PROMPT_DECORATOR
from cachetop.audit.library import Invocation, combined
from cachetop.audit.sources import words
from cachetop.audit.values import Kind, Taint, Value, excluding

Section = Literal["system prompt", "tools"]
Block = tuple[Section | None, Value]  # no section: the conversation, which is free to change
Reached = Iterator[tuple[Section, Taint]]

_SYSTEM_PROMPT = re.compile(r"(.*_)?(system|developer)_(prompt|instructions?|message)")
_HANDLES_A_PROMPT = re.compile(r"(to|parse|extract|serialize|hash|log|print|save|dump|test)_")
# Words that mean a system prompt or tools only in what is otherwise known to be a request.
_SYSTEM_KEYS = {"system", "instructions", "instruction", "preamble"}
_TOOL_KEYS = {"tools", "functions", "tool_config", "function_declarations"}
_CONVERSATION_KEYS = {"messages", "contents", "input", "prompt"}
_REQUEST_KEYS = {"model", "model_id", "llm", "messages", "contents", "prompt", "max_tokens", "temperature"}
_BREAKPOINT_KEYS = {"cache_control", "cache_point", "prompt_cache_breakpoint"}
_MODEL_CALL = re.compile(
    r"(.*_)?(messages|responses|completions?|complete|chat|converse|llm|model|agent|assistants?|claude|anthropic"
    r"|openai|gemini|generate|(stream|generate)_(text|object)|ask|request_override)(_.*)?"
)
_LOG_CALL = re.compile(
    r"(.*_)?(log|logs|logger|logging|console|print|pprint|echo|debug|info|warn|warning|error|exception|write"
    r"|dump|span|metrics|telemetry|audit|track|record|capture|save|expect|assert)(_.*)?"
)
_SENDERS = {"create", "stream", "invoke", "ainvoke", "converse", "chat", "complete"}  # whatever owns them
# These work on data, and a request that passes through them is judged where it ends up.
_PLUMBING = {
    "dumps", "stringify", "dict", "list", "tuple", "len", "str", "repr", "copy", "deepcopy", "cast", "append",
    "push", "extend", "concat", "+=", "update", "assign", "format", "isinstance", "structuredClone",
}  # fmt: skip
_SINK_WORD = re.compile(
    r"system|developer|instruction|preamble|dynamic_?prompt|(create_?[a-z_]*|initialize_|code|calling)agent|predict_and_call|tools|tool_?config|function(s|_?decl)"
)
_LONGEST_NAME = 80
_MAX_DEPTH = 3


def names_system_prompt(name: str) -> bool:
    """Whether the name alone shows that a variable or a function's result is a system prompt."""
    return bool(_SYSTEM_PROMPT.fullmatch(words(name)) and not _HANDLES_A_PROMPT.match(words(name)))


def registers_system_prompt(decorator: str) -> bool:
    """Whether a function under this decorator returns a system prompt, as under `@agent.instructions`."""
    name = decorator.rpartition(".")[2]
    return is_system_key(name) or bool(PROMPT_DECORATOR.fullmatch(words(name)))


def is_system_key(name: str) -> bool:
    """Whether an argument of this name is the system prompt, in what is known to be a request."""
    return words(name) in _SYSTEM_KEYS or names_system_prompt(name)


def may_hold_sink(module: list[s.Node]) -> bool:
    """Most files name no prompt and no tools, and need no analysis."""
    names: list[str] = []
    for node in s.walk(module):
        match node:
            case s.Name(name) | s.Member(_, name) | s.Constant(str(name)) if len(name) < _LONGEST_NAME:
                names.append(name)
            case s.Pairs(pairs):
                names += (key for key, _ in pairs if key)
            case s.Function():
                names += node.decorators
    return bool(_SINK_WORD.search(" ".join(names).lower())) or any(option in names for _, option in ADDING_OPTIONS)


def reached_by_call(call: Invocation) -> Reached:
    """The volatile values that a call to outside code sends in a system prompt or in tools."""
    callee = words(call.spelling)
    is_log = _LOG_CALL.fullmatch(callee) and call.name not in _SENDERS
    if is_log or call.name in _PLUMBING or not any(value.held for value in call.given):
        return
    is_request = bool(_MODEL_CALL.fullmatch(callee))
    for argument in (combined([call.keywords]), *call.arguments):
        if is_request or not argument.is_object:  # a record of a run has a model and tools too
            yield from reached_by_value(argument, is_request=is_request)


def reached_by_value(value: Value, *, is_request: bool = False, depth: int = 0) -> Reached:
    """Looks for a request or a list of messages in a value that leaves the file."""
    value = value.encodes or value
    if value.items:
        yield from _cached(_message_blocks(value))
    fields = {words(name): part for name, part in value.fields.items()}
    is_request = is_request or not _REQUEST_KEYS.isdisjoint(fields)
    yield from _cached(_request_blocks(fields, is_request))
    if depth < _MAX_DEPTH:
        for name, part in fields.items():
            if name not in _CONVERSATION_KEYS and name != "metadata" and not part.is_object:
                is_config = is_request and name in ("config", "options", "extra_body")
                yield from reached_by_value(part, is_request=is_config, depth=depth + 1)


def reached_by_system_prompt(value: Value) -> Reached:
    """The volatile values in a system prompt, up to its last breakpoint."""
    return _cached(_blocks("system prompt", value))


def _request_blocks(fields: dict[str, Value], is_request: bool) -> list[Block]:
    """Tools, system and messages, in the order in which a cache reads them."""
    blocks: list[Block] = []
    for name, part in fields.items():
        if is_request and name in _TOOL_KEYS:
            blocks += _blocks("tools", part)
    for name, part in fields.items():
        if _SYSTEM_PROMPT.fullmatch(name) or (is_request and name in _SYSTEM_KEYS):
            blocks += _blocks("system prompt", part)
    for name, part in fields.items():
        if name in _CONVERSATION_KEYS:
            blocks += _message_blocks(part)
    if "cache_control" in fields:  # at the top level, it marks the last block
        blocks.append((None, Value(fields={"cache_control": fields["cache_control"]})))
    return blocks


def _message_blocks(messages: Value) -> list[Block]:
    items = messages.items or ()
    leading = list(takewhile(_is_system_message, items))
    blocks: list[Block] = []
    for message in leading:
        content = message.fields.get("content", message)
        blocks += _blocks("system prompt", content) if content.items else [("system prompt", message)]
    return blocks + [(None, message) for message in items[len(leading) :]]


def _is_system_message(message: Value) -> bool:
    role = message.items[0] if message.items and len(message.items) == 2 else message.member("role")
    name = role.text or role.path.removesuffix(".value").rpartition(".")[2]
    return name.lower() in ("system", "developer")


def _blocks(section: Section, value: Value) -> list[Block]:
    return [(section, part) for part in (value.spread() if value.items else [value])]


def _is_marked(value: Value, depth: int = 0) -> bool:
    if any(words(name) in _BREAKPOINT_KEYS and part.constant is not None for name, part in value.fields.items()):
        return True
    parts = [*(value.items or ()), *value.fields.values()]
    return depth < _MAX_DEPTH and any(_is_marked(part, depth + 1) for part in parts)


def _cached(blocks: list[Block]) -> Reached:
    """The taints up to the last breakpoint. With no breakpoint, the provider may cache any of it."""
    if not any(section and block.shown for section, block in blocks):
        return
    end = max((at + 1 for at, (_, block) in enumerate(blocks) if _is_marked(block)), default=len(blocks))
    for section, block in blocks[:end]:
        if section:
            reported = block.shown if section == "tools" else excluding(block.shown, Kind.PER_USER)
            yield from ((section, taint) for taint in reported)
