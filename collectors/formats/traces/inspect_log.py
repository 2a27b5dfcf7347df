"""The model events in Inspect's JSON logs. Its `.eval` archives can be turned into those with `inspect log convert`."""

from cachetop.collectors.apis.base import Response, as_object, dig, label, milliseconds
from cachetop.collectors.apis.counts import read_counts
from cachetop.collectors.apis.endpoints import provider_named
from cachetop.collectors.formats.common.base import Context, Format, Record
from cachetop.collectors.formats.common.calls import Envelope, make_call
from cachetop.domain.calls.records import Call


def read(record: Record, context: Context) -> list[Call] | None:
    if record.get("event") != "model" or "output" not in record or "usage" in record:
        return None
    output = as_object(record.get("output"))
    if not output.get("usage") or record.get("cache") == "read":  # That is Inspect's own store of responses.
        return []
    maker, _, model = (label(record.get("model")) or "").partition("/")
    response = Response(
        api="chat",
        id=label(dig(record.child("call").get("response"), "id") or record.get("uuid")),
        model=label(output.get("model")),
    )
    envelope = Envelope(
        started=record.time("timestamp"),
        duration_ms=milliseconds(output.get("time"), 1000),
        provider=provider_named(maker),
        model=model or None,
    )
    # Whether its input includes the cached tokens differs by version and provider, and its total tells.
    return [make_call(response.billed(read_counts(output["usage"], "inclusive")), envelope, record, context)]


FORMAT = Format("Inspect", read, signs={"event"})
