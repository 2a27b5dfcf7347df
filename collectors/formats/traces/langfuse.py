"""Langfuse's traces and observations. Only a generation is a call."""

from cachetop.collectors.apis.base import Json, as_object, label, objects
from cachetop.collectors.apis.count_names import TIERS, meaning_of
from cachetop.collectors.apis.detect import parsed
from cachetop.collectors.formats.common.base import Context, Format, Record
from cachetop.collectors.formats.traces.otel_span import Span
from cachetop.collectors.formats.traces.span_tree import read_spans
from cachetop.domain.calls.records import Call

_KINDS = ("GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL")


def read(record: Record, context: Context) -> list[Call] | None:
    if "observations" in record:
        observations = [item for item in objects(record.get("observations")) if _is_observation(item)]
        trace = record.child("trace") if "trace" in record else record
    elif record.get("type") in _KINDS and _is_observation(whole := record.whole()):
        observations, trace = [whole], record
    else:
        return None
    shared = {name: trace.get(name) for name in ("sessionId", "session_id", "release", "environment")}
    spans = [_span(observation, shared, context) for observation in observations]
    return read_spans(spans, record, context) if spans else None


def _is_observation(members: Json) -> bool:
    has_start = "startTime" in members or "start_time" in members
    return members.get("type") in _KINDS and has_start and ("traceId" in members or "trace_id" in members)


def _span(observation: Json, trace: Json, context: Context) -> Span:
    """Its API spells names in camel case, and its exports in snake case."""
    stated = {name.replace("_", "").lower(): value for name, value in (trace | observation).items() if value}
    is_call = stated["type"] == "GENERATION"
    return Span(
        id=f"langfuse-{label(stated.get('id'))}",
        parent=f"langfuse-{label(stated['parentobservationid'])}" if "parentobservationid" in stated else None,
        trace=label(stated.get("traceid")) or "",
        start=stated.get("starttime"),
        end=stated.get("endtime"),
        failed=is_call and stated.get("level") == "ERROR",
        attributes={
            "gen_ai.request.model": stated.get("model") or stated.get("providedmodelname"),
            "session.id": stated.get("sessionid"),
            "release": stated.get("release"),
            "env": stated.get("environment"),
        },
        usage=_usage(stated, context) if is_call else {},
        input_kind="exclusive",
    )


def _usage(stated: Json, context: Context) -> Json:
    if details := as_object(parsed(stated.get("usagedetails"))):
        return _from_buckets(details)
    usage = as_object(parsed(stated.get("usage")))
    if (usage.get("unit") or stated.get("unit") or "TOKENS") != "TOKENS":
        context.warn("generations whose usage is in a unit other than tokens are not counted")
        return {}
    return usage or {"input": stated.get("prompttokens"), "output": stated.get("completiontokens")}


def _from_buckets(details: Json) -> Json:
    """Its kinds of usage do not overlap: `input` and `output` are what the other kinds have left."""
    counts = {name: count for name, count in details.items() if type(count) is int}
    if tier := next((name for name in TIERS if f"input_{name}" in counts), None):
        return _on_a_tier(counts, tier)
    if counts.get("total") == sum(count for name, count in counts.items() if name != "total"):
        # A modality or a size is no class of its own, so it goes back into the count that it was taken from.
        for name, count in counts.items():
            side = name.partition("_")[0]
            if name != side and side in ("input", "output") and side in counts and _is_a_part(name):
                details = details | {side: details[side] + count}
    has_reasoning = any(name.startswith("output_reasoning") for name in details)
    return {"total": sum(counts.values())} | details if has_reasoning else details


def _is_a_part(name: str) -> bool:
    return meaning_of((name,)) in (None, "audio_input", "audio_output", "image_input", "image_output", "video_input")


def _on_a_tier(counts: dict[str, int], tier: str) -> Json:
    """LangChain's count for a tier is all but the reads, or all but the reasoning, whatever is left in `input`."""
    read, write = (counts.get(f"input_{tier}_cache_{name}") for name in ("read", "creation"))
    output = counts.get(f"output_{tier}", counts.get("output", 0)) + counts.get(f"output_{tier}_reasoning", 0)
    cached = {tier: 0, f"{tier}_cache_read": read, f"{tier}_cache_creation": write, "audio": counts.get("input_audio")}
    return {
        "input": max(0, counts[f"input_{tier}"] - (write or 0)),
        "output": output,
        "input_token_details": cached,
        "output_audio": counts.get("output_audio"),
    }


FORMAT = Format("Langfuse", read, signs={"observations", "traceId", "trace_id"})
