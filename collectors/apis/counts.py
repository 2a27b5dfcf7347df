"""Reads a usage object of any spelling into disjoint counts, and says what it could not settle."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from msgspec import Struct, ValidationError, convert

from cachetop.collectors.apis.count_names import MEDIA, MEDIA_MEANINGS, Meaning, Path, meanings_of, tier_among, words_of
from cachetop.collectors.apis.stated_cost import StatedCost, stated_cost
from cachetop.domain.calls.records import MAX_TOKENS, Media, Usage

InputKind = Literal["inclusive", "exclusive", "unknown"]
"""Whether an input count includes the cached tokens."""

_DEEPEST = 3
_LONG_CONTEXT = 200_000
_LISTED_BY = ("modality", "ttl")
_LISTED_COUNTS = ("tokenCount", "token_count", "tokens", "inputTokens")


class Counts(Struct, kw_only=True):
    """A usage object as it was read, with the evidence that later steps may weigh."""

    usage: Usage
    stated_input: int
    input_kind: InputKind
    """An unknown input is taken as inclusive where the cached tokens fit into it."""
    total_is_inclusive: bool = False
    """The stated total is the input and the output alone."""
    has_writes: bool = True
    has_ttl: bool = False
    """The object splits its writes by TTL, rightly or not."""
    requests: int = 1
    """How many requests the object says that it sums."""
    web_searches: int = 0
    tool_input: int = 0
    media: tuple[Media, ...] = ()
    unpriced: str | None = None
    tier: str | None = None
    stated: StatedCost | None = None
    warnings: tuple[str, ...] = ()


def read_counts(usage: object, input_kind: InputKind | None = None, model: str | None = None) -> Counts | None:
    """None where the object counts no input. With no `input_kind`, the members' spelling gives it.

    Raises `ValidationError`, which names the member, for a count that cannot be one.
    """
    if not isinstance(usage, dict):
        raise ValidationError("usage is not an object")
    leaves = _leaves(usage, (), {})
    found: dict[Meaning, int] = {}
    paths: dict[Meaning, Path] = {}
    warnings = []
    for path, meaning in meanings_of(names := tuple(leaves)):
        value = leaves[path]
        count = value if type(value) is int and 0 <= value <= MAX_TOKENS else _count(value, path, meaning)
        if meaning == "not_understood":
            if count or _is_unknown_tier(path, value):
                warnings.append(f"the usage member `{'.'.join(path)[:80]}` is not understood, and is left out")
        elif count is None:
            continue
        elif count > found.get(meaning, -1):  # Gateways repeat a count under several names, and leave some at 0.
            found[meaning], paths[meaning] = count, path
        elif meaning == "input" and len(path) > 1 and count < found[meaning]:
            found.setdefault("uncached", count)  # The provider's own count, kept beside a library's inclusive one.
    if "input" not in found and "uncached" not in found:
        return None
    if "text_read" in found or "read_over_200k" in found:
        found["read"] = _whole_read(found)
    kind = input_kind or _kind_by_spelling(paths.get("input"), paths.get("read") or paths.get("write"), model)
    counts = _disjoint(found, "inclusive" if "uncached" in found and not input_kind else kind, model, warnings)
    if found.get("other_write"):
        counts.unpriced = f"cache writes in `{'.'.join(paths['other_write'])[:80]}`"
    if found.get("extra_output"):
        counts.unpriced = f"`{'.'.join(paths['extra_output'])[:80]}`"
    if counts.tool_input:
        warnings.append(f"the tokens in `{'.'.join(paths['tool_input'])[:80]}` are not counted")
    if any(map(found.get, MEDIA_MEANINGS)):
        media = (Media(kind, *(found.get(name, 0) for name in meanings)) for kind, meanings in MEDIA.items())
        counts.media = tuple(part for part in media if part.input or part.read or part.output)
    counts.warnings, counts.tier = tuple(warnings), tier_among(names)
    if "cost" in usage or "cost_in_usd_ticks" in usage:
        counts.stated = stated_cost(usage)
    return counts


def _whole_read(found: dict[Meaning, int]) -> int:
    """The reads, where some are counted by modality or by size."""
    read = found.get("read", 0)
    if read <= _LONG_CONTEXT:  # LangSmith stops the plain count there in Python, and lets it run on in JavaScript.
        read += found.get("read_over_200k", 0)
    return max(read, found.get("text_read", 0) + sum(found.get(name, 0) for _, name, _ in MEDIA.values()))


def _leaves(members: dict[str, object], above: Path, found: dict[Path, object]) -> dict[Path, object]:
    for name, value in members.items():
        if type(value) is int:
            found[*above, name] = value
        elif type(value) is dict and value:
            if len(above) < _DEEPEST:
                _leaves(value, (*above, name), found)
        elif type(value) is list and value:
            found.update(_listed(value, (*above, name)))
        elif value is not None and (value not in ({}, []) or name.endswith(("_tokens", "Tokens"))):
            found[*above, name] = value
    return found


def _listed(items: list[object], path: Path) -> Iterator[tuple[Path, object]]:
    """Gemini lists counts by modality, and Bedrock by TTL."""
    for item in items:
        if isinstance(item, dict) and (by := next((item[name] for name in _LISTED_BY if name in item), None)):
            count = next((item[name] for name in _LISTED_COUNTS if item.get(name) is not None), 0)
            yield (*path, str(by)), count


def _count(value: object, path: Path, meaning: Meaning) -> int | None:
    """None for text or a flag under a name that does not speak of tokens, such as `prompt` or `cached`."""
    speaks_of_tokens = "token" in ".".join(path).lower()
    if isinstance(value, str) and meaning in ("input", "output", "total") and not speaks_of_tokens:
        return None
    try:
        count = convert(value, int, strict=False)
    except ValidationError:
        count = -1
    if 0 <= count <= MAX_TOKENS:
        return count
    if meaning not in ("not_understood", "requests", "total") and speaks_of_tokens:
        raise ValidationError(f"`{'.'.join(path)[:80]}` is not a count of tokens")
    return None


def _is_unknown_tier(path: Path, value: object) -> bool:
    return "tier" in words_of(path[-1]) and value not in ("", "standard", "default", 0)


@lru_cache(maxsize=256)
def _kind_by_spelling(input_path: Path | None, path: Path | None, model: str | None) -> InputKind:
    """Going by the names of the input and of a cached count, each API's habit."""
    if path is None or input_path is None or "prompt" in words_of(input_path[-1]):
        return "inclusive"
    words = words_of(path[-1])
    if len(path) > len(input_path) and words_of(path[-2])[:1] in (("input",), ("prompt",)):
        return "inclusive"
    if "cached" in words:  # The Vercel AI SDK 5 passes on each provider's own input count.
        is_open = "claude" in model if model else path[-1] == "cachedInputTokens"
        return "unknown" if is_open else "inclusive"
    return "exclusive" if words[0] == "cache" and words[2:3] == ("input",) else "unknown"


def _disjoint(found: dict[Meaning, int], kind: InputKind, model: str | None, warnings: list[str]) -> Counts:
    get = found.get
    hour, half_day, other = get("write_1h", 0), get("write_12h", 0), get("other_write", 0)
    by_ttl = get("short_write", 0) + hour + half_day + other
    has_ttl = "short_write" in found or "write_1h" in found or "write_12h" in found or "other_write" in found
    # LangChain sets the writes to 0 where it gives them by TTL.
    read, write, stated = get("read", 0), get("write") or by_ttl, get("input", get("uncached", 0))
    output = get("output", 0) + get("thoughts", 0) + get("extra_output", 0)
    reasoning, total = get("reasoning", 0), get("total", 0) - get("tool_input", 0)
    outputs = (output, output + reasoning, get("output", 0))
    total_is_inclusive = total > 0 and total - stated in outputs

    if (
        "input" not in found
        or max(read, write) > stated
        or (read + write > stated and kind == "unknown")
        or (read and get("uncached") == stated)
        or (read + write and not total_is_inclusive and total - stated - read - write in outputs)
    ):
        kind = "exclusive"
    uncached = stated
    if kind != "exclusive":
        write = min(write, stated - read)  # OpenRouter has reported the same tokens as read and as written.
        uncached -= read + write

    billed = total - uncached - read - write
    if reasoning > output:  # It cannot be a part of the output, whatever the total says.
        output += reasoning
    elif total > 0 and billed in outputs:
        output = billed
    elif total_is_inclusive and total - stated == output + reasoning:
        output += reasoning
    elif reasoning and total <= 0 and (model or "").startswith("grok"):
        warnings.append("xAI's Chat usage leaves reasoning out of the output: with no total, output may be too low")
    elif total > 0 and billed > output and "gemini" in (model or ""):
        output = billed  # Gemini's Chat endpoint shows its thoughts in the total alone.
    elif total > 0 and billed != output and not total_is_inclusive and total != output + stated + write:
        warnings.append("the usage's total is not the sum of its parts: the parts are counted, and the total is not")
    reported = "read" in found or "write" in found or has_ttl
    hour = min(hour, write)
    return Counts(
        usage=Usage(uncached, read, write, output, hour, reported, by_ttl == write > 0, min(half_day, write - hour)),
        stated_input=stated,
        input_kind=kind,
        total_is_inclusive=total_is_inclusive,
        has_writes="write" in found or has_ttl,
        has_ttl=has_ttl,
        requests=get("requests", 1),
        web_searches=get("web_searches", 0),
        tool_input=get("tool_input", 0),
    )
