"""OpenTelemetry log records, and the events in which programs report a call to a model."""

from collections.abc import Iterator

from cachetop.collectors.apis.base import as_object, dig, label, milliseconds, objects
from cachetop.collectors.formats.common.base import Context, Format, Record
from cachetop.collectors.formats.common.surroundings import Surroundings
from cachetop.collectors.formats.traces.otel import any_value, attributes_of
from cachetop.collectors.formats.traces.otel_span import AGENT_EVENTS, NO_SERVICE, Span, call_of, has_counts
from cachetop.domain.calls.records import Call

SIGNS = ("resourceLogs", "resource_logs")
_CONVENTIONAL = frozenset(
    {"gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt", "ai.usage.inputTokens"}
)
_TIMES = ("timeUnixNano", "time_unix_nano", "observedTimeUnixNano", "observed_time_unix_nano")
_RESOURCE, _TRACE = "resource_attributes", "otel.trace_id"


def records_in(batch: Record) -> Iterator[Record]:
    """Each log record of an OTLP batch as a line of a structured log, which any format may then read."""
    for resource in objects(batch.get(SIGNS[0]) or batch.get(SIGNS[1])):
        shared = attributes_of(dig(resource, "resource", "attributes"))
        for scope in objects(resource.get("scopeLogs") or resource.get("scope_logs")):
            for entry in objects(scope.get("logRecords") or scope.get("log_records")):
                stamp = next((entry[name] for name in _TIMES if entry.get(name) not in (None, 0, "0")), None)
                line = {"timestamp": stamp, "event.name": entry.get("eventName") or entry.get("event_name")}
                line[_TRACE] = entry.get("traceId") or entry.get("trace_id")
                line |= attributes_of(entry.get("attributes"))
                yield Record.of(shared | line | {_RESOURCE: shared, "body": any_value(entry.get("body"))})


def read(record: Record, context: Context) -> list[Call] | None:
    name = str(record.get("event.name"))
    if name not in AGENT_EVENTS and _CONVENTIONAL.isdisjoint(record.members) and "gen_ai" not in record:
        return None
    attributes = attributes_of({key: value for key, value in record.whole().items() if key != _RESOURCE})
    if name not in AGENT_EVENTS and not has_counts(attributes):
        return None
    around, duration_ms = Surroundings(record), milliseconds(attributes.get("duration_ms"))
    started = around.start(context, duration_ms, None)
    span = Span(
        trace=label(record.get(_TRACE)) or "",
        library=name[:80],
        name=name,
        start=started,
        end=started + duration_ms / 1000 if started and duration_ms else None,
        failed=bool(attributes.get("error.type")),
        attributes={"gen_ai.request.model": attributes.get("model")} | attributes,
        resource=as_object(record.get(_RESOURCE)),
    )
    call = call_of(span, record, context)
    if call is None:
        return None
    if not call.service and not (service := around.service()[0] or "").startswith(NO_SERVICE):
        call.service = service or None
    call.session = call.session or around.named("session")
    return [call]


FORMAT = Format("OpenTelemetry events", read, signs=_CONVENTIONAL | {"event.name", "gen_ai"})
