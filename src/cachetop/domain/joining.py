"""Requests that continue an earlier response by its id."""

from msgspec.structs import replace

from cachetop.domain.prompt import Marker, Prompt


def join_prompts(earlier: Prompt, later: Prompt) -> Prompt:
    """The whole prompt of a request that sent only its new messages."""
    head, head_markers = earlier.blocks[: earlier.messages_start], earlier.markers
    if later.messages_start:
        head, head_markers = later.blocks[: later.messages_start], ()
    elif earlier.automatic_ttl:
        head_markers = head_markers[:-1]
    history = earlier.blocks[earlier.messages_start :] + earlier.reply
    shift = len(head) + len(history) - later.messages_start
    blocks = head + history + later.blocks[later.messages_start :]
    moved = (Marker(m.end + shift, m.ttl) if m.end > later.messages_start else m for m in later.markers)
    return replace(
        later,
        blocks=blocks,
        digests=b"".join(block.digest for block in blocks),
        system_start=(later if later.messages_start else earlier).system_start,
        messages_start=len(head),
        markers=(*head_markers, *moved),
        params=earlier.params | later.params,
        continues=None,
    )
