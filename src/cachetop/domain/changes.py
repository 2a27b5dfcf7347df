"""Causes that lie in what changed: the model, the scope, a byte or a keyed parameter."""

from collections.abc import Iterator

from cachetop.domain.baseline import Baseline
from cachetop.domain.difference import differences
from cachetop.domain.index import scope_of
from cachetop.domain.prompt import MESSAGES, SYSTEM, TOOLS, Prompt
from cachetop.domain.records import Call
from cachetop.domain.rules import CacheRules
from cachetop.domain.verdict import Finding

_SCOPE_PARAMS = (None, "cache_salt", "prompt_cache_key")
_BREAKS_FROM = {"speed": SYSTEM, "citations": SYSTEM}
"""The first section that a parameter is keyed into. For the others it is the messages."""
_MESSAGES_ONLY = frozenset({"tool_choice", "toolConfig.toolChoice", "images"})
"""The others reach further back on some models."""
_MAYBE_KEYED = frozenset({"betas", "context_management"})
_LAST_TO_BLAME = _MAYBE_KEYED | {"images"}
"""These often change without a loss, so anything else that differs comes first."""


def identity_findings(call: Call, earlier: Call) -> Iterator[Finding]:
    if call.model != earlier.model:
        yield Finding("model_changed", path="model")
    for path, now, was in zip(_SCOPE_PARAMS, scope_of(call), scope_of(earlier), strict=True):
        if now != was:
            yield Finding("scope_changed", path=path)


def changed_params(old: Prompt, new: Prompt) -> list[str]:
    paths = sorted(old.params.keys() | new.params.keys())
    return [path for path in paths if old.params.get(path) != new.params.get(path) and path not in _SCOPE_PARAMS]


def keyed_params(prompt: Prompt, section: int) -> tuple[tuple[str, str], ...]:
    """The parameters that are known to be in the key of a section's blocks."""
    unkeyed = (*_SCOPE_PARAMS, *_MAYBE_KEYED)
    keyed = (path for path in prompt.params if path not in unkeyed and _BREAKS_FROM.get(path, MESSAGES) <= section)
    return tuple((path, prompt.params[path]) for path in sorted(keyed))


def content_findings(call: Call, prompt: Prompt, baseline: Baseline, rules: CacheRules) -> list[Finding]:
    """The first differing byte and the changed parameters, in the order in which the key takes them in."""
    old = baseline.prompt
    ranked: list[tuple[float, Finding]] = []
    if baseline.relation == "changed" and (first := next(differences(old, prompt), None)):
        ranked.append((first.section, first.finding))
    deepest = old.blocks[baseline.entry_end - 1].section if baseline.entry_end else TOOLS
    for path in changed_params(old, prompt):
        if path not in _MESSAGES_ONLY or deepest == MESSAGES:
            rank = MESSAGES + 1 if path in _LAST_TO_BLAME else _BREAKS_FROM.get(path, MESSAGES) - 0.5
            ranked.append((rank, Finding("params_changed", path=path)))
    if call.details.context_edited:
        ranked.append((MESSAGES + 0.5, Finding("messages_changed", "removed", "context_management", inferred=True)))
    if rules.drops_thinking and (thinking := _dropped_thinking(prompt, baseline)):
        ranked.append((MESSAGES + 0.5, Finding("messages_changed", "removed", thinking, inferred=True)))
    return [finding for _, finding in sorted(ranked, key=lambda pair: pair[0])]


def is_doubtful(finding: Finding) -> bool:
    """Whether the clock or the lookback, where either applies, is the better explanation."""
    return finding.inferred or finding.path in _MAYBE_KEYED


def _dropped_thinking(prompt: Prompt, baseline: Baseline) -> str | None:
    """Older models drop the thinking of a tool loop at the next plain user turn."""
    last_reply = (prompt.turn_ends(1) or [len(prompt.blocks)])[0]
    asked = [block for block in prompt.blocks[last_reply:] if block.role == "user"]
    if not asked or any(block.kind == "tool_result" for block in asked):
        return None
    path, in_loop = None, False
    for block in reversed(baseline.prompt.blocks[: baseline.entry_end]):
        in_loop = block.kind == "tool_result" or (in_loop and block.role == "assistant")
        if not in_loop:
            break
        path = block.path if block.kind == "thinking" else path
    return path
