"""What every API's response is reduced to."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import astuple, replace

from cachetop.collectors.apis.counts import Counts
from cachetop.domain.calls.error_kinds import kind_of_error
from cachetop.domain.calls.records import MAX_TOKENS, NO_DETAILS, Details, Provider, Usage

if TYPE_CHECKING:
    from cachetop.domain.prompts.layouts import Api

T = TypeVar("T")
Json = dict[str, Any]
Tokens = Annotated[int, Meta(ge=0, le=MAX_TOKENS)]
Count = Tokens | None

_LONGEST_LABEL = 300
_STANDARD_TIERS = frozenset(
    {"", "standard", "default", "auto", "on_demand", "unspecified", "traffic_type_unspecified", "not_available", "none"}
)


class Response(Struct, kw_only=True):
    """What a response says of its call, whatever the API."""

    api: "Api"
    usage: Usage | None = None
    id: str | None = None
    model: str | None = None
    details: Details = NO_DETAILS
    created: object = None
    """The server's own stamp, as it was written."""
    ttft_ms: float | None = None
    duration_ms: float | None = None
    provider: Provider | None = None
    """Set where the response's shape gives it away."""
    upstream: str | None = None
    content: Callable[[], object] | None = None
    """Gives the blocks that the model wrote."""
    counts: Counts | None = None
    """How `usage` was arrived at."""
    pending: bool = False
    """It runs in the background, and a later response with the same id has the usage."""
    background: bool = False
    omits_zeros: bool = False
    """Servers of this API leave a cache count out where it is 0."""

    def note(self, **details: Any) -> None:
        """Set these fields of `details`."""
        self.details = replace(self.details, **details)

    def billed(self, counts: Counts | None) -> "Response":
        """This response, with the usage and all else that the counts say."""
        if counts is not None:
            self.usage, self.counts = counts.usage, counts
            if counts.tier and not self.details.tier:
                self.note(tier=counts.tier)
            if counts.media or counts.unpriced:
                self.note(media=counts.media, unpriced=counts.unpriced)
            if counts.web_searches or counts.tool_input:
                searches = max(counts.web_searches, self.details.web_searches)
                self.note(web_searches=searches, server_tools=True)
        return self


def checked(value: object, shape: type[T]) -> T:
    """Raises `msgspec.ValidationError`, which names the field, for a count that cannot be one."""
    return msgspec.convert(value, shape, strict=False)


def stated_counts(usage: object, names: tuple[str, ...]) -> tuple[Count, ...]:
    """The counts under these names, in their order, with None for one that is missing. Raises as `checked` does."""
    return astuple(checked(usage or {}, _counts_named(names)))


def counts_in(usage: object, names: tuple[str, ...]) -> list[int]:
    """`stated_counts`, for a log in which a missing count is 0."""
    return [count or 0 for count in stated_counts(usage, names)]


@cache
def _counts_named(names: tuple[str, ...]) -> type[Struct]:
    return msgspec.defstruct("Counts", [(name, Count, None) for name in names])


def exclusive_usage(uncached: int | None, read: int | None, write: int | None, output: int | None) -> Usage:
    """The usage for an input count that leaves out the cached tokens."""
    return Usage(uncached or 0, read or 0, write or 0, output or 0)


def inclusive_usage(prompt: int | None, read: int | None, write: int | None, output: int | None) -> Usage:
    """Disjoint counts, from an input count that includes the cached tokens."""
    reported = read is not None or write is not None
    prompt, read, write = prompt or 0, read or 0, write or 0
    # A part larger than the whole shows that a gateway passed on Anthropic's count, which excludes them.
    if max(read, write) <= prompt:
        write = min(write, prompt - read)  # OpenRouter has reported the same tokens as read and as written.
        prompt -= read + write
    return Usage(prompt, read, write, output or 0, reported=reported)


def label(value: object) -> str | None:
    """A name or an id. Anything else is unknown, since it should not cost us the counts."""
    if isinstance(value, str):
        return value[:_LONGEST_LABEL] or None
    return str(value)[:_LONGEST_LABEL] if type(value) is int else None


def milliseconds(value: object, per_unit: float = 1) -> float | None:
    """A length of time. Negative figures stand for unknown, as in HAR."""
    if value is None:
        return None
    try:
        length = (value if type(value) is float else checked(value, float)) * per_unit
    except msgspec.ValidationError:
        return None
    return round(length, 3) if 0 <= length < 10**9 else None


def elapsed_ms(started: float | None, ended: float | None) -> float | None:
    """The time between two of a log's stamps, if it has both and they are in order."""
    return milliseconds(ended - started, 1000) if started and ended else None


def tier(value: object) -> str | None:
    """The service tier's name, or None for the standard one. A name that is new to us is kept, and is unpriced."""
    name = (label(value) or "").lower().removeprefix("service_tier_").removeprefix("on_demand_")
    return None if name in _STANDARD_TIERS else name[:40]


def dig(value: object, *keys: str) -> object:
    """The value under these nested keys, or None."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def as_object(value: object) -> Json:
    """The value if it is an object, else an empty one."""
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[Json]:
    """The objects in a list, and none for anything else."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def error_name(error: object) -> str | None:
    """The kind of an error. Its message is left out: that can quote the prompt or the key."""
    if not error:
        return None
    if isinstance(error, dict):
        named = as_object(error.get("error")) or error
        error = named.get("type") or named.get("status") or named.get("code")
    return kind_of_error(label(error) or "")
