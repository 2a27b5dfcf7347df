"""The fixes for a changed prompt, for a developer who can edit it. `causes` says which fix belongs to which cause."""

from cachetop.domain.calls.verdict import REASONING_PATH, TTL_PATH, Finding
from cachetop.domain.prompts.blocks import tool_name
from cachetop.domain.prompts.params import BILLING_LINE, DEFERRED_TOOLS
from cachetop.explain.advice.case import Case, setting_of
from cachetop.explain.advice.not_yours import NotYours
from cachetop.explain.advice.server_fixes import dropped_reasoning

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
    if finding.inferred and finding.path == DEFERRED_TOOLS:
        return "Only the tools with `defer_loading` changed, which this route may key on. Send the same ones each time."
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
    if billing_line := changed_billing_line(finding):
        return billing_line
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


def changed_billing_line(finding: Finding) -> str | None:
    """The fix where Claude Code's billing line is the suspect, else None."""
    if not (finding.inferred and finding.path == BILLING_LINE):
        return None
    return (
        f"Only the billing line in {BILLING_LINE} changed. Anthropic ignores it in the form that Claude Code sends, "
        "but another form or another upstream may not. Have whatever forwards or replays the request leave the line "
        "out, or keep it the same."
    )


def changed_history(case: Case, finding: Finding) -> str | NotYours:
    """Replay earlier turns as they were sent. Nothing in a turn can be moved, as it can in a system prompt."""
    place, block = finding.path or "the history", case.block_at(finding.path)
    if finding.path == "context_management":
        return "Context editing rewrites history on the server: clear less often and more at once (`clear_at_least`)."
    if finding.path == REASONING_PATH:
        return dropped_reasoning(case)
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
