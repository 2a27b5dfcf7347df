"""The post-mortem of a request that has no bill, for `diff` and `expect_stable`."""

from msgspec.structs import replace

from cachetop.app.postmortem.load import Case
from cachetop.app.postmortem.model import Postmortem
from cachetop.app.postmortem.sentences import subject
from cachetop.app.wording import dollars
from cachetop.collectors.apis.endpoints import maker_of
from cachetop.domain.baseline import Baseline
from cachetop.domain.layouts import Api
from cachetop.domain.prices import wasted
from cachetop.domain.prompt import Prompt
from cachetop.domain.records import Call, Provider
from cachetop.domain.rules import rules_for
from cachetop.store.pricing import load_prices
from cachetop.store.results import Record
from cachetop.whatif.foresight import BYTES_A_TOKEN, Foreseen

_USUAL_PROVIDER: dict[Api, Provider] = {"anthropic": "anthropic", "converse": "bedrock", "gemini": "google"}
_ESTIMATE = f"There is no bill, so tokens are estimated at {BYTES_A_TOKEN} bytes each."


def unbilled_call(name: str, prompt: Prompt, api: Api, model: str | None = None) -> Call:
    model = prompt.model or model
    provider = "bedrock" if api == "converse" else maker_of(model) or _USUAL_PROVIDER.get(api, "unknown")
    return Call(id=name, usage=None, provider=provider, model=model, prompt=prompt)


def foreseen_postmortem(foreseen: Foreseen, against: Call, baseline: Baseline | None = None) -> Postmortem:
    """`baseline` stands in where the shadow cache relates the two requests in no way."""
    call, verdict = foreseen.call, foreseen.verdict
    record = _record_of(foreseen)
    case = Case(record, call, against, verdict.findings)
    case.rules = foreseen.rules
    case.look_back(foreseen.earlier)
    case.baseline = baseline or case.baseline
    post = case.postmortem(None, 0)
    minimum = rules_for(call.provider, call.model).minimum
    notes, headline = [*post.evidence, _ESTIMATE], _headline(record, against.id)
    if minimum and record.prompt < minimum:
        notes.append(f"This model caches nothing below {minimum:,} tokens: this shows what a longer prompt would do.")
        if not record.cause:
            headline = f"{record.id} repeats {against.id}'s prefix, which is too short to cache."
    return replace(post, headline=headline, evidence=tuple(notes), facts=())


def _headline(record: Record, earlier: str) -> str:
    if record.cause is None:
        return f"{record.id} would read what {earlier} wrote: ~{record.read:,} of ~{record.prompt:,} tokens."
    cost = f"~{record.lost:,} cached tokens ({dollars(record.wasted, estimated=True)})"
    why = subject(record.cause, record.kind, record.path)
    return f"{record.id} would miss what {earlier} wrote. {why} would cost {cost}."


def _record_of(foreseen: Foreseen) -> Record:
    call, verdict = foreseen.call, foreseen.verdict
    assert call.usage is not None
    first = verdict.findings[0] if foreseen.would_miss else None
    lost = verdict.lost if first else 0
    rates = load_prices()[0].rates(call) if lost else None
    return Record(
        seq=0, position=0, tie=0, id=call.id, ts=None, ttft_ms=None, provider=call.provider, model=call.model,
        service=None, session=None, uncached=call.usage.uncached, read=call.usage.read, write=call.usage.write,
        output=None, spend=None, outcome="miss" if first else verdict.outcome, cause=first.cause if first else None,
        kind=first.kind if first else None, path=first.path if first else None, place=None,
        offset=first.offset if first else None, against=verdict.against, lost=lost, estimated=True, inferred=False,
        wasted=wasted(lost, call.usage, rates) if rates else None if lost else 0.0,
        entry=None, replaces=None, ttl=None, at_risk=None, bleed_from=None,
    )  # fmt: skip
