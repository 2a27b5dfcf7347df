"""OpenAI Chat Completions, also as DeepSeek, OpenRouter, LiteLLM and self-hosted servers speak it."""

from cachetop.collectors.apis.base import Json, Response, as_object, dig, label, milliseconds, objects, tier
from cachetop.collectors.apis.counts import read_counts
from cachetop.collectors.apis.responses import diagnosis_of
from cachetop.collectors.wire import assembly
from cachetop.collectors.wire.servers import server_of
from cachetop.domain.calls.records import Details, Provider


def is_body(body: Json) -> bool:
    return body.get("object") in assembly.CHAT_OBJECTS


def is_usage(usage: Json) -> bool:
    others = ("completion_tokens", "prompt_tokens_details", "prompt_cache_hit_tokens", "cached_tokens")
    is_camel = "promptTokens" in usage and "completionTokens" in usage
    return is_camel or ("prompt_tokens" in usage and any(name in usage for name in others))


def read_body(body: Json) -> Response:
    usage, model = body.get("usage") or dig(body, "x_groq", "usage"), label(body.get("model"))
    bill = as_object(usage)
    if usage and (reused := dig(body, "timings", "cache_n")) is not None:  # llama.cpp's own figure
        usage = {"cached_tokens": reused} | bill
    response = Response(
        api="chat",
        id=label(body.get("id")),
        model=model,
        created=body.get("created"),
        provider=_provider(body, bill),
        upstream=label(body.get("provider")),
        details=Details(
            tier=tier(body.get("service_tier") or bill.get("service_tier")),
            # LiteLLM passes these two on from Anthropic.
            fast=bill.get("speed") == "fast",
            regional=bill.get("inference_geo") == "us",
            diagnosis=diagnosis_of(body),
        ),
    )
    if server := server_of(body):
        prefill_ms = milliseconds(dig(body, "timings", "prompt_ms"))
        response.note(server=server, prefill_ms=prefill_ms, reasoned=_has_reasoning(body))
    return response.billed(read_counts(usage, model=model) if usage else None)


def read_events(events: list[Json]) -> Response:
    body = assembly.chat_completion(events)
    # Moonshot streams its usage inside the last choice.
    inner = next((choice["usage"] for choice in objects(body.get("choices")) if choice.get("usage")), None)
    response = read_body(body | {"usage": body.get("usage") or inner})
    if response.details.server:
        response.note(reasoned=any(map(_has_reasoning, events)))
    return response


def _provider(body: Json, bill: Json) -> Provider | None:
    if "provider" in body and str(body.get("id")).startswith("gen-"):
        return "openrouter"
    return "deepseek" if bill.get("prompt_cache_hit_tokens") is not None else None


def _has_reasoning(body: Json) -> bool:
    """For a whole completion, or one chunk of a stream."""
    messages = (as_object(choice.get("message") or choice.get("delta")) for choice in objects(body.get("choices")))
    return any(message.get("reasoning_content") or message.get("reasoning") for message in messages)
