"""LiteLLM's StandardLoggingPayload. Its `messages` are not the bytes that were sent, so they are left out."""

import re

from cachetop.collectors.apis.base import Json, Response, as_object, dig, elapsed_ms, error_name, label
from cachetop.collectors.apis.detect import read_response
from cachetop.collectors.apis.endpoints import other_vendor_named, provider_named
from cachetop.collectors.formats.common.base import Context, Format, Record
from cachetop.collectors.formats.common.calls import Envelope, make_call
from cachetop.collectors.formats.common.surroundings import with_usual_labels
from cachetop.collectors.wire.servers import server_named
from cachetop.domain.calls.records import Call

_NOT_A_PROMPT = r"embed|image|speech|transcri|rerank|moderat|mcp|file|batch|count"


def read(record: Record, context: Context) -> list[Call] | None:
    if not ("custom_llm_provider" in record or "call_type" in record or "prompt_tokens" in record):
        return None
    # A `cache_hit` was answered from LiteLLM's own store of responses: no provider was called.
    if record.get("cache_hit") in (True, "True") or re.search(_NOT_A_PROMPT, label(record.get("call_type")) or ""):
        return []
    metadata, vendor = record.get("metadata"), label(record.get("custom_llm_provider"))
    model = (label(record.get("model")) or "").removeprefix(f"{vendor}/")
    response = _response(record, metadata)
    response.id = label(record.get("id") or record.get("request_id"))
    if response.model == record.get("model_group"):  # The proxy answers with the alias that was asked for.
        response.model = None
    started, first_token, ended = record.time("startTime"), record.time("completionStartTime"), record.time("endTime")
    envelope = Envelope(
        started=started,
        ttft_ms=elapsed_ms(started, first_token),
        duration_ms=elapsed_ms(started, ended),
        url=label(record.get("api_base")),
        provider=provider_named(vendor),
        server=server_named(vendor),
        vendor=other_vendor_named(vendor),
        model=model,
        service=label(dig(metadata, "user_api_key_alias") or dig(metadata, "user_api_key_team_alias")),
        session=label(record.get("session_id")) or _chosen_trace(record),
        tenant=label(record.get("end_user")),
        labels=with_usual_labels(_labels(record, metadata)),
    )
    return [make_call(response, envelope, record, context)]


def _response(record: Record, metadata: object) -> Response:
    """Of the places that may hold usage, the first with cache fields."""
    totals = {name: record.get(name) for name in ("prompt_tokens", "completion_tokens")}
    places = (
        as_object(record.get("response")),
        totals | as_object(dig(metadata, "usage_object")),
        totals | as_object(dig(record.get("hidden_params"), "usage_object")),
    )
    found = [response for response in map(read_response, places) if response]
    billed = [place for place in found if place.usage and place.usage.prompt + place.usage.output]
    response = max(billed, key=lambda place: bool(place.usage and place.usage.reported), default=Response(api="chat"))
    response.model = found[0].model
    if not billed or record.get("status") == "failure":
        error = error_name(dig(record.get("error_information"), "error_class"))
        response.note(error=error or "no usage in the payload")
    return response


def _labels(record: Record, metadata: object) -> Json:
    """The caller's own metadata, its tags of the form `name:value`, and the key's team."""
    tags = listed if isinstance(listed := record.get("request_tags"), list) else []
    pairs = (str(tag).partition(":") for tag in tags)
    labels: Json = {name.strip(): value.strip() for name, _, value in pairs if name != "User-Agent"}
    for name in ("requester_metadata", "spend_logs_metadata"):
        labels |= as_object(dig(metadata, name))
    return {"team": dig(metadata, "user_api_key_team_alias")} | labels


def _chosen_trace(record: Record) -> str | None:
    """`litellm_session_id` is logged as the trace id, which is otherwise a new UUID for each call."""
    trace = label(record.get("trace_id"))
    return None if trace is None or re.fullmatch(r"[0-9a-f-]{32,36}", trace) else trace


FORMAT = Format("LiteLLM", read, signs={"startTime"})
