"""The one rule by which two records are one call, whatever wrote them and in whichever order they arrive.

They are one if they come from different places, with the same counts, and at nested or coinciding times.
"""

from functools import lru_cache
from itertools import product
from zlib import crc32

from msgspec.structs import replace

from cachetop.domain.calls.records import Call, Usage
from cachetop.domain.calls.witness import AGENT_LOG, EXCHANGE_LOG, LOG_LINE, OTHER_RECORD, Witness

CLOCK_SECONDS = 2
"""Two clocks, or two stamps that are cut to the second, may differ by this much."""
UNTIMED_SECONDS = 30
"""Where neither of two kinds of record has a duration, one may be stamped at the start and the other at the end."""
AGENT_LOG_SECONDS = 300
"""An agent logs when its user spoke or its tool ended, and may retry or ask a side question before it calls."""
RESPONSE_IDS = ("msg_", "resp_", "chatcmpl-", "gen-")
_AGENT_LOG, _EXCHANGE_LOG, _OTHER_RECORD = ((Witness(kind=kind),) for kind in (AGENT_LOG, EXCHANGE_LOG, OTHER_RECORD))


def named_witnesses(call: Call) -> tuple[Witness, ...]:
    """Its witnesses as they are stored. One that did not name itself is known by what only it would give."""
    return call.witnesses or (_EXCHANGE_LOG if call.scope else _AGENT_LOG if call.details.agent else _OTHER_RECORD)


def witnesses_of(call: Call) -> tuple[Witness, ...]:
    """Each with its own id and times."""
    first, *others = witnesses = named_witnesses(call)
    return witnesses if others else (replace(first, id=call.id, ts=call.ts, duration_ms=call.duration_ms),)


def places_of(call: Call) -> frozenset[tuple[str, str]]:
    return frozenset(each.place for each in named_witnesses(call))


def places_key(call: Call) -> int:
    """A number for `places_of`, so that the database can pass over the calls from a call's own place."""
    witnesses = named_witnesses(call)
    first = witnesses[0]
    return _key_of_place(first.kind, first.variant) if len(witnesses) == 1 else _key_of_place(*sorted(places_of(call)))


@lru_cache(maxsize=1024)
def _key_of_place(*parts: object) -> int:
    return crc32(repr(parts).encode())


def moments_of(call: Call) -> tuple[float, float]:
    """The first and the last second at which another witness of this call may have been stamped."""
    spans = []
    for each in named_witnesses(call):
        ts, duration_ms = (each.ts, each.duration_ms) if each.id else (call.ts, call.duration_ms)
        slack = AGENT_LOG_SECONDS if each.kind == AGENT_LOG else CLOCK_SECONDS if duration_ms else UNTIMED_SECONDS
        start = call.order[0] / 1e6 if ts is None else ts
        spans.append((start - slack, start + (duration_ms or 0) / 1000 + slack))
    return spans[0] if len(spans) == 1 else (min(start for start, _ in spans), max(end for _, end in spans))


def are_one_call(one: Call, other: Call, *, are_neighbours: bool = False) -> bool:
    """`are_neighbours` says that one follows the other in its log, which stands in for a time that either lacks."""
    if not have_same_counts(one, other):
        return False
    pairs = list(product(witnesses_of(one), witnesses_of(other)))
    if not all(_may_be_one(first, second, one.provider == other.provider) for first, second in pairs):
        return False
    return any(_coincide(*pair) for pair in pairs) or (are_neighbours and None in (one.ts, other.ts))


def shares_a_record(one: Call, other: Call) -> bool:
    """Whether a record of one is among the witnesses of the other, as when a log is read again."""
    pairs = product(witnesses_of(one), witnesses_of(other))
    has_the_id = any(first.id == second.id and not are_of_two_logs(first, second) for first, second in pairs)
    return has_the_id and have_same_prompt(one.usage, other.usage)


def may_recur(call: Call) -> bool:
    """Whether another call could have an equal record. One that is stamped finer than a second has only copies."""
    return call.ts is None or any(round(call.ts + after, 4) % 1 == 0 for after in (0, (call.duration_ms or 0) / 1000))


def are_of_two_logs(one: Witness, other: Witness) -> bool:
    """Whether two equal records with no id were written by two hosts, so that neither is a copy of the other."""
    if one.host and other.host and one.host != other.host:
        return True
    return bool(one.opening and other.opening) and one.opening != other.opening and one.source != other.source


def have_same_counts(one: Call, other: Call) -> bool:
    """Whether the bills agree, as far as the record that says less goes."""
    if one.usage is None or other.usage is None or not have_same_prompt(one.usage, other.usage):
        return False
    if one.usage.output == other.usage.output:
        return True
    shorter = one if one.usage.output < other.usage.output else other
    return one.usage.prompt == other.usage.prompt and may_lack_output(shorter)


def have_same_prompt(one: Usage | None, other: Usage | None) -> bool:
    """A gateway may not count the writes apart. A record with no cached tokens may just be silent on them."""
    if one is None or other is None:
        return one is other
    if one.cached and other.cached:
        return (one.prompt, one.read) == (other.prompt, other.read)
    plain, full = (other, one) if one.cached else (one, other)
    return plain.prompt in (full.prompt, full.uncached)


def may_lack_output(call: Call) -> bool:
    """It was logged before its answer ended, or by a logger of Gemini's that takes only the input and the answer."""
    is_plain = call.usage is not None and not call.usage.cached and named_witnesses(call)[0].kind != AGENT_LOG
    return call.details.placeholder_output or (is_plain and "gemini" in (call.model or ""))


def distance(one: Call, other: Call) -> float:
    """Seconds between the nearest witnesses of the two. Of several calls that would do, the nearest is the one."""
    return min(_seconds_apart(*pair) for pair in product(witnesses_of(one), witnesses_of(other)))


def outermost_first(witness: Witness) -> tuple[object, ...]:
    """Sorts from the user to the provider. Each hop lasts longer than those behind it."""
    is_agents_own = witness.kind == AGENT_LOG
    length = -(witness.duration_ms or float("inf"))
    return not is_agents_own, witness.at_provider, length, bool(witness.address), *witness.place, witness.id


def _may_be_one(one: Witness, other: Witness, has_one_provider: bool) -> bool:
    if one.place == other.place or (one.at_provider and other.at_provider and not has_one_provider):
        return False
    if one.address and other.address and one.address != other.address:
        return _are_hops(one, other)
    if one.kind == other.kind and one.address and other.address:
        return False  # Two APIs of one server.
    # Only a gateway gives a response a second id.
    return one.id == other.id or not any(one.id.startswith(each) and other.id.startswith(each) for each in RESPONSE_IDS)


def _are_hops(one: Witness, other: Witness) -> bool:
    """A gateway is known by the provider behind it, or by speaking another API. Servers side by side are no hops."""
    if one.at_provider == other.at_provider:
        return one.variant != other.variant
    outer, inner = (other, one) if one.at_provider else (one, other)
    return not (outer.duration_ms and inner.duration_ms) or outer.duration_ms >= inner.duration_ms


def _coincide(one: Witness, other: Witness) -> bool:
    if one.ts is None or other.ts is None:
        return False
    slack = CLOCK_SECONDS
    if AGENT_LOG in (one.kind, other.kind):
        slack = AGENT_LOG_SECONDS
    elif one.trace and other.trace and (one.trace != other.trace or (one.duration_ms and other.duration_ms)):
        slack = 0  # Spans are timed exactly, and a quick call of the next library must not pass for a witness.
    elif one.kind != other.kind and not (one.duration_ms or other.duration_ms):
        slack = UNTIMED_SECONDS
    starts_later = one.ts - other.ts
    ends_later = starts_later + ((one.duration_ms or 0) - (other.duration_ms or 0)) / 1000
    return (starts_later >= -slack and ends_later <= slack) or (starts_later <= slack and ends_later >= -slack)


def _seconds_apart(one: Witness, other: Witness) -> float:
    if one.ts is None or other.ts is None:
        return float("inf")
    starts = abs(one.ts - other.ts)
    ends = abs(one.ts - other.ts + ((one.duration_ms or 0) - (other.duration_ms or 0)) / 1000)
    if one.duration_ms and other.duration_ms:
        return (starts + ends) / 2
    # A line is logged at the end. Any other lone stamp may be either end's.
    return ends if any(each.kind == LOG_LINE and not each.duration_ms for each in (one, other)) else min(starts, ends)
