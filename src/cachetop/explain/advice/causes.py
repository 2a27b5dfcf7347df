"""The one table of causes: each one's name, sentence and fix. Every command and view takes its words from here.

To add a cause, add it to `Cause`, write its rule in the domain and give it an entry below. mypy fails until you do.
"""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple, assert_never, get_args

from cachetop.domain.calls.verdict import CAUSES, Cause, Finding, Kind
from cachetop.domain.problems.problem import UNCERTAIN_CAUSE, Problem
from cachetop.explain.advice import agent_fixes, fixes
from cachetop.explain.advice.case import Case
from cachetop.explain.wording import plural
from cachetop.history.reading.results import JudgedCall

Fix = str | Callable[[Case, Finding], str]
"""A sentence, or a function that fits one to what was sent."""


class Entry(NamedTuple):
    """The words for one cause."""

    name: str
    """A few words for a row. `{}` stands for the finding's path."""
    sentence: str
    """The subject of a sentence that goes on "... cost 4,000 cached tokens"."""
    fix: Fix
    """For a developer, who can edit the request."""
    agent_fix: Fix
    """For the user of a coding agent, who cannot."""
    section: str | None = None
    """For a change of bytes, the part of the prompt. The kind of change then refines the name and the sentence."""
    dearer: str | None = None
    """Why the fix can cost more than the misses do. A fix that has such a reason is replayed before it is advised."""


def _entry(cause: Cause | Literal["tenant_bleed"]) -> Entry:
    match cause:
        case "tools_changed":
            return Entry(
                "tools changed", "A change in the tools", fixes.changed_tools, agent_fixes.changed_tools,
                section="the tools", dearer="sending the same tools on every turn makes each prompt longer",
            )  # fmt: skip
        case "system_changed":
            return Entry(
                "system prompt changed", "A change in the system prompt", fixes.changed_system,
                agent_fixes.changed_text, section="the system prompt",
            )  # fmt: skip
        case "messages_changed":
            return Entry(
                "history changed", "A change in the history", fixes.changed_history, agent_fixes.changed_text,
                section="the history", dearer="keeping the history as it was sent makes every later prompt longer",
            )  # fmt: skip
        case "model_changed":
            return Entry(
                "model changed", "A change of model",
                "Keep one model for a whole conversation, and give other models' work to a subagent.",
                agent_fixes.changed_model, dearer="the model that the conversation began with is the dearer one",
            )  # fmt: skip
        case "params_changed":
            return Entry("{} changed", "A change of {}", fixes.changed_parameter, agent_fixes.changed_parameter)
        case "scope_changed":
            return Entry(
                "workspace or cache key changed", "A change of workspace, upstream or cache key", fixes.changed_scope,
                agent_fixes.changed_scope,
            )  # fmt: skip
        case "ttl_expired":
            return Entry(
                "idle past the TTL", "Idling past the TTL", fixes.expired, agent_fixes.expired,
                dearer="too few requests come back in time to repay the 1h TTL or keep-warm pings",
            )  # fmt: skip
        case "lookback_exceeded":
            return Entry(
                "turn longer than the lookback", "A turn longer than the lookback", fixes.beyond_lookback,
                agent_fixes.not_yours,
            )  # fmt: skip
        case "concurrent_write":
            return Entry(
                "sent before the first token", "Sending before the writer's first token",
                "Send one request first, and fan out the others after its first token.", agent_fixes.sent_together,
            )  # fmt: skip
        case "no_breakpoint":
            return Entry(
                "no cache breakpoint", "A missing cache breakpoint", fixes.missing_breakpoint,
                agent_fixes.missing_breakpoint, dearer="with a breakpoint, too few reads would repay the writes",
            )  # fmt: skip
        case "breakpoint_too_late":
            return Entry(
                "breakpoint after the question", "A breakpoint placed after the part that varies",
                fixes.late_breakpoint, agent_fixes.not_yours,
            )  # fmt: skip
        case "breakpoint_stuck":
            return Entry(
                "breakpoint left behind", "A breakpoint left behind by the conversation", fixes.stuck_breakpoint,
                agent_fixes.not_yours,
            )  # fmt: skip
        case "breakpoint_ignored":
            return Entry(
                "breakpoint ignored", "A breakpoint that had no effect", fixes.ignored_breakpoint,
                fixes.ignored_breakpoint,
            )  # fmt: skip
        case "below_minimum":
            return Entry(
                "prefix below the minimum", "A prefix below the model's minimum", fixes.below_minimum,
                "The prompt is too short for this model to cache. Leave it.",
            )  # fmt: skip
        case "compaction":
            nothing = "Nothing to fix: a summary starts a new, shorter prefix."
            return Entry("history compacted", "Compacting the history", nothing, nothing)
        case "unexplained":
            return Entry("unexplained", "An unexplained miss", fixes.unexplained, agent_fixes.unexplained)
        case "tenant_bleed":
            return Entry(
                "prefix shared across tenants", "Reading another tenant's prefix", fixes.shared_across_tenants,
                fixes.shared_across_tenants,
            )  # fmt: skip
        case _:
            assert_never(cause)


ENTRIES: dict[str, Entry] = {cause: _entry(cause) for cause in CAUSES} | {"tenant_bleed": _entry("tenant_bleed")}


def _kind_words(kind: Kind) -> tuple[str, str]:
    """The name and the sentence for a kind of change. `{}` stands for where it is."""
    match kind:
        case "timestamp":
            return "timestamp in {}", "A timestamp in {}"
        case "identifier":
            return "identifier in {}", "An identifier in {}"
        case "whitespace":
            return "whitespace changed in {}", "A change of whitespace in {}"
        case "unicode":
            return "Unicode form changed in {}", "A change of Unicode form in {}"
        case "key_order":
            return "keys reordered in {}", "A new order of keys in {}"
        case "reordered":
            return "order changed at {}", "A reordering of {}"
        case "added":
            return "{} added", "An addition to {}"
        case "removed":
            return "{} removed", "A removal from {}"
        case "edited":
            return "{} edited", "An edit of {}"
        case _:
            assert_never(kind)


_KINDS: dict[str, tuple[str, str]] = {kind: _kind_words(kind) for kind in get_args(Kind)}
_FEWEST_FOR_A_PATTERN = 5
_BLOCK = re.compile(r"^(?:tools|system|messages|input|contents)\[[\d*]+\]")
_TRIGGERS = {
    "microcompact": "old tool results were cleared", "client_upgrade": "a client upgrade", "resume": "a resume",
    "api_error": "an API error", "tool_search": "a tool search", "skill": "a skill",
    "slash_command": "a slash command", "interrupt": "an interrupt", "system_message": "a system message",
    "prompt_shrank": "the prompt shrank", "user_turn": "a user turn",
}  # fmt: skip


def after_trigger(trigger: str) -> str:
    """Such as "after a user turn". Readers may name triggers of their own, and those are shown as named."""
    return f"after {_TRIGGERS.get(trigger, trigger.replace('_', ' '))}"


def contrast_text(problem: Problem) -> str | None:
    """Such as "135 of 1,188 calls after a user turn missed, against 14 of 15,516 others". None for a certain cause."""
    contrast, trigger = problem.contrast, problem.key.trigger
    if contrast is None:
        return None
    after = after_trigger(trigger) if trigger else "with no trigger"
    counts = f"{contrast.misses:,} of {plural(contrast.calls, 'call')} {after} missed"
    if contrast.other_calls:
        counts += f", against {contrast.other_misses:,} of {plural(contrast.other_calls, 'other')}"
    if trigger and contrast.stands_out:
        return counts
    too_few = contrast.misses < _FEWEST_FOR_A_PATTERN or (trigger and contrast.is_higher)
    return f"{counts}: {'too few to tell' if too_few else 'these misses look random'}"


def label(cause: str, kind: str | None, path: str | None, trigger: str | None = None) -> str:
    """A few words for a row, such as `timestamp in system[0]`. It may hold logged text."""
    entry = ENTRIES[cause]
    if entry.section and path:
        place = found[0] if (found := _BLOCK.match(path)) else path
        return (_KINDS[kind][0] if kind else "{} changed").format(place)
    name = entry.name.format("effort or format" if path == "output_config" else path or "a parameter")
    return f"{name}, {after_trigger(trigger)}" if trigger and cause == UNCERTAIN_CAUSE else name


def subject(finding: Finding) -> str:
    """The cause as the subject of a sentence, such as "A timestamp in the system prompt"."""
    entry = ENTRIES[finding.cause]
    if entry.section and finding.kind:
        return _KINDS[finding.kind][1].format(entry.section)
    return entry.sentence.format(finding.path or "a keyed parameter")


def fix_for(cause: str, case: Case, finding: Finding) -> str:
    """The cause's fix, fitted to what this request sent and to who sent it."""
    fix = ENTRIES[cause].agent_fix if case.agent else ENTRIES[cause].fix
    return fix if isinstance(fix, str) else fix(case, finding)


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
    return label(key.cause, key.kind, problem.path, key.trigger) + (" (inferred)" if inferred else "")
