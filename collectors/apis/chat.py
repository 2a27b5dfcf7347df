"""OpenAI Chat Completions, also as DeepSeek, OpenRouter, LiteLLM and self-hosted servers speak it."""

import re

from msgspec import Struct

from cachetop.collectors.apis.base import (
    Count,
    Json,
    Response,
    as_object,
    checked,
    dig,
    inclusive_usage,
    label,
    objects,
    tier,
)
from cachetop.collectors.apis.responses import diagnosis_of
from cachetop.domain.records import Details, Provider, Usage

_OBJECTS = ("chat.completion", "chat.completion.chunk", "text_completion")
_VLLM_MEMBERS = frozenset({"prompt_logprobs", "prompt_token_ids", "kv_transfer_params"})


class _Writes(Struct):
    ephemeral_1h_input_tokens: Count = None


class _PromptDetails(Struct):
    cached_tokens: Count = None
    cache_write_tokens: Count = None
    cache_creation_tokens: Count = None
    cache_creation_token_details: _Writes | None = None


class _ServerTools(Struct):
    web_search_requests: Count = None


class _Bill(Struct):
    prompt_tokens: Count = None
    completion_tokens: Count = None
    prompt_tokens_details: _PromptDetails | None = None
    prompt_cache_hit_tokens: Count = None
    # LiteLLM passes these on from Anthropic.
    cache_read_input_tokens: Count = None
    cache_creation_input_tokens: Count = None
    server_tool_use: _ServerTools | None = None
    speed: str | None = None
    inference_geo: str | None = None

    def usage(self, reused: int | None) -> Usage:
        details = self.prompt_tokens_details or _PromptDetails()
        split = details.cache_creation_token_details or _Writes()
        return inclusive_usage(
            self.prompt_tokens,
            _largest(details.cached_tokens, self.prompt_cache_hit_tokens, self.cache_read_input_tokens, reused),
            _largest(details.cache_write_tokens, details.cache_creation_tokens, self.cache_creation_input_tokens),
            self.completion_tokens,
            split.ephemeral_1h_input_tokens,
        )


class _Timings(Struct):
    """llama.cpp's own figures."""

    cache_n: Count = None


def _largest(*spellings: int | None) -> int | None:
    return max((count for count in spellings if count is not None), default=None)


def is_body(body: Json) -> bool:
    return body.get("object") in _OBJECTS


def is_usage(usage: Json) -> bool:
    others = ("completion_tokens", "prompt_tokens_details", "prompt_cache_hit_tokens")
    return "prompt_tokens" in usage and any(name in usage for name in others)


def is_event(event: Json) -> bool:
    return is_body(event) or "choices" in event


def read_body(body: Json) -> Response:
    bill = checked(body.get("usage") or {}, _Bill)
    reused = checked(as_object(body.get("timings")), _Timings).cache_n
    searches = (bill.server_tool_use or _ServerTools()).web_search_requests or 0
    provider = _provider(body, bill)
    return Response(
        api="chat",
        usage=bill.usage(reused) if body.get("usage") else None,
        id=label(body.get("id")),
        model=label(body.get("model")),
        created=body.get("created"),
        provider=provider,
        upstream=label(body.get("provider")),
        details=Details(
            tier=tier(body.get("service_tier") or dig(body, "usage", "service_tier")),
            fast=bill.speed == "fast",
            regional=bill.inference_geo == "us",
            web_searches=searches,
            server_tools=searches > 0,
            diagnosis=diagnosis_of(body),
            server=_server(body),
        ),
    )


def read_events(events: list[Json]) -> Response:
    """Usage comes in the last chunk, or as a running total in each."""
    stated = {name: value for chunk in events for name, value in chunk.items() if value}
    return read_body(events[0] | stated)


def _provider(body: Json, bill: _Bill) -> Provider | None:
    if "provider" in body and str(body.get("id")).startswith("gen-"):
        return "openrouter"
    return "deepseek" if bill.prompt_cache_hit_tokens is not None else None


def _server(body: Json) -> str | None:
    choice = next(iter(objects(body.get("choices"))), {})
    fingerprint = label(body.get("system_fingerprint")) or ""
    if dig(body, "timings", "prompt_n") is not None or re.fullmatch(r"b\d+-\w+", fingerprint):
        return "llama.cpp"
    if "matched_stop" in choice or dig(body, "metadata", "weight_version"):
        return "sglang"
    if fingerprint.startswith("vllm") or not _VLLM_MEMBERS.isdisjoint(body):
        return "vllm"
    return None
