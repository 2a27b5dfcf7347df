"""The best settings and habits for one agent's user, replayed together."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import asdict, replace

from cachetop.whatif.habits.bills import AgentTraffic, Outcome
from cachetop.whatif.habits.conversations import Habits
from cachetop.whatif.options.plan import WORTH_A_STEP
from cachetop.whatif.simulator.requests import Effect

HabitName = Literal["compact_earlier", "compact_before_breaks", "smaller_start", "subagent_model"]
ROOM_TO_WORK = 2
"""A context is compacted only from this many times what compacting leaves. Below that, the agent mostly summarises."""
NEARLY_AS_GOOD = 0.8
"""Compacting loses detail, so the latest point wins that has this share of the best saving."""
MOST_HASTY = 0.1
"""The share of the added compactions that may come hard on the one before, as they do after a huge tool result."""


class Choices(NamedTuple):
    """What one agent lets its user change."""

    compact_at: Sequence[int] = ()
    can_compact: bool = False
    subagent_models: Sequence[str] = ()
    """The strongest first."""
    ttls: Sequence[tuple[int, bool]] = ()
    """Each with whether it is for subagents."""


class Habit(NamedTuple):
    name: HabitName
    alone: Habits
    outcome: Outcome


class Ttl(NamedTuple):
    seconds: int
    of_subagents: bool


class AgentStep(NamedTuple):
    change: Habit | Ttl
    effect: Effect
    """What it adds to the steps before it."""


def single_habits(traffic: AgentTraffic, choices: Choices, restart: int) -> list[Habit]:
    """The best form of each habit that changes any bill. `restart` is the size that compacting usually leaves."""

    def priced(name: HabitName, forms: Sequence[Habits]) -> list[Habit]:
        tried = (Habit(name, form, traffic.outcome(form)) for form in forms)
        return [habit for habit in tried if habit.outcome.effect != Effect()]

    least = ROOM_TO_WORK * restart
    sizes = sorted((size for size in choices.compact_at if size >= least), reverse=True)
    windows = priced("compact_earlier", [Habits(compact_at=size) for size in sizes])
    calm = [habit for habit in windows if habit.outcome.hasty <= habit.outcome.compactions * MOST_HASTY]
    best = max((habit.outcome.saving for habit in calm), default=0.0)
    models = priced("subagent_model", [Habits(subagent_model=model) for model in choices.subagent_models])
    return [
        *[habit for habit in calm if habit.outcome.saving >= min(best, best * NEARLY_AS_GOOD)][:1],
        *priced("compact_before_breaks", [Habits(compact_before_breaks_from=round(least, -4))] * choices.can_compact),
        *priced("smaller_start", [Habits(smaller_start=True)]),
        *[habit for habit in models if habit.outcome.saving > 0][:1],
    ]


def agent_steps(traffic: AgentTraffic, habits: Sequence[Habit], choices: Choices, spend: float) -> list[AgentStep]:
    """The habit that adds most comes next. The TTLs come last, since the habits change what a pause costs."""
    steps, taken, effect, left = [], Habits(), Effect(), list(habits)
    while left:
        outcomes = {habit: traffic.outcome(_both(taken, habit.alone)) for habit in left}
        best = max(left, key=lambda habit: outcomes[habit].saving)
        if effect.dollars - outcomes[best].effect.dollars <= spend * WORTH_A_STEP:
            break
        steps.append(AgentStep(best, outcomes[best].effect - effect))
        taken, effect = _both(taken, best.alone), outcomes[best].effect
        left.remove(best)
    return [*steps, *_ttl_steps(traffic, taken, choices, spend * WORTH_A_STEP)]


def _both(taken: Habits, more: Habits) -> Habits:
    return replace(taken, **{name: value for name, value in asdict(more).items() if value})


def _ttl_steps(traffic: AgentTraffic, taken: Habits, choices: Choices, worthwhile: float) -> Iterator[AgentStep]:
    """A TTL has to pay both as things are and with the habits, since its user may take up only some of those."""
    if not choices.ttls:
        return
    as_recorded = traffic.ttl_effects(Habits())
    if not (paying := [Ttl(*ttl) for ttl in choices.ttls if -as_recorded(*ttl).dollars > worthwhile]):
        return
    with_habits = traffic.ttl_effects(taken)
    for of_subagents in (False, True):
        steps = [AgentStep(ttl, with_habits(*ttl)) for ttl in paying if ttl.of_subagents == of_subagents]
        best = min(steps, key=lambda step: step.effect.dollars, default=None)
        if best and -best.effect.dollars > worthwhile:
            yield best
