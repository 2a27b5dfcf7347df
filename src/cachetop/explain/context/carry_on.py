"""What a session's next prompt costs: as it is, after compacting, and after clearing."""

import math

from msgspec import Struct

from cachetop.domain.calls.records import Call
from cachetop.domain.causes.loss import left_in_cache, prefix_usage
from cachetop.domain.pricing.compacting import Restart, cost_of_compacting, is_worth_compacting
from cachetop.domain.pricing.prices import Rates
from cachetop.domain.prompts.rules import rules_for
from cachetop.explain.advice.callers import agent_named
from cachetop.explain.wording import dollars, plural, short_count, span


class Compacting(Struct, frozen=True, kw_only=True):
    usd: float
    """The request that writes the summary."""
    next_usd: float
    after: Restart
    repaid_after: int | None
    """The number of requests from which compacting now is the cheaper way."""


class CarryOn(Struct, frozen=True, kw_only=True):
    """Dollars for the prompt of the next request. All are estimates."""

    now: float | None
    """While the cache is warm. None once it has expired."""
    seconds_left: float | None
    """None where the provider promises no lifetime, or it has run out."""
    cold: float
    compacting: Compacting | None = None
    """None where compacting would not shorten the context much."""
    after_clearing: float | None = None
    """None for a program that has no command for it, or with nothing to clear."""
    clear_command: str | None = None
    is_compacted: bool = False
    """It has been compacted since its latest turn, and the other figures allow for that."""


class Outlook(Struct, frozen=True, kw_only=True):
    """What those figures rest on."""

    turn: Call
    rates: Rates
    ttl: int | None
    is_warm: bool
    seconds_left: float | None = None
    opening: Restart
    after_compacting: Restart


def carry_on(outlook: Outlook, *, is_compacted: bool = False) -> CarryOn:
    turn, rates, after, is_warm = outlook.turn, outlook.rates, outlook.after_compacting, outlook.is_warm
    usage, rules = prefix_usage(turn), rules_for(turn.provider, turn.model)
    tokens, cached = usage.prompt + usage.output, left_in_cache(turn, rules)
    fresh = rates.write_for(outlook.ttl) if rules.marked and cached else rates.input
    context = after if is_compacted else Restart(cached, tokens - cached)
    warm, cold = (context.cost(rates, fresh, is_warm=state) for state in (True, False))
    opening, command = outlook.opening, agent_named(turn.details.agent).clear_command
    can_clear = command and is_worth_compacting(context.tokens, opening)
    compacting = None
    if is_worth_compacting(context.tokens, after):
        once = cost_of_compacting(tokens, cached if is_warm else 0, rates)
        # The request for the summary warms the head, but a longer TTL cannot read what a shorter one wrote.
        next_usd = after.cost(rates, fresh, is_warm=is_warm or (cached > 0 and outlook.ttl == rules.ttl))
        extra = once + next_usd - (warm if is_warm else cold)
        saved_each = (tokens - after.tokens) * (rates.read if cached else rates.input)
        repaid = 1 + max(0, math.ceil(extra / saved_each)) if saved_each else None
        compacting = Compacting(usd=once, next_usd=next_usd, after=after, repaid_after=repaid)
    return CarryOn(
        now=warm if is_warm else None,
        seconds_left=outlook.seconds_left if is_warm else None,
        cold=cold,
        compacting=compacting,
        after_clearing=opening.cost(rates, fresh, is_warm=is_warm) if can_clear else None,
        clear_command=command,
        is_compacted=is_compacted,
    )


def carry_on_sentences(costs: CarryOn | None) -> list[str]:
    if costs is None:
        return []
    warm, cold = _about(costs.now), _about(costs.cold)
    sentences = ["The session has just been compacted."] if costs.is_compacted else []
    if costs.now is None:
        sentences.append(f"The cache is cold, so the next request's prompt costs {cold}.")
    else:
        until = f"for another {span(costs.seconds_left)}" if costs.seconds_left else "if it is still cached"
        sentences.append(f"The next request's prompt costs {warm} {until}, and {cold} once the cache is cold.")
    if compacting := costs.compacting:
        after = compacting.after
        basis = f"as after {plural(after.seen, 'earlier compaction')}" if after.seen else "an assumed size"
        sentences.append(
            f"Compacting now costs {_about(compacting.usd)}, and the next prompt then {_about(compacting.next_usd)} "
            f"({short_count(after.tokens)} tokens, {basis}).{_when_it_pays(compacting)}"
        )
    if costs.after_clearing is not None:
        sentences.append(f"After `{costs.clear_command}`, the next prompt costs {_about(costs.after_clearing)}.")
    return sentences


def hold_reason(costs: CarryOn, turn: Call, idle_seconds: float) -> list[str]:
    """What `guard` tells someone whose prompt would write a cold context again."""
    usage = prefix_usage(turn)
    lines = [
        f"cachetop held this prompt once. After {span(idle_seconds // 60 * 60)} idle the cache is cold, so it would "
        f"write {short_count(usage.prompt + usage.output)} tokens again: {_about(costs.cold)} on {turn.model}."
    ]
    if costs.after_clearing is not None:
        lines.append(f"  {costs.clear_command} first: {_about(costs.after_clearing)}, without this conversation.")
    if compacting := costs.compacting:
        total = _about(compacting.usd + compacting.next_usd)
        lines.append(f"  /compact first: {total}, with a summary of it.{_when_it_pays(compacting)}")
    return [*lines, "To go on as you are, send it again."]


def _when_it_pays(compacting: Compacting) -> str:
    if compacting.repaid_after == 1:
        return " That pays at once."
    return f" That pays after about {plural(compacting.repaid_after, 'request')}." if compacting.repaid_after else ""


def _about(usd: float | None) -> str:
    return dollars(usd, estimated=True)
