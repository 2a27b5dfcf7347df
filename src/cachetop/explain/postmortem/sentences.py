"""A request's story in plain sentences."""

from collections.abc import Iterator

from cachetop.domain.calls.uncounted import NO_USAGE
from cachetop.domain.judge.read_stop import ReadStop
from cachetop.domain.problems.problem import Problem
from cachetop.explain.advice.case import Case
from cachetop.explain.advice.causes import ENTRIES, label, subject
from cachetop.explain.advice.diagnosis import Diagnosis
from cachetop.explain.advice.unexplained import after_trigger, observations
from cachetop.explain.caveats import CAPTURE_HINT
from cachetop.explain.wording import capitalised, dollars, local_time, percent, span, waste
from cachetop.history.reading.results import JudgedCall

_OUTCOMES = {
    "cold": "A cold start: there was nothing to read yet.",
    "uncached": "Nothing was read, written or lost.",
    "unreported": "This source reports no cache counts, so whether it hit is unknown.",
    "failed": "The request failed, and no usage was reported.",
}
_RESHAPED = (
    "The prompt is reshaped: it is a logger's version, without breakpoints, so paths and bytes may differ from what "
    "was sent."
)


def headline(record: JudgedCall, diagnosis: Diagnosis | None, problem: Problem | None, now: float) -> str:
    """What happened, what it cost and how often it has happened."""
    if record.cause == "compaction":
        return "The history was compacted, which starts a new prefix. Nothing was wasted."
    share = percent((record.read or 0) / max(1, record.prompt))
    story = _OUTCOMES.get(record.outcome) or f"A hit: {record.read:,} of {record.prompt:,} tokens read ({share})."
    if diagnosis is None or diagnosis.finding is None:
        return story
    cause, lost = subject(diagnosis.finding), f"{'~' if record.estimated else ''}{record.lost:,}"
    if record.outcome != "miss":
        story = story.replace("read, written or lost", "read or written")
        return f"{story} {cause} cost {lost} tokens, too few for a miss."
    if record.trigger and problem and record.trigger in problem.triggers:
        cause = f"{cause}, {after_trigger(record.trigger)},"
    inferred = " (inferred)" if record.inferred else ""
    cost = _cost(record.wasted, record.wasted_seconds, estimated=record.estimated)
    story = f"{cause}{inferred} cost {lost} cached tokens ({cost})."
    if diagnosis.second:
        story += f" {subject(diagnosis.second)} would have lost them too."
    return f"{story} {_how_often(problem, now)}" if problem else story


def _cost(usd: float | None, seconds: float | None, *, estimated: bool) -> str:
    known = (usd is not None and dollars(usd, estimated=estimated), seconds and f"~{span(seconds)} of prefill")
    return ", ".join(each for each in known if each) or dollars(None)


def _how_often(problem: Problem, now: float) -> str:
    totals = problem.totals
    if totals.requests == 1:
        return "Seen once."
    since = f" since {local_time(totals.first_seen, now)}" if totals.first_seen else ""
    cost = waste(totals.wasted, totals.wasted_seconds, estimated=totals.estimated > 0)
    total = "" if totals.wasted is None and not totals.wasted_seconds else f", {cost} in all"
    return f"Seen {totals.requests:,} times{since}{total}{', and it has stopped' if problem.stopped else ''}."


def read_sentence(stop: ReadStop) -> str:
    """Where the billed read ended, which is where the prefix broke."""
    tokens = f"{stop.tokens:,} tokens"
    match stop.held:
        case "nothing":
            return "Nothing held: the read stopped at the very start."
        case "tools":
            return f"The tools held ({tokens}), and the read stopped in the system prompt."
        case "preamble":
            return f"The tools and system prompt held ({tokens}), and the read stopped at the first message."
        case "turn" if stop.calls_back:
            calls = "the previous call" if stop.calls_back == 1 else f"the call {stop.calls_back} before it"
            return f"Everything up to {calls} held ({tokens}), and the read stopped there."
        case "turn":
            return f"Everything up to turn {stop.turn} held ({tokens}), and the read stopped after {stop.path}."
        case "part":
            return f"Only the first {tokens} held."


def trigger_sentence(case: Case, problem: Problem | None) -> str | None:
    """What was seen to happen before a miss and, where its cause is not certain, what sets such misses apart."""
    record, earlier = case.record, case.against
    observed = observations(problem) if problem else []
    # Nearly every chat's miss follows a user turn, so beside a known cause that says nothing.
    if record.outcome != "miss" or not (observed or (record.trigger and record.trigger != "user_turn")):
        return None
    seen = f"It came {after_trigger(record.trigger)}" if record.trigger else "Nothing was seen to happen before it"
    if record.trigger == "client_upgrade" and earlier and earlier.details.client_version:
        seen += f", from {earlier.details.client_version} to {case.call.details.client_version}"
    return " ".join(f"{capitalised(sentence)}." for sentence in (seen, *observed))


def evidence(case: Case, diagnosis: Diagnosis | None) -> Iterator[str]:
    """What else bears on it: further causes, what the API said, and how far the prompt can be trusted."""
    record, call, earlier, details = case.record, case.call, case.against, case.call.details
    for other in case.others:
        if not (diagnosis and other == diagnosis.second):
            yield f"Also{', inferred' if other.inferred else ''}: {label(other.cause, other.kind, other.path)}."
    if details.error:
        yield f"There was {details.error}." if details.error.startswith(NO_USAGE) else f"Error: {details.error}"
    if record.bleed_from:
        yield f"It read a prefix that only another tenant had sent, in {record.bleed_from}."
    if record.cause is None:
        return
    if details.diagnosis in ENTRIES:
        yield f"The API's own diagnostics say: {label(details.diagnosis, None, None)}."
    if record.cause in ("unexplained", "evicted") and earlier and earlier.ts and call.ts:
        yield f"The request that it follows started {span(call.ts - earlier.ts)} earlier."
    if record.cause == "unexplained" and details.tier == "batch":
        yield "In a batch, hits are best effort."
    if call.prompt is None and record.outcome == "miss":
        yield CAPTURE_HINT
    elif call.prompt and any(block.data is None for block in call.prompt.blocks):
        why = "Its prompt text has been pruned" if case.may_read_text else "Your database role may not read prompt text"
        yield f"{why}. Hashes and sizes remain."
    if call.prompt and details.reshaped:
        yield _RESHAPED
