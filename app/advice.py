"""What each cause means and what fixes it, in words."""

import re
from typing import NamedTuple

from cachetop.app.wording import UNKNOWN, dollars, plural
from cachetop.domain.rules import LOOKBACK, ONE_HOUR, CacheRules, rules_for
from cachetop.store.filters import Filter
from cachetop.store.queries import Queries
from cachetop.store.results import Problem, Record, Totals

CAPTURE_HINT = "No prompt bytes were captured. To see the byte, record the program with `cachetop run -- COMMAND`."
UNREPORTED_HINT = (
    "Some requests report no cached counts. Start vLLM with --enable-prompt-tokens-details, "
    "or SGLang with --enable-cache-report."
)

SECTION_WORDS = {
    "tools_changed": "the tools",
    "system_changed": "the system prompt",
    "messages_changed": "the history",
}
_BLOCK = re.compile(r"^(?:tools|system|messages|input|contents)\[[\d*]+\]")
_CHANGES = {
    "timestamp": "timestamp in {}",
    "identifier": "identifier in {}",
    "whitespace": "whitespace changed in {}",
    "unicode": "Unicode form changed in {}",
    "key_order": "keys reordered in {}",
    "reordered": "order changed at {}",
    "added": "{} added",
    "removed": "{} removed",
    "edited": "{} edited",
}
_LABELS = {
    "model_changed": "model changed",
    "scope_changed": "workspace or cache key changed",
    "ttl_expired": "idle past the TTL",
    "lookback_exceeded": "turn longer than the lookback",
    "concurrent_write": "sent before the first token",
    "no_breakpoint": "no cache marker",
    "breakpoint_too_late": "marker after the question",
    "breakpoint_stuck": "marker left behind",
    "below_minimum": "prefix below the minimum",
    "compaction": "history compacted",
    "unexplained": "unexplained",
    "tenant_bleed": "prefix shared across tenants",
}


class Fault(NamedTuple):
    """What advice depends on."""

    cause: str
    kind: str | None
    path: str | None
    provider: str = "anthropic"
    model: str | None = None
    ttl: int | None = None
    inferred: bool = False


def fault_of(record: Record) -> Fault:
    cause = record.cause or "unexplained"
    return Fault(cause, record.kind, record.path, record.provider, record.model, record.ttl, record.inferred)


def label(cause: str, kind: str | None, path: str | None) -> str:
    """A few words for a row, such as `timestamp in system[0]`. It may hold logged text."""
    if cause in SECTION_WORDS:
        place = found[0] if (found := _BLOCK.match(path or "")) else path
        if place is None:
            return f"{SECTION_WORDS[cause].removeprefix('the ')} changed"
        return _CHANGES.get(kind or "", "{} changed").format(place)
    return f"{path or 'a parameter'} changed" if cause == "params_changed" else _LABELS.get(cause, cause)


def record_label(record: Record) -> str:
    """The cause with its byte, or nothing for a request with no cause."""
    if record.cause is None:
        return ""
    byte = "" if record.offset is None else f" at byte {record.offset:,}"
    return label(record.cause, record.kind, record.path) + byte + (" (inferred)" if record.inferred else "")


def problem_label(problem: Problem) -> str:
    inferred = problem.totals.inferred == problem.totals.requests
    return label(problem.key.cause, problem.key.kind, problem.path) + (" (inferred)" if inferred else "")


def problem_fix(queries: Queries, problem: Problem) -> str:
    """The fix for the model and TTL of its latest request."""
    last_seen = problem.totals.last_seen
    latest = queries.newest(Filter(problem=problem.key, until=last_seen and last_seen + 0.001), 1)
    fault = fault_of(latest[0]) if latest else Fault("", None, None)
    return fix_for(fault._replace(cause=problem.key.cause, kind=problem.key.kind, path=problem.path))


def service_warnings(queries: Queries, chosen: Filter) -> list[str]:
    """Services whose caching, or whose one-hour TTL, costs more than it saves. They may hold logged text."""
    warnings = []
    for group in queries.groups(chosen, "service"):
        totals, name = group.totals, group.key or "traffic with no service name"
        # A first write has had no chance to pay off yet.
        if totals.requests < 3:
            continue
        if totals.usd_saved <= -0.005:
            warnings.append(f"{name}: caching costs {dollars(-totals.usd_saved)} more than it saves")
        elif totals.long_ttl_gain <= -0.005:
            extra = dollars(-totals.long_ttl_gain, estimated=True)
            warnings.append(f"{name}: the 1h TTL costs {extra} more than it saves")
    return warnings


def caveats(queries: Queries, chosen: Filter, totals: Totals) -> list[str]:
    """What the totals leave out. They may hold logged text."""
    notes = []
    if totals.unpriced:
        names = sorted(group.key or UNKNOWN for group in queries.groups(chosen, "model") if group.totals.unpriced)
        notes.append(
            f"{plural(totals.unpriced, 'request')} unpriced and left out of the dollars ({', '.join(names[:5])}): "
            "add a price to prices.toml."
        )
    if totals.reported_prompt < totals.uncached + totals.read + totals.write:
        notes.append(UNREPORTED_HINT)
    return notes


def fix_for(fault: Fault) -> str:
    rules = rules_for(fault.provider, fault.model)
    if fault.cause in SECTION_WORDS:
        return _fix_for_change(fault, rules)
    if fault.cause == "ttl_expired":
        return _fix_for_expiry(fault, rules)
    marker = _marker_name(fault, rules)
    place = fault.path or "the last block that stays the same"
    minimum = f"{rules.minimum:,}" if rules.minimum else "more"
    return {
        "model_changed": "Keep one model for a whole conversation, and give other models' work to a subagent.",
        "params_changed": _fix_for_param(fault.path),
        "scope_changed": f"Keep one {fault.path or 'workspace and upstream'} for requests that share a prefix.",
        "lookback_exceeded": (
            f"Add a {marker} about every {LOOKBACK - 5} blocks in a long turn, or keep the one on {place}."
        ),
        "concurrent_write": "Send one request first, and fan out the others after its first token.",
        "no_breakpoint": f"Put a {marker} on {place}, where the repeated prefix ends.",
        "breakpoint_too_late": (
            f"Send the question as a block of its own, and put the {marker} on the shared part of {place}."
            if place.endswith(".text")
            else f"Move the {marker} to {place}, the last block before the part that varies."
        ),
        "breakpoint_stuck": f"Put a {marker} on the last block of the newest message, on every turn.",
        "below_minimum": (
            f"This model caches from {minimum} tokens: mark a longer prefix, or use a model with a lower minimum."
        ),
        "compaction": "Nothing to fix: a summary starts a new, shorter prefix.",
        "tenant_bleed": "Send a secret `cache_salt` for each tenant. llama.cpp ignores it: give each its own server.",
    }.get(fault.cause) or _fix_for_unexplained(rules)


def _marker_name(fault: Fault, rules: CacheRules) -> str:
    if rules.at_least:
        return "`prompt_cache_breakpoint`"
    return "`cache_control` marker or `cachePoint`" if fault.provider == "bedrock" else "`cache_control` marker"


def _fix_for_change(fault: Fault, rules: CacheRules) -> str:
    section = SECTION_WORDS[fault.cause]
    place = fault.path or section
    later = 'an appended `role: "system"` message' if rules.accepts_system_messages else "the newest message"
    if fault.path == "context_management":
        return "Context editing rewrites history on the server: clear less often and more at once (`clear_at_least`)."
    if fault.inferred and fault.kind == "removed":
        return "This model drops earlier thinking at each user turn: use a model that keeps it, or turn it off."
    general = {
        "timestamp": f"Take the date or time out of {place} and send it in the newest message.",
        "identifier": f"Take the identifier out of {place}, and send it in the newest message or as metadata.",
        "whitespace": f"Send {place} byte for byte as before: do not trim, indent or reformat it.",
        "unicode": f"Normalise the text of {place} once, before its first use, and send that form every time.",
        "key_order": f"Sort the keys of {place} (`sort_keys=True`), or build them in a fixed order.",
        "reordered": f"Sort {section if fault.path is None or fault.path.endswith(']') else place} into a fixed order.",
    }
    if fault.kind in general:
        return general[fault.kind]
    if fault.cause == "tools_changed":
        deferred = ", and mark rarely used ones `defer_loading`" if rules.lookback else ""
        return f"Send the same tools, unchanged, from the first turn to the last{deferred}."
    if fault.cause == "system_changed":
        return f"Keep {place} fixed, and send what varies in {later}."
    if fault.kind == "removed":
        return "Only append to history. When it must shrink, drop many turns at once, not one each turn."
    return f"Leave {place} as it was first sent, and put corrections or fresh context in {later}."


def _fix_for_expiry(fault: Fault, rules: CacheRules) -> str:
    if rules.at_least:
        return 'Ask for the longer lifetime, `prompt_cache_options.ttl: "12h"`, where the model offers it.'
    if fault.ttl == ONE_HOUR:
        return "The longest TTL ran out. Before a long break, compact or end the session, so that less is rewritten."
    return 'Use `ttl: "1h"` or send a keep-warm request within each 5 minutes; `cachetop whatif` prices both.'


def _fix_for_param(path: str | None) -> str:
    if path == "cache_control.ttl":
        return "Ask for one TTL from the first turn: a later 1h marker discards a 5m entry."
    if path == "images":
        return "The first image in a conversation rewrites its messages once: send it early, and keep it in history."
    return f"Keep {f'`{path}`' if path else 'thinking, effort and tool choice'} the same for a whole conversation."


def _fix_for_unexplained(rules: CacheRules) -> str:
    if not rules.marked:
        return "This cache is best effort: keep related requests close in time, on one cache key or replica."
    return "No rule explains it. If it recurs, capture the bytes (`cachetop run`) and check for a gateway in between."
