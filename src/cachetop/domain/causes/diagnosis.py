"""The causes of a loss that both kinds of cache have, in the order in which they are to blame."""

from collections.abc import Sequence
from itertools import filterfalse, pairwise
from operator import attrgetter
from typing import NamedTuple

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import CAUSES, SECTION_CAUSES, Cause, Finding
from cachetop.domain.causes.changes import content_findings, identity_findings, is_doubtful, setting_findings
from cachetop.domain.causes.eviction import EVICTED, was_evicted
from cachetop.domain.causes.loss import (
    ESTIMATE_MARGIN,
    Comparison,
    Loss,
    left_in_cache,
    prefix_usage,
    tokens_through,
)
from cachetop.domain.causes.routes import is_direct, missing_switch
from cachetop.domain.causes.taking_turns import TAKING_TURNS, caches_take_turns
from cachetop.domain.causes.timing import Entry, timing_findings
from cachetop.domain.matching.baseline import Baseline
from cachetop.domain.matching.index import Earlier
from cachetop.domain.prompts.params import BILLING_LINE, DEFERRED_TOOLS
from cachetop.domain.prompts.prompt import MESSAGES
from cachetop.domain.prompts.rules import TEMPLATE_OPENING, CacheRules
from cachetop.domain.prompts.unkeyed import form_of

UNEXPLAINED = Finding("unexplained")


class Shortfall(NamedTuple):
    """What a request lost, and why."""

    loss: Loss
    findings: Sequence[Finding] = ()
    entry: Entry | None = None
    """Set where an entry went unread."""


class Evidence(NamedTuple):
    """Findings in their order of blame: what certainly changed, then the timing, then what is only suspected."""

    certain: list[Finding]
    timing: list[Finding]
    suspected: list[Finding]

    @property
    def changes(self) -> list[Finding]:
        """The findings of a changed byte."""
        return [finding for finding in self.certain if finding.cause in SECTION_CAUSES]

    def in_order(self, *, stopped_short: bool) -> list[Finding]:
        """One finding for each cause. A change comes last where the read had stopped short of it."""
        findings = [*self.certain, *self.timing, *self.suspected]
        if stopped_short:
            changes = self.changes
            findings = ([finding for finding in findings if finding not in changes] or [UNEXPLAINED]) + changes
        first_by_cause: dict[str, Finding] = {}
        for finding in findings:
            first_by_cause.setdefault(finding.cause, finding)
        return list(first_by_cause.values())


def evidence_in(pair: Comparison, entry: Entry) -> Evidence:
    """All that may have kept a request from reading this entry, whatever the kind of cache."""
    content = content_findings(pair)
    certain = [*identity_findings(pair.call, pair.baseline.call), *filterfalse(is_doubtful, content)]
    return Evidence(certain, timing_findings(pair, entry), _suspects(pair, [*filter(is_doubtful, content)]))


def api_finding(call: Call, baseline: Baseline) -> Finding | None:
    """The API's own reason for a miss, where the response gave one."""
    said = next((cause for cause in CAUSES if cause == call.details.diagnosis), None)
    if said is None:
        return None
    entry = baseline.prompt.blocks[baseline.entry_end - 1]
    # An entry that ends on an appended system message has been seen never to match.
    on_a_note = said == "messages_changed" and (entry.section, entry.role) == (MESSAGES, "system")
    return Finding(said, path=entry.path if on_a_note else None, inferred=True)


def last_resort(pair: Comparison, entry: Entry | None, earlier: Earlier) -> Finding:
    """What the bills show where the bytes and the clock explain nothing. With no evidence, it stays unexplained."""
    call, related = pair.call, pair.related
    turns = [other.call for other in related if other.relation == "extends" and other.same_cache]
    turns.sort(key=attrgetter("order"), reverse=True)
    if pair.baseline.relation == "extends" and turns and caches_take_turns(call, turns, earlier, pair.rules):
        return TAKING_TURNS
    if entry and was_evicted(call, entry.users[0], earlier):
        return EVICTED
    return missing_switch(call, pair.prompt, (other.call for other in related)) or _unkeyed_change(pair) or UNEXPLAINED


def _unkeyed_change(pair: Comparison) -> Finding | None:
    """A part that we take to stay out of the key has changed, and the read stopped before it."""
    suspects: tuple[tuple[Cause, str, int], ...] = (
        ("tools_changed", DEFERRED_TOOLS, 0),
        ("system_changed", BILLING_LINE, pair.prompt.system_start),
    )
    for cause, path, blocks_before in suspects:
        was, now = pair.baseline.prompt.params.get(path), pair.prompt.params.get(path)
        if was and now and was != now and not _is_ignored(pair, path, was, now):
            tokens_before = tokens_through(pair.call, pair.prompt, blocks_before)
            if pair.usage.read <= tokens_before * ESTIMATE_MARGIN + TEMPLATE_OPENING:
                return Finding(cause, "edited", path, inferred=True)
    return None


def _is_ignored(pair: Comparison, path: str, was: str, now: str) -> bool:
    """Anthropic has been seen to ignore new figures in the billing line. Other upstreams have to show that they do."""
    if path == BILLING_LINE and form_of(was) != form_of(now):
        return False
    is_anthropics = path == BILLING_LINE and pair.call.provider == "anthropic" and is_direct(pair.call)
    return is_anthropics or _changed_harmlessly(path, pair.related, pair.rules)


def is_suspected_parameter(finding: Finding) -> bool:
    """Whether a finding is of a parameter that changed and is not known to be keyed."""
    return finding.cause == "params_changed" and finding.inferred


def _suspects(pair: Comparison, doubtful: Sequence[Finding]) -> list[Finding]:
    """What may have broken the read. A parameter that is not known to be keyed yields to the API's own word."""
    params = [
        finding for finding in filter(is_suspected_parameter, doubtful)
        if not _changed_harmlessly(finding.path or "", pair.related, pair.rules)
    ]  # fmt: skip
    if pair.baseline.same_cache:
        params += setting_findings(pair.call, pair.baseline.call)
    said = api_finding(pair.call, pair.baseline) if params else None
    return [*filterfalse(is_suspected_parameter, doubtful), *([said] if said else []), *params]


def _changed_harmlessly(path: str, related: Sequence[Baseline], rules: CacheRules) -> bool:
    """Whether an earlier request gave the parameter a new value, and still read what the one before it had left."""
    in_order = sorted((other for other in related if other.same_cache), key=lambda other: other.call.order)
    values = [other.prompt.params.get(path) for other in in_order]
    return any(
        values[at] not in values[:at]
        and 0 < left_in_cache(old.call, rules) <= prefix_usage(new.call).read * ESTIMATE_MARGIN + rules.slack
        and prefix_usage(new.call).read > prefix_usage(old.call).read
        for at, (old, new) in enumerate(pairwise(in_order), 1)
    )
