"""The fixes for where a request puts its breakpoints, for a developer who can edit it."""

from cachetop.domain.calls.verdict import KEY_PATH, Finding
from cachetop.domain.causes.breakpoints import is_explicit
from cachetop.domain.prompts.prompt import MESSAGES, Block
from cachetop.domain.prompts.rules import LOOKBACK
from cachetop.explain.advice.callers import breakpoint_field
from cachetop.explain.advice.case import Case
from cachetop.explain.advice.switches import switches_of

_LAST_STEADY_BLOCK = "the last block that stays the same"


def beyond_lookback(case: Case, finding: Finding) -> str:
    """Put a breakpoint within reach of the earlier entry."""
    kept = f"on {finding.path}" if finding.path else "where the previous request had its last"
    return (
        f"Keep a {_field(case)} {kept}, beside the new one, or add one about every {LOOKBACK - 5} blocks in a long "
        f"turn.{_framework_hint(case)}"
    )


def missing_breakpoint(case: Case, finding: Finding) -> str:
    """Mark the end of a shared opening or, in a growing conversation, the newest message."""
    if not case.rules.marked:
        return _ask_to_cache(finding)
    if finding.path and case.prompt and is_explicit(case.prompt) and case.prompt.breakpoints and case.ttl:
        return (
            "In explicit mode, only the breakpoints that a request still has are looked up. Keep the earlier "
            f"breakpoint on {finding.path} when you add a new one, or use the implicit mode."
        )
    if case.baseline and case.baseline.continues and case.baseline.relation == "extends":
        return stuck_breakpoint(case, finding)
    place, hint = finding.path or _LAST_STEADY_BLOCK, _framework_hint(case, case.block_at(finding.path))
    return f"Put a {_field(case)} on {place}, where the repeated prefix ends.{hint}"


def _ask_to_cache(finding: Finding) -> str:
    """For a route that caches nothing without a marker or a key."""
    if finding.path == KEY_PATH:
        return f"This route has been seen to cache only with a `{KEY_PATH}`. Send one, the same for a conversation."
    return (
        "This route has been seen to cache only at `cache_control` markers, and to charge extra for the writes. "
        "Put one on the last content part of the newest message, on every turn."
    )


def late_breakpoint(case: Case, finding: Finding) -> str:
    """Mark the last block that lasts."""
    place, hint = finding.path or _LAST_STEADY_BLOCK, _framework_hint(case, case.block_at(finding.path))
    if place.endswith(".text"):
        return (
            f"Send the question as a block of its own, and put the {_field(case)} on the shared part of {place}.{hint}"
        )
    # An automatic breakpoint is the server's, and cannot be moved.
    verb = "Put a {} on" if case.prompt and case.prompt.automatic_ttl else "Move the {} to"
    return f"{verb.format(_field(case))} {place}, the last block before the part that varies.{hint}"


def stuck_breakpoint(case: Case, finding: Finding) -> str:
    """Let the breakpoint follow the conversation."""
    hint = _framework_hint(case, every_turn=True)
    if case.prompt and is_explicit(case.prompt):
        hint = " Keep the earlier ones too, since explicit mode looks up no others. Or use the implicit mode."
    return f"Put a {_field(case)} on the last block of the newest message, on every turn.{hint}"


def ignored_breakpoint(case: Case, finding: Finding) -> str:
    """The request is right, so look at what lies between it and the model."""
    place = f" on {finding.path}" if finding.path else ""
    if case.record.read:
        return (
            f"An earlier breakpoint works, but the one{place} wrote nothing, so it was dropped or ignored on the way. "
            "Put it on a content part with text, not on the message itself, and check that any gateway passes it on."
        )
    return (
        f"The breakpoint{place} was sent, but nothing was read or written, so it was dropped or ignored on the way. "
        "Check that any gateway, proxy or guardrail passes it on, and that this model caches on this platform."
    )


def below_minimum(case: Case, finding: Finding) -> str:
    """Make the shared prefix longer than the model's minimum, or the server's block."""
    if finding.minimum:
        return (
            f"This server caches in blocks of {finding.minimum:,} tokens, and the shared part is shorter than one. "
            "Lower its block size, or put more shared text first."
        )
    minimum = f"{case.rules.minimum:,}" if case.rules.minimum else "more"
    longer = "mark a longer prefix" if case.rules.marked else "put more shared text first"
    return f"This model caches from {minimum} tokens: {longer}, or use a model with a lower minimum."


def _field(case: Case) -> str:
    return breakpoint_field(case.call, case.rules)


def _framework_hint(case: Case, block: Block | None = None, *, every_turn: bool = False) -> str:
    """A further sentence that names the framework's own option for marking this block, or nothing."""
    options = switches_of(case.call, case.rules)
    if options is None:
        return ""
    is_preamble = block is not None and block.section < MESSAGES
    special = options.every_turn if every_turn else options.system_prompt if is_preamble else None
    option = special or options.breakpoint
    if option is None and case.prompt and not case.prompt.breakpoints:
        option = options.every_turn
    return f" In {options.name}, use {option}." if option else ""
