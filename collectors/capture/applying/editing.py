"""Makes a plan's changes to one request, in their order."""

from collections.abc import Sequence
from typing import NamedTuple

from cachetop.changes.breakpoints import Breakpoints
from cachetop.changes.cache_key import SetCacheKey
from cachetop.changes.plan_file import Automatic
from cachetop.changes.tool_order import SortTools
from cachetop.collectors.capture.applying.marking import has_room, marked_pieces, request_members
from cachetop.collectors.capture.applying.outcomes import Outcome
from cachetop.collectors.capture.applying.outline import Outline, Placed, is_claude
from cachetop.collectors.capture.applying.replay import Request
from cachetop.collectors.capture.applying.sorting import with_tools_sorted
from cachetop.collectors.capture.applying.splicing import Splice, setting, spelled, spliced
from cachetop.domain.prompts.layouts import LAYOUTS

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
    wanted, placed, members = own, outline.placed, dict[str, str | None]()
    unchanged = Outcome.NOTHING_TO_CHANGE
    for change in changes:
        if isinstance(change, SortTools):
            placed = _sorted(outline, placed, change)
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
    texts = {} if placed is outline.placed else {start: piece.text for piece, start, _ in placed}
    if wanted != own:
        texts |= marked_pieces(outline, placed, own, wanted)
        members |= request_members(outline, wanted)
    splices = [
        Splice(start, start + len(piece.text), texts[start])
        for piece, start, _ in outline.placed
        if texts.get(start, piece.text) != piece.text
    ]
    splices += [
        setting(outline.spans, outline.end, name, value)
        for name, value in members.items()
        if value != outline.spelling(name)
    ]
    original, sent = _as_replayed(outline, placed, own, wanted, members.get(_KEY))
    if not splices:
        return Edited(unchanged, None, original, sent)
    return Edited(Outcome.EDITED, spliced(outline.text, splices).encode("latin-1"), original, sent)


def _sorted(outline: Outline, placed: list[Placed], change: SortTools) -> list[Placed]:
    names = LAYOUTS[outline.api].tools
    return [
        Placed(with_tools_sorted(piece, outline.api, change) if piece.name in names else piece, start, first)
        for piece, start, first in placed[: len(names)]
    ] + placed[len(names) :]


def _as_replayed(
    outline: Outline, placed: list[Placed], own: Breakpoints, wanted: Breakpoints, new_key: str | None
) -> tuple[Request, Request]:
    """The request without the changes, and with them."""
    key, is_implicit = outline.spelling(_KEY), outline.is_implicit

    def request(pieces: list[Placed], breakpoints: Breakpoints, key: str | None) -> Request:
        digests = [digest for piece, _, _ in pieces for digest in piece.digests]
        weights = [weight for piece, _, _ in pieces for weight in piece.weights]
        if outline.cache == "unmarked":
            return Request(f"{outline.model} {key}", digests, weights, None, len(digests))
        lookback = len(digests) if is_implicit and outline.last in breakpoints else 1
        lookback = _CLAUDE_LOOKBACK if outline.cache == "claude" else lookback
        return Request(f"{outline.model} {key}", digests, weights, breakpoints, lookback)

    return request(outline.placed, own, key), request(placed, wanted, new_key or key)
