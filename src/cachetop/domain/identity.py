"""One call, reported more than once: by repeated lines, or by a transcript and a capture."""

from msgspec.structs import astuple, replace

from cachetop.domain.prompt import Prompt, key_of
from cachetop.domain.records import NO_DETAILS, Call, Details
from cachetop.domain.veil import is_veiled

_NO_BODY = 0


def body_key(prompt: Prompt | None) -> int:
    """Names a body as it was sent. It is negative for a veiled one, which cannot be compared with text."""
    if prompt is None:
        return _NO_BODY
    key = abs(key_of(prompt.digests)) >> 16 | 1
    return -key if is_veiled(prompt.blocks[-1].data or b"") else key


def is_same_call(known: Call, known_body: int, call: Call, body: int) -> bool:
    """One response id is one call, unless the prompt's counts or bytes differ: mocks reuse ids."""
    if known.restated or call.restated:
        return True
    bodies_differ = known_body * body > 0 and known_body != body
    return not bodies_differ and _prompt_counts(known) == _prompt_counts(call)


def twin_id(response_id: str, call: Call, body: int) -> str:
    """The id of a call whose response id an earlier call holds. It comes from content, not arrival."""
    return f"{response_id}~{key_of(repr((_prompt_counts(call), body)).encode()) & 0xFFFFFFFFFF:010x}"


def merged(known: Call, call: Call) -> Call:
    """The fullest bill, a capture's timing and bytes, and a transcript's project. Order does not matter."""
    pair = (known, call)
    fullest, other = sorted(pair, key=_fullness, reverse=True)
    # A capture knows when the request started. A transcript only bounds it.
    timed = sorted(pair, key=lambda each: (each.ts is None, each.ttft_ms is None, each.ts or 0))
    named = sorted(pair, key=lambda each: (not each.restated, each.ts or 0, each.session or "", each.service or ""))
    captured = sorted(pair, key=lambda each: (each.prompt is None, not each.scope))
    return replace(
        known,
        usage=fullest.usage,
        restated=known.restated or call.restated,
        ts=timed[0].ts,
        ttft_ms=timed[0].ttft_ms or timed[1].ttft_ms,
        duration_ms=fullest.duration_ms or other.duration_ms,
        provider=captured[0].provider,
        model=fullest.model or other.model,
        service=named[0].service or named[1].service,
        session=named[0].session or named[1].session,
        threads=tuple(sorted({*known.threads, *call.threads})),
        tenant=known.tenant or call.tenant,
        scope=captured[0].scope,
        prompt=captured[0].prompt,
        details=_merged_details(fullest.details, other.details),
    )


def without_repeats(calls: list[Call]) -> list[Call]:
    """A transcript logs a call once for each block of its answer, and only the output count grows."""
    kept: list[Call] = []
    last = None
    for call in calls:
        if last is None or call.id != last.id or not call.restated or replace(call, usage=last.usage) != last:
            kept.append(last := call)
        elif _fullness(call) > _fullness(last):
            kept[-1] = last = call
    return kept


def _prompt_counts(call: Call) -> tuple[int, int, int] | None:
    return (call.usage.uncached, call.usage.read, call.usage.write) if call.usage else None


def _fullness(call: Call) -> tuple[int, int, bool]:
    return (call.usage.output, call.usage.prompt, call.usage.reported) if call.usage else (-1, 0, False)


def _merged_details(first: Details, second: Details) -> Details:
    if first == second or second == NO_DETAILS:
        return first
    values = (one or other for one, other in zip(astuple(first), astuple(second), strict=True))
    return Details(**dict(zip(Details.__struct_fields__, values, strict=True)))
