"""The one table of causes: each one's name and sentence. Every command and view takes its words from here.

To add a cause, add it to `Cause`, write its rule in the domain and give it an entry below. A test checks that.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from cachetop.domain.calls.replicas import REPLICA
from cachetop.domain.calls.verdict import KEY_PATH, REASONING_PATH, REPLY_PATH, ROUTING_PATH, TENANT_BLEED, Finding
from cachetop.domain.problems.problem import UNCERTAIN_CAUSE, Problem, Whose
from cachetop.explain.advice import agent_fixes, breakpoint_fixes, server_fixes
from cachetop.explain.advice.case import Case
from cachetop.explain.advice.describing import NOTHING_TO_FIX, describe_fix
from cachetop.explain.advice.not_yours import NotYours
from cachetop.explain.advice.unexplained import after_trigger, where_to_look
from cachetop.history.reading.results import JudgedCall

Fix = str | NotYours | Callable[[Case, Finding], str | NotYours]
"""A sentence, in which `{agent}` stands for the coding agent, or a function that fits one to what was sent."""


class Entry(NamedTuple):
    """The words for one cause."""

    name: str
    """A few words for a row. `{}` stands for the finding's path."""
    sentence: str
    """The subject of a sentence that goes on "... cost 4,000 cached tokens"."""
    agent_fix: Fix
    """For the user of a coding agent, who cannot edit the request. A developer gets the words of a change."""
    section: str | None = None
    """For a change of bytes, the part of the prompt. The kind of change then refines the name and the sentence."""
    dearer: str | None = None
    """Why the fix can cost more than the misses do."""


ENTRIES: dict[str, Entry] = {
    "tools_changed": Entry(
        "tools changed", "A change in the tools", agent_fixes.changed_tools,
        section="the tools", dearer="sending the same tools on every turn makes each prompt longer",
    ),
    "system_changed": Entry(
        "system prompt changed", "A change in the system prompt", agent_fixes.changed_text, section="the system prompt"
    ),
    "messages_changed": Entry(
        "history changed", "A change in the history", agent_fixes.changed_text,
        section="the history", dearer="keeping the history as it was sent makes every later prompt longer",
    ),
    "model_changed": Entry(
        "model changed", "A change of model", agent_fixes.changed_model,
        dearer="the model that the conversation began with is the dearer one",
    ),
    "params_changed": Entry("{} changed", "A change of {}", agent_fixes.changed_parameter),
    "scope_changed": Entry(
        "workspace or cache key changed", "A change of workspace, upstream or cache key", agent_fixes.changed_scope
    ),
    "ttl_expired": Entry(
        "idle past the TTL", "Idling past the TTL", agent_fixes.expired,
        dearer="too few requests come back in time to repay a longer TTL or keep-warm pings",
    ),
    "evicted": Entry("evicted", "An eviction", server_fixes.evicted),
    "lookback_exceeded": Entry(
        "turn longer than the lookback", "A turn longer than the lookback", agent_fixes.not_yours
    ),
    "concurrent_write": Entry(
        "sent before the first token", "Sending before the writer's first token",
        NotYours("agent", "{agent} started several requests at once, as with parallel subagents. Leave it."),
    ),
    "no_breakpoint": Entry(
        "no cache breakpoint", "A missing cache breakpoint", agent_fixes.missing_breakpoint,
        dearer="with a breakpoint, too few reads would repay the writes",
    ),
    "breakpoint_too_late": Entry(
        "breakpoint after the question", "A breakpoint placed after the part that varies", agent_fixes.not_yours
    ),
    "breakpoint_stuck": Entry(
        "breakpoint left behind", "A breakpoint left behind by the conversation", agent_fixes.not_yours,
        dearer="too few turns would read what a later breakpoint writes",
    ),
    "breakpoint_ignored": Entry(
        "breakpoint ignored", "A breakpoint that had no effect", breakpoint_fixes.ignored_breakpoint
    ),
    "below_minimum": Entry(
        "prefix below the minimum", "A prefix below the model's minimum",
        NotYours("provider", "The prompt is too short for this model to cache. Leave it."),
    ),
    "compaction": Entry("history compacted", "Compacting the history", NOTHING_TO_FIX),
    "unexplained": Entry("unexplained", "An unexplained miss", agent_fixes.unexplained),
    "tenant_bleed": Entry(
        "prefix shared across tenants", "Reading another tenant's prefix", server_fixes.shared_across_tenants
    ),
}  # fmt: skip
_KINDS = {
    "timestamp": ("timestamp in {}", "A timestamp in {}"),
    "identifier": ("identifier in {}", "An identifier in {}"),
    "whitespace": ("whitespace changed in {}", "A change of whitespace in {}"),
    "unicode": ("Unicode form changed in {}", "A change of Unicode form in {}"),
    "key_order": ("keys reordered in {}", "A new order of keys in {}"),
    "reordered": ("order changed at {}", "A reordering of {}"),
    "added": ("{} added", "An addition to {}"),
    "removed": ("{} removed", "A removal from {}"),
    "edited": ("{} edited", "An edit of {}"),
}
"""The name and the sentence for each kind of change. `{}` stands for where it is."""
_BY_PATH: dict[tuple[str, str | None], tuple[str, str]] = {
    ("messages_changed", REASONING_PATH): ("reasoning dropped at a user turn", "Dropping the last turn's reasoning"),
    ("messages_changed", REPLY_PATH): ("reply sent back without its reasoning", "A reply without its reasoning"),
    ("scope_changed", REPLICA): ("sent to another replica", "A change of replica"),
    ("scope_changed", ROUTING_PATH): ("several caches take turns", "A switch between caches that take turns"),
    ("no_breakpoint", KEY_PATH): ("no prompt_cache_key", "A missing cache key"),
}
"""The same, for the findings whose path is no place in the prompt."""
_BLOCK = re.compile(r"^(?:tools|system|messages|input|contents)\[[\d*]+\]")


def label(cause: str, kind: str | None, path: str | None, trigger: str | None = None) -> str:
    """A few words for a row, such as `timestamp in system[0]`. It may hold logged text."""
    entry = ENTRIES[cause]
    if special := _BY_PATH.get((cause, path)):
        return special[0]
    if entry.section and path:
        place = found[0] if (found := _BLOCK.match(path)) else path
        return (_KINDS[kind][0] if kind else "{} changed").format(place)
    name = entry.name.format("effort or format" if path == "output_config" else path or "a parameter")
    return f"{name}, {after_trigger(trigger)}" if trigger and cause == UNCERTAIN_CAUSE else name


def is_a_place(cause: str, path: str) -> bool:
    """Whether a path points into the request, and does not merely mark a kind of cause."""
    return (cause, path) not in _BY_PATH


def subject(finding: Finding) -> str:
    """The cause as the subject of a sentence, such as "A timestamp in the system prompt"."""
    entry = ENTRIES[finding.cause]
    if special := _BY_PATH.get((finding.cause, finding.path)):
        return special[1]
    if entry.section and finding.kind:
        return _KINDS[finding.kind][1].format(entry.section)
    return entry.sentence.format(finding.path or "a keyed parameter")


def fix_for(cause: str, case: Case, finding: Finding) -> tuple[Whose, str]:
    """Who can prevent the miss, and the cause's fix, fitted to what this request sent and to who sent it."""
    if cause == UNCERTAIN_CAUSE and case.pattern:
        return "unknown", where_to_look(case.pattern)
    fix = ENTRIES[cause].agent_fix if case.agent or cause == TENANT_BLEED else describe_fix
    fitted = fix(case, finding) if callable(fix) else fix
    whose: Whose = "yours" if isinstance(fitted, str) else fitted.whose
    words = fitted if isinstance(fitted, str) else fitted.words
    return "unknown" if cause == UNCERTAIN_CAUSE else whose, words if callable(fix) else words.format(agent=case.agent)


def record_label(record: JudgedCall) -> str:
    """A request's cause with its byte or its trigger, or nothing for a request with no cause."""
    if record.cause is None:
        return ""
    byte = "" if record.offset is None else f" at byte {record.offset:,}"
    inferred = " (inferred)" if record.inferred else ""
    return label(record.cause, record.kind, record.path, record.trigger) + byte + inferred


def problem_label(problem: Problem) -> str:
    """A problem's cause and place, such as `timestamp in system[0]` or `unexplained, after a user turn`."""
    key, inferred = problem.key, problem.totals.inferred == problem.totals.requests
    return label(key.cause, key.kind, problem.path, problem.main_trigger) + (" (inferred)" if inferred else "")
