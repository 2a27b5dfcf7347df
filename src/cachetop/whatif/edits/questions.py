"""The rewrite that gives a question a block of its own, so that the text before it can be marked."""

from collections.abc import Sequence

from msgspec.structs import replace

from cachetop.domain.prompts.blocks import text_of
from cachetop.domain.prompts.prompt import Prompt, digest_of
from cachetop.whatif.edits.rewriting import Pair, rewritten, spliced
from cachetop.whatif.remedies import Remedy
from cachetop.whatif.simulator.replay import Service


def split_question(service: Service, remedy: Remedy, misses: Sequence[Pair]) -> Service:
    """A text and its question share a block, so the block is cut where the questions begin."""
    findings = ((miss.new.blocks[-1], miss.request.verdict.finding) for miss in misses)
    offsets = [(block, finding.offset or 0) for block, finding in findings if finding]
    shortest = min(offset for _, offset in offsets)
    cuts: dict[bytes, int] = {}
    for block, offset in offsets:
        opening = text_of(block).encode()[:shortest]
        cuts[opening] = min(cuts.get(opening, offset), offset)
    path, rewrites = offsets[0][0].path, {}
    for request in service.requests:
        prompt = request.prompt
        if prompt and prompt.blocks[-1].path == path and (text := text_of(prompt.blocks[-1]).encode()):
            head = text[: cuts.get(text[:shortest])]
            rewrites[request.call.id] = replace(request.call, prompt=_cut(prompt, head, len(text)))
    return rewritten(service, rewrites)


def _cut(prompt: Prompt, head: bytes, size: int) -> Prompt:
    """The breakpoints keep their count of blocks, so one on the last block now ends its head."""
    last, end = prompt.blocks[-1], len(prompt.blocks)
    weight = last.weight * len(head) // size
    parts = replace(last, digest=digest_of(head), weight=weight), replace(last, weight=last.weight - weight)
    return replace(spliced(prompt, end - 1, end, parts), breakpoints=prompt.breakpoints)
