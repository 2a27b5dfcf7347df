"""What a URL and a model's name say about who served a call. The query and any password are never kept."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from cachetop.collectors.apis.vendors import vendor_at, vendor_named
from cachetop.collectors.wire.paths import api_of, is_unbilled
from cachetop.domain.calls.records import Provider
from cachetop.domain.prompts.rules import OPENAI_NAME

if TYPE_CHECKING:
    from cachetop.domain.prompts.layouts import Api

_HOSTS: tuple[tuple[str, Provider], ...] = (
    (r"anthropic\.com", "anthropic"),
    (r"bedrock[\w.-]*\.(?:amazonaws\.com|api\.aws)", "bedrock"),
    (r"[\w-]*aiplatform[\w.]*\.googleapis\.com", "vertex"),
    (r"googleapis\.com", "google"),
    (r"openai\.com|chatgpt\.com", "openai"),
    (r"(?:openai|cognitiveservices|ai)\.azure\.com", "azure"),
    (r"deepseek\.com", "deepseek"),
    (r"openrouter\.ai", "openrouter"),
)
_MODELS: tuple[tuple[str, Provider], ...] = (
    (r"^arn:aws|(?:^|[./])(?:anthropic\.claude|amazon\.nova)", "bedrock"),
    (r"claude.*@", "vertex"),
    (r"claude", "anthropic"),
    (f"(?:^|[/:]){OPENAI_NAME}", "openai"),
    (r"gemini", "google"),
    (r"^deepseek-(?:chat|reasoner|v\d)", "deepseek"),
)
# As LiteLLM and OpenTelemetry spell them. "openai" is left out: it names any server that speaks that API.
_NAMES: tuple[tuple[str, Provider], ...] = (
    (r"bedrock|^aws$", "bedrock"),
    (r"vertex(?!\.agent)", "vertex"),
    (r"^az", "azure"),
    (r"gemini|gen_ai", "google"),
    (r"deepseek", "deepseek"),
    (r"openrouter", "openrouter"),
    (r"vllm|sglang|llama", "self-hosted"),
)
_LONGEST_URL = 4096


class Endpoint(Struct, frozen=True):
    host: str = ""
    address: str = ""
    """With its port."""
    provider: Provider | None = None
    """None for a host that is no vendor's."""
    vendor: str | None = None
    """Set for a vendor that `Provider` has no name for."""
    api: "Api | None" = None
    model: str | None = None
    location: str | None = None
    """Vertex's region, or `global`."""
    generates: bool = True
    """False for token counting and embeddings."""


@lru_cache(maxsize=256)
def endpoint_of(url: str | None) -> Endpoint:
    """What a URL, a host or a path says. Nothing is known of one that cannot be read."""
    if not url or len(url) > _LONGEST_URL:
        return Endpoint()
    try:
        parts = urlsplit(url if "//" in url or url.startswith("/") else f"//{url}")
        host, path = parts.hostname or "", unquote(parts.path).rstrip("/")
    except ValueError:
        return Endpoint()
    model = re.search(r"/model/(.+)/(?:converse|invoke)|/(?:models|deployments)/([^/:]+)", path)
    location = re.search(r"/locations/([^/]+)", path)
    provider = next((name for pattern, name in _HOSTS if re.search(rf"(?:^|\.)(?:{pattern})$", host)), None)
    vendor = None if provider else vendor_at(host, path)
    return Endpoint(
        host=host,
        address=parts.netloc.rpartition("@")[2],
        provider=("azure" if vendor == "azure" else "unknown") if vendor else provider,
        vendor=vendor,
        api=api_of(path),
        model=model and (model[1] or model[2]),
        location=location and location[1],
        generates=not is_unbilled(path),
    )


@lru_cache(maxsize=256)
def maker_of(model: str | None) -> Provider | None:
    """The provider that a model's name points to."""
    return next((name for pattern, name in _MODELS if re.search(pattern, (model or "").lower())), None)


@lru_cache(maxsize=64)
def provider_named(name: str | None) -> Provider | None:
    """The provider that a log names, where the name settles it."""
    return next((known for pattern, known in _NAMES if re.search(pattern, (name or "").lower())), None)


def other_vendor_named(name: str | None) -> str | None:
    """The vendor that a log names, where it is none of those that `Provider` lists."""
    if not name or provider_named(name) or re.search("openai|anthropic|google|gcp", name.lower()):
        return None
    return vendor_named(name.partition(".")[0])
