"""The words for each change to the code that builds a prompt. `describing` says which belong to which."""

from cachetop.domain.calls.verdict import Finding
from cachetop.domain.prompts.blocks import strings_in, tool_name, value_of
from cachetop.explain.advice.case import Case
from cachetop.explain.advice.server_fixes import PIN_UPSTREAM
from cachetop.explain.advice.switches import switches_of

_STEADY_TEXT = {
    "whitespace": "Send {} byte for byte as before: do not trim, indent or reformat it.",
    "unicode": "Normalise the text of {} once, before its first use, and send that form every time.",
    "key_order": "Sort the keys of {} (`sort_keys=True`), or build them in a fixed order.",
    "reordered": "Sort {} into a fixed order.",
}
"""By the kind of change, for text that should have been the same. `{}` stands for where it is."""
_IN_A_TURN = _STEADY_TEXT | {
    "timestamp": "Replay {} with the time that it first had: stamp a message once, when it is added.",
    "identifier": "Replay {} with its original id: store each id once, and send the same id on every later turn.",
    "key_order": "Replay {} with its keys in their first order: store it as text, not as a map or `jsonb`.",
    "reordered": "Replay the history in the order in which it was first sent: it differs from {} on.",
    "removed": "Only append to history: send every earlier turn again.",
    "added": "Do not insert into the history, as at {}: put fresh context in {later}.",
    "edited": "Leave {} as it was first sent, and put corrections or fresh context in {later}.",
}
_NEAR_A_CHANGE = 80
"""Bytes. A framework's own words stand within so many of the value that it adds, as a date is shorter."""


def move_span(case: Case, finding: Finding) -> str:
    """For a time or an id in the tools or the system prompt."""
    place, where = finding.path or "the system prompt", "the newest message" + _after_the_breakpoint(case)
    if finding.kind == "identifier":
        return f"Take the identifier out of {place}, and send it as metadata or in {where}.{_own_option(case, finding)}"
    return f"Take the date or time out of {place} and send it in {where}.{_own_option(case, finding)}"


def _after_the_breakpoint(case: Case) -> str:
    """In a conversation, what is marked and then left out of the history is the next miss."""
    return ", after the last breakpoint" if case.rules.marked and case.continues_a_conversation else ""


def _own_option(case: Case, finding: Finding) -> str:
    """A further sentence where it is the framework that adds the changing text, or nothing."""
    switches, (_, now) = switches_of(case.call, case.rules), case.changed_blocks
    at = finding.offset or 0
    texts = (text.encode() for block in now for text in strings_in(value_of(block)))
    near = [text[max(0, at - _NEAR_A_CHANGE) : at + _NEAR_A_CHANGE] for text in texts]
    for added in switches.added_text if switches else ():
        if switches and any(added.opening.encode() in text for text in near):
            return f" {switches.name} adds it: set `{added.keyword}=False`."
    return ""


def move_edit(case: Case, finding: Finding) -> str:
    """For any other part of the system prompt that varies."""
    deploy = " If a deploy changed it, keep each conversation on one version." if case.continues_a_conversation else ""
    place, later = finding.path or "the system prompt", _later_message(case) + _after_the_breakpoint(case)
    return _another_release(case) or f"Keep {place} fixed, and send what varies in {later}.{deploy}"


def hold_text(case: Case, finding: Finding) -> str:
    """For a block that should have been the same, or of which only a hash is known."""
    if finding.kind in _STEADY_TEXT:
        return _STEADY_TEXT[finding.kind].format(finding.path)
    if finding.cause == "system_changed":
        return move_edit(case, finding)
    if finding.kind is None:
        return send_all_blocks(case, finding)
    varies = "send what varies in the newest message or a tool's result"
    return _another_release(case) or f"Keep the definition at {finding.path} fixed, and {varies}."


def sort_blocks(case: Case, finding: Finding) -> str:
    """For an order that cachetop cannot make steady itself."""
    if finding.path and not finding.path.endswith("]"):
        return _STEADY_TEXT[finding.kind or "reordered"].format(finding.path)
    return f"Sort the {'tools' if finding.cause == 'tools_changed' else 'system prompt'} into a fixed order."


def send_all_blocks(case: Case, finding: Finding) -> str:
    """For tools, or a whole system prompt, that only some turns have."""
    if finding.cause == "system_changed":
        if (finding.path or "").startswith("instructions"):
            return "Send the same `instructions` on every request: `previous_response_id` does not carry them over."
        return "Send the same system prompt on every request of a conversation: this one has none."
    tools = case.prompt.tools if case.prompt else ()
    defers = case.record.trigger == "tool_search" or any("tool_search" in (tool_name(each) or "") for each in tools)
    can_defer = case.call.provider == "anthropic" and not case.call.details.framework and not defers
    deferred = ", and mark rarely used ones `defer_loading`" if can_defer else ""
    return _another_release(case) or f"Send the same tools, unchanged, from the first turn to the last{deferred}."


def keep_history(case: Case, finding: Finding) -> str:
    """Replay earlier turns as they were sent. Nothing in a turn can be moved, as it can in a system prompt."""
    place, (was, now) = finding.path or "the history", case.changed_blocks
    if now and now[0].kind not in ("text", "tool_use", "header") and (attached := _changed_attachment(place)):
        return attached
    if not case.continues_a_conversation and finding.kind in ("timestamp", "identifier"):
        return move_span(case, finding)
    if was and was[0].kind in ("thinking", "image") and all(block.kind != was[0].kind for block in now):
        return f"Send the {was[0].kind} block at {was[0].path} back unchanged on every later turn."
    # The block gave way to a stub, as when old tool results are cleared.
    if finding.kind == "edited" and sum(block.weight for block in now) * 2 < sum(block.weight for block in was):
        return f"{place} was cut short. Leave it as it was first sent, or trim less often and more at once."
    words = _IN_A_TURN[finding.kind or "edited"].format(place, later=_later_message(case))
    switches = switches_of(case.call, case.rules)
    if finding.kind != "removed":
        return words
    own = f" In {switches.name}, use {switches.whole_history}." if switches and switches.whole_history else ""
    return f"{words}{own} If it outgrows the context, drop many turns at once."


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


def hold_setting(case: Case, finding: Finding) -> str:
    """Hold the model, the cache or a parameter, for a conversation or for all that share the prefix."""
    if finding.cause == "model_changed":
        return "Keep one model for a whole conversation, and give other models' work to a subagent."
    if finding.cause == "params_changed":
        name = f"`{finding.path}`" if finding.path else "thinking, effort and tool choice"
        extent = "a whole conversation" if case.continues_a_conversation else "all requests that share this prefix"
        return f"Keep {name} the same for {extent}."
    if finding.cause == "no_breakpoint":
        return f"This route has been seen to cache only with a `{finding.path}`. Send the same one on every request."
    if finding.path:
        return f"Keep one `{finding.path}` for requests that share a prefix."
    if case.call.provider == "openrouter":
        return PIN_UPSTREAM
    return "Keep one workspace and upstream for requests that share a prefix."
