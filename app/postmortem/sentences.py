"""A request's story in plain sentences."""

from collections.abc import Iterator

from cachetop.app.advice import CAPTURE_HINT, SECTION_WORDS, label
from cachetop.app.wording import dollars, local_time, percent, span
from cachetop.domain.records import Call
from cachetop.domain.verdict import Finding
from cachetop.store.results import Problem, Record

_CHANGES = {
    "timestamp": "A timestamp in {}",
    "identifier": "An identifier in {}",
    "whitespace": "A change of whitespace in {}",
    "unicode": "A change of Unicode form in {}",
    "key_order": "A new order of keys in {}",
    "reordered": "A reordering of {}",
    "added": "An addition to {}",
    "removed": "A removal from {}",
    "edited": "An edit of {}",
}
_SUBJECTS = {
    "model_changed": "A change of model",
    "scope_changed": "A change of workspace, upstream or cache key",
    "ttl_expired": "Idling past the TTL",
    "lookback_exceeded": "A turn longer than the lookback",
    "concurrent_write": "Sending before the writer's first token",
    "no_breakpoint": "A missing cache marker",
    "breakpoint_too_late": "A marker placed after the varying question",
    "breakpoint_stuck": "A marker left behind by the conversation",
    "below_minimum": "A prefix below the model's minimum",
    "unexplained": "An unexplained miss",
}
_OUTCOMES = {
    "cold": "A cold start: there was nothing to read yet.",
    "uncached": "Nothing was read, written or lost.",
    "unreported": "This source reports no cache counts, so whether it hit is unknown.",
    "failed": "The request failed, and no usage was reported.",
}


def subject(cause: str, kind: str | None, path: str | None) -> str:
    if cause in SECTION_WORDS:
        return _CHANGES.get(kind or "", "A change in {}").format(SECTION_WORDS[cause])
    return _SUBJECTS.get(cause) or f"A change of {path or 'a keyed parameter'}"


def headline(record: Record, problem: Problem | None, now: float) -> str:
    """What happened, what it cost and how often it has happened."""
    if record.cause == "compaction":
        return "The history was compacted, which starts a new prefix. Nothing was wasted."
    lost = f"{'~' if record.estimated else ''}{record.lost:,}"
    if record.outcome != "miss" or record.cause is None:
        share = percent((record.read or 0) / max(1, record.prompt))
        story = _OUTCOMES.get(record.outcome) or f"A hit: {record.read:,} of {record.prompt:,} tokens read ({share})."
        if record.cause is None:
            return story
        story = story.replace("read, written or lost", "read or written")
        return f"{story} {subject(record.cause, record.kind, record.path)} cost {lost} tokens, too few for a miss."
    inferred = " (inferred)" if record.inferred else ""
    cost = dollars(record.wasted, estimated=record.estimated)
    story = f"{subject(record.cause, record.kind, record.path)}{inferred} cost {lost} cached tokens ({cost})."
    if problem is None:
        return story
    totals = problem.totals
    if totals.requests == 1:
        return f"{story} Seen once."
    since = f" since {local_time(totals.first_seen, now)}" if totals.first_seen else ""
    total = "" if totals.wasted is None else f", {dollars(totals.wasted, estimated=totals.estimated > 0)} in all"
    return f"{story} Seen {totals.requests:,} times{since}{total}{', and it has stopped' if problem.stopped else ''}."


def evidence(record: Record, call: Call, earlier: Call | None, others: tuple[Finding, ...]) -> Iterator[str]:
    """What else bears on it: further causes, and what the API or a transcript said."""
    details = call.details
    for other in others:
        yield f"Also{', inferred' if other.inferred else ''}: {label(other.cause, other.kind, other.path)}."
    if details.error:
        yield f"Error: {details.error}"
    if record.bleed_from:
        yield f"It read a prefix that only another tenant had sent, in {record.bleed_from}."
    if record.cause is None:
        return
    if details.diagnosis:
        yield f"The API's own diagnostics say: {label(details.diagnosis, None, None)}."
    if details.tool_search:
        yield "It directly follows a tool search, which loads new tools."
    if details.resumed:
        yield "The session was resumed just before it."
    versions = (earlier.details.client_version if earlier else None, details.client_version)
    if all(versions) and versions[0] != versions[1]:
        yield f"The client went from version {versions[0]} to {versions[1]}."
    if record.cause == "unexplained" and earlier and earlier.ts and call.ts:
        yield f"The request that it follows started {span(call.ts - earlier.ts)} earlier."
    if record.cause == "unexplained" and details.tier == "batch":
        yield "In a batch, hits are best effort."
    if call.prompt is None and record.outcome == "miss":
        yield CAPTURE_HINT
    elif call.prompt and any(block.data is None for block in call.prompt.blocks):
        yield "Its prompt text has been pruned. Hashes and sizes remain."
