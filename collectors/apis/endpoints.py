"""What a URL and a model's name say about who served a call. The query and any password are never kept."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from cachetop.domain.records import Provider

if TYPE_CHECKING:
    from cachetop.domain.layouts import Api

_HOSTS: tuple[tuple[str, Provider], ...] = (
    (r"anthropic\.com", "anthropic"),
    (r"bedrock[\w.-]*\.(?:amazonaws\.com|api\.aws)", "bedrock"),
    (r"[\w-]*aiplatform[\w.]*\.googleapis\.com", "vertex"),
    (r"googleapis\.com", "google"),
    (r"openai\.com|chatgpt\.com", "openai"),
    (r"(?:openai|cognitiveservices|ai)\.azure\.com", "azure"),
    (r"deepseek\.com", "deepseek"),
    (r"openrouter\.ai", "openrouter"),
    # Vendors whose caches we have no rules for, but who are not the user's own server either.
    (r"(?:x|z|mistral|together|fireworks|moonshot|cerebras|perplexity)\.ai|together\.xyz", "unknown"),
    (r"(?:groq|cohere|deepinfra|aliyuncs)\.com|huggingface\.co|minimax\.io", "unknown"),
)
_MODELS: tuple[tuple[str, Provider], ...] = (
    (r"^arn:aws|(?:^|[./])(?:anthropic\.claude|amazon\.nova)", "bedrock"),
    (r"claude.*@", "vertex"),
    (r"claude", "anthropic"),
    (r"(?:^|[/:])(?:gpt-(?!oss)|chatgpt|codex|o\d(?:-|$))", "openai"),
    (r"gemini", "google"),
    (r"^deepseek-(?:chat|reasoner|v\d)", "deepseek"),
)
# As LiteLLM and OpenTelemetry spell them. "openai" is left out: it names any server that speaks that API.
_NAMES: tuple[tuple[str, Provider], ...] = (
    (r"bedrock|^aws$", "bedrock"),
    (r"vertex", "vertex"),
    (r"^az", "azure"),
    (r"gemini|gen_ai", "google"),
    (r"deepseek", "deepseek"),
    (r"openrouter", "openrouter"),
    (r"vllm|sglang|llama", "self-hosted"),
)
_PATHS: tuple[tuple[str, "Api"], ...] = (
    (
        r"/v1/messages$|/invoke(?:-with-response-stream)?$|(?<!count-tokens):(?:stream)?rawpredict$",
        "anthropic",
    ),
    (r"/completions$", "chat"),
    (r"/responses(?:/compact)?$", "responses"),
    (r":(?:stream)?generatecontent$", "gemini"),
    (r"/converse(?:-stream)?$", "converse"),
)
_LONGEST_URL = 4096
_NOT_BILLED = r"count[-_]?tokens|/input_tokens$|/embeddings$|embedcontents?$"


class Endpoint(Struct, frozen=True):
    host: str = ""
    provider: Provider | None = None
    """None for a host that is no vendor's."""
    api: "Api | None" = None
    model: str | None = None
    location: str | None = None
    """Vertex's region, or `global`."""
    generates: bool = True
    """False for token counting and embeddings."""


@lru_cache(maxsize=256)
def endpoint_of(url: str | None) -> Endpoint:
    if not url or len(url) > _LONGEST_URL:
        return Endpoint()
    try:
        parts = urlsplit(url if "//" in url or url.startswith("/") else f"//{url}")
        host, path = parts.hostname or "", unquote(parts.path).rstrip("/")
    except ValueError:
        return Endpoint()
    model = re.search(r"/model/(.+)/(?:converse|invoke)|/(?:models|deployments)/([^/:]+)", path)
    location = re.search(r"/locations/([^/]+)", path)
    vendors = (name for pattern, name in _HOSTS if re.search(rf"(?:^|\.)(?:{pattern})$", host))
    return Endpoint(
        host=host,
        provider=next(vendors, None),
        api=next((api for pattern, api in _PATHS if re.search(pattern, path.lower())), None),
        model=model and (model[1] or model[2]),
        location=location and location[1],
        generates=not re.search(_NOT_BILLED, path.lower()),
    )


@lru_cache(maxsize=256)
def maker_of(model: str | None) -> Provider | None:
    return next((name for pattern, name in _MODELS if re.search(pattern, (model or "").lower())), None)


def provider_named(name: str | None) -> Provider | None:
    return next((known for pattern, known in _NAMES if re.search(pattern, (name or "").lower())), None)


@lru_cache(maxsize=256)
def has_regional_premium(provider: Provider, model: str | None, location: str | None = None) -> bool:
    """From Claude 4.5 on, Bedrock and Vertex charge more off their global endpoints.

    `model` is spelled as the caller addressed it: on Bedrock, its prefix picks the endpoint.
    """
    version = re.search(r"claude-(?:[a-z]+-)?(\d\d?)(?:[-.](\d)(?!\d))?", model or "")
    if not model or not version or (int(version[1]), int(version[2] or 0)) < (4, 5):
        return False
    if provider == "bedrock":
        return "anthropic." in model and "global.anthropic." not in model
    return provider == "vertex" and location not in (None, "global")
