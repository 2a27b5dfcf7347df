"""The facts about one request from which its diagnosis and its post-mortem are written."""

import re
from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from cachetop.domain.calls.records import Call
from cachetop.domain.calls.verdict import Finding
from cachetop.domain.causes.timing import entry_ttl, gap_between, users_of_entry
from cachetop.domain.diff.difference import Difference, differences
from cachetop.domain.judge.by_bytes import choose_baseline, related_requests
from cachetop.domain.judge.by_usage import thread_before, thread_ttl
from cachetop.domain.judge.read_stop import ReadStop, where_read_stopped
from cachetop.domain.judge.shadow import judge
from cachetop.domain.matching.baseline import Baseline
from cachetop.domain.matching.index import Earlier, is_judged, thread_keys, whole_prompt
from cachetop.domain.prompts.prompt import Block
from cachetop.domain.prompts.rules import CacheRules, rules_for
from cachetop.explain.advice.callers import agent_of
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.results import JudgedCall

_EFFORT = re.compile(r'"effort":"(\w+)"')


class Case:
    """A request, its verdict, and the earlier request that it was judged against."""

    def __init__(
        self,
        record: JudgedCall,
        call: Call,
        against: Call | None,
        findings: Sequence[Finding],
        earlier: Earlier,
        rules: CacheRules | None = None,
    ) -> None:
        self.record, self.call, self.against = record, call, against
        self.prompt = prompt = whole_prompt(call)
        self.rules = rules = rules or rules_for(call.provider, call.model)
        self.agent = agent_of(call)
        finding = _stored_finding(record, findings)
        self.finding = _in_users_terms(finding, call, against) if self.agent else finding
        """The cause, or None for a request that has none."""
        self.others = tuple(each for each in findings if each.cause != record.cause)
        """Whatever else would have stopped the read."""
        self._read_stop = where_read_stopped(call, earlier) if record.outcome == "miss" else None
        self.may_read_text = True
        """False for a database role that has not been granted the text of prompts."""
        self.baseline: Baseline | None = None
        self.ttl: int | None = None
        """The lifetime of the entry that it should have read."""
        self.last_use = against
        """The latest request that wrote or read that entry."""
        if not is_judged(call) or against is None:
            return
        if prompt and (related := related_requests(call, prompt, earlier, rules)):
            self.baseline = choose_baseline(call, prompt, related, rules)
            users = users_of_entry(self.baseline, related)
            self.ttl, self.last_use = entry_ttl(users, self.baseline.entry_end, rules), users[0].call
        else:
            self.ttl = thread_ttl(thread_before(thread_keys(call), earlier) or [against], rules)

    @property
    def read_stop(self) -> ReadStop | None:
        """Where a miss's read ended. Its place is estimated from bytes, so one past the change is not believed."""
        stop, difference = self._read_stop, self.first_difference
        changed = self.prompt.blocks[difference.new.start :] if self.prompt and difference else ()
        if stop and any(block.path == stop.path for block in changed):
            return ReadStop("part", stop.tokens)
        return stop

    @property
    def idle(self) -> float | None:
        """Seconds since the entry that it should have read was last used."""
        return gap_between(self.last_use, self.call) if self.last_use else None

    @cached_property
    def first_difference(self) -> Difference | None:
        """Where the prompt parts from the earlier one, if both are known and a repeated part changed."""
        if self.prompt and self.baseline and self.baseline.relation == "changed":
            return next(differences(self.baseline.prompt, self.prompt), None)
        return None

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
    """Judges the stored request with this id again, to recover the working. None for an unknown id."""
    record, found = queries.record(name), queries.call_with_past(name)
    if record is None or found is None:
        return None
    call, earlier = found
    against = queries.call_with_past(record.against) if record.against else None
    case = Case(record, call, against[0] if against else None, judge(call, earlier).findings, earlier)
    case.may_read_text = queries.can_read_text
    return case


def _stored_finding(record: JudgedCall, findings: Sequence[Finding]) -> Finding | None:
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
