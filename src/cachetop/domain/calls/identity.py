"""The records that share an id, and the one call that two records of it make."""

import re
from itertools import islice, product

from msgspec.structs import astuple, replace

from cachetop.domain.calls.labels import MOST_LABELS
from cachetop.domain.calls.records import NO_DETAILS, Call, Details
from cachetop.domain.calls.same_call import (
    RESPONSE_IDS,
    are_of_two_logs,
    have_same_prompt,
    named_witnesses,
    outermost_first,
    witnesses_of,
)
from cachetop.domain.calls.witness import AGENT_LOG, Witness
from cachetop.domain.prompts.hashed_text import is_hashed
from cachetop.domain.prompts.prompt import key_of

_NO_BODY = 0
_NUMBERED_CONTENT = re.compile(r"[0-9a-f]{16}-\d+")


def body_key(call: Call) -> int:
    """Names a body as it was sent. It is negative for a hashed one, which cannot be compared with text."""
    if (prompt := call.prompt) is None or call.details.reshaped:
        return _NO_BODY
    key = abs(prompt.key(b"", len(prompt.blocks))) >> 16 | 1
    return -key if is_hashed(prompt.blocks[-1].data or b"") else key


def is_same_call(known: Call, known_body: int, call: Call, body: int) -> bool:
    """One id is one call, unless one place gives it with other counts or bytes: mocks reuse ids."""
    if known.restated or call.restated:
        return True
    pairs = list(product(named_witnesses(known), named_witnesses(call)))
    if any(are_of_two_logs(*pair) for pair in pairs):
        return False
    if all((one.place, one.address) != (other.place, other.address) for one, other in pairs):
        return None in (known.usage, call.usage) or have_same_prompt(known.usage, call.usage)
    if len(pairs) > 1:  # What is stored may be another witness's bytes and bill.
        return call.usage is None or have_same_prompt(known.usage, call.usage)
    bodies_differ = known_body * body > 0 and known_body != body
    return not bodies_differ and _prompt_counts(known) == _prompt_counts(call)


def twin_id(name: str, call: Call, body: int) -> str:
    """The id of a call whose own id an earlier call holds. It comes from content, not arrival."""
    logs = [each.host + each.opening for each in call.witnesses if each.host or each.opening]
    return f"{name}~{key_of(repr((_prompt_counts(call), body, *logs[:1])).encode()) & 0xFFFFFFFFFF:010x}"


def merged(known: Call, call: Call) -> Call:
    """One call from two records of it. Order does not matter.

    The fullest gives the bill. The one nearest the provider gives the model and the bytes, and the one nearest the
    user gives the service, the session and the calling line.
    """
    # Of two lines of one transcript, the earlier is the original and the other a resumed session's copy.
    pair = sorted(
        (known, call), key=lambda each: (not each.prompt, each.ts or 0, each.session or "", each.service or "")
    )
    outer, inner, witnesses = pair, pair, known.witnesses
    if known.id != call.id or named_witnesses(known) != named_witnesses(call):
        outer = sorted(pair, key=lambda each: outermost_first(witnesses_of(each)[0]))
        inner = sorted(pair, key=lambda each: outermost_first(witnesses_of(each)[-1]), reverse=True)
        witnesses = _distinct_witnesses(known, call)
    fullest, other = sorted(inner, key=_fullness, reverse=True)
    # A capture knows when the request started. A transcript only bounds it, and a log line may give its end.
    timed = sorted(inner, key=_doubt_about_start)
    sent = min(inner, key=lambda each: (each.prompt is None, each.details.reshaped, not each.scope))
    details = replace(
        _merged_details(fullest.details, other.details),
        reshaped=sent.details.reshaped,
        placeholder_output=fullest.details.placeholder_output,
        uncounted=fullest.details.uncounted,
        billed_usd=other.details.billed_usd if fullest.details.billed_usd is None else fullest.details.billed_usd,
        error=fullest.details.error
        if fullest.usage and not other.usage
        else fullest.details.error or other.details.error,
        call_site=outer[0].details.call_site or outer[1].details.call_site,
        framework=outer[0].details.framework or outer[1].details.framework,
    )
    return replace(
        known,
        id=known.id if known.id == call.id else min(inner, key=_doubt_about_id).id,
        usage=fullest.usage,
        restated=known.restated or call.restated,
        ts=timed[0].ts,
        ttft_ms=timed[0].ttft_ms or timed[1].ttft_ms,
        duration_ms=timed[0].duration_ms or timed[1].duration_ms,
        provider=next((each.provider for each in (sent, *inner) if each.provider != "unknown"), "unknown"),
        model=inner[0].model or inner[1].model,
        service=outer[0].service or outer[1].service,
        session=outer[0].session or outer[1].session,
        threads=tuple(sorted({*known.threads, *call.threads})),
        tenant=outer[0].tenant or outer[1].tenant,
        scope=sent.scope or inner[0].scope or inner[1].scope,
        prompt=sent.prompt,
        details=details,
        labels=dict(islice(sorted((outer[1].labels | outer[0].labels).items()), MOST_LABELS)),
        witnesses=witnesses,
    )


def without_repeats(calls: list[Call]) -> list[Call]:
    """Each call that its source restates stands once, where it first stood."""
    kept: dict[str | int, Call] = {}
    for place, call in enumerate(calls):
        key = call.id if call.restated else place
        kept[key] = merged(kept[key], call) if key in kept else call
    return list(kept.values())


def may_be_running_total(call: Call) -> bool:
    """Whether a stored call looks as a transcript's line of totals did in format 1: no id, no model and no prompt."""
    has_nothing = call.model is None and call.prompt is None and not call.restated and not call.threads
    return has_nothing and call.session is not None and _NUMBERED_CONTENT.fullmatch(call.id) is not None


def _prompt_counts(call: Call) -> tuple[int, int, int] | None:
    return (call.usage.uncached, call.usage.read, call.usage.write) if call.usage else None


def _fullness(call: Call) -> tuple[int, ...]:
    """Past the sizes, a bill that gives its writes' TTL is the fuller, and then the provider's own."""
    if (usage := call.usage) is None:
        return (-1, call.details.uncounted is not None)
    written = call.details.uncounted.output if call.details.uncounted else 0
    return (
        usage.output, usage.prompt, usage.reported, usage.write_1h + usage.write_12h, usage.split and usage.write > 0,
        named_witnesses(call)[-1].at_provider, usage.cached, not call.details.placeholder_output, written,
    )  # fmt: skip


def _distinct_witnesses(known: Call, call: Call) -> tuple[Witness, ...]:
    """From the user's end to the provider's. A record that has been read twice stands once."""
    distinct = {(each.place, each.address, each.id): each for each in (*witnesses_of(call), *witnesses_of(known))}
    return tuple(sorted(distinct.values(), key=outermost_first)) if len(distinct) > 1 else known.witnesses


def _doubt_about_start(call: Call) -> tuple[bool, bool, bool, float]:
    is_measured = bool(call.duration_ms) and named_witnesses(call)[-1].kind != AGENT_LOG
    return call.ts is None, call.ttft_ms is None, not is_measured, 0 if is_measured else call.ts or 0


def _doubt_about_id(call: Call) -> tuple[bool, bool]:
    """A transcript's lines go on arriving under their response's id, so that one has to stay."""
    is_a_responses = call.id.startswith(RESPONSE_IDS)
    is_logged = any(each.kind == AGENT_LOG and each.id == call.id for each in witnesses_of(call))
    return not is_a_responses, not (is_a_responses and is_logged)


def _merged_details(first: Details, second: Details) -> Details:
    if first == second or second == NO_DETAILS:
        return first
    values = (one or other for one, other in zip(astuple(first), astuple(second), strict=True))
    return Details(**dict(zip(Details.__struct_fields__, values, strict=True)))
