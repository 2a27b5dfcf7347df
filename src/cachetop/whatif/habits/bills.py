"""What an agent's conversations cost with other habits, and then with another TTL."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter, is_
from typing import NamedTuple

from msgspec.structs import replace

from cachetop.changes.breakpoints import SetTtl
from cachetop.domain.calls.records import Call
from cachetop.domain.causes.loss import prefix_usage
from cachetop.domain.pricing.compacting import THRASHING_TURNS
from cachetop.domain.pricing.price_list import PriceList
from cachetop.domain.pricing.prices import cost_of
from cachetop.whatif.edits.automatic import edited_request, is_for
from cachetop.whatif.habits.conversations import Conversation, Habits, with_habits
from cachetop.whatif.simulator.cache import effect_of
from cachetop.whatif.simulator.replay import Replay
from cachetop.whatif.simulator.requests import BriefVerdict, Effect, Request

_FORK = "fork"
"""A subagent of this kind goes on from its parent's context, and so on its parent's model."""


class Outcome(NamedTuple):
    effect: Effect
    compactions: int = 0
    """Those that the habits add."""
    hasty: int = 0
    """Those of them that came within a few turns of the one before."""

    @property
    def saving(self) -> float:
        return 0.0 - self.effect.dollars


class AgentTraffic:
    """One agent's conversations."""

    def __init__(self, conversations: Sequence[Conversation], prices: PriceList) -> None:
        self.conversations, self._prices = conversations, prices
        self._outcomes: dict[tuple[int, Habits], Outcome] = {}

    def outcome(self, habits: Habits) -> Outcome:
        """Against the bills as they were."""
        parts = [self._outcome_of(at, _felt(each, habits)) for at, each in enumerate(self.conversations)]
        effect = sum((part.effect for part in parts), Effect())
        return Outcome(effect, sum(part.compactions for part in parts), sum(part.hasty for part in parts))

    def ttl_effects(self, habits: Habits) -> Callable[[int, bool], Effect]:
        """What a TTL adds to these habits, for the main conversations or for subagents, by the cache's simulator."""
        if habits == Habits():
            requests = [request for each in self.conversations for request in each.requests]
        else:
            traffic = (each for conversation in self.conversations for each in self._calls(conversation, habits))
            replay = Replay(sorted(traffic, key=lambda each: each[0].ts or 0), self._prices)
            requests = [request for service in replay.services.values() for request in service.requests]
        requests.sort(key=attrgetter("start"))
        unchanged = effect_of(requests)

        def effect(ttl: int, of_subagents: bool) -> Effect:
            edited = list(_with_ttl(requests, SetTtl(ttl), of_subagents))
            return Effect() if all(map(is_, edited, requests)) else effect_of(edited) - unchanged

        return effect

    def _outcome_of(self, at: int, habits: Habits) -> Outcome:
        if (at, habits) not in self._outcomes:
            is_idle = habits == Habits()
            self._outcomes[at, habits] = Outcome(Effect()) if is_idle else self._priced(self.conversations[at], habits)
        return self._outcomes[at, habits]

    def _priced(self, conversation: Conversation, habits: Habits) -> Outcome:
        dollars, read, write, prompt = 0.0, 0, 0, 0
        compactions, hasty, turns_since = 0, 0, THRASHING_TURNS + 1
        for request, usage, is_summary in with_habits(conversation, habits):
            billed = None if is_summary else prefix_usage(request.call)
            if is_summary:
                compactions, hasty, turns_since = compactions + 1, hasty + (turns_since <= THRASHING_TURNS), 0
            else:
                turns_since += 1
            if usage is billed and not habits.subagent_model:
                continue
            # A shorter prompt may leave the long-context rates.
            rates = self._prices.rates(request.call, habits.subagent_model, usage.prompt) or request.rates
            dollars += cost_of(usage, rates).spend
            read, write, prompt = read + usage.read, write + usage.write, prompt + usage.prompt
            if billed:
                dollars -= cost_of(billed, request.rates).spend
                read, write, prompt = read - billed.read, write - billed.write, prompt - billed.prompt
        return Outcome(Effect(dollars, read, write, prompt), compactions, hasty)

    def _calls(self, conversation: Conversation, habits: Habits) -> Iterator[tuple[Call, BriefVerdict, str | None]]:
        habits, previous = _felt(conversation, habits), None
        for request, usage, is_summary in with_habits(conversation, habits):
            was = request.call
            details = replace(was.details, passes=(), billed_usd=None, side_call=is_summary)
            call = replace(was, usage=usage, prompt=None, details=details, model=habits.subagent_model or was.model)
            if is_summary:
                yield replace(call, id=f"{was.id} summary"), BriefVerdict(), previous
            else:
                yield call, request.verdict, previous if conversation.is_one_thread else request.against
                previous = call.id


def _felt(conversation: Conversation, habits: Habits) -> Habits:
    """Only the habits that bear on it, so that a search replays it no more often than it has to."""
    if conversation.is_subagent:
        is_fork = conversation.requests[0].call.details.subagent == _FORK
        return Habits(subagent_model=None if is_fork else habits.subagent_model)
    if not conversation.is_one_thread:
        return Habits()
    largest = max(request.tokens for request in conversation.requests)
    at, before_breaks = (
        size if size and size <= largest else None for size in (habits.compact_at, habits.compact_before_breaks_from)
    )
    is_shortened = habits.smaller_start and conversation.needless.tokens > 0
    return Habits(compact_at=at, compact_before_breaks_from=before_breaks, smaller_start=is_shortened)


def _with_ttl(requests: Iterable[Request], change: SetTtl, of_subagents: bool) -> Iterator[Request]:
    for request in requests:
        details = request.call.details
        is_meant = (details.subagent is not None) == of_subagents and not details.side_call
        yield edited_request(change, request) if is_meant and is_for(change, request) else request
