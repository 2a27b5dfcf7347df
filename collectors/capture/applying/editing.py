"""Makes a plan's changes to one request, in their order."""

from collections.abc import Sequence
from typing import NamedTuple

from cachetop.changes.breakpoints import Breakpoints
from cachetop.changes.cache_key import SetCacheKey
from cachetop.changes.plan_file import Automatic
from cachetop.changes.tool_order import SortTools
from cachetop.collectors.capture.applying.marking import has_room, marked_pieces, request_members
from cachetop.collectors.capture.applying.outcomes import Outcome
from cachetop.collectors.capture.applying.outline import Outline, is_claude
from cachetop.collectors.capture.applying.parts import PREAMBLE, Parts
from cachetop.collectors.capture.applying.replay import Request
from cachetop.collectors.capture.applying.sorting import with_tools_sorted
from cachetop.collectors.capture.applying.splicing import Splice, setting, spelled, spliced_bytes
from cachetop.domain.prompts.layouts import LAYOUTS, Api

_CLAUDE_LOOKBACK = 20
_KEY = "prompt_cache_key"


class Edited(NamedTuple):
    outcome: Outcome
    body: bytes | None
    """None where the request stays as it is."""
    original: Request
    sent: Request


def edited(outline: Outline, changes: Sequence[Automatic]) -> Edited:
    """A change that does not fit the request is left out, and the others are still made."""
    own: Breakpoints = outline.breakpoints()
    wanted, parts, members = own, outline.parts, dict[str, str | None]()
    unchanged = Outcome.NOTHING_TO_CHANGE
    for change in changes:
        if isinstance(change, SortTools):
            parts = _sorted(parts, outline.api, change)
        elif isinstance(change, SetCacheKey):
            if outline.api in ("chat", "responses") and not is_claude(outline.model):
                members |= {name: spelled(value) for name, value in change.edit().items()}
        elif outline.cache != ("openai" if change.is_for_openai else "claude"):
            unchanged = Outcome.OTHER_CACHE
        elif outline.continues:  # A place is counted in the whole prompt, which only the server has.
            unchanged = Outcome.CONTINUES
        elif (asked := change.edit(outline.parts, wanted)) is not None and has_room(outline, own, asked):
            wanted = asked
        else:
            unchanged = Outcome.NO_ROOM
    texts = {at: piece.text for at, piece in enumerate(parts.pieces[:PREAMBLE])}
    if wanted != own:
        texts |= marked_pieces(outline, parts, own, wanted)
        members |= request_members(outline, wanted)
    splices = [
        Splice(outline.starts[at], outline.starts[at] + len(was), text)
        for at, text in texts.items()
        if text != (was := outline.parts.pieces[at].text)
    ]
    splices += [
        setting(outline.spans, outline.end, name, value)
        for name, value in members.items()
        if value != outline.spelling(name)
    ]
    original, sent = _as_replayed(outline, parts, own, wanted, members.get(_KEY))
    if not splices:
        return Edited(unchanged, None, original, sent)
    return Edited(Outcome.EDITED, spliced_bytes(outline.body, splices), original, sent)


def _sorted(parts: Parts, api: Api, change: SortTools) -> Parts:
    layout, head = LAYOUTS[api], parts.pieces[:PREAMBLE]
    new = [with_tools_sorted(piece, api, change) if piece.name in layout.tools else piece for piece in head]
    return parts if new == head else Parts(new + parts.pieces[PREAMBLE:], layout)


def _as_replayed(
    outline: Outline, parts: Parts, own: Breakpoints, wanted: Breakpoints, new_key: str | None
) -> tuple[Request, Request]:
    """The request without the changes, and with them."""
    key, digests, weights = outline.spelling(_KEY), parts.digests(), parts.weights()

    def request(digests: list[int], breakpoints: Breakpoints, key: str | None) -> Request:
        if outline.cache == "claude":
            lookback = _CLAUDE_LOOKBACK
        else:  # In explicit mode, OpenAI looks only at the request's own breakpoints.
            looks_back = outline.cache == "unmarked" or (outline.is_implicit and outline.last in breakpoints)
            lookback = len(digests) if looks_back else 1
        marks = None if outline.cache == "unmarked" else breakpoints
        return Request(f"{outline.model} {key}", digests, weights, marks, lookback)

    unsorted = digests if parts is outline.parts else outline.parts.digests()
    return request(unsorted, own, key), request(digests, wanted, new_key or key)
