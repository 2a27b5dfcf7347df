"""The last resort: usage objects in a log of no known format.

Looking like usage is not enough. Totals, copies of counts under a second name and counts that nothing ties to a
call are left out, with a warning wherever that may lose a call.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from cachetop.collectors.apis.base import Response, label
from cachetop.collectors.apis.count_names import meaning_of, words_of
from cachetop.collectors.apis.detect import read_response
from cachetop.collectors.apis.endpoints import maker_of
from cachetop.collectors.formats.common.base import Context, Record
from cachetop.collectors.formats.common.nesting import inner_records, is_tool_result, kind_of, messages_of
from cachetop.collectors.formats.common.surroundings import Surroundings
from cachetop.collectors.formats.http.bare import bare_call
from cachetop.collectors.formats.unknown.spellings import NOT_READ, respelled_usage, with_counts_beside
from cachetop.domain.calls.records import Call, Usage

NAME = "usage"
_HAS_PLAIN_CALLS, _LAST_STATE = "plain usage", "last state"
_STATES = ("current", "last", "latest")
_SIGNS = frozenset(
    {"usage", "input_tokens", "prompt_tokens", "inputTokens", "promptTokens", "promptTokenCount", "prompt_token_count"}
)
_RESPONSE_IDS = ("msg_", "chatcmpl-", "resp_", "gen-")
_ID_NAMES = ("id", "response_id", "responseId", "message_id", "messageId", "provider_response_id")
_TOTAL_WORDS = frozenset(
    {"total", "totals", "cumulative", "accumulated", "aggregate", "aggregated", "overall", "running"}
    | {"lifetime", "hourly", "daily", "weekly", "monthly", "breakdown", "breakdowns", "shutdown", "bucket", "buckets"}
)
_SCOPES = frozenset({"turn", "run", "thread", "conversation"})
_SUMS = frozenset({"usage", "metrics", "stats", "tokens", "summary"})
_ENDS = frozenset({"end", "ended", "complete", "completed", "finished"})
_PARENT_KINDS = frozenset({"task", "turn", "agent", "chain", "workflow", "trace", "run", "session"})
_PERIODS = ("starting_at", "bucket_width", "period_start", "window_start", "interval_start")
_RUN_KINDS = frozenset({"result", "thread.run"})
"""Records that close a whole run, as the last line of an agent's JSON output does."""
_TRACE_IDS = frozenset({"trace_id", "traceId", "parent_id", "parentId", "parent_span_id"})
_USAGE_MEMBER = re.compile(rb'[uU]sage\w{0,10}"\s*:\s*\{')
_LARGEST_PROMPT = 2_100_000
"""Beyond the context windows on sale."""
_ONLY_IN_TOTALS = frozenset({"modelUsage", "modelsUsed", "modelBreakdowns"})


class _Found(Struct):
    response: Response
    usage: Usage
    record: Record
    doubt: str | None = None
    """A name round it which may stand for a total."""


def read_calls(record: Record, context: Context, depth: int) -> list[Call] | None:
    """The calls in a record that no format has claimed, or None where it holds none."""
    totals: list[str] = []
    warned = len(context.warnings)
    found = _find(record, context, depth, totals)
    if found or totals:  # Counts in other shapes then repeat or sum these.
        context.warnings[warned:] = [text for text in context.warnings[warned:] if not text.endswith(NOT_READ)]
    if totals and not found:
        _warn_of_totals(totals[0], context)
    elif not found and _has_answers_with_usage(record, depth):
        context.warn("the usage inside `messages` is not counted, since a history may repeat earlier calls")
    counted = [(call, part.record) for part in found if (call := _call_of(part, context))]
    if not counted:
        return None
    context.met(NAME)
    return [] if len(counted) == 1 and _repeats_a_state(*counted[0], context) else [call for call, _ in counted]


def _call_of(found: _Found, context: Context) -> Call | None:
    call = bare_call(found.response, found.record, context)
    if call.anonymous and not (call.model or call.ts) and _is_listed(found.record):
        context.warn(f"the usage in `{found.record.name[:60]}` has no model, time or id, and is not counted")
        return None
    if call.session and (found.doubt or (call.anonymous and call.ts is None)):
        call.witnesses = (replace(call.witnesses[0], sums=call.session),)
    if found.doubt:
        context.warn(f"each `{found.doubt[:60]}` is counted as one request, though it may sum several")
    else:
        context.memory[_HAS_PLAIN_CALLS] = True
        if call.anonymous and call.ts is None:
            context.warn("usage with no time and no response id counts as one request, though it may sum several")
    return call


def _repeats_a_state(call: Call, record: Record, context: Context) -> bool:
    """A status line repeats `current_usage` until the next call."""
    if not (call.usage and call.anonymous):
        return False
    counts = [call.usage.prompt, call.usage.uncached, call.usage.output]
    before, context.memory[_LAST_STATE] = context.memory.get(_LAST_STATE), counts
    return counts == before and record.name.startswith(_STATES)


def _warn_of_totals(sign: str, context: Context) -> None:
    context.warn(f"`{sign[:60]}` holds totals over several requests, which are not counted")


def _has_answers_with_usage(record: Record, depth: int) -> bool:
    answers = (turn for turn in messages_of(record, depth) if turn.get("role") == "assistant")
    return any(_USAGE_MEMBER.search(turn.data) for turn in answers)


def _find(record: Record, context: Context, depth: int, totals: list[str]) -> list[_Found]:
    if is_tool_result(record):
        return []
    own = _own_usage(record, context)
    if own and own.response.id is None and (kind := _sign_round(record, _names_a_draft)):
        context.warn(f"the usage in `{kind[:60]}` is that of an unfinished answer, and is not counted")
        return []
    without = "usage" if own else None
    if own and own.response.id is None:
        sign, own.doubt = _sign_of_totals(record, own), _doubt_about(record)
        # A turn may be one call. Where single calls are logged too, it is their sum.
        if own.doubt and (_HAS_PLAIN_CALLS in context.memory or not set(context.formats) <= {NAME}):
            sign = sign or own.doubt
        if sign:
            totals.append(sign)
            if _is_listed(record) and own.response.counts and own.response.counts.requests > 1:
                _warn_of_totals(sign, context)  # The other rows of its table do not stand in for it.
            own = None
    if own and "messages" in record:  # A saved conversation may hold each answer's usage, and their sum.
        turns = [found for turn in messages_of(record, depth) for found in _find(turn, context, depth - 2, [])]
        if len(turns) > 1 and _output(turns) == own.usage.output:
            return turns
    groups = []
    for inner in inner_records(record, depth, without=without):
        if group := [found for item in inner for found in _find(item, context, depth - 1 - item.listed, totals)]:
            groups.append(group)
    if not groups:
        return [own] if own else []
    groups.sort(key=len, reverse=True)
    parts = _distinct(groups, context)
    if own is None:
        return parts
    if len(parts) > 1 and (_is_listed(parts[0].record, below=record) or _output(parts) == own.usage.output):
        if own.usage.output > _output(parts):
            context.warn("a record's own usage is larger than that of the calls that it lists: only those are counted")
        return parts
    copy = next((part for part in parts if _is_copy(part, own)), None)
    if copy is None and parts:
        context.warn(f"the usage in `{parts[0].record.name[:60]}` stands inside another call and is not counted")
    return [_fuller(own, copy) if copy else own]


def _own_usage(record: Record, context: Context) -> _Found | None:
    response = None if _SIGNS.isdisjoint(record.members) else read_response(record.whole())
    if response and response.usage and not response.usage.reported:
        response = with_counts_beside(response, record)
    response = response or respelled_usage(record, context)
    if response is None or response.usage is None or not response.usage.prompt + response.usage.output:
        return None
    # A plain `id` may be a user's or a job's, and would fold many calls into one.
    levels = (record,) if record.outer is None or record.listed else (record, record.outer)
    ids = (label(level.get(name)) for level in levels for name in _ID_NAMES)
    response.id = next((found for found in ids if found and found.startswith(_RESPONSE_IDS)), None)
    return _Found(response, response.usage, record)


def _sign_of_totals(record: Record, own: _Found) -> str | None:
    """The name or kind which shows that the counts sum several requests."""
    if (own.response.counts and own.response.counts.requests > 1) or own.usage.prompt > _LARGEST_PROMPT:
        return record.name or "usage"
    for name in record.members:
        if meaning_of((name,)) == "requests" and type(count := record.get(name)) is int:
            return name if count > 1 else None
    if sign := next(iter(_ONLY_IN_TOTALS.intersection(record.members)), None):
        return sign
    for level in filter(None, (record, record.outer)):
        if sign := next((name for name in _PERIODS if name in level), None):
            return sign
    if record.name and not record.listed and maker_of(record.name):  # A table by model.
        return record.name
    if kind_of(record).lower() in _PARENT_KINDS and _is_in_a_trace(record):
        return kind_of(record)
    return _sign_round(record, _names_totals, in_names=True)


def _doubt_about(record: Record) -> str | None:
    """A name round the counts which suggests, but does not show, that they sum several requests."""
    named = _sign_round(record, _may_name_totals, in_names=True) or _sign_round(record, _RUN_KINDS.__contains__)
    return named or (record.name or "record" if _describes_a_conversation(tuple(record.members)) else None)


@lru_cache(maxsize=256)
def _describes_a_conversation(names: tuple[str, ...]) -> bool:
    """As a row in an agent's list of its sessions does."""
    spelled = {"".join(words_of(name)) for name in names}
    is_titled = "totalcost" in spelled and not spelled.isdisjoint(("task", "title"))
    return is_titled or not spelled.isdisjoint(("lastactivity", "lastactive", "sessionfile", "workingdir"))


def _sign_round(record: Record, is_a_sign: Callable[[str], bool], *, in_names: bool = False) -> str | None:
    """Among the kinds, and if wanted the names, of the record and the levels round it, up to the nearest list."""
    for level in record.levels():
        for name in (in_names and level.name, kind_of(level)):
            if name and is_a_sign(name):
                return name
        if level.listed:
            break
    return None


@lru_cache(maxsize=256)
def _names_a_draft(kind: str) -> bool:
    """Such as `message_update`, which repeats the usage so far with every piece of the text."""
    words = set(words_of(kind))
    return "partial" in words or ("message" in words and not words.isdisjoint(("start", "update", "updated")))


def _is_in_a_trace(record: Record) -> bool:
    return any(level and not _TRACE_IDS.isdisjoint(level.members) for level in (record, record.outer))


@lru_cache(maxsize=1024)
def _names_totals(name: str) -> bool:
    """Such as `total_usage`, `sessionUsage` and `session.end`."""
    words = set(words_of(name))
    return "last" not in words and bool(words & _TOTAL_WORDS or ("session" in words and words & (_SUMS | _ENDS)))


@lru_cache(maxsize=1024)
def _may_name_totals(name: str) -> bool:
    """Such as `summary`, `model_usage` and `turn.completed`."""
    words = set(words_of(name))
    is_of_a_scope = words & _SCOPES and words & (_SUMS | _ENDS)
    return "last" not in words and bool("summary" in words or is_of_a_scope or ("model" in words and words & _SUMS))


def _distinct(groups: list[list[_Found]], context: Context) -> list[_Found]:
    """The calls in the members of one object. Counts under a second name are mostly the same calls', or their sum."""
    kept = list(groups[0])
    places = {part.usage.output: place for place, part in enumerate(kept)}
    output = _output(kept)
    for group in groups[1:]:
        if len(kept) > 1 and _output(group) == output:
            continue
        for part in group:
            place = places.get(part.usage.output)
            if place is not None and _is_copy(part, kept[place]):
                kept[place] = _fuller(kept[place], part)
            elif part.response.id or Surroundings(part.record, outermost=_member_of(part.record, kept)).named("model"):
                places[part.usage.output], output = len(kept), output + part.usage.output
                kept.append(part)
            else:
                context.warn(f"the usage in `{part.record.name[:60]}` stands beside a call's own and is not counted")
    return kept[1:] if len(kept) > 2 and len(groups[0]) == 1 and _output(kept[1:]) == kept[0].usage.output else kept


def _member_of(record: Record, others: list[_Found]) -> Record:
    """The outermost level round the record that is not also round the others."""
    shared = {id(level.outer) for level in others[0].record.levels()}
    return next(level for level in record.levels() if id(level.outer) in shared)


def _is_listed(record: Record, below: Record | None = None) -> bool:
    return any(level.listed for level in takewhile(lambda level: level is not below, record.levels()))


def _output(found: list[_Found]) -> int:
    """The count by which a sum is known, since every spelling agrees on it."""
    return sum(part.usage.output for part in found)


def _is_copy(one: _Found, other: _Found) -> bool:
    """One spelling may leave the cached tokens out."""
    if one.response.id and other.response.id:
        return one.response.id == other.response.id
    inputs = {one.usage.prompt, one.usage.uncached}
    return one.usage.output == other.usage.output and not inputs.isdisjoint((other.usage.prompt, other.usage.uncached))


def _fuller(first: _Found, copy: _Found) -> _Found:
    """The first, with the copy's counts if only they speak of the cache."""
    if (copy.usage.reported, copy.usage.cached) > (first.usage.reported, first.usage.cached):
        first.response.billed(copy.response.counts)
        first.usage = copy.usage
    first.response.id = first.response.id or copy.response.id
    first.response.model = first.response.model or copy.response.model
    return first
