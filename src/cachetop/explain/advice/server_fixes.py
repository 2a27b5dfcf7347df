"""The words for misses that no edit of the request is known to mend: their cause lies in the server, or on the way."""

from cachetop.domain.calls.replicas import REPLICA, is_own_server
from cachetop.domain.calls.verdict import KEY_PATH, REASONING_PATH, REPLY_PATH, ROUTING_PATH, TTL_PATH, Finding
from cachetop.domain.causes.routes import is_direct, is_hosted
from cachetop.domain.prompts.params import BILLING_LINE, DEFERRED_TOOLS, RETENTION
from cachetop.domain.prompts.rules import FIVE_MINUTES, ONE_HOUR
from cachetop.explain.advice.case import Case, setting_of
from cachetop.explain.advice.not_yours import NotYours
from cachetop.explain.wording import span

PIN_UPSTREAM = "Pin one upstream for a conversation, with `provider.order` and `allow_fallbacks: false`."
ROUTE_BY_SESSION = "Have the router keep each conversation on one replica, by its session or by its prefix."
MORE_ROOM = {
    "vllm": "In vLLM, raise `--gpu-memory-utilization`, or offload to the CPU with `--kv-offloading-size`.",
    "sglang": "In SGLang, raise `--mem-fraction-static`, or offload to the CPU with `--enable-hierarchical-cache`.",
    "llama.cpp": "In llama.cpp, raise `--cache-ram`, or give each conversation a slot with `--parallel`.",
}
"""How each server's cache is made larger."""


def evicted(case: Case, finding: Finding) -> str:
    """Memory costs money, so only a replay may advise it."""
    return (
        "The same bytes went to the same server, which had served other prompts meanwhile. Before adding memory, run "
        "`cachetop whatif`: it checks that a full cache explains the misses, and sizes one that would keep them."
    )


def misrouted(case: Case, finding: Finding) -> str | NotYours | None:
    """The fix for a change of scope that a router made, else None. A new conversation has to start somewhere."""
    if finding.path != REPLICA:
        return taking_turns(case) if finding.path == ROUTING_PATH else None
    if case.continues_a_conversation:
        return f"The previous turn went to another replica. {ROUTE_BY_SESSION}"
    return (
        "Only another replica had this opening. Each replica computes it once, so leave it unless it recurs. "
        "If it does, route by prefix."
    )


def dropped_reasoning(case: Case) -> str | NotYours:
    """A chat template of one's own can be changed, and a provider's cannot."""
    drops = "drops the last turn's reasoning when the user speaks again, so all that followed it is paid for once more"
    if not is_hosted(case.call, case.rules):
        return f"The chat template {drops}. Use a template, or an option of it, that keeps earlier reasoning."
    return NotYours("provider", f"On this model the provider {drops}. No setting of yours changes that.")


def taking_turns(case: Case) -> str | NotYours:
    """Whoever spreads the calls can keep a conversation together."""
    call, seen = case.call, "The reads show several caches taking turns at this conversation"
    if call.provider == "openrouter":
        return f"{seen}. {PIN_UPSTREAM}"
    if not is_hosted(call, case.rules):
        return f"{seen}, as replicas or data-parallel ranks do in round-robin. Route by session or by prefix instead."
    pool = "a proxy or gateway rotates accounts or keys, have it keep each conversation on one (sticky sessions)"
    if case.rules.marked or not is_direct(call):
        return f"{seen}. If {pool}."
    if not case.agent and (key := _key_remedy(case)):
        return f"{seen}. Keep its calls on one account{key}."
    return NotYours("provider", f"{seen}, as when the provider routes it to several machines. But if {pool}.")


def dropped_ttl(case: Case, finding: Finding) -> str | None:
    """The fix where the request asked for a longer TTL than it was billed for, else None."""
    if finding.path != TTL_PATH:
        return None
    asked, billed = span(case.rules.longest_ttl or ONE_HOUR), span(case.rules.ttl or FIVE_MINUTES)
    return (
        f"The request already asks for the {asked} TTL, but its writes were billed as {billed}, so the TTL was dropped "
        f"or ignored on the way. Check any gateway or proxy in between, and that this model and platform offer {asked}."
    )


def beyond_any_ttl(case: Case) -> str | None:
    """The fix where asking for the longest TTL would not have saved this entry, else None."""
    longest = case.rules.longest_ttl or ONE_HOUR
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
    return None


def expired(case: Case, finding: Finding) -> str:
    """For an expiry that no TTL in the request can prevent."""
    return dropped_ttl(case, finding) or _lapsed(case)


def changed_billing_line(finding: Finding) -> str | None:
    """The fix where Claude Code's billing line is the suspect, else None."""
    if not (finding.inferred and finding.path == BILLING_LINE):
        return None
    return (
        f"Only the billing line in {BILLING_LINE} changed. Anthropic ignores it in the form that Claude Code sends, "
        "but another form or another upstream may not. Have whatever forwards or replays the request leave the line "
        "out, or keep it the same."
    )


def unseen_change(case: Case, finding: Finding) -> str | NotYours | None:
    """The fix where the server made the change, or keyed on what it should not. None for any other."""
    path, block = finding.path, case.block_at(finding.path)
    if finding.cause == "scope_changed":
        return misrouted(case, finding)
    if finding.cause == "tools_changed" and path == DEFERRED_TOOLS:
        return "Only the tools with `defer_loading` changed, which this route may key on. Send the same ones each time."
    if path == TTL_PATH:
        return "Ask for one TTL from the first turn: a later 1h breakpoint discards a 5m entry."
    if path == "images" and not setting_of(case.call, "images"):
        return "Taking the last image out of a conversation rewrites its messages: keep it in the history."
    if path == "images":
        return "The first image in a conversation rewrites its messages once: send it early, and keep it in history."
    if finding.cause != "messages_changed":
        return changed_billing_line(finding)
    if path == "context_management":
        return "Context editing rewrites history on the server: clear less often and more at once (`clear_at_least`)."
    if path == REASONING_PATH:
        return dropped_reasoning(case)
    if path == REPLY_PATH:
        return (
            "The server still held the reply, which began with its reasoning. Send each reply back as it came, with "
            "its `reasoning_content` or `reasoning`, and use a chat template that keeps that. Prompts will be longer."
        )
    if finding.kind == "removed":
        return "This model drops earlier thinking at each user turn: use a model that keeps it, or turn it off."
    if block and block.role == "system":
        return (
            f"The breakpoint on the appended system message, {path}, was never matched again. "
            "Mark the block before that message instead."
        )
    return None


def _lapsed(case: Case) -> str:
    """For a cache that promises no lifetime."""
    call, remedy = case.call, ""
    if call.provider in ("openai", "azure") and call.prompt and not setting_of(call, RETENTION):
        remedy = f', or ask for `{RETENTION}: "24h"` where the model offers it'
    elif explicit := _explicit_cache_remedy(case):
        remedy = f"{explicit}, which is billed by the hour"
    pause = f"after {span(case.idle)} idle" if case.idle else "after a pause"
    return f"This cache promises no lifetime, and it was gone {pause}. Keep related requests close in time{remedy}."


def unexplained(case: Case, finding: Finding) -> str:
    """What to try first, by the trigger and the kind of cache. None of it is stated as the cause."""
    call, trigger = case.call, case.trigger
    if trigger == "system_message":
        return "It followed an appended system message, which some servers move to the front. Try a user message."
    if trigger == "prompt_shrank":
        return "The prompt shrank, so history may have been trimmed. If so, trim less often and more at once."
    if call.provider == "self-hosted":
        if trigger == "user_turn" and case.read_stop and case.read_stop.held == "turn":
            return "The read stopped at an earlier turn. Check whether the chat template renders old turns anew."
        return _unexplained_on_a_server(case)
    if not case.rules.marked:
        remedy = _key_remedy(case) or _explicit_cache_remedy(case)
        return f"This cache is best effort: keep related requests close in time{remedy}."
    if call.prompt is None or call.details.reshaped:
        return (
            "No rule explains it. If it recurs, capture the bytes (`cachetop run`) and check for a gateway in between."
        )
    return "No rule and no change of bytes explains it. If it recurs, check for a gateway in between."


def _unexplained_on_a_server(case: Case) -> str:
    """Says what kept the miss from being called an eviction."""
    may_be = "The entry may have been evicted, or be on another replica."
    if not is_own_server(case.call):
        return f"{may_be} If the server is your own, give each request the label `{REPLICA}`, to tell which."
    if case.prompt is None:
        return f"{may_be} Or the prompt changed: record the bodies with `cachetop proxy`, to tell which."
    return (
        "The log shows no other prompt on this replica meanwhile. Look for a restart, for clients that the log lacks, "
        f"or for several replicas behind one address, which the label `{REPLICA}` tells apart."
    )


def _key_remedy(case: Case) -> str:
    lacks_key = case.call.provider in ("openai", "azure") and case.prompt and not setting_of(case.call, KEY_PATH)
    return f", and give them one `{KEY_PATH}`" if lacks_key else ""


def _explicit_cache_remedy(case: Case) -> str:
    if case.call.provider in ("google", "vertex") and not setting_of(case.call, "cachedContent"):
        return ", or put the shared part in an explicit cache (`cachedContent`)"
    return ""


def shared_across_tenants(case: Case, finding: Finding) -> str:
    """Send a salt or, where one is sent already, separate the servers."""
    if setting_of(case.call, "cache_salt"):
        return (
            "The request already has a `cache_salt`, and this server ignores it, as llama.cpp does. "
            "Give each tenant a server of its own."
        )
    return "Send a secret `cache_salt` for each tenant. llama.cpp ignores it: give each its own server."
