"""The words for each change of breakpoints and lifetimes, in the API's fields and in the caller's own options."""

from collections.abc import Iterable

from cachetop.changes.breakpoints import TTL_NAMES, Mark, SetTtl
from cachetop.changes.places import END_OF_SYSTEM, NEWEST, Place
from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import Finding
from cachetop.domain.causes.breakpoints import is_explicit
from cachetop.domain.prompts.rules import FIVE_MINUTES, ONE_HOUR, TWELVE_HOURS, rules_for
from cachetop.explain.advice.callers import breakpoint_field
from cachetop.explain.advice.case import Case
from cachetop.explain.advice.switches import Switches, switches_of
from cachetop.explain.wording import listed, span
from cachetop.whatif.remedies import PING_AT, KeepWarm

_LONG_TTLS = (ONE_HOUR, TWELVE_HOURS)


def mark(change: Mark, call: Call) -> str:
    """`call` is one of those that the change is for, as below."""
    if not change.places:
        return "Remove every cache breakpoint." if change.alone else "No change: no other breakpoints would save more."
    rules = rules_for(call.provider, call.model)
    places = (f"{place}{_ttl_of(ttl)}" for place, ttl in change.places)
    others = ", and remove the others" if change.alone else ""
    words = f"Put a {breakpoint_field(call, rules)} on {listed(places, 'on ')} in every request{others}."
    if call.prompt and is_explicit(call.prompt):
        words += " In explicit mode, keep the earlier breakpoint when you add a new one, or use the implicit mode."
    if (switches := switches_of(call, rules)) is None:
        return words
    options = [_option_for(place, switches) for place, _ in change.places]
    hourly = switches.one_hour if any(ttl == ONE_HOUR for _, ttl in change.places) else None
    return words + _in_its_terms(switches, [*options, hourly])


def _ttl_of(ttl: int) -> str:
    return f' (`ttl: "{TTL_NAMES[ttl]}"`)' if ttl in _LONG_TTLS else ""


def _option_for(place: Place, switches: Switches) -> str | None:
    if place == END_OF_SYSTEM:
        return switches.system_prompt or switches.breakpoint
    return (switches.every_turn if place == NEWEST else None) or switches.breakpoint


def _in_its_terms(switches: Switches, options: Iterable[str | None]) -> str:
    """A further sentence that names a framework's own options, or nothing."""
    by_owner: dict[str, list[str]] = {}
    for option in dict.fromkeys(filter(None, options)):
        # Options that go in one place, such as "on the model", name it once.
        code, gap, owner = option.partition("` ")
        by_owner.setdefault(owner and f" {owner}", []).append(code + gap.strip())
    named = [listed(codes) + owner for owner, codes in by_owner.items()]
    return f" In {switches.name}, use {listed(named)}." if named else ""


def set_ttl(change: SetTtl, call: Call) -> str:
    name = TTL_NAMES[change.ttl]
    if change.is_for_openai:
        offered = ", where the model offers it" if change.ttl in _LONG_TTLS else ""
        return f'Set `prompt_cache_options.ttl: "{name}"`{offered}.'
    asked = [each.ttl for each in call.prompt.breakpoints] if call.prompt else []
    mixed = "Only an earlier breakpoint asks for 1h. " if change.ttl == ONE_HOUR and len(set(asked)) > 1 else ""
    switches = switches_of(call, rules_for(call.provider, call.model)) if change.ttl == ONE_HOUR else None
    own = _in_its_terms(switches, [switches.one_hour]) if switches else ""
    return f'{mixed}Set `ttl: "{name}"` on every breakpoint.{own}'


def keep_warm(change: KeepWarm) -> str:
    short, long = span(FIVE_MINUTES * PING_AT), span(ONE_HOUR * PING_AT)
    idle = short if ONE_HOUR not in change.ttls else long if len(change.ttls) == 1 else f"{short} ({long} under 1h)"
    return (
        f"Whenever a cached prefix has been idle for {idle}, send its last request again, unstreamed, "
        f"with `max_tokens: 0`, at most {'once' if change.most == 1 else f'{change.most} times'} in a row. "
        f"Pings paid for: {change.pings:,}, of which {change.unused:,} follow a prefix's last use."
    )


def split_question(case: Case, finding: Finding) -> str:
    """For a question that ends a long text's own block."""
    switches = switches_of(case.call, case.rules)
    return (
        f"Send the question as a block of its own, and put the {breakpoint_field(case.call, case.rules)} on the "
        f"shared part of {finding.path}.{_in_its_terms(switches, [switches.breakpoint]) if switches else ''}"
    )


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
