"""The edits that `--apply` makes, made on a replay's requests."""

from collections.abc import Iterable
from functools import cache

from msgspec.structs import replace

from cachetop.changes.breakpoints import Breakpoints, Mark, SetTtl
from cachetop.changes.cache_key import SetCacheKey
from cachetop.changes.tool_order import SortTools
from cachetop.domain.calls.verdict import KEY_PATH
from cachetop.domain.prompts import prompt as prompts
from cachetop.domain.prompts.blocks import make_block, value_of
from cachetop.domain.prompts.params import spelled
from cachetop.domain.prompts.prompt import TOOLS, Block
from cachetop.whatif.edits.rewriting import rewritten, with_sections
from cachetop.whatif.simulator.replay import Service
from cachetop.whatif.simulator.requests import Breakpoint, Request


def is_for(change: Mark | SetTtl, request: Request) -> bool:
    """Whether the request goes to the kind of cache that the change is for."""
    return request.rules.marked and request.rules.at_least == change.is_for_openai


def with_breakpoints(service: Service, change: Mark | SetTtl) -> Service:
    return service.sending(edited_request(change, each) if is_for(change, each) else each for each in service.requests)


def edited_request(change: Mark | SetTtl, request: Request) -> Request:
    if request.prompt and request.has_places:
        asked = change.edit(request.prompt.blocks, own_breakpoints(request))
        if asked is None:
            return request
        breakpoints = tuple(prompts.Breakpoint(*each) for each in sorted(asked.items()))
        return replace(marked(request, asked), prompt=replace(request.prompt, breakpoints=breakpoints))
    if isinstance(change, Mark) and change.places:
        return request
    # With no places to go by, its breakpoints are only numbered.
    own = dict(enumerate(request.breakpoints, 1))
    asked = change.edit((), {number: each.ttl or 0 for number, each in own.items()}) or {}
    if all(asked.get(number) == each.ttl for number, each in own.items()):
        return request
    return replace(request, breakpoints=tuple([Breakpoint(own[n].prefix, own[n].tokens, asked[n]) for n in asked]))


def own_breakpoints(request: Request) -> Breakpoints:
    return {each.end: each.ttl for each in request.prompt.breakpoints} if request.prompt else {}


def marked(request: Request, asked: Breakpoints) -> Request:
    """With these breakpoints for the simulator. Its prompt is left as it was."""
    return replace(request, breakpoints=tuple([request.breakpoint_at(end, asked[end]) for end in sorted(asked)]))


def with_sorted_tools(service: Service, change: SortTools) -> Service:
    @cache
    def steady(tools: tuple[Block, ...]) -> tuple[Block, ...]:
        if not all(tool.data for tool in tools):
            return tools
        return tuple(_blocks(change.edit([value_of(tool) for tool in tools]), tools))

    return with_sections(service, [TOOLS], steady)


def _blocks(values: Iterable[object], in_place_of: Iterable[Block]) -> Iterable[Block]:
    return (make_block(value, TOOLS, old.path, "") for value, old in zip(values, in_place_of, strict=True))


def with_cache_key(service: Service, change: SetCacheKey) -> Service:
    members = {name: spelled(value) for name, value in change.edit().items()}
    calls = {
        request.call.id: replace(request.call, prompt=replace(prompt, params=prompt.params | members))
        for request in service.requests
        if (prompt := request.prompt) and not request.is_tunable
    }
    return rewritten(service.unbound(lambda request: request.verdict.path == KEY_PATH), calls)
