"""The plan for a coding agent's user. Its settings hold in every project, so all of them are replayed together."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from statistics import median_low

from msgspec.structs import replace

from cachetop.changes.breakpoints import TTL_NAMES
from cachetop.domain.calls.records import Call
from cachetop.domain.pricing.compacting import Restart
from cachetop.domain.problems.problem import LONGEST_RATE_SECONDS, per_month
from cachetop.domain.prompts.rules import ONE_HOUR
from cachetop.durations import DAY
from cachetop.explain.advice.callers import agent_named
from cachetop.explain.advice.diagnosis import Diagnosis
from cachetop.explain.compactions import after_compacting, opening_of, past_compactions
from cachetop.explain.savings import replays
from cachetop.explain.savings.plans import ROUGH, Plan, PlanStep
from cachetop.explain.savings.starting_context import ASSUMED_SHARE, smaller_start
from cachetop.explain.wording import plural, short_count
from cachetop.history.reading.filters import Filter
from cachetop.history.reading.queries import Queries
from cachetop.whatif.habits.bills import AgentTraffic
from cachetop.whatif.habits.conversations import READ_AGAIN_TOKENS, Conversation
from cachetop.whatif.habits.plan import Choices, Habit, Ttl, agent_steps, single_habits
from cachetop.whatif.simulator.replay import Replay
from cachetop.whatif.simulator.requests import Effect, Request

MOST_ON_SCREEN = 10_000
"""The latest requests that the dashboard plans on, which is about two weeks of heavy use."""
FEWEST_DAYS_FOR_A_MONTH = 5
"""A person's work comes in bursts, so less than a working week says too little of a month."""
SHORTEST_TO_LOWER_A_TTL = DAY
"""A shorter recording may lack the pauses that the longer TTL is there for."""
_QUALITY = "It cannot see the effect on the quality of the work."


class AgentReplay:
    """One agent's requests, in order of start."""

    def __init__(self, name: str, requests: list[Request], replay: Replay, queries: Queries) -> None:
        self.name, self._agent, self._requests = name, agent_named(name), requests
        self._is_trusted = replay.calibration.is_trusted
        projects = {request.call.service for request in requests}
        self.service = projects.pop() if len(projects) == 1 else None
        threads, past = _threads(requests), past_compactions(queries)
        openings = [_opening(queries, thread[0].call) for thread in threads]
        self._start = smaller_start(threads, [opening.tokens for opening in openings], self._agent.bare_start)
        conversations = [
            Conversation(
                requests=thread,
                after_compacting=after_compacting(past, thread[0].call, opening),
                needless=needless,
            )
            for thread, opening, needless in zip(threads, openings, self._start.needless, strict=True)
        ]
        self._traffic = AgentTraffic(conversations, replay.prices)
        restarts = [each.after_compacting for each in conversations if not each.is_subagent]
        self._restart = median_low([each.tokens for each in restarts] or [0])
        self._is_learnt = any(each.seen for each in restarts)
        self._spend = sum(cost.spend for request in requests if (cost := replay.prices.cost(request.call)))
        self._seconds = requests[-1].start - next((request.start for request in requests if request.start), 0.0)

    @cached_property
    def habits(self) -> list[Habit]:
        """Each priced alone."""
        return single_habits(self._traffic, self._choices, self._restart)

    def plan(self, window: replays.Window) -> Plan | None:
        """None where no change is worth making."""
        if not (steps := agent_steps(self._traffic, self.habits, self._choices, self._spend)):
            return None
        effect = sum((step.effect for step in steps), Effect())
        rests_on_the_cache = any(isinstance(step.change, Ttl) for step in steps)
        return Plan(
            service=self.service,
            agent=self.name,
            steps=[PlanStep(_name(each), self.advice(each), -added.dollars, False, False) for each, added in steps],
            requests=len(self._requests),
            spend=self._spend,
            effect=effect,
            automatic_saving=0.0,
            usd_per_month=self.monthly(-effect.dollars),
            extent=window.extent(len(self._requests)),
            caveat=ROUGH if rests_on_the_cache and not self._is_trusted else "",
            saved=None,
        )

    def monthly(self, saving: float) -> float | None:
        """The same share of what the latest four weeks cost, at their rate."""
        if self._seconds < FEWEST_DAYS_FOR_A_MONTH * DAY or not self._spend:
            return None
        since = self._requests[-1].start - LONGEST_RATE_SECONDS
        recent = sum(request.unchanged.dollars for request in self._requests if request.start >= since)
        return per_month(saving * recent / self._spend, min(self._seconds, LONGEST_RATE_SECONDS))

    def advice(self, change: Habit | Ttl) -> Diagnosis:
        label, fix = self._ttl_words(change) if isinstance(change, Ttl) else self._habit_words(change)
        return Diagnosis(label=label, fix=fix)

    @cached_property
    def _choices(self) -> Choices:
        agent, is_long = self._agent, self._seconds >= SHORTEST_TO_LOWER_A_TTL
        ttls = [*((ttl, False) for ttl in agent.ttls), *((ttl, True) for ttl in agent.subagent_ttls)]
        is_claude = all(each.call.provider == "anthropic" for each in self._requests if each.call.details.subagent)
        return Choices(
            compact_at=list(agent.windows.values()),
            can_compact=agent.compact_command is not None,
            # Another seller has other names for the models, and may not have them all.
            subagent_models=agent.subagent_models if is_claude else (),
            ttls=[(ttl, of_subagents) for ttl, of_subagents in ttls if is_long or ttl == ONE_HOUR],
        )

    def _ttl_words(self, ttl: Ttl) -> tuple[str, str]:
        name, whose = TTL_NAMES[ttl.seconds], " for subagents" if ttl.of_subagents else ""
        setting = (self._agent.subagent_ttls if ttl.of_subagents else self._agent.ttls)[ttl.seconds]
        cost, misses = ("more", "fewer") if ttl.seconds == ONE_HOUR else ("less", "more")
        trade = f"Writes then cost {cost}, and {misses} pauses end in a miss. The replay assumes the same pauses."
        return f"{name} TTL{whose}", f"Give {self.name} {setting}. {trade}"

    def _habit_words(self, habit: Habit) -> tuple[str, str]:
        agent, alone, count = self._agent, habit.alone, habit.outcome.compactions
        basis = "as yours did" if self._is_learnt else "a usual size"
        leaves = f"The replay assumes that each leaves {short_count(self._restart)} tokens ({basis})"
        assumed = f"{leaves} and that {short_count(READ_AGAIN_TOKENS)} more are read again. {_QUALITY}"
        if alone.compact_at and agent.compact_setting:
            window = next(window for window, size in agent.windows.items() if size == alone.compact_at)
            return f"compact at {short_count(alone.compact_at)} tokens", (
                f"Give {self.name} {agent.compact_setting.format(window)}. "
                f"By itself, that adds {plural(count, 'compaction')}. {assumed}"
            )
        if size := alone.compact_before_breaks_from:
            return "compact before a long break", (
                f"Run `{agent.compact_command}` before you leave a context of over {short_count(size)} tokens for an "
                f"hour or more, if you mean to come back. That would have been {plural(count, 'time')}. {assumed}"
            )
        if alone.subagent_model and agent.subagent_setting:
            return f"subagents on {alone.subagent_model}", (
                f"Give {self.name} {agent.subagent_setting.format(alone.subagent_model)}. "
                f"The replay assumes that every subagent then uses the same tokens on that model. {_QUALITY}"
            )
        return "a smaller starting context", self._start_words()

    def _start_words(self) -> str:
        agent, start = self._agent, self._start
        cut = short_count(median_low([span.tokens for span in start.needless if span.tokens]))
        words = [f"A session starts with about {short_count(start.usual)} tokens, which every request reads again."]
        if start.unused_servers:
            servers = ", ".join(f"MCP server `{name}`" for name in start.unused_servers)
            how = f" with {agent.mcp_advice}" if agent.mcp_advice else ""
            words.append(f"Switch off what was never called{how}: {servers}.")
        if not start.is_assumed:
            return " ".join([*words, f"The replay assumes that you will not need those {cut} tokens."])
        return (
            f"{' '.join(words)} {agent.start_advice} The replay assumes that {ASSUMED_SHARE:.0%} of what exceeds "
            f"{short_count(agent.bare_start or 0)} tokens can go, which is about {cut}. {_QUALITY}"
        )


def agent_replays(queries: Queries, replay: Replay, left_out: Collection[str | None] = ()) -> Iterator[AgentReplay]:
    """For each agent in a replay. The services that are `left_out` have plans of their own."""
    by_agent: defaultdict[str, list[Request]] = defaultdict(list)
    for name, service in replay.services.items():
        for request in service.requests if name not in left_out else ():
            if agent := request.call.details.agent:
                by_agent[agent].append(request)
    for agent, requests in by_agent.items():
        yield AgentReplay(agent, sorted(requests, key=attrgetter("start")), replay, queries)


def agent_plans(queries: Queries, chosen: Filter) -> list[Plan]:
    """On the agents' latest requests."""
    window = replays.latest_requests(queries, replace(chosen, of_agents=True), MOST_ON_SCREEN)
    if not queries.newest(window.filter, 1):
        return []
    plans = (each.plan(window) for each in agent_replays(queries, replays.replay_of(queries, window.filter)))
    return list(filter(None, plans))


def _threads(requests: Sequence[Request]) -> list[list[Request]]:
    """Side calls belong to no conversation. Nor do totals over several requests."""
    threads: defaultdict[object, list[Request]] = defaultdict(list)
    for request in requests:
        call = request.call
        if not call.details.side_call and call.details.summed_calls is None:
            threads[call.threads or call.details.subagent].append(request)
    return list(threads.values())


def _opening(queries: Queries, call: Call) -> Restart:
    """Of its session, which may have begun before the replay. A subagent's counts as none."""
    if call.details.subagent:
        return Restart(0, 0)
    return opening_of((call.session and queries.first_turn(call.session)) or call)


def _name(change: Habit | Ttl) -> str:
    return f"ttl_{TTL_NAMES[change.seconds]}" if isinstance(change, Ttl) else change.name
