"""The post-mortem of a request that has no bill, for `diff` and `expect_stable`."""

from collections.abc import Sequence

from msgspec.structs import replace

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import Finding, Verdict
from cachetop.domain.causes.changes import content_findings, identity_findings
from cachetop.domain.causes.loss import Comparison, left_in_cache, prefix_usage
from cachetop.domain.judge.working import Working
from cachetop.domain.matching.baseline import as_changed
from cachetop.domain.pricing.prices import wasted
from cachetop.domain.prompts.rules import rules_for
from cachetop.explain.advice.case import Case
from cachetop.explain.advice.causes import subject
from cachetop.explain.postmortem.load import postmortem_of
from cachetop.explain.postmortem.model import Postmortem
from cachetop.explain.wording import dollars
from cachetop.history.reading.results import JudgedCall
from cachetop.user_prices import load_prices
from cachetop.whatif.simulator.predicted_bills import BYTES_A_TOKEN, Predicted, predict_verdicts

_ESTIMATE = f"There is no bill, so tokens are estimated at {BYTES_A_TOKEN} bytes each."


def first_miss(calls: Sequence[Call]) -> Postmortem | None:
    """The post-mortem of the first of these requests that would miss, or None if none would."""
    for predicted in predict_verdicts(calls):
        if predicted.would_miss:
            against = predicted.working.verdict.against
            return _postmortem(predicted, next(call for call in calls if call.id == against))
    return None


def compare_requests(first: Call, second: Call) -> Postmortem:
    """Whether the second request would read what the first wrote and, if not, where they part."""
    written, read = predict_verdicts([first, second])
    reads_some = read.working.verdict.against and read.call.usage and read.call.usage.read
    return _postmortem(read, written.call) if read.would_miss or reads_some else _as_strangers(written, read)


def _as_strangers(written: Predicted, read: Predicted) -> Postmortem:
    """In a log, the second would be a cold start. Asked about these two, we say where they part."""
    old, new = written.call.prompt, read.call.prompt
    assert old is not None
    assert new is not None
    baseline, rules = as_changed(new, written.call, old), read.working.rules
    pair = Comparison(read.call, new, prefix_usage(read.call), baseline, rules)
    findings = (*identity_findings(read.call, written.call), *content_findings(pair))
    lost = min(left_in_cache(written.call, written.working.rules), read.call.usage.prompt if read.call.usage else 0)
    verdict = Verdict(outcome="miss", findings=findings, lost=max(1, lost)) if findings else read.working.verdict
    verdict = replace(verdict, against=written.call.id)
    return _postmortem(Predicted(read.call, Working(verdict, rules, baseline)), written.call)


def _postmortem(predicted: Predicted, against: Call) -> Postmortem:
    call, record = predicted.call, _record_of(predicted)
    case = Case(record, call, against, predicted.working)
    post = postmortem_of(case, None, 0)
    minimum = rules_for(call.provider, call.model).minimum
    notes, headline = [*post.evidence, _ESTIMATE], _headline(record, case.finding, against.id)
    if minimum and record.prompt < minimum:
        notes.append(f"This model caches nothing below {minimum:,} tokens: this shows what a longer prompt would do.")
        if not record.cause:
            headline = f"{record.id} repeats {against.id}'s prefix, which is too short to cache."
    return replace(post, headline=headline, evidence=tuple(notes), facts=(), read_stop=None)


def _headline(record: JudgedCall, finding: Finding | None, earlier: str) -> str:
    if finding is None:
        return f"{record.id} would read what {earlier} wrote: ~{record.read:,} of ~{record.prompt:,} tokens."
    cost = f"~{record.lost:,} cached tokens ({dollars(record.wasted, estimated=True)})"
    return f"{record.id} would miss what {earlier} wrote. {subject(finding)} would cost {cost}."


def _record_of(predicted: Predicted) -> JudgedCall:
    call, verdict, usage = predicted.call, predicted.working.verdict, predicted.call.usage
    assert usage is not None
    record = JudgedCall(
        seq=0, position=0, tie=0, id=call.id, ts=None, ttft_ms=None, provider=call.provider, model=call.model,
        service=None, session=None, uncached=usage.uncached, read=usage.read, write=usage.write, output=None,
        spend=None, outcome=verdict.outcome, cause=None, kind=None, path=None, place=None, offset=None,
        against=verdict.against, lost=0, estimated=True, inferred=False, wasted=0.0, entry=None, replaces=None,
        ttl=None, at_risk=None, bleed_from=None,
    )  # fmt: skip
    if not predicted.would_miss:
        return record
    first, rates = verdict.findings[0], load_prices().rates(call)
    return replace(
        record, outcome="miss", cause=first.cause, kind=first.kind, path=first.path, offset=first.offset,
        lost=verdict.lost, wasted=wasted(verdict.lost, usage, rates) if rates else None,
    )  # fmt: skip
