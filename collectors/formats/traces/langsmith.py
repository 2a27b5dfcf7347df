"""LangSmith's runs. Only a run of type `llm` is a call: the others repeat or sum what is below them."""

from collections.abc import Iterator

from cachetop.collectors.apis.base import Json, as_object, dig, label, objects
from cachetop.collectors.formats.common.base import Context, Format, Record
from cachetop.collectors.formats.traces.otel_span import Span
from cachetop.collectors.formats.traces.span_tree import read_spans
from cachetop.domain.calls.records import Call

_KINDS = ("llm", "chain", "tool", "retriever", "embedding", "prompt", "parser")
_COUNTS = ("prompt_tokens", "completion_tokens", "prompt_token_details")
_DEEPEST = 64


def read(record: Record, context: Context) -> list[Call] | None:
    if record.get("run_type") not in _KINDS or not ("start_time" in record or "trace_id" in record):
        return None
    return read_spans(list(_spans(record.whole(), _DEEPEST)), record, context)


def _spans(run: Json, depth: int) -> Iterator[Span]:
    is_call, metadata = run.get("run_type") == "llm", as_object(dig(run, "extra", "metadata"))
    run_id, parent = label(run.get("id") or run.get("run_id")), label(run.get("parent_run_id"))
    yield Span(
        id=f"langsmith-{run_id}" if run_id else "",
        parent=parent and f"langsmith-{parent}",
        trace=label(run.get("trace_id")) or "",
        start=run.get("start_time"),
        end=run.get("end_time"),
        failed=is_call and bool(run.get("error")),
        attributes={
            "gen_ai.request.model": metadata.get("ls_model_name") or dig(run, "extra", "invocation_params", "model"),
            "gen_ai.response.model": dig(run, "outputs", "model"),
            "gen_ai.provider.name": metadata.get("ls_provider"),
            # The run's own `session_id` is its project.
            "session.id": metadata.get("thread_id") or metadata.get("session_id") or metadata.get("conversation_id"),
            "release": metadata.get("revision_id"),
        },
        usage=_usage(run, metadata) if is_call else {},
    )
    for child in objects(run.get("child_runs")) if depth else ():
        yield from _spans(child, depth - 1)


def _usage(run: Json, metadata: Json) -> Json:
    generation = dig(run, "outputs", "generations")
    while isinstance(generation, list):
        generation = next(iter(generation), None)
    places = (dig(generation, "message", "kwargs"), dig(generation, "message"), run.get("outputs"), metadata)
    stated = next(filter(None, (dig(place, "usage_metadata") for place in places)), None)
    stated = stated or dig(run, "outputs", "usage") or dig(run, "outputs", "llm_output", "token_usage")
    return as_object(stated or run.get("usage")) or {name: run.get(name) for name in _COUNTS}


FORMAT = Format("LangSmith", read, signs={"run_type"})
