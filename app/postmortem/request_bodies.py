"""A request body that was never billed, as a call, for `diff` and `expect_stable`."""

from cachetop.collectors.apis.endpoints import maker_of
from cachetop.domain.calls.records import Call, Provider
from cachetop.domain.prompts.layouts import Api
from cachetop.domain.prompts.prompt import Prompt

_USUAL_PROVIDER: dict[Api, Provider] = {"anthropic": "anthropic", "converse": "bedrock", "gemini": "google"}


def unbilled_call(name: str, prompt: Prompt, api: Api, model: str | None = None) -> Call:
    """A call with no usage, whose provider is taken from its model or else its API."""
    model = prompt.model or model
    provider = "bedrock" if api == "converse" else maker_of(model) or _USUAL_PROVIDER.get(api, "unknown")
    return Call(id=name, usage=None, provider=provider, model=model, prompt=prompt)
