"""Rewrites that a conversation carries on from turn to turn: its history, model, scope and parameters."""

from collections.abc import Sequence

from msgspec.structs import replace

from cachetop.domain.calls.records import Call
from cachetop.domain.matching.baseline import Baseline, relate
from cachetop.domain.matching.repeats import repeated_messages
from cachetop.domain.prompts.prompt import Prompt
from cachetop.whatif.edits.rewriting import Pair, pairs_in, rewritten, spliced
from cachetop.whatif.remedies import Remedy
from cachetop.whatif.simulator.replay import Service
from cachetop.whatif.simulator.requests import Request


def keep_history(service: Service, remedy: Remedy, misses: Sequence[Pair]) -> Service:
    """Each turn sends the earlier ones as they were first sent, and then what is new."""
    missed = {miss.request.call.id for miss in misses}
    rewrites: dict[str, Call] = {}
    restored: dict[str, int] = {}
    for request, new, earlier, old in pairs_in(service.requests):
        name, kept = request.call.id, rewrites.get(earlier.call.id)
        if name in missed and (baseline := _baseline_of(request, new, earlier, old)):
            old_end, new_end = baseline.old_end, min(baseline.new_end, _start_of_what_is_new(old, new))
        elif kept and (equal := repeated_messages(old, new, request.rules).equal) >= restored[earlier.call.id]:
            old_end, new_end = old.messages_start + equal, new.messages_start + equal
        else:
            continue
        source = (kept and kept.prompt) or old
        history = source.blocks[source.messages_start : old_end + len(source.blocks) - len(old.blocks)]
        prompt = spliced(new, new.messages_start, max(new_end, new.messages_start), history)
        rewrites[name] = replace(request.call, prompt=prompt)
        restored[name] = _changed_messages(new, prompt)
    return rewritten(service, rewrites)


def _baseline_of(request: Request, new: Prompt, earlier: Request, old: Prompt) -> Baseline | None:
    """Prompts with no breakpoint count as changed only in the working that gave them some."""
    if request.judged:
        return request.judged[1].baseline
    return relate(request.call, new, earlier.call, old, request.rules)


def _start_of_what_is_new(old: Prompt, new: Prompt) -> int:
    """A reply that the earlier request lacks begins a new turn, even if the user then says the same as before."""
    replies = (end for end in new.turn_ends(1) if all(block.digest != new.blocks[end].digest for block in old.blocks))
    return next(replies, len(new.blocks)) if len(new.blocks) >= len(old.blocks) else len(new.blocks)


def _changed_messages(sent: Prompt, restored: Prompt) -> int:
    """How many message blocks a later request must repeat to carry the same edit, and at least one."""
    count = len(sent.blocks) - sent.messages_start
    for was, now in zip(reversed(sent.blocks[sent.messages_start :]), reversed(restored.blocks), strict=False):
        if was.digest != now.digest:
            break
        count -= 1
    return max(1, count)


def hold_setting(service: Service, remedy: Remedy, misses: Sequence[Pair]) -> Service:
    """The remedy's place is `model`, a keyed parameter, or None for the workspace or upstream."""
    path, missed = remedy.place, {miss.request.call.id for miss in misses}
    rewrites: dict[str, Call] = {}
    for request, new, earlier, _ in pairs_in(service.requests):
        call, held = request.call, rewrites.get(earlier.call.id)
        follows = _setting(call, path) == _setting(earlier.call, path)
        # A new conversation is free to choose its model.
        if call.id in missed or (held and follows and (request.verdict.continues or path != "model")):
            rewrites[call.id] = _with_setting(call, new, held or earlier.call, path)
    return rewritten(service, rewrites)


def wait_for_the_writer(service: Service, remedy: Remedy, misses: Sequence[Pair]) -> Service:
    """A fan-out waits for the first token of its first request."""
    return service.sending(replace(request, waits=True) for request in service.requests)


def _setting(call: Call, path: str | None) -> str | None:
    if path is None:
        return call.scope
    if path == "model":
        return call.model
    return call.prompt.params.get(path) if call.prompt else None


def _with_setting(call: Call, prompt: Prompt, source: Call, path: str | None) -> Call:
    if path is None:
        return replace(call, scope=source.scope)
    if path == "model":
        return replace(call, model=source.model)
    params = {name: value for name, value in prompt.params.items() if name != path}
    if (value := _setting(source, path)) is not None:
        params[path] = value
    return replace(call, prompt=replace(prompt, params=params))
