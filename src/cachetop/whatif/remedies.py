"""A change as data, and the one that answers each finding. `edits` replays it, and the advice describes it."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from cachetop.changes.breakpoints import OPENAI_TTLS, Mark, SetTtl
from cachetop.changes.cache_key import SetCacheKey
from cachetop.changes.places import END_OF_SYSTEM, NEWEST, PREVIOUS_TURN, Place, places_at
from cachetop.changes.plan_file import Automatic
from cachetop.changes.tool_order import Path, SortTools, name_of, shuffled_parts
from cachetop.domain.calls.replicas import REPLICA
from cachetop.domain.calls.verdict import KEY_PATH, TTL_PATH, Finding, place_of
from cachetop.domain.matching.repeats import holds_a_reply
from cachetop.domain.prompts.blocks import value_of
from cachetop.domain.prompts.prompt import MESSAGES, Block, Prompt, shared_blocks
from cachetop.domain.prompts.rules import CacheRules

Action = Literal[
    "move_span", "move_edit", "move_blocks", "send_all_blocks", "hold_text", "sort_blocks", "keep_history",
    "hold_setting", "hold_key", "wait", "split_question", "mark", "lengthen_ttl", "look_into",
]  # fmt: skip
"""With `look_into`, nothing in the request can be edited: the cause lies in a gateway, a server or the provider."""
PING_AT = 0.9
"""The share of its TTL for which a prefix sits idle before a ping."""
_ONE_KEY = SetCacheKey("cachetop")
_NOT_IN_THE_BODY = (TTL_PATH, REPLICA, "images")
"""Changed parameters that stand for something else than a field to hold."""
_PLACED_WRONG = ("no_breakpoint", "breakpoint_too_late", "breakpoint_stuck", "below_minimum", "lookback_exceeded")


class Remedy(Struct, frozen=True):
    """What to do about one fault. Findings that one edit mends have equal ones, as a shuffle does at any tool."""

    action: Action
    cause: str
    kind: str | None = None
    place: str | None = None


class KeepWarm(Struct, frozen=True):
    """An idle prefix is requested again. cachetop sends no requests of its own, so this is never part of a plan."""

    most: int
    """Pings in a row."""
    ttls: frozenset[int]
    pings: int
    unused: int
    """The pings that follow a prefix's last use."""


Change = Automatic | Remedy | KeepWarm


def remedy_for(finding: Finding, prompt: Prompt | None, rules: CacheRules) -> Remedy:
    """`prompt` is that of the request which missed."""
    cause, kind, place = finding.cause, finding.kind, place_of(finding.path)
    if place == KEY_PATH:
        return Remedy("hold_key", cause, None, place)
    if cause == "ttl_expired" and rules.longest_ttl and place != TTL_PATH:
        return Remedy("lengthen_ttl", cause)
    if cause in _PLACED_WRONG and rules.marked:
        return Remedy("mark" if finding.offset is None else "split_question", cause)
    if cause == "concurrent_write":
        return Remedy("wait", cause)
    if finding.inferred or place in _NOT_IN_THE_BODY or not cause.endswith("_changed"):
        return Remedy("look_into", cause, kind, place)
    if cause == "messages_changed":
        return Remedy("keep_history", cause)
    if cause in ("tools_changed", "system_changed"):
        return _remedy_of_preamble(finding, prompt)
    return Remedy("hold_setting", cause, None, place)


def _remedy_of_preamble(finding: Finding, prompt: Prompt | None) -> Remedy:
    cause, kind, place = finding.cause, finding.kind, place_of(finding.path)
    of_tools = cause == "tools_changed"
    if kind in ("timestamp", "identifier"):
        return Remedy("move_span", cause, kind, place)
    if kind in ("reordered", "key_order") and finding.offset is None:
        return Remedy("sort_blocks", cause)
    if kind in ("added", "removed"):
        return Remedy("send_all_blocks" if of_tools or (prompt and not prompt.system) else "move_blocks", cause)
    return Remedy("move_edit" if kind == "edited" and not of_tools else "hold_text", cause, kind, place)


def automatic_form(remedy: Remedy, prompts: Iterable[Prompt]) -> Automatic | None:
    """The same change as one that cachetop can make itself, where these prompts show how."""
    if remedy.action == "hold_key":
        return _ONE_KEY
    return _steady_order(prompts) if (remedy.action, remedy.cause) == ("sort_blocks", "tools_changed") else None


def _steady_order(prompts: Iterable[Prompt]) -> SortTools | None:
    lists = dict.fromkeys(prompt.tools for prompt in prompts)
    versions: dict[bytes, Block] = {tool.digest: tool for tools in lists for tool in tools}
    if not all(tool.data for tool in versions.values()):
        return None
    values = {digest: value_of(tool) for digest, tool in versions.items()}
    latest: dict[str, object] = {}
    inside: set[tuple[str, Path]] = set()
    for value in values.values():
        inside.update((name_of(value), path) for path in shuffled_parts(latest.get(name_of(value)), value))
        latest[name_of(value)] = value
    orders = {tuple(name_of(values[tool.digest]) for tool in tools) for tools in lists}
    by_name = len(orders) > len(set(map(frozenset, orders)))
    return SortTools(by_name, tuple(sorted(inside))) if by_name or inside else None


def change_for(finding: Finding, old: Prompt | None, new: Prompt | None, rules: CacheRules) -> Change:
    """The change that one miss suggests by itself. For breakpoints and TTLs, a replay of all of them knows better."""
    remedy = remedy_for(finding, new, rules)
    if remedy.action == "mark" and rules.ttl and finding.cause != "below_minimum":
        return _mark_for(finding, old, new, rules.ttl)
    if remedy.action == "lengthen_ttl" and rules.longest_ttl:
        return SetTtl(rules.longest_ttl)
    return (old and new and automatic_form(remedy, (old, new))) or remedy


def _mark_for(finding: Finding, old: Prompt | None, new: Prompt | None, default_ttl: int) -> Mark:
    ttl = new.breakpoints[-1].ttl if new and new.breakpoints else default_ttl
    end = next((end for end, block in enumerate(new.blocks, 1) if block.path == finding.path), 0) if new else 0
    grows = not (old and new) or shared_blocks(old.digests, new.digests) == len(old.blocks) < len(new.blocks)
    places: tuple[Place, ...]
    if finding.cause == "lookback_exceeded" or (grows and old and end and end == old.marked_end):
        places = (PREVIOUS_TURN,)
    elif finding.cause == "breakpoint_stuck" or (grows and finding.cause != "breakpoint_too_late"):
        # The system prompt's entry outlasts a history that is trimmed.
        places = (END_OF_SYSTEM, NEWEST) if new and new.messages_start and not new.breakpoints else (NEWEST,)
    elif new and end:
        in_history = new.blocks[end - 1].section == MESSAGES and holds_a_reply(new.blocks[:end])
        places = (places_at(new.blocks, end)[-1 if in_history else 0],)
    else:
        places = (END_OF_SYSTEM,)
    if finding.cause != "breakpoint_too_late" or ttl in OPENAI_TTLS:
        return Mark(tuple((place, ttl) for place in places))
    earlier = [(places_at(new.blocks, at.end)[0], at.ttl) for at in new.breakpoints[:2] if at.end < end] if new else []
    return Mark((*earlier, (places[0], ttl)), alone=True)
