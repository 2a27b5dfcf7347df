"""Reads spans as a tree, since the spans above a call often repeat or sum its usage.

A span is left out where this source has shown a call below it. Each call also names its span and the one above it, so
that the history can do the same for those that come first, from elsewhere or after a restart.
"""

from msgspec import Struct
from msgspec.structs import replace

from cachetop.collectors.formats.common.base import Context, Record, read_each, remember
from cachetop.collectors.formats.traces.otel_span import Span, call_of
from cachetop.domain.calls.records import Call

_MEMORY = "span tree"
_SPANS_KEPT = 500
_DEEPEST = 64


def read_spans(spans: list[Span], record: Record, context: Context) -> list[Call]:
    """The calls in the spans of one record. Their relatives may stand in earlier or later records."""
    family = _Family(**context.memory.setdefault(_MEMORY, {"above": {}, "within": {}}))
    family.parents = {span.id: span.parent for span in spans}
    family.most = _SPANS_KEPT + len(spans)

    def read_span(span: Span) -> list[Call]:
        call = call_of(span, record, context, has_calls_below=span.id in family.above)
        return [call] if family.admit(span, call) and call else []

    try:
        return read_each("span", sorted(spans, key=family.depth, reverse=True), read_span, context)
    finally:
        for known in (family.above, family.within):
            for old in list(known)[:-_SPANS_KEPT] if len(known) > 2 * _SPANS_KEPT else ():
                del known[old]


class _Family(Struct):
    """A child ends first, so it is usually exported first."""

    above: dict[str, bool]
    """Spans with a call somewhere below them, and whether one of those calls has usage."""
    within: dict[str, str]
    """For a span, the nearest one at or above it that has been given out as a call."""
    parents: dict[str, str | None] = {}
    """Of the spans in this record."""
    most: int = _SPANS_KEPT

    def depth(self, span: Span) -> int:
        return len(self._ancestors(span))

    def admit(self, span: Span, call: Call | None) -> bool:
        """Whether the span's call is new. Every span must pass through here, children first."""
        below, usage = self.above.get(span.id), call and call.usage
        if span.parent and (call or below is not None):
            remember(self.above, span.parent, bool(usage or below or self.above.get(span.parent)), self.most)
        if below or (below is not None and not usage):
            return False
        covering = next((self.within[above] for above in self._ancestors(span) if above in self.within), None)
        if nearest := span.id if call else covering:
            remember(self.within, span.id, nearest, self.most)
        if call and span.id:
            lineage = {"sums": span.id, "trace": span.trace or span.id, "parent": covering or span.parent or ""}
            call.witnesses = (replace(call.witnesses[0], **lineage),)
        return True

    def _ancestors(self, span: Span) -> list[str]:
        found: list[str] = []
        parent = span.parent
        while parent and len(found) < _DEEPEST:
            found.append(parent)
            parent = self.parents.get(parent)
        return found
