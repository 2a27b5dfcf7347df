"""OpenTelemetry spans, as OTLP, Jaeger, Zipkin, Phoenix and Python's console exporter write them in JSON."""

from collections.abc import Iterator

from cachetop.collectors.apis.base import Json, as_object, dig, label, objects
from cachetop.collectors.formats.common.base import Context, Format, Record
from cachetop.collectors.formats.traces.otel_span import AGENT_EVENTS, Span, has_counts
from cachetop.collectors.formats.traces.span_tree import read_spans
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.records import Call

NAME = "OpenTelemetry"
_FAILED = (2, "STATUS_CODE_ERROR", "ERROR", "Error", "error")
_SPAN_IDS = ("span_id", "spanId", "spanID", "SpanId", "context.span_id", "trace.span_id", "id")
_TRACE_IDS = ("trace_id", "traceId", "traceID", "TraceId", "context.trace_id", "trace.trace_id")
_PARENTS = ("parent_id", "parent_span_id", "parentSpanId", "parentId", "ParentSpanId", "trace.parent_id")
_STARTS = ("start_time", "startTime", "start_time_unix_nano", "start_timestamp", "timestamp", "Timestamp")
_ENDS = ("end_time", "endTime", "end_time_unix_nano", "end_timestamp")
_ATTRIBUTES = ("attributes", "tags", "span_attributes", "SpanAttributes")
_RESOURCES = ("resource_attributes", "ResourceAttributes")
_NAMESPACES = ("gen_ai.", "llm.", "ai.", "openinference.")
_DEEPEST = 8


def read(record: Record, context: Context) -> list[Call] | None:
    if batches := next((name for name in ("resourceSpans", "resource_spans") if name in record), None):
        spans = list(_otlp_spans(record.get(batches)))
    elif "batches" in record and b"Spans" in bytes(record.members["batches"]):  # Tempo
        spans = list(_otlp_spans(record.get("batches")))
    elif "spanId" in record and "startTimeUnixNano" in record:
        spans = [_otlp_span(record.whole(), {})]
    elif "traceID" in record and "spans" in record:
        spans = list(_jaeger_spans(record.whole()))
    elif (span := _plain_span(record, context)) is not None:
        spans = [span]
    else:
        return None
    return read_spans(spans, record, context)


def attributes_of(pairs: object) -> Json:
    """Attributes by their dotted names, from OTLP's or Jaeger's list of pairs, or from nested objects."""
    if isinstance(pairs, dict):
        return dict(_flattened(pairs, "", _DEEPEST))
    return {str(pair.get("key")): any_value(pair.get("value")) for pair in objects(pairs)}


def any_value(value: object) -> object:
    """OTLP wraps each value in an object that names its type."""
    if not isinstance(value, dict):
        return value
    # Phoenix writes every type, and the unused ones as null.
    kind, inner = next(((kind, inner) for kind, inner in value.items() if inner is not None), ("", None))
    if kind in ("arrayValue", "array_value"):
        return [any_value(item) for item in objects(dig(inner, "values"))]
    return attributes_of(dig(inner, "values") or []) if kind in ("kvlistValue", "kvlist_value") else inner


def _flattened(members: Json, prefix: str, depth: int) -> Iterator[tuple[str, object]]:
    for name, value in members.items():
        if isinstance(value, dict) and depth:
            yield from _flattened(value, f"{prefix}{name}.", depth - 1)
        else:
            yield prefix + name, value


def _otlp_spans(resources: object) -> Iterator[Span]:
    for resource in objects(resources):
        shared = attributes_of(dig(resource, "resource", "attributes"))
        for scope in objects(_first(resource, ("scopeSpans", "scope_spans", "instrumentationLibrarySpans"))):
            for span in objects(scope.get("spans")):
                yield _otlp_span(span, shared, label(dig(scope, "scope", "name")) or "")


def _otlp_span(span: Json, resource: Json, library: str = "") -> Span:
    trace = _first(span, _TRACE_IDS)
    return Span(
        id=_span_id(trace, _first(span, _SPAN_IDS)) or "",
        parent=_span_id(trace, _first(span, _PARENTS)),
        trace=label(trace) or "",
        library=library,
        name=label(span.get("name")) or "",
        start=_first(span, ("startTimeUnixNano", *_STARTS)),
        end=_first(span, ("endTimeUnixNano", *_ENDS)),
        failed=dig(span, "status", "code") in _FAILED,
        attributes=attributes_of(span.get("attributes")),
        resource=resource,
    )


def _jaeger_spans(trace: Json) -> Iterator[Span]:
    for span in objects(trace.get("spans")):
        process = as_object(span.get("process") or dig(trace, "processes", str(span.get("processID"))))
        parents = [link.get("spanID") for link in objects(span.get("references")) if link.get("refType") == "CHILD_OF"]
        tags = attributes_of(span.get("tags"))
        yield Span(
            id=_span_id(trace["traceID"], span.get("spanID")) or "",
            parent=_span_id(trace["traceID"], parents[0] if parents else span.get("parentSpanID")),
            trace=label(trace["traceID"]) or "",
            library=label(tags.get("otel.scope.name")) or "",
            name=label(span.get("operationName")) or "",
            start=span.get("startTime"),
            end=_after(span.get("startTime"), span.get("duration")),
            failed=tags.get("error") is True or tags.get("otel.status_code") in _FAILED,
            attributes=tags,
            resource={"service.name": process.get("serviceName")} | attributes_of(process.get("tags")),
        )


def _plain_span(record: Record, context: Context) -> Span | None:
    """One span as an object, with its attributes in a member or, as tables export them, beside its ids."""
    names = record.members.keys()
    # A log line may carry the ids of the current span. Only a span has a parent, or a name, an end and attributes.
    is_whole = "name" in names and not names.isdisjoint(_ATTRIBUTES) and not names.isdisjoint((*_ENDS, "duration"))
    if names.isdisjoint(_STARTS) or not (is_whole or not names.isdisjoint(_PARENTS)):
        return None
    has_context = "span_id" in record.child("context")
    if not has_context and names.isdisjoint(_TRACE_IDS):
        return None
    span = record.whole()
    span |= as_object(span.get("context"))
    inner = _first(span, _ATTRIBUTES)
    attributes = attributes_of(inner or {name.removeprefix("attributes."): value for name, value in span.items()})
    is_conventional = (
        any(name.startswith(_NAMESPACES) for name in attributes) or label(span.get("name")) in AGENT_EVENTS
    )
    if not (has_counts(attributes) or (is_whole and (has_context or is_conventional or NAME in context.formats))):
        return None
    trace, start = _first(span, _TRACE_IDS), _first(span, _STARTS)
    status = span.get("status_code") or dig(span, "status", "status_code") or dig(span, "status", "code")
    service = dig(span, "localEndpoint", "serviceName") or _first(span, ("service_name", "ServiceName"))
    resource = attributes_of(dig(span, "resource", "attributes") or _first(span, _RESOURCES))
    return Span(
        id=_span_id(trace, _first(span, _SPAN_IDS)) or "",
        parent=_span_id(trace, _first(span, _PARENTS) or dig(span, "parentSpanContext", "spanId")),
        trace=label(trace) or "",
        library=label(attributes.get("otel.scope.name")) or "",
        name=label(span.get("name")) or "",
        start=start,
        end=_first(span, _ENDS) or (_after(start, span.get("duration")) if isinstance(start, int) else None),
        failed=status in _FAILED or "error" in attributes,
        attributes={"openinference.span.kind": span.get("span_kind")} | attributes,
        resource={"service.name": service} | resource,
    )


def _after(start: object, microseconds: object) -> float | None:
    started = parse_time(start)
    return started + microseconds / 1e6 if started and isinstance(microseconds, int | float) else None


def _first(members: Json, names: tuple[str, ...]) -> object:
    return next(filter(None, map(members.get, names)), None)


def _span_id(trace: object, span: object) -> str | None:
    trace, span = ((label(part) or "").removeprefix("0x") for part in (trace, span))
    return f"{trace[-8:]}-{span}" if span else None


FORMAT = Format(NAME, read, signs={"resourceSpans", "resource_spans", "batches", "spanId", "context", *_TRACE_IDS})
