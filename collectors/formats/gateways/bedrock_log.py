"""Bedrock's model invocation logs."""

from msgspec.structs import replace

from cachetop.collectors.apis.base import Response, as_object, label
from cachetop.collectors.apis.counts import read_counts
from cachetop.collectors.apis.detect import read_response
from cachetop.collectors.formats.common.base import Context, Format, Record
from cachetop.collectors.formats.common.calls import Envelope, make_call
from cachetop.collectors.formats.common.exchanges import request_body
from cachetop.collectors.formats.common.surroundings import with_usual_labels
from cachetop.domain.calls.records import Call, Usage


def read(record: Record, context: Context) -> list[Call] | None:
    if "modelId" not in record:
        return None
    sent, received = record.child("input"), record.child("output")
    error, model = label(record.get("errorCode")), label(record.get("modelId"))
    if "embed" in (model or "") or not (error or "inputTokenCount" in sent or "outputBodyJson" in received):
        return []
    # A body over 100 KB is left in S3, and then only the log's own counts are here.
    is_converse = str(record.get("operation")).startswith("Converse")
    response = read_response(received.get("outputBodyJson"))
    response = response or Response(api="converse" if is_converse else "anthropic")
    response.usage = _fuller(response.usage, _logged_usage(sent, received))
    response.id = response.id or label(record.get("requestId"))
    if response.usage is None or error:
        response.note(error=error or "no usage in the log")
    region = label(record.get("region"))
    envelope = Envelope(
        started=record.time("timestamp"),
        url=region and f"https://bedrock-runtime.{region}.amazonaws.com",
        provider="bedrock",
        model=model,
        request=request_body(sent.members.get("inputBodyJson")),
        labels=with_usual_labels(as_object(record.get("requestMetadata"))),
    )
    return [make_call(response, envelope, record.child("requestMetadata"), context)]


def _logged_usage(sent: Record, received: Record) -> Usage | None:
    counts = {name: sent.get(name) for name in ("cacheReadInputTokenCount", "cacheWriteInputTokenCount")}
    counts |= {"inputTokens": sent.get("inputTokenCount"), "outputTokens": received.get("outputTokenCount")}
    found = read_counts(counts, "exclusive")
    return found.usage if found and found.usage.prompt + found.usage.output else None


def _fuller(in_body: Usage | None, logged: Usage | None) -> Usage | None:
    """The body's counts have the split by TTL, but some have no cache fields."""
    if in_body is None or (logged and logged.reported and not in_body.reported):
        return logged
    return replace(in_body, output=max(in_body.output, logged.output)) if logged else in_body


FORMAT = Format("Bedrock invocation log", read, signs={"schemaType"})
