"""Recognises the self-hosted server that made a response."""

import re

from cachetop.collectors.wire.streams import Json

SERVERS = ("vllm", "sglang", "llama.cpp")
_VLLM_MEMBERS = frozenset({"prompt_logprobs", "prompt_token_ids", "kv_transfer_params"})
_LLAMA_BUILD = re.compile(r"b\d+-\w+")


def server_of(body: Json) -> str | None:
    """One of `SERVERS`, where the body of a Chat completion shows it."""
    choices, fingerprint = body.get("choices"), str(body.get("system_fingerprint"))
    if _has(body.get("timings"), "prompt_n") or _LLAMA_BUILD.fullmatch(fingerprint):
        return "llama.cpp"
    first = choices[0] if isinstance(choices, list) and choices else None
    if _has(first, "matched_stop") or _has(body.get("metadata"), "weight_version"):
        return "sglang"
    return "vllm" if fingerprint.startswith("vllm") or not _VLLM_MEMBERS.isdisjoint(body) else None


def server_named(name: object) -> str | None:
    """One of `SERVERS`, where a header or a log names it, as LiteLLM's `hosted_vllm` does."""
    word = str(name).lower().rpartition("_")[2]
    return word if word in SERVERS else None


def _has(holder: object, name: str) -> bool:
    return isinstance(holder, dict) and name in holder
