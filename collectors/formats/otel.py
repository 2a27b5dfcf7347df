"""OpenTelemetry spans, as OTLP JSON or as Python's console exporter prints them."""

from collections.abc import Iterator

from msgspec import Struct

from cachetop.collectors.apis.base import Json, as_object, dig, label, objects
from cachetop.collectors.formats.base import Context, Format, Record, read_each, remember
from cachetop.collectors.formats.otel_span import Span, call_of
from cachetop.domain.records import Call

NAME = "OpenTelemetry"
_SPANS_KEPT = 500
_DEEPEST = 64
_FAILED = (2, "STATUS_CODE_ERROR", "ERROR")


def read(record: Record, context: Context) -> list[Call] | None:
    if "resourceSpans" in record:
        spans = list(_otlp_spans(record.get("resourceSpans")))
    elif "spanId" in record and "startTimeUnixNano" in record:
        spans = [_otlp_span(record.whole(), {})]
    elif "attributes" in record and "start_time" in record and dig(record.get("context"), "span_id"):
        spans = [_console_span(record.whole())]
    else:
        return None
    family = _Family(**context.memory.setdefault(NAME, {"above": {}, "counted": {}}))
    family.parents = {span.id: span.parent for span in spans}

    def read_span(span: Span) -> list[Call]:
        call = call_of(span, record, context)
        return [call] if family.admit(span, call) and call else []

    return read_each("span", sorted(spans, key=family.depth, reverse=True), read_span, context)


class _Family(Struct):
    """Parents often repeat their children's usage. A child ends first, so it is usually exported first."""

    above: dict[str, bool]
    """Spans with a call somewhere below them, and whether one of those calls has usage."""
    counted: dict[str, bool]
    """Spans whose usage has been given out, by themselves or by an ancestor that came first."""
    parents: dict[str, str | None] = {}
    """Of the spans in this record."""

    def depth(self, span: Span) -> int:
        return len(self._ancestors(span))

    def admit(self, span: Span, call: Call | None) -> bool:
        """Whether the span's call is new. Every span must pass through here, children first."""
        below, is_billed = self.above.get(span.id), bool(call and call.usage)
        if span.parent and (call or below is not None):
            remember(self.above, span.parent, is_billed or bool(below or self.above.get(span.parent)), _SPANS_KEPT)
        if below or (below is not None and not is_billed):
            return False
        is_covered = any(ancestor in self.counted for ancestor in self._ancestors(span))
        if is_billed or is_covered:
            remember(self.counted, span.id, True, _SPANS_KEPT)
        return not is_covered

    def _ancestors(self, span: Span) -> list[str]:
        found: list[str] = []
        parent = span.parent
        while parent and len(found) < _DEEPEST:
            found.append(parent)
            parent = self.parents.get(parent)
        return found


def _otlp_spans(resources: object) -> Iterator[Span]:
    for resource in objects(resources):
        shared = _attributes(dig(resource, "resource", "attributes"))
        for scope in objects(resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans")):
            for span in objects(scope.get("spans")):
                yield _otlp_span(span, shared)


def _otlp_span(span: Json, shared: Json) -> Span:
    return Span(
        id=_span_id(span.get("traceId"), span.get("spanId")) or "",
        parent=_span_id(span.get("traceId"), span.get("parentSpanId")),
        start=span.get("startTimeUnixNano"),
        end=span.get("endTimeUnixNano"),
        failed=dig(span, "status", "code") in _FAILED,
        attributes=shared | _attributes(span.get("attributes")),
    )


def _console_span(span: Json) -> Span:
    trace = dig(span, "context", "trace_id")
    return Span(
        id=_span_id(trace, dig(span, "context", "span_id")) or "",
        parent=_span_id(trace, span.get("parent_id")),
        start=span.get("start_time"),
        end=span.get("end_time"),
        failed=dig(span, "status", "status_code") in _FAILED,
        attributes=as_object(dig(span, "resource", "attributes")) | as_object(span.get("attributes")),
    )


def _span_id(trace: object, span: object) -> str | None:
    trace, span = ((label(part) or "").removeprefix("0x") for part in (trace, span))
    return f"{trace[-8:]}-{span}" if span else None


def _attributes(pairs: object) -> Json:
    """OTLP wraps each value in an object that names its type."""
    return {str(pair.get("key")): next(iter(as_object(pair.get("value")).values()), None) for pair in objects(pairs)}


FORMAT = Format(NAME, read)
