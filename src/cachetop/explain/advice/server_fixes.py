"""The fixes for misses of an unchanged prompt: the entry had expired, was in another cache, or went unexplained."""

from cachetop.domain.calls.verdict import KEY_PATH, ROUTING_PATH, TTL_PATH, Finding
from cachetop.domain.causes.routes import is_direct, is_hosted
from cachetop.domain.prompts.params import RETENTION
from cachetop.domain.prompts.rules import FIVE_MINUTES, ONE_HOUR
from cachetop.explain.advice.case import Case, setting_of
from cachetop.explain.advice.not_yours import NotYours
from cachetop.explain.advice.switches import switches_of
from cachetop.explain.wording import span

_PIN_UPSTREAM = "Pin one upstream for a conversation, with `provider.order` and `allow_fallbacks: false`."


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
        return f"{seen}. {_PIN_UPSTREAM}"
    if not is_hosted(call, case.rules):
        return f"{seen}, as replicas or data-parallel ranks do in round-robin. Route by session or by prefix instead."
    pool = "a proxy or gateway rotates accounts or keys, have it keep each conversation on one (sticky sessions)"
    if case.rules.marked or not is_direct(call):
        return f"{seen}. If {pool}."
    if not case.agent and (key := _key_remedy(case)):
        return f"{seen}. Keep its calls on one account{key}."
    return NotYours("provider", f"{seen}, as when the provider routes it to several machines. But if {pool}.")


def changed_scope(case: Case, finding: Finding) -> str | NotYours:
    """Hold the cache key, the upstream or the workspace."""
    if finding.path == ROUTING_PATH:
        return taking_turns(case)
    if finding.path:
        return f"Keep one `{finding.path}` for requests that share a prefix."
    if case.call.provider == "openrouter":
        return _PIN_UPSTREAM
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
    if not case.rules.ttl:
        return _lapsed(case)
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
    options = switches_of(case.call, case.rules)
    how = f"the 1h TTL (in {options.name}, {options.one_hour})" if options and options.one_hour else '`ttl: "1h"`'
    return f"Use {how} or send a keep-warm request within each 5 minutes; `cachetop whatif` prices both."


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
        return (
            "The entry may have been evicted, or be on another replica. Route by session, or give the cache more room."
        )
    if not case.rules.marked:
        remedy = _key_remedy(case) or _explicit_cache_remedy(case)
        return f"This cache is best effort: keep related requests close in time{remedy}."
    if call.prompt is None or call.details.reshaped:
        return (
            "No rule explains it. If it recurs, capture the bytes (`cachetop run`) and check for a gateway in between."
        )
    return "No rule and no change of bytes explains it. If it recurs, check for a gateway in between."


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
