"""A line of a batch's results, from Anthropic or OpenAI."""

from cachetop.collectors.apis.base import Response, dig, error_name, label
from cachetop.collectors.apis.detect import read_response
from cachetop.collectors.formats.common.base import Context, Format, Record
from cachetop.collectors.formats.common.calls import Envelope, make_call
from cachetop.domain.calls.records import Call, Details


def read(record: Record, context: Context) -> list[Call] | None:
    result = record.get("result")
    response = read_response(dig(result, "message") or dig(record.get("response"), "body"))
    if response is None:
        if dig(result, "type") not in ("errored", "canceled", "expired"):
            return None
        error = error_name(dig(result, "error")) or label(dig(result, "type"))
        response = Response(api="anthropic", provider="anthropic", details=Details(error=error))
    response.note(tier="batch")
    return [make_call(response, Envelope(), record, context)]


FORMAT = Format("batch results", read, signs={"custom_id"})
