"""Follows what a conversation's context holds from request to request: by its prompts, or by the growth of its bill."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cachetop.domain.calls.records import Addition, Call
from cachetop.domain.causes.loss import prefix_usage
from cachetop.domain.matching.index import whole_prompt
from cachetop.domain.prompts.blocks import text_of, value_of
from cachetop.domain.prompts.hashed_text import read_hashed
from cachetop.domain.prompts.jsontext import ANY
from cachetop.domain.prompts.prompt import SYSTEM, TOOLS, Block, Prompt, shared_blocks
from cachetop.explain.advice.agent_changes import instruction_file_in, mcp_server_of
from cachetop.explain.context.tally import PartName, Tally, shared_out, tokens_in

REPLIES = PartName("assistant", "the model's replies")
SUMMARY = PartName("summary", "what compacting left")
PREAMBLE_KINDS = ("system", "tools", "mcp")
_PROMPTS = PartName("user", "prompts")
_UNKNOWN = PartName("other", "growth that the log does not explain")
_BYTES_A_TOKEN = 4
_MOST_TOKENS_A_BYTE = 0.6
_FRAMING_TOKENS = 100
"""What a role, a tool's id and an agent's reminder may add to one addition."""
_SUBAGENT_TOOLS = ("agent", "task")
_PATH_ARGUMENTS = ("file_path", "filePath", "path", "notebook_path")
_PROGRAM = re.compile(r"(?:cd \S+ && )?([\w./-]{1,40}+)(?!\S)", re.ASCII)


class Conversation:
    """Keeps a tally's stretches equal to the prompt of the latest request."""

    def __init__(self, tally: Tally, text_of_key: Callable[[int], str | None]) -> None:
        self.tally, self._text_of_key = tally, text_of_key
        self.latest: Call | None = None
        self._part_of: dict[bytes, PartName] = {}
        self._names: dict[tuple[str, str, int], PartName] = {}
        self._tool_calls: dict[str, PartName] = {}

    def advance(self, call: Call) -> None:
        """Brings the context up to this request, which must have usage."""
        tokens = prefix_usage(call).prompt
        if (prompt := whole_prompt(call)) and prompt.blocks:
            self._from_prompt(prompt, tokens)
        else:
            self._from_growth(call, tokens)
        self.latest = call

    def _from_prompt(self, prompt: Prompt, tokens: int) -> None:
        """One stretch for each block. The new blocks share what the bill has grown by."""
        old = whole_prompt(self.latest) if self.latest else None
        kept = min(shared_blocks(old.digests, prompt.digests), len(prompt.blocks) - 1) if old else 0
        self.tally.keep(kept)
        by_weight = tokens * prompt.weight(kept) / max(1, prompt.weight())
        if not 0 < tokens - self.tally.tokens <= 3 * by_weight + _FRAMING_TOKENS:
            # The old sizes no longer fit the bill, as after a change of model.
            self.tally.keep(kept := 0)
        weights, previous = [], None
        for block in prompt.blocks[kept:]:
            # In the Chat API a tool's id stands in a block of its own, before the result.
            is_result = block.role == "tool" and block.kind == "text"
            previous = previous if is_result and previous else self._part(block)
            weights.append((previous, block.weight))
        self.tally.add(shared_out(tokens - self.tally.tokens, weights), estimated=False)

    def _part(self, block: Block) -> PartName:
        if block.section == SYSTEM:
            return PartName("system", "system prompt")
        if block.digest not in self._part_of:
            self._part_of[block.digest] = self._named(block)
        return self._part_of[block.digest]

    def _named(self, block: Block) -> PartName:
        if block.section == TOOLS:
            return PartName("mcp", server) if (server := mcp_server_of(block)) else PartName("tools", "own tools")
        fields = _fields_of(block)
        if block.kind == "tool_use":
            self._tool_calls[_tool_id(fields)] = _result_of(fields)
        if block.role == "assistant":
            return REPLIES
        if block.kind == "tool_result" or block.role == "tool":
            return self._tool_calls.get(_tool_id(fields), PartName("tool_result", "unknown tool"))
        if block.kind != "text":
            return PartName("attachment", block.kind)
        text = text_of(block)
        if name := instruction_file_in(text):
            return PartName("attachment", name)
        is_notice = block.role != "user" or text.startswith(("<system-reminder>", "<environment_context>"))
        return PartName("attachment", "notices") if is_notice else _PROMPTS

    def _from_growth(self, call: Call, tokens: int) -> None:
        details, tally = call.details, self.tally
        added = [(self._name_of(each), each.size // _BYTES_A_TOKEN or 1) for each in details.additions]
        if self.latest is None or details.compacted or details.cleared:
            tally.keep(sum(part.kind in PREAMBLE_KINDS for part, _ in tally.parts()))
            if tally.tokens > tokens:
                tally.keep(0)
            room = tokens - tally.tokens
            rest = SUMMARY if details.compacted and tally.tokens else _UNKNOWN if tally.tokens else _opening(call)
            added = shared_out(min(tokens_in(added), room // 2), added)
            tally.add([(rest, room - tokens_in(added)), *added], estimated=True)
            return
        reply = prefix_usage(self.latest).output
        if tokens < tally.tokens:
            first_kind, reply = "tool_result" if "microcompact" in details.events else "assistant", 0
            self._shrink(max(0, tokens - tokens_in(added)), first_kind)
        # Where the log gives no true count of the reply, that is what the prompt grew by.
        rest = REPLIES if self.latest.details.placeholder_output else _UNKNOWN
        tally.add(_explained(tokens - tally.tokens, reply, added, rest), estimated=True)

    def _name_of(self, addition: Addition) -> PartName:
        if (part := self._names.get(key := (addition.kind, addition.name, addition.text))) is None:
            name = f"{addition.name} {self._text_of_key(addition.text) or ''}".strip()
            part = self._names[key] = PartName(addition.kind, name or addition.kind)
        return part

    def _shrink(self, tokens: int, first_kind: str) -> None:
        """Takes the oldest parts of one kind where they suffice, such as dropped thinking. Else the newest of any."""
        parts, excess = self.tally.parts(), self.tally.tokens - tokens
        order = [at for at, (part, _) in enumerate(parts) if part.kind == first_kind]
        if sum(parts[at][1] for at in order) < excess:
            order = list(reversed(range(len(parts))))
        first_changed = len(parts)
        for at in order:
            if taken := min(excess, parts[at][1]):
                parts[at], excess = (parts[at][0], parts[at][1] - taken), excess - taken
                first_changed = min(first_changed, at)
        self.tally.keep(first_changed)
        self.tally.add([each for each in parts[first_changed:] if each[1]], estimated=True)


def _opening(call: Call) -> PartName:
    """Without a body, only a fresh session of an agent shows that its first prompt holds no history."""
    details = call.details
    is_fresh = details.agent and not (details.resumed or details.compacted)
    return PartName("system", "system prompt and tools" if is_fresh else "the opening prompt")


def _explained(
    growth: int, reply: int, others: list[tuple[PartName, int]], remainder: PartName
) -> list[tuple[PartName, int]]:
    """The growth, shared among what was added. What they are too small to account for goes to `remainder`."""
    expected, rest = tokens_in(others), growth - reply
    if rest <= expected:
        return shared_out(growth, [(REPLIES, reply), *others] if reply else others)
    most = expected * _BYTES_A_TOKEN * _MOST_TOKENS_A_BYTE + _FRAMING_TOKENS * len(others)
    if rest <= most:
        return [(REPLIES, reply), *shared_out(rest, others)]
    return [(REPLIES, reply), *others, (remainder, rest - expected)]


def _fields_of(block: Block) -> dict[str, Any]:
    """A tool call's or result's members, whichever API's wrapper they stand in."""
    value = value_of(block) if block.kind in ("tool_use", "tool_result", "header") else None
    fields = dict(value) if isinstance(value, dict) else {}
    for wrapper in ("function", "toolUse", "toolResult", "functionCall", "functionResponse"):
        if isinstance(fields.get(wrapper), dict):
            fields |= fields[wrapper]
    return fields


def _tool_id(fields: dict[str, Any]) -> str:
    names = ("tool_use_id", "tool_call_id", "call_id", "toolUseId", "id", "name")
    return str(next((fields[name] for name in names if name in fields), ""))


def _result_of(call: dict[str, Any]) -> PartName:
    """What to call a tool call's result, such as `Read src/app.py` or `Bash pytest`."""
    tool, arguments = str(call.get("name", "unknown tool")), call.get("input") or call.get("args") or {}
    if isinstance(call.get("arguments"), str):
        with suppress(ValueError):
            arguments = ANY.decode(call["arguments"])
    given = arguments.items() if isinstance(arguments, dict) else ()
    words = {name: value for name, value in given if isinstance(value, str) and not read_hashed(value)}
    if tool.lower() in _SUBAGENT_TOOLS and "prompt" in dict(given):
        return PartName("subagent", words.get("subagent_type", "general-purpose"))
    # A command's arguments may hold secrets, so only its program is named.
    program = _PROGRAM.match(words.get("command") or words.get("cmd") or "")
    detail = next((words[name] for name in _PATH_ARGUMENTS if name in words), program[1] if program else "")
    return PartName("tool_result", f"{tool} {detail}".strip()[:200])
