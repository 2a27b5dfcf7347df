"""What collectors report: one `Call` for each request to a model."""

from typing import Literal

from msgspec import Struct

from cachetop.domain.calls.witness import Witness
from cachetop.domain.prompts.prompt import Prompt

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
    write_12h: int = 0
    """The part of `write` billed at the twelve-hour rate."""

    @property
    def prompt(self) -> int:
        return self.uncached + self.read + self.write

    @property
    def cached(self) -> int:
        return self.read + self.write

    @property
    def long_write(self) -> int:
        """The part of `write` billed for the longer of its cache's two TTLs."""
        return self.write_1h + self.write_12h


class Pass(Struct, frozen=True, gc=False):
    """One entry of `usage.iterations`."""

    kind: str
    usage: Usage
    model: str | None = None
    refused: bool = False
    """Its model declined before any output, at no charge."""


class ShownRates(Struct, frozen=True, array_like=True, gc=False):
    """Dollars a token, as the bills of a call's route had shown them by then. None is not shown yet."""

    input: float
    read: float | None = None
    write: float | None = None
    output: float | None = None


class Media(Struct, frozen=True, array_like=True, gc=False):
    """The tokens of one modality other than text. They are part of the `Usage`, and may have rates of their own."""

    kind: str
    """`audio`, `image` or `video`."""
    input: int = 0
    read: int = 0
    """The part of `input` that was read from the cache."""
    output: int = 0


class Addition(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """Something that entered an agent's context since its previous call, as its transcript shows it."""

    kind: str
    """`user`, `tool_result`, `subagent`, `skill` or `attachment`."""
    name: str
    """Such as `Read`."""
    size: int
    """Bytes."""
    text: int = 0
    """The key of the text that completes the name, such as `src/app.py`, or 0."""


class Reasoning(Struct, frozen=True, array_like=True, gc=False):
    """What a model thought between one user message and the next."""

    start: int
    """The tokens of the prompt that came before the first of it."""
    tokens: int


class Details(Struct, frozen=True, omit_defaults=True, kw_only=True, gc=False):
    """What only some calls have. Stored as JSON, so fields may be added but never renamed."""

    # What changes the price.
    tier: str | None = None
    """Such as `batch`, `flex` or `priority`; None is standard."""
    fast: bool = False
    regional: bool = False
    """`inference_geo: us`, or a regional endpoint of Bedrock, Vertex or OpenAI."""
    gov_cloud: bool = False
    vendor: str | None = None
    """Whose price list applies, as genai-prices names it, where `Call.provider` has no name for it."""
    media: tuple[Media, ...] = ()
    unpriced: str | None = None
    """Why no list price applies, such as writes with a TTL that has no known rate."""
    billed_usd: float | None = None
    """What the biller itself says that the call cost, which may be 0. It wins over any list price."""
    billed_prompt_usd: float | None = None
    """The part of that for the prompt, where the biller says."""
    shown_rates: ShownRates | None = None
    refused: bool = False
    """The model declined before any output, so `billed_usd` is 0. Nothing shows that it left anything in the cache."""
    max_mode: bool = False
    """Cursor allowed the prompts of this row to be long enough for long-context rates."""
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
    events: tuple[str, ...] = ()
    """Other things that happened, each named as a `Trigger`."""
    cleared: bool = False
    """The agent emptied its context on purpose, so this call starts afresh."""
    settings: tuple[tuple[str, str], ...] = ()
    """Request parameters that a source gives without the body, such as `effort`, sorted by name."""
    additions: tuple[Addition, ...] = ()
    earlier_reasoning: Reasoning | None = None
    """On the first call after a user message, that of the turn before."""

    # Who made the call.
    agent: str | None = None
    """The coding agent, such as `Claude Code`, whose user cannot edit the request."""
    subagent: str | None = None
    """The kind or id of the subagent."""
    side_call: bool = False
    """A title, a summary or a router's question, which is no turn of the conversation."""
    finished: bool = False
    """It is a subagent's final answer, so nothing will read its prefix again."""
    framework: str | None = None
    """The import name of the library that built the request, such as `langchain` or `pydantic_ai`."""

    # How far the source can be trusted.
    reshaped: bool = False
    """The prompt is a logger's version of the request, without breakpoints, and not the bytes that were sent."""
    placeholder_output: bool = False
    """The output count is the stream's opening one, not the bill's."""
    uncounted: Usage | None = None
    """An estimate of the tokens that were billed and that the source does not give, as when a stream has no usage."""
    summed_calls: int | None = None
    """Set where the usage is a total over several requests: how many, or 0 where that is unknown."""

    # How it was captured.
    error: str | None = None
    call_site: str | None = None
    """`file:line` of the code that made the call."""
    server: str | None = None
    """`vllm`, `sglang` or `llama.cpp`, where the record shows it."""

    # What a server of one's own says.
    prefill_ms: float | None = None
    """How long it took over the tokens that it did not read."""
    reasoned: bool = False
    """The reply began with reasoning."""


NO_DETAILS = Details()


Ending = Literal["compacted", "cleared", "closed"]
"""Why a conversation's cached context is of no more use. A closed session may still be resumed."""


class SessionNames(Struct, frozen=True, omit_defaults=True, kw_only=True, gc=False):
    """What an agent's log says of a session. A later reading fills in or replaces what an earlier one gave."""

    session: str
    title: str | None = None
    agent: str | None = None
    branch: str | None = None
    """Text, as the title is."""
    parent: str | None = None
    """The session that started this one as a subagent."""
    first_prompt: str | None = None
    """It becomes the title of a session that has none."""
    ending: Ending | None = None
    ended_after: str | None = None
    """The id of the last call before the `ending`. A later turn puts the ending in the past."""
    reread_at: float | None = None
    """When the agent last sent the conversation again in a call that it logs no bill for, such as a recap."""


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
    """The URL's host, with its port if it is self-hosted, then a space and any workspace or upstream."""
    prompt: Prompt | None = None
    details: Details = NO_DETAILS
    labels: dict[str, str] = {}
    """Such as `release` and `host`, within the limits in `labels`. The tenant stands apart, in `tenant`."""
    witnesses: tuple[Witness, ...] = ()
    """The records that tell of it, from the user's end to the provider's. An agent's own log need not name itself."""
    order: tuple[int, int] = (0, 0)
    """Its place in the replay. Collectors leave it alone."""


def position_of(ts: float) -> int:
    """A start time as the first part of `Call.order`, in microseconds."""
    return round(ts * 1_000_000)
