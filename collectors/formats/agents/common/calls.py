"""What the readers of agents' logs share in making a call, and in saying what they could not read."""

import re
from typing import Any

from msgspec.json import encode
from msgspec.structs import replace

from cachetop.collectors.apis.base import Json, label
from cachetop.collectors.apis.endpoints import maker_of, other_vendor_named, provider_named
from cachetop.collectors.formats.agents.common.names import release_label
from cachetop.collectors.formats.common.base import Context
from cachetop.domain.calls.records import Call, Details, Usage
from cachetop.domain.prompts.jsontext import Bytes

_COUNT = re.compile(rb'"(?:(?:input|prompt)_?(?:token|other)\w*|cache_?read\w*|input)"\s*:\s*[1-9]', re.IGNORECASE)
_LONGEST_KIND = 40
_UNPAIRED_KEPT = 32
"""One report follows the other closely, and only parallel subagents can log calls in between."""


def agent_call(
    call_id: str, usage: Usage, model: str | None, details: Details, seller: object = None, **fields: Any
) -> Call:
    """A call that its log may repeat as it grows, with these other `fields` of `Call`.

    Unless they name its provider, that is the `seller` that the log names, or else the model's maker. The prices of a
    seller that is none of the providers apply, and not the maker's.
    """
    fields["provider"] = fields.get("provider") or provider_named(label(seller)) or maker_of(model) or "unknown"
    if vendor := other_vendor_named(label(seller)):
        details = replace(details, vendor=vendor)
    labels = release_label(details.client_version)
    return Call(id=call_id, restated=True, usage=usage, model=model, details=details, labels=labels, **fields)


def with_reasoning(output: int, reasoning: int | None, beyond_prompt: int | None, model: str | None) -> int:
    """The billed output, for a log that counts reasoning within it or apart, by provider and version.

    `beyond_prompt` is what the log's total leaves after the prompt. With no total, only Gemini's stands apart.
    """
    is_apart = maker_of(model) == "google" if beyond_prompt is None else beyond_prompt > output
    return output + (reasoning or 0) if is_apart else output


def is_second_report(kind: str, counts: list[int], unpaired: list[list[object]]) -> bool:
    """For a log that tells of a call in two kinds of record, in either order, with only the counts in common."""
    for report in unpaired:
        if report[0] != kind and report[1:] == counts:
            unpaired.remove(report)
            return True
    unpaired[:] = [*unpaired[1 - _UNPAIRED_KEPT :], [kind, *counts]]
    return False


def warn_of_counts(agent: str, kind: object, data: Bytes, context: Context) -> bool:
    """Names a kind of record that the reader takes for no call, if it holds token counts. Says whether it does."""
    if found := _COUNT.search(data) is not None:
        context.warn(f"{agent}'s records of the kind `{str(kind)[:_LONGEST_KIND]}` hold usage that is not counted")
    return found


def warn_of_unread_answer(agent: str, kind: str, message: Json, context: Context) -> None:
    """`warn_of_counts`, for an answer that gave no call. Its content may quote counts, so that is left out."""
    warn_of_counts(agent, kind, encode(message | {"content": None}), context)


def warn_if_newer(agent: str, version: object, known: int, context: Context) -> None:
    """For a log that states the version of its format, whose first number rises when its meaning changes."""
    major = re.match(r"\d{1,9}", label(version) or "")
    if major and int(major[0]) > known:
        context.warn(
            f"{agent} wrote this in version {major[0]} of its format, and cachetop knows version {known}, "
            "so calls may be missing or miscounted"
        )
