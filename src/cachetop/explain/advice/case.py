"""The facts about one request from which its diagnosis and its post-mortem are written."""

import re
from functools import cached_property

from msgspec.structs import replace

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import Finding
from cachetop.domain.causes.timing import gap_between
from cachetop.domain.diff.difference import Difference, differences
from cachetop.domain.judge.read_stop import ReadStop, where_read_stopped
from cachetop.domain.judge.shadow import judge
from cachetop.domain.judge.working import Working
from cachetop.domain.matching.index import whole_prompt
from cachetop.domain.problems.patterns import Pattern
from cachetop.domain.problems.problem import Problem
from cachetop.domain.prompts.prompt import Block
from cachetop.explain.advice.callers import agent_of
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import JudgedCall

_EFFORT = re.compile(r'"effort":"(\w+)"')


class Case:
    """A request, its stored verdict, the earlier request that it was judged against, and the judge's working."""

    def __init__(self, record: JudgedCall, call: Call, against: Call | None, working: Working) -> None:
        self.record, self.call, self.against, self._working = record, call, against, working
        self.prompt, self.rules, self.baseline = whole_prompt(call), working.rules, working.baseline
        self.agent = agent_of(call)
        finding = _stored_finding(record, working.verdict.findings)
        self.finding = _in_users_terms(finding, call, against) if self.agent else finding
        """The cause, or None for a request that has none."""
        self.others = tuple(other for other in working.verdict.findings if other.cause != record.cause)
        """Whatever else would have stopped the read."""
        self.ttl = working.entry.ttl if working.entry else None
        """The lifetime of the entry that it should have read."""
        self.last_use = working.entry.users[0] if working.entry else against
        """The latest request that wrote or read that entry."""
        self.may_read_text = True
        """False for a database role that has not been granted the text of prompts."""
        self.trigger = record.trigger
        """What went before it, for the advice to go by."""
        self.pattern: Pattern | None = None

    def weigh_against(self, problem: Problem) -> None:
        """Has the advice go by this miss's trigger where that stands out, and else by any pattern of its problem."""
        if self.trigger not in problem.triggers:
            self.pattern = problem.pattern

    @property
    def read_stop(self) -> ReadStop | None:
        """Where a miss's read ended. Its place is estimated from bytes, so one past the change is not believed."""
        if self.record.outcome != "miss":
            return None
        stop, difference = where_read_stopped(self.call, self._working), self._first_difference
        changed = self.prompt.blocks[difference.new.start :] if self.prompt and difference else ()
        return ReadStop("part", stop.tokens) if any(block.path == stop.path for block in changed) else stop

    @property
    def idle(self) -> float | None:
        """Seconds since the entry that it should have read was last used."""
        return gap_between(self.last_use, self.call) if self.last_use else None

    @cached_property
    def _first_difference(self) -> Difference | None:
        """Where the prompt parts from the earlier one, if both are known and a repeated part changed."""
        if self.prompt and self.baseline and self.baseline.relation == "changed":
            return next(differences(self.baseline.prompt, self.prompt), None)
        return None

    @property
    def changed_blocks(self) -> tuple[list[Block], list[Block]]:
        """The blocks of that difference, as they were and as they are now. Either side may have none."""
        if not (self.prompt and self.baseline and (difference := self._first_difference)):
            return [], []
        old, new = self.baseline.prompt.blocks, self.prompt.blocks
        return [old[at] for at in difference.old], [new[at] for at in difference.new]

    @property
    def continues_a_conversation(self) -> bool:
        """False where the two requests share only an opening, such as the system prompt."""
        return self.baseline is None or self.baseline.continues

    def block_at(self, path: str | None) -> Block | None:
        """The block of this request's prompt that has exactly this path."""
        return next((block for block in self.prompt.blocks if block.path == path), None) if self.prompt else None


def setting_of(call: Call | None, path: str | None) -> str | None:
    """The value of a request parameter, from the body or from what a transcript says. None if it is not set."""
    if call is None or path is None:
        return None
    params = {name: call.prompt.param(name) or "" for name in call.prompt.params} if call.prompt else {}
    value = params.get(path) or dict(call.details.settings).get(path)
    if value is None and path == "effort" and (found := _EFFORT.search(" ".join(params.values()))):
        return found[1]
    return value


def load_case(queries: Queries, name: str) -> Case | None:
    """Has the judge set a stored request against its stored baseline, for the working. None for an unknown id."""
    record = queries.record(name)
    if record is None or (past := queries.past_of(record)) is None:
        return None
    case = Case(record, past.call, past.against, judge(past.call, past.earlier, against=past.against))
    case.may_read_text = queries.can_read_text
    return case


def _stored_finding(record: JudgedCall, findings: tuple[Finding, ...]) -> Finding | None:
    """The stored verdict wins, since the text that it rests on may have been pruned."""
    if record.cause is None:
        return None
    minimum = next((each.minimum for each in findings if each.cause == record.cause), None)
    return Finding(record.cause, record.kind, record.path, record.offset, bool(record.inferred), minimum)


def _in_users_terms(finding: Finding | None, call: Call, against: Call | None) -> Finding | None:
    """An agent's user sets the effort, and has never seen the parameter that carries it."""
    if finding is None or finding.cause != "params_changed":
        return finding
    carries_effort = any(_EFFORT.search(setting_of(each, finding.path) or "") for each in (call, against))
    is_changed = setting_of(call, "effort") != setting_of(against, "effort")
    return replace(finding, path="effort") if carries_effort and is_changed else finding
