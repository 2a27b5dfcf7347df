"""Causes that lie in what changed: the model, the scope, a byte or a parameter."""

from collections.abc import Iterator
from itertools import islice
from operator import itemgetter

from msgspec.structs import replace

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.replicas import REPLICA, is_own_server
from cachetop.domain.calls.verdict import Finding
from cachetop.domain.causes.loss import Comparison
from cachetop.domain.causes.reasoning import DROPPED, first_dropped
from cachetop.domain.diff.difference import differences
from cachetop.domain.matching.index import conversation_in, scope_of
from cachetop.domain.prompts.params import KEYED, SCOPE_PARAMS, changed_params, first_section_keyed
from cachetop.domain.prompts.prompt import MESSAGES, SYSTEM, TOOLS, Prompt

_MESSAGES_ONLY = frozenset({"tool_choice", "toolConfig.toolChoice", "images"})
"""Parameters whose change spares the tools and the system prompt. On some models, the others do not."""
_MAYBE_KEYED = frozenset({"betas", "context_management"})
"""Documented to lose some of the cache, but they often change without a loss."""
_TIER_IS_KEYED = ("openai", "azure")
CONTEXT_EDITED = Finding("messages_changed", "removed", "context_management", inferred=True)


def identity_findings(call: Call, earlier: Call) -> Iterator[Finding]:
    """The ways in which two calls went to different caches."""
    if call.model != earlier.model:
        yield Finding("model_changed", path="model")
    for path, now, was in zip((None, *SCOPE_PARAMS), scope_of(call), scope_of(earlier), strict=True):
        if now != was:
            yield Finding("scope_changed", path=path) if path else moved_finding(call, earlier)


def moved_finding(call: Call, earlier: Call) -> Finding:
    """For two calls whose caches are in different places."""
    return Finding("scope_changed", path=REPLICA if is_own_server(call) and is_own_server(earlier) else None)


def content_findings(pair: Comparison) -> list[Finding]:
    """The first differing byte and the changed parameters, in the order in which the key takes them in.

    A parameter is keyed just before its section. What is only inferred comes last.
    """
    call, prompt, baseline, old = pair.call, pair.prompt, pair.baseline, pair.baseline.prompt
    deepest = old.blocks[baseline.entry_end - 1].section if baseline.entry_end else TOOLS
    paths = [p for p in changed_params(old, prompt, call.model) if p not in _MESSAGES_ONLY or deepest == MESSAGES]
    keyed = [path for path in paths if path in KEYED and path != "images"]
    by_section = [(first_section_keyed(path), _param_finding(path)) for path in keyed]
    if baseline.relation == "changed":
        by_section += _changed_bytes(old, prompt, deepest)
    findings = [finding for _, finding in sorted(by_section, key=itemgetter(0))]
    if call.details.context_edited:
        findings.append(CONTEXT_EDITED)
    if pair.rules.drops_thinking and (thinking := first_dropped(pair)) is not None:
        findings.append(replace(DROPPED, path=old.blocks[thinking].path))
    return findings + [_param_finding(path) for path in paths if path not in keyed]


def _changed_bytes(old: Prompt, new: Prompt, deepest: int) -> Iterator[tuple[int, Finding]]:
    """The first difference, with its section. One in the tools may hide another in the system prompt."""
    if (first := next(differences(old, new, brief=True), None)) is None:
        return
    changed = (*old.blocks[first.old.start : first.old.stop], *new.blocks[first.new.start : first.new.stop])
    of_tools = all(block.kind == "additional_tools" for block in changed)
    yield first.section, replace(first.finding, cause="tools_changed") if of_tools else first.finding
    if first.section == TOOLS < deepest:
        was, now = (_system_alone(prompt) for prompt in (old, new))
        yield from ((SYSTEM, second.finding) for second in islice(differences(was, now, brief=True), 1))


def _system_alone(prompt: Prompt) -> Prompt:
    digests = prompt.prefix(prompt.messages_start, prompt.system_start)
    return Prompt(blocks=prompt.system, digests=digests, system_start=0, messages_start=len(prompt.system))


def preamble_findings(old: Prompt, new: Prompt) -> Iterator[Finding]:
    """What changed between two turns of a conversation that the server keeps, whose history we cannot see."""
    if conversation_in(old) and conversation_in(new):
        was, now = (replace(turn, blocks=turn.blocks[: turn.messages_start + 1]) for turn in (old, new))
        first = next(differences(was, now), None)
        if first and first.section < MESSAGES:
            yield first.finding
        yield from (_param_finding(path) for path in changed_params(old, new) if path != "images")


def setting_findings(call: Call, earlier: Call) -> Iterator[Finding]:
    """Changed parameters that the bill or a transcript shows without the body."""
    now, was = dict(call.details.settings), dict(earlier.details.settings)
    paths = sorted(name for name in now.keys() | was.keys() if now and was and now.get(name) != was.get(name))
    if call.details.fast != earlier.details.fast:
        paths.append("speed")
    if call.details.tier != earlier.details.tier and call.provider in _TIER_IS_KEYED:
        paths.append("service_tier")
    return (Finding("params_changed", path=path, inferred=True) for path in paths)


def is_doubtful(finding: Finding) -> bool:
    """Whether the clock or the lookback, where either applies, is the better explanation."""
    return finding.inferred or finding.path in _MAYBE_KEYED


def _param_finding(path: str) -> Finding:
    return Finding("params_changed", path=path, inferred=path not in KEYED and path not in _MAYBE_KEYED)
