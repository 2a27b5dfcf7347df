"""Why a request did not read its baseline's prefix, when both bodies are known."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from cachetop.domain.baseline import Baseline
from cachetop.domain.difference import differences
from cachetop.domain.index import scope_of
from cachetop.domain.loss import Loss, left_in_cache, prefix_usage, tokens_through, unread_through
from cachetop.domain.prompt import MESSAGES, SYSTEM, TOOLS, Prompt
from cachetop.domain.records import Call
from cachetop.domain.rules import FIVE_MINUTES, ONE_HOUR, CacheRules
from cachetop.domain.verdict import Finding

_SCOPE_PARAMS = (None, "cache_salt", "prompt_cache_key")
_BREAKS_FROM = {"speed": SYSTEM, "citations": SYSTEM}
"""The first section that a parameter is keyed into. For the others it is the messages."""
_MESSAGES_ONLY = frozenset({"tool_choice", "toolConfig.toolChoice", "images"})
"""The others reach further back on some models."""
_LAST_TO_BLAME = frozenset({"images", "betas", "context_management"})
"""These often change without a loss, so anything else that differs comes first."""
_ESTIMATE_MARGIN = 1.15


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
    unkeyed = (*_SCOPE_PARAMS, *(_LAST_TO_BLAME - _MESSAGES_ONLY))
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
    return finding.inferred or finding.path in _LAST_TO_BLAME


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


def marker_finding(call: Call, prompt: Prompt, baseline: Baseline, rules: CacheRules) -> tuple[Finding, Loss] | None:
    """A repeated prefix that this request's own markers keep out of the cache."""
    earlier, usage, end = baseline.call, prefix_usage(call), baseline.shared
    if not rules.marked or not baseline.same_cache or baseline.relation == "changed":
        return None
    if (gap_between(earlier, call) or 0) > (rules.longest_ttl or 0):
        return None
    grows = baseline.relation == "extends" and len(prompt.blocks) > end
    stuck = grows and prompt.marked_end < end and prompt.marked_end <= baseline.prompt.marked_end
    if usage.read and prompt.markers and not stuck:
        return None
    loss = unread_through(call, prompt, end, baseline, rules)
    if baseline.relation == "extends" and not earlier.details.server_tools:
        loss = Loss(max(0, min(prefix_usage(earlier).prompt, usage.prompt) - usage.read), True)
    place = prompt.blocks[min(end - (not baseline.shared_text), len(prompt.blocks) - 1)].path
    cacheable = loss.tokens + usage.read >= (rules.minimum or 0)
    if not prompt.markers:
        return (Finding("no_breakpoint", path=place), loss) if cacheable else None
    if not usage.cached and _below_minimum(call, prompt, rules) and not (stuck and cacheable):
        return Finding("below_minimum", path=prompt.blocks[prompt.marked_end - 1].path), loss
    if stuck and cacheable and loss.tokens:
        return Finding("breakpoint_stuck", path=prompt.blocks[prompt.marked_end - 1].path), loss
    if cacheable and baseline.relation == "shares" and not _usable_marker_within(call, prompt, end, rules):
        text = ".text" if baseline.shared_text else ""
        return Finding("breakpoint_too_late", path=place + text, offset=baseline.shared_text or None), loss
    return None


def _below_minimum(call: Call, prompt: Prompt, rules: CacheRules) -> bool:
    marked = tokens_through(call, prompt, prompt.marked_end)
    return rules.minimum is not None and min(prefix_usage(call).prompt, marked / _ESTIMATE_MARGIN) < rules.minimum


def _usable_marker_within(call: Call, prompt: Prompt, end: int, rules: CacheRules) -> bool:
    ends = [marker.end for marker in prompt.markers if marker.end <= end]
    return bool(ends) and tokens_through(call, prompt, ends[-1]) * _ESTIMATE_MARGIN >= (rules.minimum or 0)


def gap_between(earlier: Call, later: Call) -> float | None:
    return None if earlier.ts is None or later.ts is None else later.ts - earlier.ts


def is_in_flight(earlier: Call, call: Call) -> bool:
    gap = gap_between(earlier, call)
    return gap is not None and gap * 1000 < (earlier.ttft_ms or 0)


def users_of_entry(baseline: Baseline, related: Sequence[Baseline]) -> list[Baseline]:
    """The requests that wrote or read the baseline's entry, newest first."""
    if baseline.relation == "changed" or not baseline.same_cache:
        return [baseline]
    size = prefix_usage(baseline.call).cached
    users = [
        each for each in related
        if each.same_cache and each.shared >= baseline.entry_end
        and (each.entry_end == baseline.entry_end or prefix_usage(each.call).read == size)
    ]  # fmt: skip
    return sorted(users or [baseline], key=lambda each: each.call.order, reverse=True)


def written_ttl(call: Call, prompt: Prompt, end: int) -> int | None:
    """The lifetime that a request really gave the entry at `end`. None if it only read there."""
    usage = prefix_usage(call)
    asked = next((marker.ttl for marker in prompt.markers if marker.end == end), None)
    if not usage.write or asked is None:
        return None
    if asked > ONE_HOUR or FIVE_MINUTES < asked < ONE_HOUR or call.details.server_tools:
        return asked
    if end == prompt.marked_end:
        return ONE_HOUR if usage.write_1h == usage.write else FIVE_MINUTES
    return asked if usage.read or usage.write_1h or asked == FIVE_MINUTES else FIVE_MINUTES


def entry_ttl(users: Sequence[Baseline], end: int, rules: CacheRules) -> int | None:
    """A read renews the lifetime that the writer gave, whatever the reader asks for."""
    written = (written_ttl(each.call, each.prompt, end) for each in users)
    asked = (marker.ttl for each in users for marker in each.prompt.markers if marker.end >= end)
    return rules.ttl and (next(filter(None, written), None) or next(asked, rules.ttl))


def timing_findings(
    call: Call, prompt: Prompt, baseline: Baseline, related: Sequence[Baseline], rules: CacheRules
) -> Iterator[Finding]:
    users = users_of_entry(baseline, related)
    ttl = entry_ttl(users, baseline.entry_end, rules)
    alive = [each.call for each in users if not ttl or (gap_between(each.call, call) or 0) <= ttl]
    if not alive:
        yield Finding("ttl_expired")
    elif all(is_in_flight(each, call) and _had_to_write(each, call, rules) for each in alive):
        yield Finding("concurrent_write")
    if not rules.marked or baseline.relation == "changed":
        return
    following = next((marker for marker in prompt.markers if marker.end >= baseline.entry_end), None)
    if following is None:
        yield Finding("breakpoint_stuck" if prompt.markers else "no_breakpoint")
    elif rules.lookback and positions_between(prompt, baseline.entry_end, following.end, rules) >= rules.lookback:
        yield Finding("lookback_exceeded", path=prompt.blocks[baseline.entry_end - 1].path)
    elif ttl == FIVE_MINUTES and following.ttl == ONE_HOUR:
        yield Finding("params_changed", path="cache_control.ttl")


def _had_to_write(earlier: Call, call: Call, rules: CacheRules) -> bool:
    """If it read more than this request did, the entry was there already."""
    read = prefix_usage(earlier).read
    return read <= prefix_usage(call).read or (
        read < left_in_cache(earlier, rules) and bool(prefix_usage(earlier).write)
    )


def positions_between(prompt: Prompt, start: int, end: int, rules: CacheRules) -> int:
    """Lookback positions from the entry at `start` to the breakpoint at `end`."""
    kinds = [block.kind for block in prompt.blocks[start:end]]
    if not rules.folds_tool_runs:
        return len(kinds)
    return sum(1 if kind in ("tool_use", "tool_result") else len(list(run)) for kind, run in groupby(kinds))
