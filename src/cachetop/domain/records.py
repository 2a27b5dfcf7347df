"""What collectors report: one `Call` for each request to a model."""

from typing import Literal

from msgspec import Struct

from cachetop.domain.prompt import Prompt

MAX_TOKENS = 10**10
"""A count above this is a fault in the log, not a bill."""

Provider = Literal[
    "anthropic", "bedrock", "vertex", "openai", "azure", "google", "deepseek", "openrouter", "cursor",
    "self-hosted", "unknown",
]  # fmt: skip


class Usage(Struct, frozen=True, array_like=True, gc=False):
    """Four disjoint token counts. The prompt is the first three."""

    uncached: int = 0
    read: int = 0
    write: int = 0
    output: int = 0
    write_1h: int = 0
    """The part of `write` billed at the one-hour rate."""
    reported: bool = True
    """False where the source has no cache fields: then the whole prompt stands in `uncached`."""
    split: bool = False
    """The bill accounts for every written token by its TTL."""

    @property
    def prompt(self) -> int:
        return self.uncached + self.read + self.write

    @property
    def cached(self) -> int:
        return self.read + self.write


class Pass(Struct, frozen=True, gc=False):
    """One entry of `usage.iterations`."""

    kind: str
    usage: Usage
    model: str | None = None


class Details(Struct, frozen=True, omit_defaults=True, kw_only=True, gc=False):
    """What only some calls have. Stored as JSON, so fields may be added but never renamed."""

    # What changes the price.
    tier: str | None = None
    """`batch`, `flex` or `priority`; None is standard."""
    fast: bool = False
    regional: bool = False
    """`inference_geo: us`, or a regional Bedrock or Vertex endpoint."""
    web_searches: int = 0
    passes: tuple[Pass, ...] = ()
    """`usage.iterations` where there are several; `Call.usage` is their sum."""

    # What the response says about the cache.
    server_tools: bool = False
    """The server ran tools, so usage sums several passes over the prompt."""
    context_edited: bool = False
    diagnosis: str | None = None
    """The API's own reason for a miss, as the matching `cause`."""
    expires_at: float | None = None
    """The stated end of an explicit cache object."""

    # What a transcript says happened since the thread's previous call.
    compacted: bool = False
    tool_search: bool = False
    resumed: bool = False
    client_version: str | None = None
    """Set on every call, so that neighbours can be compared."""

    # How it was captured.
    error: str | None = None
    call_site: str | None = None
    """`file:line` of the code that made the call."""
    server: str | None = None
    """`vllm`, `sglang` or `llama.cpp`, where the response shows it."""


NO_DETAILS = Details()


class Call(Struct, kw_only=True, array_like=True, gc=False):
    """One request and its bill. Unknown values are None."""

    id: str
    """The response's id or, with `anonymous`, a hash of the record's content."""
    usage: Usage | None
    """None for an error with no usage."""
    anonymous: bool = False
    """The source gave no id. The store adds the occurrence number, so equal records stay apart."""
    restated: bool = False
    """The source repeats a call as it grows, so one id is one call whatever the counts."""
    ts: float | None = None
    """When the request started, in epoch seconds."""
    ttft_ms: float | None = None
    duration_ms: float | None = None
    provider: Provider = "unknown"
    model: str | None = None
    service: str | None = None
    session: str | None = None
    threads: tuple[str, ...] = ()
    """Lines of conversation that hold this call, where `session` is too coarse: one for each subagent."""
    tenant: str | None = None
    scope: str = ""
    """The URL's host, then a space and the workspace or upstream if there is one."""
    prompt: Prompt | None = None
    details: Details = NO_DETAILS
    order: tuple[int, int] = (0, 0)
    """Its place in the replay. Collectors leave it alone."""
