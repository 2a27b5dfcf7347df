"""Rebuilds the whole prompt of a request that continues an earlier response by its id."""

from msgspec.structs import replace

from cachetop.domain.prompts.blocks import make_block
from cachetop.domain.prompts.long_prompts import messages_of
from cachetop.domain.prompts.prompt import MESSAGES, Block, Breakpoint, Prompt

_CONTENT_FEATURES = ("images", "citations")
_UNLOGGED_REPLY = (make_block({"type": "not logged"}, MESSAGES, "reply[0]", "assistant"),)
"""Stands for a response that the log holds no content of, so that the turns stay apart."""


def join_prompts(earlier: Prompt, later: Prompt) -> Prompt:
    """The whole prompt of a request that sent only its new messages. `earlier` is whole, and holds its reply."""
    own, before = later.blocks[: later.messages_start], earlier.blocks[: earlier.messages_start]
    head_breakpoints: tuple[Breakpoint, ...] = ()
    system_start, params = later.system_start, earlier.params | later.params
    if any(map(_is_input_item, earlier.blocks[-1:] + later.blocks[-1:])):
        # OpenAI carries over the items alone: not `instructions`, the tools or any parameter.
        head = own + tuple(filter(_is_input_item, before))
        params = {name: value for name, value in params.items() if name in later.params or name in _CONTENT_FEATURES}
    elif own:
        head = own
    else:
        head, system_start = before, earlier.system_start
        head_breakpoints = earlier.breakpoints[:-1] if earlier.automatic_ttl else earlier.breakpoints
    added = (earlier.reply or _UNLOGGED_REPLY) + later.blocks[later.messages_start :]
    blocks, digests = messages_of(earlier).then(added).after(head)
    shift = len(blocks) - len(later.blocks)
    moved = (Breakpoint(m.end + shift, m.ttl) if m.end > later.messages_start else m for m in later.breakpoints)
    return replace(
        later,
        blocks=blocks,
        digests=digests,
        system_start=system_start,
        messages_start=len(head),
        breakpoints=(*head_breakpoints, *moved),
        params=params,
        param_texts=earlier.param_texts | later.param_texts,
        continues=None,
    )


def _is_input_item(block: Block) -> bool:
    return block.path.startswith("input")
