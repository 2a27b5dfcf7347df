"""The rows of Helicone's exports that have no response. Those that have one are read as any HTTP log's."""

from cachetop.collectors.apis.base import Response, label
from cachetop.collectors.apis.counts import read_counts
from cachetop.collectors.apis.detect import read_response
from cachetop.collectors.apis.endpoints import other_vendor_named, provider_named
from cachetop.collectors.formats.common.base import Context, Format, Record
from cachetop.collectors.formats.common.calls import Envelope, make_call
from cachetop.collectors.formats.common.surroundings import Surroundings
from cachetop.domain.calls.records import Call

_COUNTS = ("prompt_tokens", "completion_tokens", "prompt_cache_read_tokens", "prompt_cache_write_tokens")
_NO_REFERENCE = (None, "00000000-0000-0000-0000-000000000000")


def read(record: Record, context: Context) -> list[Call] | None:
    """Helicone takes the cached tokens out of `prompt_tokens`, whatever the provider."""
    if "prompt_tokens" not in record or "prompt_cache_read_tokens" not in record:
        return None
    if record.get("cache_reference_id") not in _NO_REFERENCE:
        return []  # It was answered from Helicone's own store of responses.
    if (body := read_response(record.get("response_body"))) and body.usage:
        return None
    model, seller = label(record.get("response_model") or record.get("model")), label(record.get("provider"))
    counts = read_counts({name: record.get(name) for name in _COUNTS}, "exclusive", model)
    if counts is None or not counts.usage.prompt + counts.usage.output:
        return None
    response = Response(api="chat", usage=counts.usage, id=label(record.get("request_id")), model=model)
    envelope = Envelope(
        duration_ms=Surroundings(record).length("duration"),
        url=label(record.get("target_url")),
        provider=provider_named(seller),
        vendor=other_vendor_named(seller),
    )
    return [make_call(response, envelope, record, context)]


FORMAT = Format("Helicone", read, signs={"request_created_at"})
