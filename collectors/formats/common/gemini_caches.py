"""Gemini's explicit caches. Making one is billed as input, and only the object itself says when it ends."""

import re

from msgspec.structs import replace

from cachetop.collectors.apis.base import Response, Tokens, as_object, checked, dig, label
from cachetop.collectors.formats.common.base import Context, Record, remember
from cachetop.collectors.formats.common.calls import Envelope, make_call
from cachetop.collectors.times import parse_time
from cachetop.domain.calls.records import Call, Details, Usage

STORAGE = "Gemini also bills an explicit cache's storage by the hour, which is not counted"
_MEMORY = "gemini cache objects"
_OBJECTS_KEPT = 64
_NAMED = re.compile(rb'"cached_?[cC]ontent"\s*:\s*"[^"]*/([\w-]+)"')


def read_cache_object(body: object, envelope: Envelope, record: Record, context: Context) -> list[Call] | None:
    """The call that made this cache, or None for any other body. An update tells of the same call again."""
    made = as_object(body)
    name, expires_at = label(made.get("name")), parse_time(made.get("expireTime"))
    if name is None or expires_at is None or "cachedContents/" not in name:
        return None
    short = name.rpartition("/")[2]
    remember(context.memory.setdefault(_MEMORY, {}), short, expires_at, _OBJECTS_KEPT)
    context.warn(STORAGE)
    if not (tokens := checked(dig(made, "usageMetadata", "totalTokenCount") or 0, Tokens)):
        return []
    response = Response(
        api="gemini",
        usage=Usage(write=tokens),
        id=f"cachedContents/{short}",
        model=(label(made.get("model")) or "").rpartition("/")[2] or None,
        details=Details(side_call=True),
    )
    envelope.started, envelope.request = parse_time(made.get("createTime")) or envelope.started, None
    return [make_call(response, envelope, record, context)]


def note_expiry(call: Call, envelope: Envelope, context: Context) -> None:
    """Gives a call the end of any explicit cache that its request names."""
    named = _NAMED.search(envelope.request or b"") if _MEMORY in context.memory else None
    if named and (expires_at := context.memory[_MEMORY].get(named[1].decode())):
        call.details = replace(call.details, expires_at=expires_at)
