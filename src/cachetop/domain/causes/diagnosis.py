"""The loss of a request against its baseline, and its causes in the order in which they are to blame."""

from collections.abc import Sequence
from itertools import filterfalse, pairwise

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import CAUSES, MISS_TOKENS, SECTION_CAUSES, Finding
from cachetop.domain.causes.block_size import block_size
from cachetop.domain.causes.breakpoints import breakpoint_finding, passing_note_finding
from cachetop.domain.causes.changes import content_findings, identity_findings, is_doubtful, setting_findings
from cachetop.domain.causes.loss import (
    ESTIMATE_MARGIN,
    TEMPLATE_TOKENS,
    Loss,
    entry_loss,
    estimate_noise,
    left_in_cache,
    prefix_usage,
    tokens_in_head,
    tokens_through,
)
from cachetop.domain.causes.timing import timing_findings
from cachetop.domain.matching.baseline import Baseline
from cachetop.domain.matching.index import Earlier, server_keys
from cachetop.domain.prompts.prompt import MESSAGES, Prompt, shared_weight
from cachetop.domain.prompts.rules import ASSUMED_MINIMUM, CacheRules

UNEXPLAINED = Finding("unexplained")


def diagnose(
    call: Call, prompt: Prompt, baseline: Baseline, related: Sequence[Baseline], rules: CacheRules, earlier: Earlier
) -> tuple[Loss, list[Finding]]:
    """Bytes come before the clock, and the clock before anything that is only suspected."""
    loss = entry_loss(call, prompt, baseline, rules)
    breakpoint, breakpoint_loss = breakpoint_finding(call, prompt, baseline, related, rules) or (None, Loss())
    if loss.tokens <= rules.slack:
        return breakpoint_loss, [breakpoint] if breakpoint else []
    content = content_findings(call, prompt, baseline, rules)
    timing = list(timing_findings(call, prompt, baseline, related, rules))
    certain = [*identity_findings(call, baseline.call), *filterfalse(is_doubtful, content)]
    if not call.details.reshaped and (note := passing_note_finding(prompt, baseline, rules)):
        edit = next((at for at, each in enumerate(certain) if each.cause == "messages_changed"), 0)
        # A note that was part of a lasting message has been edited out of it. One that stood alone has not.
        stood_alone = baseline.prompt.blocks[baseline.shared].path.endswith("[0]")
        certain.insert(edit if stood_alone else edit + 1, note)
    if breakpoint and (
        not prompt.breakpoints
        or breakpoint_loss.tokens - loss.tokens >= MISS_TOKENS
        or (breakpoint.cause == "breakpoint_ignored" and not timing)
    ):
        loss = loss if certain else max(loss, breakpoint_loss)
        certain.append(breakpoint)
    block = None if rules.marked else _block_size(call, related, rules, earlier)
    if block and not certain and loss.tokens < block:
        too_short = Finding("below_minimum", inferred=True, minimum=block)
        return (Loss(), []) if prefix_usage(call).read else (loss, [too_short])
    suspects = _suspects(call, baseline, related, [*filter(is_doubtful, content)], rules)
    changes = [each for each in certain if each.cause in SECTION_CAUSES]
    if changes and not (rules.marked and timing) and _stopped_short(call, prompt, baseline, loss, rules, block):
        others = [each for each in (*certain, *timing, *suspects) if each not in changes]
        return loss, _first_of_each([*(others or [UNEXPLAINED]), *changes])
    return loss, _first_of_each([*certain, *timing, *suspects])


def api_finding(call: Call, baseline: Baseline) -> Finding | None:
    """The API's own reason for a miss, where the response gave one."""
    said = next((cause for cause in CAUSES if cause == call.details.diagnosis), None)
    if said is None:
        return None
    entry = baseline.prompt.blocks[baseline.entry_end - 1]
    # An entry that ends on an appended system message has been seen never to match.
    on_a_note = said == "messages_changed" and (entry.section, entry.role) == (MESSAGES, "system")
    return Finding(said, path=entry.path if on_a_note else None, inferred=True)


def _first_of_each(findings: Sequence[Finding]) -> list[Finding]:
    first_by_cause: dict[str, Finding] = {}
    for finding in findings:
        first_by_cause.setdefault(finding.cause, finding)
    return list(first_by_cause.values())


def _block_size(call: Call, related: Sequence[Baseline], rules: CacheRules, earlier: Earlier) -> int | None:
    neighbours = [each for key in server_keys(call)[:1] for each in earlier(key)]
    return block_size(call, [*neighbours, *(each.call for each in related)], rules)


def _suspects(
    call: Call, baseline: Baseline, related: Sequence[Baseline], doubtful: Sequence[Finding], rules: CacheRules
) -> list[Finding]:
    """What may have broken the read. A parameter that is not known to be keyed yields to the API's own word."""
    params = [each for each in doubtful if each.cause == "params_changed" and each.inferred]
    rest = [each for each in doubtful if each not in params]
    params = [each for each in params if not _changed_harmlessly(each.path or "", related, rules)]
    if baseline.same_cache:
        params += setting_findings(call, baseline.call)
    said = api_finding(call, baseline) if params else None
    return [*rest, *([said] if said else []), *params]


def _changed_harmlessly(path: str, related: Sequence[Baseline], rules: CacheRules) -> bool:
    """Whether an earlier request, with a value of the parameter that none before it had, read its predecessor."""
    in_order = sorted((each for each in related if each.same_cache), key=lambda each: each.call.order)
    values = [each.prompt.params.get(path) for each in in_order]
    return any(
        values[at] not in values[:at]
        and 0 < left_in_cache(old.call, rules) <= prefix_usage(new.call).read * ESTIMATE_MARGIN + rules.slack
        and prefix_usage(new.call).read > prefix_usage(old.call).read
        for at, (old, new) in enumerate(pairwise(in_order), 1)
    )


def _stopped_short(
    call: Call, prompt: Prompt, baseline: Baseline, loss: Loss, rules: CacheRules, block: int | None
) -> bool:
    """Whether the read ended well before the first differing byte, which then cannot be what stopped it."""
    usage, old, shared = prefix_usage(call), baseline.prompt, baseline.shared
    if rules.marked:
        ends = {each.end for each in old.breakpoints} & {each.end for each in prompt.breakpoints}
        end = max((end for end in ends if end <= shared), default=0)
        before = tokens_through(call, prompt, end) if end and not usage.read else 0
    else:
        # A chat template may put the system prompt before the tools, so neither vouches for the other.
        tools = prompt.weight(0, prompt.system_start) if prompt.system_start <= shared < prompt.messages_start else 0
        before = tokens_in_head(call, prompt, shared_weight(old, prompt) - tools, shared)
        if before - usage.read <= estimate_noise(usage, before):
            return False
    # An estimate near the end of the prompt is out by no more than the little that follows it.
    surely = max(before / ESTIMATE_MARGIN, usage.prompt - (usage.prompt - before) * 2)
    shortfall, after = surely - usage.read, loss.tokens + usage.read - before
    if surely < max(rules.minimum or ASSUMED_MINIMUM, block or 0):
        return False
    if rules.marked:
        return shortfall > after
    unread = shortfall >= (ASSUMED_MINIMUM if usage.read <= TEMPLATE_TOKENS else MISS_TOKENS)
    return unread and (shortfall > max(rules.slack, block or 0) or shortfall > after * 4)
