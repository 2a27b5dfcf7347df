"""The fix for each cause, for the user of a coding agent, who cannot edit the request but can work differently."""

from cachetop.domain.calls.verdict import REASONING_PATH, REPLY_PATH, TTL_PATH, Finding
from cachetop.domain.prompts.rules import ONE_HOUR
from cachetop.explain.advice import server_fixes
from cachetop.explain.advice.agent_changes import edited_source, server_changes
from cachetop.explain.advice.callers import ttl_setting
from cachetop.explain.advice.case import Case, setting_of
from cachetop.explain.advice.not_yours import NotYours
from cachetop.explain.wording import span

_WHEN = "at the start of a session or just after compacting, when there is little to write again"
_SETTINGS = {
    "effort": "the effort", "reasoning": "the effort", "thinking": "the thinking setting", "speed": "fast mode",
    "service_tier": "the service tier", "verbosity": "the verbosity",
}  # fmt: skip
"""What a user calls a parameter, by a word in its path."""
_AFTER_TRIGGER = {
    "microcompact": "{agent} cleared old tool results just before. Compacting at a natural break does that once.",
    "client_upgrade": "{agent} was upgraded just before. Start a new session after an upgrade, or compact first.",
    "resume": "The session was resumed just before. Keep a long session open, or compact before you leave it.",
    "api_error": "It followed an API error. There is nothing for you to change.",
    "tool_search": "A tool search loaded new tools just before. That happens once for each, so leave it.",
    "skill": "A skill was loaded just before. Where you can, load skills early in a session.",
    "slash_command": "A slash command ran just before. Run those that change settings early in a session.",
    "interrupt": "You interrupted a reply just before. That is usually worth more than the miss, so leave it.",
    "prompt_shrank": "The prompt shrank, as after a rewind or when {agent} drops old output. Leave it, or compact.",
}
_AGENTS_OWN_TRIGGERS = ("microcompact", "api_error", "tool_search", "prompt_shrank")


def not_yours(case: Case, finding: Finding) -> NotYours:
    """For a cause that lies in how the agent builds its requests."""
    builds = f"{case.agent} builds these requests, so there is nothing for you to change."
    return NotYours("agent", f"{builds} If it recurs, update or report it.")


def _after_trigger(case: Case) -> str | NotYours | None:
    words = _trigger_words(case)
    return NotYours("agent", words) if case.trigger in _AGENTS_OWN_TRIGGERS else words or None


def _trigger_words(case: Case) -> str:
    return _AFTER_TRIGGER.get(case.trigger or "", "").format(agent=case.agent)


def missing_breakpoint(case: Case, finding: Finding) -> str | NotYours:
    """A user can switch caching off, and cannot add what a route needs."""
    if not case.rules.marked:
        needed = f"a `{finding.path}`" if finding.path else "`cache_control` markers"
        lacks = f"This route has been seen to cache only with {needed}, which {case.agent} does not send."
        return NotYours("agent", f"{lacks} Update it or report that, or use another route.")
    return f"{case.agent} did not ask to cache this part. Check that caching is on for this model and provider."


def changed_model(case: Case, finding: Finding) -> str:
    """Names the two models, and the cheap moments to switch."""
    was, now = case.against and case.against.model, case.call.model
    models = f" from {was} to {now}" if was and now and was != now else ""
    return f"You switched the model{models}, and each model has a cache of its own. Switch {_WHEN}."


def changed_parameter(case: Case, finding: Finding) -> str | NotYours:
    """Names the setting as the user knows it, if it is one that a user sets."""
    path = finding.path or ""
    if path == "images":
        return NotYours("provider", "The session's first image made its messages be written again, once. Leave it.")
    if setting := next((words for word, words in _SETTINGS.items() if word in path), None):
        was, now = (_plain_value(setting_of(call, path) or "") for call in (case.against, case.call))
        change = f" from {was} to {now}" if was and now and was != now else ""
        return f"You changed {setting}{change} in the middle of the session. Change it {_WHEN}."
    return (path != TTL_PATH and _after_trigger(case)) or not_yours(case, finding)


def _plain_value(value: str) -> str | None:
    """`high` from `high`, `"high"` or `{"type":"high"}`. None for anything longer."""
    word = value.strip("{}").removeprefix('"type":').strip('"')
    return word if word.isalnum() else None


def changed_scope(case: Case, finding: Finding) -> str | NotYours:
    """A cache key is the agent's doing, and an account or a gateway the user's."""
    if on_the_way := server_fixes.misrouted(case, finding):
        return on_the_way
    if finding.path:
        return _after_trigger(case) or not_yours(case, finding)
    return "The session went on through another account, gateway or upstream. Stay on one for a whole session."


def changed_tools(case: Case, finding: Finding) -> str | NotYours:
    """Names the MCP servers that came, went or changed, where the prompts show them."""
    if events := server_changes(case):
        more = f", and {len(events) - 3} more changed" if len(events) > 3 else ""
        return f"{', and '.join(events[:3])}{more}. Connect the servers that you need before a session starts."
    if finding.kind in ("reordered", "key_order"):
        return not_yours(case, finding)
    return _after_trigger(case) or (
        "The tools changed, as when an MCP server connects or drops, or a mode is switched. "
        "Settle those before a session starts."
    )


def changed_text(case: Case, finding: Finding) -> str | NotYours:
    """For the system prompt and for the history, since agents put instruction files in either."""
    if finding.path == REASONING_PATH:
        return server_fixes.dropped_reasoning(case)
    if finding.path == REPLY_PATH:
        return f"{case.agent} sent the reply back without its reasoning. Have it keep that, if it has such a setting."
    if billing_line := server_fixes.changed_billing_line(finding):
        return billing_line
    agent, source = case.agent, edited_source(case)
    if finding.kind == "timestamp" and source != "git":
        changed = f"{agent} puts the date or time in its prompt, and that changed."
        return NotYours("agent", f"{changed} There is nothing for you to change.")
    if source == "git":
        return f"{agent} took a new snapshot of the git status. Keep a long session open instead of resuming it."
    if source:
        return f"{source} was edited, and {agent} sent the new text in place of the old. Edit it {_WHEN}."
    if advice := _after_trigger(case):
        return advice
    if finding.cause == "messages_changed":
        rewrote = f"{agent} rewrote an earlier part of the session."
        return NotYours("agent", f"{rewrote} Unless you rewound it, you have nothing to change.")
    return f"{agent}'s system prompt changed, as when a mode, a setting or an instruction file does. Do that {_WHEN}."


def expired(case: Case, finding: Finding) -> str:
    """Says how long the pause was, and names the agent's setting for 1h where that would have bridged it."""
    if dropped := server_fixes.dropped_ttl(case, finding):
        return dropped
    gap = case.idle
    idle = f"The session sat idle for {span(gap)}" if gap else "The session sat idle"
    lasts = f", and its cache lasts {span(case.ttl)}" if case.ttl else ", and its cache was gone by then"
    advice = f"{idle}{lasts}. Before a long break, compact or finish the session, so that less is written again."
    setting = ttl_setting(case.call)
    if setting and case.rules.longest_ttl == ONE_HOUR and case.ttl != ONE_HOUR and gap and gap < ONE_HOUR:
        return f"{advice} {case.agent} asks for a 1h TTL with {setting}; `cachetop whatif` prices that."
    return advice


def unexplained(case: Case, finding: Finding) -> str:
    """What the user can do about the trigger, which is not stated as the cause."""
    if advice := _trigger_words(case):
        return f"The cause is not certain. {advice}"
    if not case.rules.marked:
        return "This provider's cache is best effort, and nothing shows that you caused the miss. Leave it."
    look = " If it recurs, start the agent with `cachetop run --` to see the bytes." if case.prompt is None else ""
    return f"Nothing shows that you caused the miss.{look}"
