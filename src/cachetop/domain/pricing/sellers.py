"""Whose price list applies to a call, and what its region adds. One seller's price is never another's."""

import re
from datetime import UTC, datetime

HOSTS = frozenset({"aws", "azure", "vertex", "openrouter"})
"""The sellers of other makers' models that `Provider` has a name for."""

_SELLER_OF_PROVIDER = {"bedrock": "aws", "azure": "azure", "vertex": "vertex", "openrouter": "openrouter"}
_SELLER_OF_PREFIX = {
    "azure_ai": "azure", "vertex_ai": "vertex", "together_ai": "together", "fireworks_ai": "fireworks",
    **_SELLER_OF_PROVIDER,
    **{name: name for name in ("groq", "cerebras", "novita", "baseten", "deepinfra", "nebius", "sambanova", "ollama")},
}  # fmt: skip
"""As in `azure_ai/deepseek-v4-pro`, which is how LiteLLM and many agents address a model."""
_UNLISTED_SELLERS = re.compile(
    r"(?:^|\.)(deepinfra\.com|aliyuncs\.com|huggingface\.co|together\.ai|siliconflow\.(?:cn|com)|nebius\.(?:ai|com)"
    r"|sambanova\.ai|hyperbolic\.xyz|chutes\.ai|volces\.com|api\.nvidia\.com|friendli\.ai|parasail\.io|venice\.ai"
    r"|ollama\.com|baidubce\.com|scaleway\.ai|inference\.wandb\.ai)$"
)
_REGIONAL_VERTEX = re.compile(r"(?!global-)[\w-]+-aiplatform\.googleapis\.com|aiplatform\.\w+\.rep\.googleapis\.com")
_REGIONAL_OPENAI = ("eu.api.openai.com", "us.api.openai.com")
_VERSION = re.compile(r"(claude|gpt|gemini)-(?:[a-z]+-)?(\d\d?)(?:[-.](\d)(?!\d))?")
_PREMIUM_FROM = {"claude": (4, 5), "gpt": (5, 4), "gemini": (3, 0)}
_GEMINI_AT_ONE_PRICE = re.compile(r"preview|live|tts|transcribe")
_GEMINI_PREMIUM_SINCE = datetime(2026, 7, 1, tzinfo=UTC).timestamp()


def unlisted_seller(host: str) -> str | None:
    """The seller at this host, if it is one for which there is no price list."""
    found = _UNLISTED_SELLERS.search(host)
    return found[1].split(".")[-2] if found else None


def seller_of(provider: str, vendor: str | None, host: str, model: str) -> str | None:
    """Who billed the call. None where nothing shows that it was anyone but the model's maker."""
    prefix, slash, _ = model.lower().partition("/")
    named = _SELLER_OF_PREFIX.get(prefix) if slash else None
    return vendor or _SELLER_OF_PROVIDER.get(provider) or unlisted_seller(host) or named


def is_regional(provider: str, model: str, host: str, location: str | None = None) -> bool:
    """Whether the call went to a regional endpoint, for a model of a generation that costs more there.

    `model` is spelled as the caller addressed it: on Bedrock, its prefix picks the endpoint.
    """
    version = _VERSION.search(model)
    if not version or (int(version[2]), int(version[3] or 0)) < _PREMIUM_FROM[version[1]]:
        return False
    if version[1] == "gpt":
        return host in _REGIONAL_OPENAI
    if provider == "bedrock":
        return "anthropic." in model and "global.anthropic." not in model
    return provider == "vertex" and (location != "global" if location else bool(_REGIONAL_VERTEX.fullmatch(host)))


def has_regional_rates(model: str, when: float) -> bool:
    """Whether a regional call cost more at that time. Of Gemini's, only the released text and image models do."""
    return "gemini" not in model or (when >= _GEMINI_PREMIUM_SINCE and not _GEMINI_AT_ONE_PRICE.search(model))
