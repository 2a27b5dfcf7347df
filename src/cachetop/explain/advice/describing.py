"""The words for a change: the same object that the replay prices and that `--apply` makes."""

from collections.abc import Callable

from msgspec.structs import replace

from cachetop.changes.breakpoints import Mark, SetTtl
from cachetop.changes.cache_key import SetCacheKey
from cachetop.changes.tool_order import SortTools
from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import Finding
from cachetop.explain.advice import breakpoint_fixes, prompt_fixes, server_fixes
from cachetop.explain.advice.case import Case
from cachetop.explain.advice.not_yours import NotYours
from cachetop.whatif.remedies import Action, Change, KeepWarm, Remedy, change_for, remedy_for

Words = Callable[[Case, Finding], str | NotYours]
"""Fits a change's words to one of the misses that it mends."""
NOTHING_TO_FIX = "Nothing to fix: a summary starts a new, shorter prefix."
_ASK_TO_CACHE = (
    "This route has been seen to cache only at `cache_control` markers, and to charge extra for the writes. "
    "Put one on the last content part of the newest message, on every turn."
)


def describe(change: Change, case: Case, finding: Finding) -> str | NotYours:
    """For a developer, who can edit the request."""
    match change:
        case Remedy():
            return WORDS[change.action](case, finding)
        case SetCacheKey():
            return prompt_fixes.hold_setting(case, finding)
        case SortTools():
            return _sort_tools(change)
    return describe_caching(change, case.call)


def describe_caching(change: Mark | SetTtl | KeepWarm, call: Call) -> str:
    """These changes need no miss, only a call that shows who makes them."""
    if isinstance(change, KeepWarm):
        return breakpoint_fixes.keep_warm(change)
    return breakpoint_fixes.mark(change, call) if isinstance(change, Mark) else breakpoint_fixes.set_ttl(change, call)


def describe_fix(case: Case, finding: Finding) -> str | NotYours:
    """The change that this miss suggests by itself."""
    change = change_for(finding, case.baseline.prompt if case.baseline else None, case.prompt, case.rules)
    if isinstance(change, SetTtl):
        priced = "`cachetop whatif` says whether that pays."
        return server_fixes.beyond_any_ttl(case) or f"{describe_caching(change, case.call)} {priced}"
    return describe(change, case, finding)


def _sort_tools(change: SortTools) -> str:
    inside = "the keys and lists in their definitions that now come in any order"
    if not change.inside:
        return "Sort the tools by name, so that they come in one order."
    return f"Sort the tools by name, and {inside}." if change.by_name else f"In the tools, sort {inside}."


def _where_no_place_is_known(case: Case, finding: Finding) -> str | NotYours:
    if finding.cause == "below_minimum":
        return breakpoint_fixes.below_minimum(case, finding)
    return describe_fix(case, finding)


def _look_into(case: Case, finding: Finding) -> str | NotYours:
    """A change that only a bill or the API tells of gets the words that its bytes would have got."""
    if finding.cause in _BY_CAUSE:
        return _BY_CAUSE[finding.cause](case, finding)
    seen = remedy_for(replace(finding, inferred=False), case.prompt, case.rules)
    return server_fixes.unseen_change(case, finding) or describe(seen, case, finding)


_BY_CAUSE: dict[str, Words] = {
    "ttl_expired": server_fixes.expired,
    "evicted": server_fixes.evicted,
    "no_breakpoint": lambda case, finding: _ASK_TO_CACHE,
    "breakpoint_ignored": breakpoint_fixes.ignored_breakpoint,
    "below_minimum": breakpoint_fixes.below_minimum,
    "compaction": lambda case, finding: NOTHING_TO_FIX,
    "unexplained": server_fixes.unexplained,
}
WORDS: dict[Action, Words] = {
    "move_span": prompt_fixes.move_span,
    "move_edit": prompt_fixes.move_edit,
    "move_blocks": prompt_fixes.move_edit,
    "send_all_blocks": prompt_fixes.send_all_blocks,
    "hold_text": prompt_fixes.hold_text,
    "sort_blocks": prompt_fixes.sort_blocks,
    "keep_history": prompt_fixes.keep_history,
    "hold_setting": prompt_fixes.hold_setting,
    "hold_key": prompt_fixes.hold_setting,
    "wait": lambda case, finding: "Send one request first, and fan out the others after its first token.",
    "split_question": breakpoint_fixes.split_question,
    "mark": _where_no_place_is_known,
    "lengthen_ttl": describe_fix,
    "look_into": _look_into,
}
