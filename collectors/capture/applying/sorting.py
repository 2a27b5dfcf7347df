"""Sorts a request's tools. Its markers keep their positions, and do not travel with a tool."""

from cachetop.changes.tool_order import SortTools
from cachetop.collectors.capture.applying.pieces import Piece, piece_at
from cachetop.collectors.capture.applying.splicing import (
    Splice,
    decoded,
    span_at,
    spans_in,
    spelled,
    spliced,
    with_value,
)
from cachetop.domain.prompts.layouts import Api, is_deferred

_MARKER = "cache_control"


def with_tools_sorted(piece: Piece, api: Api, change: SortTools) -> Piece:
    """The same piece where they are in order already."""
    if not piece.paths:
        return piece
    text = piece.text
    spans = spans_in(text, span_at(text, ("tools",) if api == "converse" else ()).value)[0]
    texts = [text[span.value : span.end] for span in spans]
    tools = decoded(f"[{','.join(texts)}]")
    if not all(isinstance(tool, dict) for tool in tools):
        raise ValueError("a tool is not an object")
    markers = {at: tool.pop(_MARKER) for at, tool in enumerate(tools) if _MARKER in tool}
    bare = {
        id(tool): with_value(texts[at], (_MARKER,), None) if at in markers else texts[at]
        for at, tool in enumerate(tools)
    }
    splices = []
    # A deferred tool is no block, so one that took the place of a block would shift the markers.
    for deferred in (False, True):
        slots = [at for at, tool in enumerate(tools) if "cachePoint" not in tool and is_deferred(tool) == deferred]
        for at, tool in zip(slots, change.edit([tools[at] for at in slots]), strict=True):
            if tool is not tools[at] and (tool != tools[at] or spelled(tool) != spelled(tools[at])):
                new = bare.get(id(tool)) or spelled(tool)
                new = with_value(new, (_MARKER,), spelled(markers[at])) if at in markers else new
                splices.append(Splice(spans[at].value, spans[at].end, new))
    return piece_at(spliced(text, splices), 0, api, piece.name) if splices else piece
