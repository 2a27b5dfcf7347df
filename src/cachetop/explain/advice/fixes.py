"""The fix for each cause, for a developer who can edit the request. `causes` says which belongs to which."""

from cachetop.domain.calls.verdict import TTL_PATH, Finding
from cachetop.domain.prompts.blocks import tool_name
from cachetop.domain.prompts.prompt import MESSAGES, Block
from cachetop.domain.prompts.rules import FIVE_MINUTES, LOOKBACK, ONE_HOUR
from cachetop.explain.advice.callers import breakpoint_field, framework_options
from cachetop.explain.advice.case import Case, setting_of
from cachetop.explain.wording import span

_LAST_STEADY_BLOCK = "the last block that stays the same"
_STEADY_TEXT = {
    "timestamp": "Take the date or time out of {} and send it in the newest message.",
    "identifier": "Take the identifier out of {}, and send it in the newest message or as metadata.",
    "whitespace": "Send {} byte for byte as before: do not trim, indent or reformat it.",
    "unicode": "Normalise the text of {} once, before its first use, and send that form every time.",
    "key_order": "Sort the keys of {} (`sort_keys=True`), or build them in a fixed order.",
}
"""By the kind of change, for text that should have been the same. `{}` stands for where it is."""
_IN_A_TURN = _STEADY_TEXT | {
    "timestamp": "Replay {} with the time that it first had: stamp a message once, when it is added.",
    "identifier": "Replay {} with its original id: store each id once, and send the same id on every later turn.",
    "key_order": "Replay {} with its keys in their first order: store it as text, not as a map or `jsonb`.",
    "reordered": "Replay the history in the order in which it was first sent: it differs from {} on.",
    "removed": "Only append to history. When it must shrink, drop many turns at once, not one each turn.",
    "added": "Do not insert into the history, as at {}: put fresh context in {later}.",
    "edited": "Leave {} as it was first sent, and put corrections or fresh context in {later}.",
}


def changed_tools(case: Case, finding: Finding) -> str:
    """Keep the tools steady, in the way that suits the kind of change."""
    place = finding.path or "the tools"
    if finding.kind in _STEADY_TEXT:
        return _STEADY_TEXT[finding.kind].format(place)
    if finding.kind == "reordered":
        return f"Sort {'the tools' if place.endswith((']', 'tools')) else place} into a fixed order."
    if deployed := _another_release(case):
        return deployed
    if finding.kind == "edited":
        return f"Keep the definition at {place} fixed, and send what varies in the newest message or a tool's result."
    tools = case.prompt.tools if case.prompt else ()
    defers = case.record.trigger == "tool_search" or any("tool_search" in (tool_name(each) or "") for each in tools)
    can_defer = case.call.provider == "anthropic" and not case.call.details.framework and not defers
    deferred = ", and mark rarely used ones `defer_loading`" if can_defer else ""
    return f"Send the same tools, unchanged, from the first turn to the last{deferred}."


def changed_system(case: Case, finding: Finding) -> str:
    """Keep the system prompt steady, and send what varies later in the prompt."""
    place, prompt, baseline = finding.path or "the system prompt", case.prompt, case.baseline
    if finding.kind in _STEADY_TEXT:
        return _STEADY_TEXT[finding.kind].format(place)
    if finding.kind == "reordered":
        return f"Sort {'the system prompt' if place.endswith((']', 'prompt')) else place} into a fixed order."
    if prompt and baseline and prompt.system_start == prompt.messages_start:
        if place.startswith("instructions"):
            return "Send the same `instructions` on every request: `previous_response_id` does not carry them over."
        return "Send the same system prompt on every request of a conversation: this one has none."
    deploy = " If a deploy changed it, keep each conversation on one version." if case.continues_a_conversation else ""
    return _another_release(case) or f"Keep {place} fixed, and send what varies in {_later_message(case)}.{deploy}"


def changed_history(case: Case, finding: Finding) -> str:
    """Replay earlier turns as they were sent. Nothing in a turn can be moved, as it can in a system prompt."""
    place, block = finding.path or "the history", case.block_at(finding.path)
    if finding.path == "context_management":
        return "Context editing rewrites history on the server: clear less often and more at once (`clear_at_least`)."
    if finding.inferred and finding.kind == "removed":
        return "This model drops earlier thinking at each user turn: use a model that keeps it, or turn it off."
    if finding.inferred and block and block.role == "system":
        return (
            f"The breakpoint on the appended system message, {place}, was never matched again. "
            "Mark the block before that message instead."
        )
    was, now = case.changed_blocks
    if now and now[0].kind not in ("text", "tool_use", "header") and (attached := _changed_attachment(place)):
        return attached
    if not case.continues_a_conversation and finding.kind in ("timestamp", "identifier"):
        return _STEADY_TEXT[finding.kind].format(place)
    if was and was[0].kind in ("thinking", "image") and all(block.kind != was[0].kind for block in now):
        return f"Send the {was[0].kind} block at {was[0].path} back unchanged on every later turn."
    # The block gave way to a stub, as when old tool results are cleared.
    if finding.kind == "edited" and sum(block.weight for block in now) * 2 < sum(block.weight for block in was):
        return f"{place} was cut short. Trim old content less often and more at once, or leave it as it was first sent."
    return _IN_A_TURN[finding.kind or "edited"].format(place, later=_later_message(case))


def _changed_attachment(place: str) -> str | None:
    """The fix where the difference lies in a document's name, or in the bytes of an image or a file."""
    if place.endswith((".data", ".bytes", ".file_data", ".url", ".image_url")):
        return f"Send the same bytes at {place} on every request: encode, resize or sign an image or a file only once."
    if place.endswith((".title", ".name", ".filename", ".displayName")) and "functionResponse" not in place:
        return f"Give the document the same, stable name at {place} on every request, such as a hash of its content."
    return None


def _another_release(case: Case) -> str | None:
    """Where the two requests came from different releases, the deploy made the change and not the request."""
    was, now = (call and call.labels.get("release") for call in (case.against, case.call))
    if not (was and now and was != now):
        return None
    return (
        f"The prompt differs between releases {was} and {now}. A deploy costs that once: "
        "keep each conversation on one release while both run."
    )


def _later_message(case: Case) -> str:
    return 'an appended `role: "system"` message' if case.rules.accepts_system_messages else "the newest message"


def changed_parameter(case: Case, finding: Finding) -> str:
    """Hold the parameter, for a conversation or for all that share the prefix."""
    if finding.path == TTL_PATH:
        return "Ask for one TTL from the first turn: a later 1h breakpoint discards a 5m entry."
    if finding.path == "images" and not setting_of(case.call, "images"):
        return "Taking the last image out of a conversation rewrites its messages: keep it in the history."
    if finding.path == "images":
        return "The first image in a conversation rewrites its messages once: send it early, and keep it in history."
    name = f"`{finding.path}`" if finding.path else "thinking, effort and tool choice"
    extent = "a whole conversation" if case.continues_a_conversation else "all requests that share this prefix"
    return f"Keep {name} the same for {extent}."


def changed_scope(case: Case, finding: Finding) -> str:
    """Hold the cache key, the upstream or the workspace."""
    if finding.path:
        return f"Keep one `{finding.path}` for requests that share a prefix."
    if case.call.provider == "openrouter":
        return "Pin one upstream for a conversation, with `provider.order` and `allow_fallbacks: false`."
    return "Keep one workspace and upstream for requests that share a prefix."


def dropped_ttl(case: Case, finding: Finding) -> str | None:
    """The fix where the request asked for a longer TTL than it was billed for, else None."""
    if finding.path != TTL_PATH:
        return None
    asked, billed = span(case.rules.longest_ttl or ONE_HOUR), span(case.rules.ttl or FIVE_MINUTES)
    return (
        f"The request already asks for the {asked} TTL, but its writes were billed as {billed}, so the TTL was dropped "
        f"or ignored on the way. Check any gateway or proxy in between, and that this model and platform offer {asked}."
    )


def expired(case: Case, finding: Finding) -> str:
    """The next longer lifetime that the request does not ask for yet, if one would have been enough."""
    longest = case.rules.longest_ttl or ONE_HOUR
    if dropped := dropped_ttl(case, finding):
        return dropped
    if max(case.ttl or 0, case.idle or 0) >= longest:
        return (
            f"The pause outlasted even the longest TTL, {span(longest)}. "
            "Before a long break, compact or end the session, so that less is rewritten."
        )
    asked = [each.ttl for each in case.prompt.breakpoints] if case.prompt and not case.call.details.reshaped else []
    if asked[-1:] == [longest]:
        return (
            f"This request asks for {span(longest)}, but the one that wrote the entry did not. Ask from the first turn."
        )
    if case.rules.at_least:
        return 'Ask for the longer lifetime, `prompt_cache_options.ttl: "12h"`, where the model offers it.'
    if longest in asked:
        return "Only an earlier breakpoint asks for 1h. Give the later ones that TTL too; `cachetop whatif` prices it."
    options = framework_options(case.call, case.rules)
    how = f"the 1h TTL (in {options.name}, {options.one_hour})" if options and options.one_hour else '`ttl: "1h"`'
    return f"Use {how} or send a keep-warm request within each 5 minutes; `cachetop whatif` prices both."


def beyond_lookback(case: Case, finding: Finding) -> str:
    """Put a breakpoint within reach of the earlier entry."""
    kept = f"on {finding.path}" if finding.path else "where the previous request had its last"
    return (
        f"Keep a {_field(case)} {kept}, beside the new one, or add one about every {LOOKBACK - 5} blocks in a long "
        f"turn.{_framework_hint(case)}"
    )


def missing_breakpoint(case: Case, finding: Finding) -> str:
    """Mark the end of a shared opening or, in a growing conversation, the newest message."""
    if case.baseline and case.baseline.continues and case.baseline.relation == "extends":
        return stuck_breakpoint(case, finding)
    place, hint = finding.path or _LAST_STEADY_BLOCK, _framework_hint(case, case.block_at(finding.path))
    return f"Put a {_field(case)} on {place}, where the repeated prefix ends.{hint}"


def late_breakpoint(case: Case, finding: Finding) -> str:
    """Mark the last block that lasts."""
    place, hint = finding.path or _LAST_STEADY_BLOCK, _framework_hint(case, case.block_at(finding.path))
    if place.endswith(".text"):
        return (
            f"Send the question as a block of its own, and put the {_field(case)} on the shared part of {place}.{hint}"
        )
    # An automatic breakpoint is the server's, and cannot be moved.
    verb = "Put a {} on" if case.prompt and case.prompt.automatic_ttl else "Move the {} to"
    return f"{verb.format(_field(case))} {place}, the last block before the part that varies.{hint}"


def stuck_breakpoint(case: Case, finding: Finding) -> str:
    """Let the breakpoint follow the conversation."""
    hint = _framework_hint(case, every_turn=True)
    return f"Put a {_field(case)} on the last block of the newest message, on every turn.{hint}"


def ignored_breakpoint(case: Case, finding: Finding) -> str:
    """The request is right, so look at what lies between it and the model."""
    place = f" on {finding.path}" if finding.path else ""
    return (
        f"The breakpoint{place} was sent, but nothing was read or written, so it was dropped or ignored on the way. "
        "Check that any gateway, proxy or guardrail passes it on, and that this model caches on this platform."
    )


def below_minimum(case: Case, finding: Finding) -> str:
    """Make the shared prefix longer than the model's minimum, or the server's block."""
    if finding.minimum:
        return (
            f"This server caches in blocks of {finding.minimum:,} tokens, and the shared part is shorter than one. "
            "Lower its block size, or put more shared text first."
        )
    minimum = f"{case.rules.minimum:,}" if case.rules.minimum else "more"
    longer = "mark a longer prefix" if case.rules.marked else "put more shared text first"
    return f"This model caches from {minimum} tokens: {longer}, or use a model with a lower minimum."


def unexplained(case: Case, finding: Finding) -> str:
    """What to try first, by the trigger and the kind of cache. None of it is stated as the cause."""
    call, trigger = case.call, case.record.trigger
    if trigger == "system_message":
        return "It followed an appended system message, which some servers move to the front. Try a user message."
    if trigger == "prompt_shrank":
        return "The prompt shrank, so history may have been trimmed. If so, trim less often and more at once."
    if call.provider == "self-hosted":
        if trigger == "user_turn" and case.read_stop and case.read_stop.held == "turn":
            return "The read stopped at an earlier turn. Check whether the chat template renders old turns anew."
        return (
            "The entry may have been evicted, or be on another replica. Route by session, or give the cache more room."
        )
    if not case.rules.marked:
        return f"This cache is best effort: keep related requests close in time{_best_effort_remedy(case)}."
    if call.prompt is None or call.details.reshaped:
        return (
            "No rule explains it. If it recurs, capture the bytes (`cachetop run`) and check for a gateway in between."
        )
    return "No rule and no change of bytes explains it. If it recurs, check for a gateway in between."


def _best_effort_remedy(case: Case) -> str:
    call = case.call
    if call.provider in ("openai", "azure") and case.prompt and not setting_of(call, "prompt_cache_key"):
        return ", and give them one `prompt_cache_key`"
    if call.provider in ("google", "vertex") and not setting_of(call, "cachedContent"):
        return ", or put the shared part in an explicit cache (`cachedContent`)"
    return ""


def shared_across_tenants(case: Case, finding: Finding) -> str:
    """Send a salt or, where one is sent already, separate the servers."""
    if setting_of(case.call, "cache_salt"):
        return (
            "The request has a `cache_salt`, and this server ignores it, as llama.cpp does. Give each tenant its own."
        )
    return "Send a secret `cache_salt` for each tenant. llama.cpp ignores it: give each its own server."


def _field(case: Case) -> str:
    return breakpoint_field(case.call, case.rules)


def _framework_hint(case: Case, block: Block | None = None, *, every_turn: bool = False) -> str:
    """A further sentence that names the framework's own option for marking this block, or nothing."""
    options = framework_options(case.call, case.rules)
    if options is None:
        return ""
    is_preamble = block is not None and block.section < MESSAGES
    special = options.every_turn if every_turn else options.system_prompt if is_preamble else None
    option = special or options.breakpoint
    if option is None and case.prompt and not case.prompt.breakpoints:
        option = options.every_turn
    return f" In {options.name}, use {option}." if option else ""
